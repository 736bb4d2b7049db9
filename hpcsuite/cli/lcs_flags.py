"""The job keys that `hpcsuite lcs` has flags for, and messages reworded for someone who typed the flags."""

import re

SEARCH_KEYS = ("top", "strands", "format", "candidates", "alignments", "min_score", "max_evalue", "method")
SCORING_KEYS = ("match", "mismatch", "matrix", "gap", "gap_open", "gap_extend", "mode")

_JOB_LABEL = "job: "
_SPELLINGS = {
    **{key: f"--{key.replace('_', '-')}" for key in (*SEARCH_KEYS, *SCORING_KEYS)},
    "format": "--lines",
    "queries": "QUERIES",
    "database": "DATABASE",
    "scoring": "the scoring",
}
_FLAGGED = "|".join((*SEARCH_KEYS, *SCORING_KEYS))
_LEADING_KEY = re.compile(rf"^(?:scoring\.)?({'|'.join(_SPELLINGS)})(?:\[\d+\])?(?= )")
# Many keys are also plain words, or parts of a file's name, so further on only these forms are taken for keys.
_MENTIONS = [
    re.compile(pattern)
    for pattern in (
        r"(?<= )(alignments|format): (?:true|lines)\b",
        rf"(?<= )(?:scoring\.)?({_FLAGGED}):(?= )",
        rf"(?<= )scoring\.({_FLAGGED})\b",
        r"(?<=[ (])(gap_open|gap_extend|min_score|max_evalue)(?![\w./])",
        rf"(?:(?<= either )|(?<= clashes with )|(?<=, or ))({_FLAGGED})\b",
        r"(?<=--match and )(mismatch)\b",
        r"(?<= )(mode)(?= local\b)",
    )
]


def in_terms_of_flags(message: str) -> str:
    """`job: scoring.gap_open is missing` becomes `--gap-open is missing`."""
    if not message.startswith((_JOB_LABEL, "--")):
        return message
    message = message.removeprefix(_JOB_LABEL)
    for pattern in (_LEADING_KEY, *_MENTIONS):
        message = pattern.sub(lambda found: _SPELLINGS[found[1]], message)
    return message
