"""The best score of whole pairs, which costs far less than their sites."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from hpcsuite.backend import Backend
from hpcsuite.workloads.lcs.engine.blocks import Alphabet, Integers, SequenceBlock, Workspace, encode
from hpcsuite.workloads.lcs.engine.dynamic import DpScorer
from hpcsuite.workloads.lcs.engine.tiles import MAX_SCORE, Scores
from hpcsuite.workloads.lcs.hits import order_by
from hpcsuite.workloads.lcs.residues import Residues
from hpcsuite.workloads.lcs.scoring.matrix import Matrix
from hpcsuite.workloads.lcs.scoring.weights import Weights
from hpcsuite.workloads.lcs.search.alignment.programs import STRIPED, UNMASK

_PAIRS_PER_ITEM = 64  # which share a query profile


class StripedPass:
    """For a CPU; see kernels/striped.cpp. A score beyond 16 bits counts as MAX_SCORE."""

    def __init__(self, backend: Backend, scores: Scores) -> None:
        self._backend = backend
        self._scores = scores

    def score_pairs(self, queries: Residues, subjects: Residues, query: Integers, subject: Integers) -> Integers:
        """The pairs are sorted by query."""
        table = self._scores.table
        results = np.full(len(query), MAX_SCORE)
        pending = np.arange(len(query))
        fits_a_byte = int(table.min()) + self._scores.gap_open + 2 * self._scores.gap_extend >= -128
        for bits in (8, 16) if fits_a_byte else (16,):
            ceiling = 2 ** (bits - 1) - max(int(table.max()), 1)
            some = query[pending]
            is_first = np.diff(some, prepend=-1) != 0
            is_first[:: max(2, min(_PAIRS_PER_ITEM, len(some) // self._backend.items_to_fill))] = True
            found = np.empty(len(some), np.int64)
            self._backend.module(STRIPED[bits]).launch(
                "score_striped", int(is_first.sum()), item_starts=np.append(np.flatnonzero(is_first), len(some)),
                query=some, subject=subject[pending], query_codes=queries.codes,
                query_starts=queries.starts, codes=subjects.codes, starts=subjects.starts, table=np.pad(table, (0, 1)),
                **self._scores.arguments(), ceiling=ceiling, scores=found, grain=1,
            )  # fmt: skip
            is_known = found < ceiling
            results[pending[is_known]] = found[is_known]
            pending = pending[~is_known]
        return results


class WavefrontPass:
    """For a GPU, by the kernels of `lcs`. A sequence of more than `max_length` residues counts as empty."""

    def __init__(self, backend: Backend, scores: Scores, budget: int, max_length: int) -> None:
        self._backend = backend
        self._max_length = max_length
        self._workspace = Workspace(backend, budget)
        self._alphabet = Alphabet(np.arange(1, len(scores.table) + 1, dtype=np.uint32))
        matrix = Matrix("", "".join(map(chr, self._alphabet.symbols)), tuple(map(tuple, scores.table.tolist())))
        weights = Weights(0, 0, matrix, scores.gap_open, scores.gap_extend, "local")
        self._scorer = DpScorer(self._workspace, weights, self._alphabet)
        self._blocks: WeakKeyDictionary[Residues, SequenceBlock] = WeakKeyDictionary()

    def prepare(self, queries: Residues, subjects: Residues) -> None:
        self._block(queries)
        self._block(subjects)
        self._backend.wait()

    def score_pairs(self, queries: Residues, subjects: Residues, query: Integers, subject: Integers) -> Integers:
        patterns = self._block(queries)
        texts = self._block(subjects)
        pattern = _places(patterns)[query]
        text = _places(texts)[subject]
        order = order_by(pattern, text)
        scores = np.empty(len(order), np.int64)
        scores[order] = self._scorer.score_pairs(patterns, texts, pattern[order], text[order])
        return scores

    def all_pairs(
        self, queries: Residues, subjects: Residues, min_scores: Integers
    ) -> Iterator[tuple[Integers, Integers]]:
        """Yields the queries and subjects of the pairs that reach their least score."""
        patterns = self._block(queries)
        texts = self._block(subjects)
        step = max(1, self._workspace.max_pairs // len(texts))
        for start in range(0, len(patterns), step):
            part = patterns.part(start, start + step)
            scores = self._backend.download(self._scorer.score_all(part, texts))
            pattern, text = np.nonzero(scores >= min_scores[part.rows, None])
            yield part.rows[pattern], texts.rows[text]

    def _block(self, residues: Residues) -> SequenceBlock:
        if residues not in self._blocks:
            size = int(residues.starts[-1])
            symbols = self._backend.empty([size + 1], np.uint8)
            self._backend.module(UNMASK).launch("unmask", size, codes=residues.codes, symbols=symbols, grain=1 << 16)
            lengths = np.where(residues.lengths <= self._max_length, residues.lengths, 0)
            self._blocks[residues] = encode(self._backend, symbols, residues.starts[:-1], lengths, self._alphabet)
        return self._blocks[residues]


def _places(block: SequenceBlock) -> Integers:
    places = np.empty(len(block), np.int64)
    places[block.rows] = np.arange(len(block))
    return places
