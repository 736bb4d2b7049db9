"""The columns of a table of hits, named and spelt as in BLAST."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.messages import nearest_hint, quoted
from hpcsuite.numerics import Floats
from hpcsuite.result import numerals
from hpcsuite.result.lookup import Lookup
from hpcsuite.result.numerals import BLANK, Numerals
from hpcsuite.result.ragged import Integers
from hpcsuite.result.table import Cells
from hpcsuite.result.text import TextColumn, TextSelection

STANDARD = (
    *("qseqid", "sseqid", "pident", "length", "mismatch", "gapopen"),
    *("qstart", "qend", "sstart", "send", "evalue", "bitscore"),
)
ALIGNED_SEQUENCES = frozenset(("qseq", "sseq"))


@dataclass(frozen=True)
class Hits:
    """Consecutive rows of a result's hits."""

    group: h5py.Group
    start: int
    stop: int
    _columns: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            values = Lookup(self.group["hits"][name]).between(self.start, self.stop)
            self._columns[name] = values.astype(np.int64) if values.dtype.kind == "i" else values
        return self._columns[name]

    def text(self, name: str) -> TextSelection:
        return TextColumn(self.group["hits"][name]).between(self.start, self.stop)

    @cached_property
    def program(self) -> str:
        return str(self.group.attrs["program"])

    def query_titles(self) -> TextSelection:
        return TextColumn(self.group["queries/title"]).take(self["query"])

    def lengths(self, side: str) -> Integers:
        return Lookup(self.group["queries/length"]).take(self["query"]) if side == "query" else self["subject_length"]

    def frames(self, side: str) -> Integers:
        """As BLAST has them: DNA queries always read forward, and a protein that faces DNA has frame 0."""
        frames = self["frame"]
        if side == ("query" if self.program == "blastx" else "subject"):
            return frames
        return np.full_like(frames, self.program in ("blastp", "blastn"))

    def ends(self, side: str) -> tuple[Integers, Integers]:
        """The first and the last letter, from 1. On a minus strand the first is the higher."""
        low, high = self[f"{side}_start"] + 1, self[f"{side}_end"]
        is_minus = self.frames(side) < 0
        return np.where(is_minus, high, low), np.where(is_minus, low, high)

    def percentage(self, name: str) -> Floats:
        return np.asarray(100 * self[name] / self["alignment_length"])

    def coverage(self, side: str) -> Floats:
        return np.asarray(100 * (self[f"{side}_end"] - self[f"{side}_start"]) / self.lengths(side))


def literal(text: str, count: int) -> Numerals:
    return np.repeat(np.frombuffer(text.encode(), np.uint8)[:, None], count, axis=1)


def _selected(conditions: list[NDArray[np.bool_]], spellings: list[Numerals]) -> Numerals:
    """Takes the first spelling whose condition holds, or else the last."""
    width = max(map(len, spellings))
    *padded, last = (np.pad(each, ((0, width - len(each)), (0, 0)), constant_values=BLANK) for each in spellings)
    return np.select(conditions, padded, last)


def evalues(values: Floats) -> Numerals:
    ordinary = np.minimum(values, 10)
    spellings = [literal("0.0", len(values)), numerals.scientific(values, 2)]
    spellings += [numerals.fixed(ordinary, decimals) for decimals in (3, 2, 1)]
    spellings.append(numerals.integers(np.rint(np.minimum(values, 1e18)).astype(np.int64)))
    return _selected([values < limit for limit in (1e-180, 0.0009, 0.1, 1, 10)], spellings)


def bit_scores(values: Floats) -> Numerals:
    spellings = [numerals.scientific(values, 3), numerals.integers(values.astype(np.int64)), numerals.fixed(values, 1)]
    return _selected([values > 99999, values > 99.9], spellings)


def whole_percent(percentages: Floats) -> Numerals:
    """Only the whole is 100."""
    return numerals.integers(np.where(percentages < 99, percentages + 0.5, percentages).astype(np.int64))


def strands(hits: Hits, plus: str, minus: str) -> Numerals:
    is_minus = hits.frames("subject") < 0
    return _selected([is_minus], [literal(minus, len(is_minus)), literal(plus, len(is_minus))])


def _subject_strands(hits: Hits) -> Numerals:
    return strands(hits, "plus", "minus") if hits.program == "blastn" else literal("N/A", hits.stop - hits.start)


def _both_frames(hits: Hits) -> Numerals:
    query, subject = (numerals.integers(hits.frames(side)) for side in ("query", "subject"))
    return np.vstack([query, literal("/", hits.stop - hits.start), subject])


def _count(name: str) -> Callable[[Hits], Cells]:
    return lambda hits: numerals.integers(hits[name])


COLUMNS: dict[str, Callable[[Hits], Cells]] = {
    "qseqid": lambda hits: hits.query_titles().first_words(),
    "sseqid": lambda hits: hits.text("subject_title").first_words(),
    "pident": lambda hits: numerals.fixed(hits.percentage("matches"), 3),
    "length": _count("alignment_length"),
    "mismatch": _count("mismatches"),
    "gapopen": _count("gap_opens"),
    "qstart": lambda hits: numerals.integers(hits.ends("query")[0]),
    "qend": lambda hits: numerals.integers(hits.ends("query")[1]),
    "sstart": lambda hits: numerals.integers(hits.ends("subject")[0]),
    "send": lambda hits: numerals.integers(hits.ends("subject")[1]),
    "evalue": lambda hits: evalues(hits["evalue"]),
    "bitscore": lambda hits: bit_scores(hits["bit_score"]),
    "score": _count("score"),
    "nident": _count("matches"),
    "positive": _count("positives"),
    "ppos": lambda hits: numerals.fixed(hits.percentage("positives"), 2),
    "gaps": _count("gaps"),
    "qlen": lambda hits: numerals.integers(hits.lengths("query")),
    "slen": _count("subject_length"),
    "qcovs": lambda hits: whole_percent(100 * hits["query_covered"] / hits.lengths("query")),
    "qcovhsp": lambda hits: whole_percent(hits.coverage("query")),
    "scovhsp": lambda hits: whole_percent(hits.coverage("subject")),
    "sstrand": _subject_strands,
    "qframe": lambda hits: numerals.integers(hits.frames("query")),
    "sframe": lambda hits: numerals.integers(hits.frames("subject")),
    "frames": _both_frames,
    "qnum": _count("query"),
    "snum": _count("subject"),
    "qtitle": Hits.query_titles,
    "stitle": lambda hits: hits.text("subject_title"),
    "cigar": lambda hits: hits.text("cigar"),
    "qseq": lambda hits: hits.text("query_sequence"),
    "sseq": lambda hits: hits.text("subject_sequence"),
}
SYNONYMS = {"qaccver": "qseqid", "qacc": "qseqid", "saccver": "sseqid", "sacc": "sseqid", "salltitles": "stitle"}


def column_names(text: str) -> list[str]:
    """Reads a user's list, which commas or spaces separate."""
    names: list[str] = []
    for name in re.findall(r"[^\s,]+", text.lower()):
        if name != "std" and SYNONYMS.get(name, name) not in COLUMNS:
            hint = nearest_hint(name, COLUMNS) or f"; choose from std, {', '.join(COLUMNS)}"
            raise InputError(f"there is no column {quoted(name)}{hint}")
        names += STANDARD if name == "std" else [name]
    if not names:
        raise InputError("--columns names no column; give some, such as std,stitle")
    return names
