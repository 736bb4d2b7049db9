"""The index of the queries' words, and the scan of subjects for the seeds that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcsuite.backend import Array, Backend, Module
from hpcsuite.backend.primitives import Pairs, last_of, sort_pairs
from hpcsuite.numerics import ceil_div
from hpcsuite.workloads.lcs.residues import Residues
from hpcsuite.workloads.lcs.search.seeding.programs import WINDOW
from hpcsuite.workloads.lcs.search.seeding.thresholds import Thresholds

MAX_COPIES, REPEAT_REACH = 32, 1 << 16
"""A word seeds nothing where it has come this often in so many positions of its query."""
SORT_BYTES = 25
"""What it takes to sort one position."""
_ANY_LENGTH = 1 << 62


class Words(NamedTuple):
    """The words of this length, in the sequences from `shortest` to `longest` residues."""

    length: int
    shortest: int = 0
    longest: int = _ANY_LENGTH


PROTEIN_WORDS = Words(3)
BASE_WORDS = (Words(7, longest=30), Words(11, shortest=31))  # those of blastn-short and blastn


class Scan(NamedTuple):
    """`run(count, first_item=, seeds=, counter=, capacity=)` lists the seeds of some of the items."""

    items: int
    run: Callable[..., None]


class WordIndex(ABC):
    """The positions of a range of queries, sorted by the word that starts there."""

    seeds_per_cell: float
    """Roughly, among unrelated sequences."""

    def __init__(
        self, backend: Backend, module: Module, queries: Residues, rows: range, words: Words, limits: Array
    ) -> None:
        self._backend = backend
        self._launch = module.launch
        self._queries = queries
        self.word_length = words.length
        self.first = int(queries.starts[rows.start])
        self.size = int(queries.starts[rows.stop]) - self.first
        self._tile = 16 if backend.name == "gpu" else 1024
        self._words, self._positions = self._sorted_words(queries, range(self.first, self.first + self.size), words)
        self.seeding = backend.empty([self.size], np.uint8)
        """It is 0 at the positions that seed nothing."""
        has_repeats = backend.zeros([1], np.uint32)
        listed = {"words": self._words, "positions": self._positions, "seeding": self.seeding}
        self._launch(
            "mark_seeding", self.size, **listed, word_length=words.length, starts=queries.device_starts,
            sequences=len(queries), first=self.first, limits=limits, copies=MAX_COPIES, reach=REPEAT_REACH,
            has_repeats=has_repeats,
        )  # fmt: skip
        if last_of(backend, has_repeats):
            self._launch("drop_repeats", self.size, **listed, word_length=words.length)
            sort_pairs(backend, self._words, self._positions, self._word_count().bit_length())

        # A small batch gets a table that stays in the cache, with several words to a bucket.
        self._shift = self._bucket_shift()
        self._buckets = backend.empty([(self._word_count() >> self._shift) + 1], np.uint32)
        self._launch(
            "bound_buckets", self.size + 1, words=self._words, size=self.size, word_length=words.length,
            shift=self._shift, buckets=self._buckets,
        )  # fmt: skip

    @abstractmethod
    def scan(self, subjects: Residues, piece: range) -> Scan:
        """Prepares to find the seeds that start at these positions of the subjects' codes."""

    @abstractmethod
    def _word_count(self) -> int: ...

    def _bucket_shift(self) -> int:
        return 0

    def _sorted_words(self, residues: Residues, piece: range, words: Words) -> Pairs:
        keys = self._backend.empty([len(piece)], np.uint64)
        positions = self._backend.empty([len(piece)], np.uint32)
        self._launch(
            "list_words", ceil_div(len(piece), self._tile), codes=residues.codes, starts=residues.device_starts,
            sequences=len(residues), first=piece.start, size=len(piece), tile=self._tile, word_length=words.length,
            shortest=words.shortest, longest=words.longest, words=keys, positions=positions, grain=16,
        )  # fmt: skip
        return sort_pairs(self._backend, keys, positions, self._word_count().bit_length())


class BaseIndex(WordIndex):
    BYTES = SORT_BYTES + 14
    """For each position, with an index of each word length."""

    def __init__(
        self, backend: Backend, module: Module, queries: Residues, rows: range, words: Words, limits: Array, budget: int
    ) -> None:
        self._least_bucket_bits = min(max(budget // 16, 1).bit_length(), 16)
        super().__init__(backend, module, queries, rows, words, limits)
        self.seeds_per_cell = 1 / self._word_count()

    def scan(self, subjects: Residues, piece: range) -> Scan:
        run = partial(
            self._launch, "scan_bases", codes=subjects.codes, starts=subjects.device_starts, sequences=len(subjects),
            first=piece.start, size=len(piece), tile=self._tile, word_length=self.word_length, shift=self._shift,
            buckets=self._buckets, words=self._words, positions=self._positions,
            query_codes=self._queries.codes[self.first :], seeding=self.seeding, grain=4,
        )  # fmt: skip
        return Scan(ceil_div(len(piece), self._tile), run)

    def _word_count(self) -> int:
        return 1 << 2 * self.word_length

    def _bucket_shift(self) -> int:
        return max(0, 2 * self.word_length - max(self.size.bit_length() + 2, self._least_bucket_bits))


class ProteinIndex(WordIndex):
    BYTES = 14 + WINDOW
    seeds_per_cell = 7e-6

    def __init__(
        self, backend: Backend, module: Module, queries: Residues, rows: range, limits: Array, thresholds: Thresholds
    ) -> None:
        super().__init__(backend, module, queries, rows, PROTEIN_WORDS, limits)
        self._word_score = thresholds.word
        self._partners = backend.upload(np.argsort(-thresholds.table[:20, :20].T).astype(np.uint8))
        self._table = backend.upload(thresholds.table.view(np.uint8))
        self._windows = backend.empty([self.size, WINDOW], np.uint8)
        self._least_scores = backend.empty([self.size], np.uint8)
        self._launch(
            "copy_windows", self.size, positions=self._positions, codes=queries.codes, starts=queries.device_starts,
            sequences=len(queries), first=self.first, seeding=self.seeding, windows=self._windows,
            least_scores=self._least_scores,
        )  # fmt: skip

    def scan(self, subjects: Residues, piece: range) -> Scan:
        words, positions = self._sorted_words(subjects, piece, PROTEIN_WORDS)
        tile = 1 if self._backend.name == "gpu" else 512
        run = partial(
            self._launch, "scan_proteins", codes=subjects.codes, code_count=int(subjects.starts[-1]),
            first=piece.start, size=len(piece), tile=tile, subject_words=words, subject_positions=positions,
            partners=self._partners, word_score=self._word_score, buckets=self._buckets,
            positions=self._positions, windows=self._windows, least_scores=self._least_scores, table=self._table,
            grain=4,
        )  # fmt: skip
        return Scan(ceil_div(len(piece), tile), run)

    def _word_count(self) -> int:
        return 20**3
