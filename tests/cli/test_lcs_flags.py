import pytest

from hpcsuite.cli import lcs
from hpcsuite.cli.arguments import parse_arguments
from hpcsuite.cli.lcs_flags import in_terms_of_flags
from hpcsuite.errors import InputError


def arguments(line):
    return parse_arguments(["lcs", *line.split()])


def test_only_typed_flags_become_keys():
    assert lcs.job_of(arguments("q a b")) == {"workload": "lcs", "queries": "q", "database": ["a", "b"]}


def test_every_flag_has_its_key():
    line = (
        "- db --top all --match 0 --mismatch -3 --gap -5 --gap-open -11 --gap-extend=-1 --matrix PAM30 --mode local "
        "--strands both --lines --candidates 7 --min-score -20 --max-evalue 1e-5 --method auto --table blast"
    )
    gaps = {"gap": -5, "gap_open": -11, "gap_extend": -1}
    assert lcs.job_of(arguments(line)) == {
        **{"workload": "lcs", "queries": "/dev/stdin", "database": ["db"], "top": "all", "strands": "both"},
        **{"format": "lines", "candidates": 7, "min_score": -20, "max_evalue": 1e-5, "method": "auto"},
        **{"alignments": True, "scoring": {"match": 0, "mismatch": -3, "matrix": "PAM30", "mode": "local", **gaps}},
    }


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("- -", "only once"),
        ("q db", "try --matrix BLOSUM62"),
        ("q db --match 2 --mismatch -3 --gap -5", "needs e-values.* --mode local"),
        ("q db --matrix BLOSUM62 --gap -50 --mode local", r"\(--gap-open, --gap-extend\) of"),
        ("q db --mode local", "^the scoring needs either --matrix, or --match and --mismatch$"),
        ("q db --matrix PAM30 --match 1", "^--match clashes with --matrix; give either --matrix, or --match and --mis"),
        ("q db --matrix PAM30 --gap-open -9", "^--gap-extend is missing; give either --gap, or --gap-open and --gap-"),
        ("q db --matrix PAM30 --gap-open 9 --gap-extend 1", "^--gap-open must not.* --gap-open -9, --gap-extend -1$"),
        ("q db --matrix PAM30 --gap -9 --mode locale", "^--mode must be"),
    ],
)
def test_the_blast_table_is_refused_in_flags_and_before_the_search(line, phrase):
    with pytest.raises(InputError, match=phrase):
        lcs.execute(arguments(f"{line} --table blast"))


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("job: database[1] must be a file, but /top/gap_open is", "DATABASE must be a file, but /top/gap_open is"),
        ("job: max_evalue needs scoring.mode: local", "--max-evalue needs --mode local"),
        ("job: strands clashes with format: lines", "--strands clashes with --lines"),
        ("db.fa: the matrix: gap_open", "db.fa: the matrix: gap_open"),
    ],
)
def test_only_keys_are_reworded(message, reworded):
    assert in_terms_of_flags(message) == reworded
