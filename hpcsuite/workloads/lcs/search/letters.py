"""The letters of records: how many there are of each kind, and the records without their gaps."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.result.ragged import joined_ranges
from hpcsuite.sequences import Records
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.search.programs import FIELD_BITS, LETTERS, TEXTS

_PIECE = 1 << (FIELD_BITS - 1)
_COPIED_PIECE = 256
_COUNTED = (ascii_uppercase + "*", ascii_uppercase.replace("X", ""), "ACGTUN", "EFJLOPQZ")  # I is inosine in primers
_BASES = ("A", "C", "G", "TU")


def _tallies() -> NDArray[np.uint64]:
    tallies = np.zeros(256, np.uint64)
    for field, letters in enumerate(_COUNTED):
        tallies[list(letters.encode())] |= np.uint64(1 << field * FIELD_BITS)
    for bit, letters in enumerate(_BASES, len(_COUNTED) * FIELD_BITS):
        tallies[list(letters.encode())] |= np.uint64(1 << bit)
    return tallies


_TALLIES = _tallies()


class Census(NamedTuple):
    """Counts for each record."""

    known: NDArray[np.int64]
    """The letters but X, which masks both alphabets."""
    bases: NDArray[np.int64]
    """A, C, G, T, U and N."""
    amino_acids: NDArray[np.int64]
    """The letters that DNA never has."""
    has_all_bases: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Letters:
    """Records in upper case, with nothing but letters and stops."""

    letters: Array
    starts: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)


def some_letters(backend: Backend, records: Letters, rows: NDArray[np.intp]) -> Letters:
    """Copies these records, in pieces, since one of them may be a chromosome."""
    lengths = records.lengths[rows]
    starts = starts_of(lengths)
    counts = lengths // _COPIED_PIECE + 1
    sources, targets = (joined_ranges(each, counts, _COPIED_PIECE) for each in (records.starts[rows], starts[:-1]))
    letters = backend.empty([int(starts[-1])], np.uint8)
    backend.module(TEXTS).launch(
        "copy_texts", len(sources), source=records.letters, begins=backend.upload(sources),
        starts=backend.upload(np.append(targets, starts[-1])), texts=letters, grain=256,
    )  # fmt: skip
    return Letters(letters, starts)


def letters_of(backend: Backend, records: Records) -> tuple[Letters, Census]:
    """As in BLAST, the gaps of an aligned file and the numbers of a pasted one are dropped."""
    piece_counts = records.lengths // _PIECE + 1
    first_pieces = starts_of(piece_counts)
    piece_starts = np.append(joined_ranges(records.starts[:-1], piece_counts, _PIECE), records.starts[-1])
    pieces = len(piece_starts) - 1
    launch = backend.module(LETTERS).launch
    source = {"letters": records.letters, "piece_starts": backend.upload(piece_starts)}
    source["tallies"] = backend.upload(_TALLIES)
    on_device = backend.empty([pieces], np.uint64)
    launch("count_letters", pieces, **source, counts=on_device, grain=64)
    counts = backend.download(on_device).view(np.int64)
    kept, known, bases, amino_acids = (
        starts_of(counts >> field * FIELD_BITS & (1 << FIELD_BITS) - 1) for field in range(len(_COUNTED))
    )
    letters = records.letters
    if kept[-1] < records.starts[-1]:
        letters = backend.empty([int(kept[-1])], np.uint8)
        launch("drop_marks", pieces, **source, targets=backend.upload(kept), kept=letters, grain=64)
    seen = np.bitwise_or.reduceat(counts >> len(_COUNTED) * FIELD_BITS, first_pieces[:-1])
    known, bases, amino_acids = (np.diff(sums[first_pieces]) for sums in (known, bases, amino_acids))
    return Letters(letters, kept[first_pieces]), Census(known, bases, amino_acids, seen == (1 << len(_BASES)) - 1)
