"""The best subjects of each query within one block, exactly.

A query's floor is a score that its K-th best hit in the whole database is known to reach. Only pairs that may reach it
are scored and kept. Equality does not prune, so ties are all there to be settled by the subjects' order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.bit_vectors import BitVectors
from hpcsuite.workloads.lcs.engine.blocks import Alphabet, Block, Integers
from hpcsuite.workloads.lcs.engine.dynamic import Dynamic
from hpcsuite.workloads.lcs.engine.programs import EDIT_STEPS, LCS_STEPS
from hpcsuite.workloads.lcs.engine.selection import NO_FLOOR, Form, Pairs, Selector, Survey, entries_at, groups_for
from hpcsuite.workloads.lcs.engine.strategy import Strategy
from hpcsuite.workloads.lcs.engine.workspace import Workspace
from hpcsuite.workloads.lcs.ranking import order_by, places_in_groups
from hpcsuite.workloads.lcs.scoring import LCS_WEIGHTS, Weights

EVERY = 2**62

# What a cell costs, in cells of the dynamic programme over a whole block.
_LCS_COST, _EDIT_COST, _LISTED_COST = 0.07, 0.25, 1.5
_HOPELESS_SHARE = 0.9  # where the LCS leaves this much, as among unrelated sequences, the edit distance does too
_BLOCKS_BETWEEN_TRIES = 8
_QUICK_PAIR_CELLS, _PAIRS_TO_FILL_A_GPU = 3e6, 80_000


@dataclass(frozen=True)
class Goal:
    weights: Weights
    strategy: Strategy
    top: int
    """EVERY for all."""
    candidates: int | None
    """If set, a block gives this many by LCS length instead, and the floors are LCS lengths."""


class Found(NamedTuple):
    """`query` and `subject` are rows from before the blocks were sorted."""

    query: Integers
    subject: Integers
    score: Integers
    lcs_length: Integers


class Search:
    """Of one block of queries, against one block of subjects after another."""

    def __init__(self, workspace: Workspace, goal: Goal, queries: Block) -> None:
        self.workspace, self.goal, self.queries = workspace, goal, queries
        self.floors = np.full(len(queries), NO_FLOOR)
        """By original row. A caller may raise them."""
        self.dynamic = Dynamic(workspace, goal.weights, queries.alphabet)
        self.dynamic_lcs = Dynamic(workspace, LCS_WEIGHTS, queries.alphabet)
        self.blocks_until_pruning = 0
        self.cells_scored = 0.0
        wanted = goal.candidates or goal.top
        self._leaders = (
            np.full((len(queries), wanted), NO_FLOOR) if len(queries) * wanted <= 4 * workspace.pairs else None
        )

    @property
    def alphabet(self) -> Alphabet:
        return self.queries.alphabet

    def against(self, subjects: Block) -> Iterator[Found | None]:
        """None marks a pause, between parts of the queries."""
        workspace, wanted = self.workspace, self.goal.candidates or self.goal.top
        per_query = min(len(subjects), groups_for(wanted if wanted < len(subjects) else 0))
        most_rows = min(workspace.matrix_entries // len(subjects), 4 * workspace.pairs // per_query)
        # A part should take seconds at most, so that the run can stop.
        cells = (3e14 if workspace.on_gpu else 2e11 * workspace.backend.threads) / self.goal.strategy.cost
        most_letters = min(4 * workspace.mask_bytes / self.alphabet.pitch, cells / max(1, subjects.letters))
        # In powers of two, so that the next block finds the same parts in the cache.
        most_rows, most_letters = (1 << int(max(1, most)).bit_length() - 1 for most in (most_rows, most_letters))
        before, first = starts_of(self.queries.lengths + 4), 0
        while first < len(self.queries):
            stop = int(np.searchsorted(before, before[first] + most_letters, "right")) - 1
            stop = max(first + 1, min(stop, first + most_rows))
            for found in _Meeting(self, self.queries.part(first, stop), subjects).found():
                self._count_in(found.query, found.lcs_length if self.goal.candidates else found.score)
                yield found
            yield None
            first = stop

    def _count_in(self, query: Integers, value: Integers) -> None:
        """Raises the floors to the K-th best of all the blocks so far, where there is room to keep those."""
        if self._leaders is not None:
            places, count = places_in_groups(query), self._leaders.shape[1]
            rows = query[places == 0]
            contenders = np.hstack([self._leaders[rows], np.full((len(rows), places.max() + 1), NO_FLOOR)])
            contenders[np.cumsum(places == 0) - 1, count + places] = value
            self._leaders[rows] = np.partition(contenders, -count, axis=1)[:, -count:]
            self.floors[rows] = np.maximum(self.floors[rows], self._leaders[rows, 0])


class _Meeting:
    """Some of the queries, and a block of subjects."""

    def __init__(self, search: Search, queries: Block, subjects: Block) -> None:
        self._search, self._workspace, self._goal = search, search.workspace, search.goal
        self._queries, self._subjects = queries, subjects
        self._cells = float(queries.letters) * subjects.letters
        self._lcs: Array = None
        # Places in the matrix, rising, and their scores. The last is beyond any.
        self._seed_places, self._seed_scores = np.array([EVERY]), np.zeros(1, np.int64)

    def found(self) -> Iterator[Found]:
        goal, search = self._goal, self._search
        if goal.candidates:
            selector = self._selector(self._lcs_lengths(), Form(), goal.candidates)
            for pairs in selector.pairs(selector.survey(self._floors(), goal.candidates)):
                if len((best := self._best(pairs, goal.candidates)).query):
                    yield self._rows(self._scored(best), best.value)
            return
        search.blocks_until_pruning -= 1
        prunes = goal.strategy.bound and search.blocks_until_pruning < 0 and self._floors_can_rise()
        for pairs in self._pruned() if prunes else self._all_scored():
            best = self._best(pairs, goal.top)
            if len(best.query):
                yield self._rows(best, self._lcs_of(best))

    def _all_scored(self) -> Iterator[Pairs]:
        bits, dynamic = self._goal.strategy.bits, self._search.dynamic
        if bits is None:
            entries, form = dynamic.score_all(self._queries, self._subjects), Form(1, dynamic.per_letter)
        elif bits.steps == LCS_STEPS:
            entries, form = self._lcs_lengths(), bits.form
        else:
            entries, form = BitVectors(self._workspace, bits.steps).score_all(self._queries, self._subjects), bits.form
        self._search.cells_scored += self._cells
        selector = self._selector(entries, form, self._goal.top)
        return selector.pairs(selector.survey(self._floors(), self._goal.top))

    def _pruned(self) -> Iterator[Pairs]:
        bound, seeds = self._goal.strategy.bound, 2 * self._goal.top + 8
        assert bound is not None
        selector = self._selector(self._lcs_lengths(), bound, seeds)
        if (self._floors() == NO_FLOOR).any():
            self._raise_floors_by(selector, seeds)
        survey = selector.survey(self._floors())

        windows = self._windows_for_edits(survey)
        if 0 < _EDIT_COST * self._cells_within(windows) < survey.cells < _HOPELESS_SHARE * self._cells:
            edits = BitVectors(self._workspace, EDIT_STEPS).score_all(self._queries, self._subjects, windows)
            selector = self._selector(self._lcs, bound, seeds, edits)
            survey = selector.survey(self._floors())
            if survey.counts.sum() > 4 * seeds * len(self._queries):
                self._raise_floors_by(selector, seeds)
                survey = selector.survey(self._floors())

        if _LISTED_COST * survey.cells > self._cells:
            self._search.blocks_until_pruning = _BLOCKS_BETWEEN_TRIES
            return self._all_scored()
        return map(self._scored, selector.pairs(survey))

    def _windows_for_edits(self, survey: Survey) -> Integers:
        """One GPU thread takes a pair's edit distance, so the longest pairs are left to the dynamic programme."""
        windows = survey.windows.copy()
        if self._workspace.on_gpu:
            most_cells = max(_QUICK_PAIR_CELLS, self._cells_within(windows) / _PAIRS_TO_FILL_A_GPU)
            longest = most_cells / np.maximum(self._queries.lengths, 1)
            windows[:, 0] = np.maximum(windows[:, 0], np.searchsorted(-self._subjects.lengths, -longest))
        return windows

    def _cells_within(self, windows: Integers) -> float:
        letters = np.diff(starts_of(self._subjects.lengths)[windows])[:, 0]
        return float(np.maximum(0, letters).astype(float) @ self._queries.lengths)

    def _floors_can_rise(self) -> bool:
        return 8 * self._goal.top < len(self._subjects) or bool((self._floors() > NO_FLOOR).all())

    def _raise_floors_by(self, selector: Selector, count: int) -> None:
        """Scores the pairs with the highest bounds."""
        for pairs in map(self._scored, selector.pairs(selector.survey(self._floors(), count))):
            self._best(pairs, self._goal.top)
            if len(self._seed_places) < self._workspace.pairs:
                places = np.append(self._seed_places, pairs.query * len(self._subjects) + pairs.subject)
                order = np.argsort(places, kind="stable")
                self._seed_places, self._seed_scores = places[order], np.append(self._seed_scores, pairs.value)[order]

    def _best(self, pairs: Pairs, count: int) -> Pairs:
        """Keeps each query's best that reach its floor, and raises the floor to the last of them."""
        floors, rows = self._search.floors, self._queries.rows
        kept = np.flatnonzero(pairs.value >= floors[rows[pairs.query]])
        if count <= len(self._subjects):
            query, value = pairs.query[kept], pairs.value[kept]
            order = order_by(query, -value, self._subjects.rows[pairs.subject[kept]])
            places = places_in_groups(query)
            last = order[places == count - 1]
            floors[rows[query[last]]] = value[last]
            kept = kept[np.sort(order[places < count])]
        return Pairs(*(column[kept] for column in pairs))

    def _scored(self, pairs: Pairs) -> Pairs:
        """Seeds come up again in later rounds, and are not scored twice."""
        seed_places = self._seed_places
        places = pairs.query * len(self._subjects) + pairs.subject
        nearest = seed_places.searchsorted(places)
        scores, is_new = self._seed_scores[nearest], seed_places[nearest] != places
        new = Pairs(*(column[is_new] for column in pairs))
        self._search.cells_scored += self._cells_of(new)
        scores[is_new] = self._search.dynamic.score_pairs(self._queries, self._subjects, new.query, new.subject)
        return pairs._replace(value=scores)

    def _lcs_of(self, pairs: Pairs) -> Integers:
        if self._goal.weights == LCS_WEIGHTS:
            return pairs.value
        if self._lcs is None and _LISTED_COST * self._cells_of(pairs) < _LCS_COST * self._cells:
            return self._search.dynamic_lcs.score_pairs(self._queries, self._subjects, pairs.query, pairs.subject)
        return entries_at(self._workspace, self._lcs_lengths(), pairs)

    def _lcs_lengths(self) -> Array:
        if self._lcs is None:
            self._lcs = BitVectors(self._workspace, LCS_STEPS).score_all(self._queries, self._subjects)
        return self._lcs

    def _floors(self) -> Integers:
        return self._search.floors[self._queries.rows]

    def _cells_of(self, pairs: Pairs) -> float:
        return float(self._queries.lengths[pairs.query].astype(float) @ self._subjects.lengths[pairs.subject])

    def _selector(self, entries: Array, form: Form, count: int, edits: Array = None) -> Selector:
        return Selector(self._workspace, self._queries, self._subjects, entries, form, count, edits)

    def _rows(self, pairs: Pairs, lcs_lengths: Integers) -> Found:
        return Found(self._queries.rows[pairs.query], self._subjects.rows[pairs.subject], pairs.value, lcs_lengths)
