"""The sites of pairs, and their alignments.

A pair of ordinary size is aligned in its whole table, and a large one in windows around its anchors. A further site is
the best alignment that pairs no residues in the region of a better one, after Waterman and Eggert (1987).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.errors import InputError
from hpcsuite.result.ragged import joined_rows
from hpcsuite.workloads.lcs.engine.blocks import Integers
from hpcsuite.workloads.lcs.engine.rows import Rows, as_numbers, pair_bounds, put, take
from hpcsuite.workloads.lcs.engine.tiles import MAX_SCORE, Scores, TileAligner, Traces, whole
from hpcsuite.workloads.lcs.programs import ROWS, WALK
from hpcsuite.workloads.lcs.residues import AMINO_ACIDS, SITE, Residues
from hpcsuite.workloads.lcs.scoring.weights import Weights
from hpcsuite.workloads.lcs.search.alignment import windows as cut
from hpcsuite.workloads.lcs.search.alignment.first_pass import StripedPass, WavefrontPass
from hpcsuite.workloads.lcs.search.alignment.programs import REGIONS
from hpcsuite.workloads.lcs.search.anchors import ANCHOR

# A pair is of ordinary size within these limits. They must not follow the budget, since the answers depend on them.
MAX_PROTEIN = 50_000
MAX_GENE = 10_000
MAX_CELLS = 1 << 27
MAX_SITES = 32
MAX_SITES_IN_A_BAND = 8
"""These bound the work on tandem repeats. The first is for a whole table or block, where there are no anchors."""

_BYTES_PER_PAIR = 512
_MAX_LISTED_PAIRS = 1 << 20
_MAX_BLOCKS = 1 << 14
_MAX_EXTENDED_SCORE = 50_000_000  # leaves the exact alignment room below MAX_SCORE
_MARGINS = (32, 128, 512)


class Aligner:
    def __init__(self, backend: Backend, weights: Weights, budget: int, host: Backend | None = None) -> None:
        """`host` is the CPU back end, which a GPU needs for large pairs."""
        self._backend = backend
        self._host = host or (backend if backend.name == "cpu" else CpuBackend(threads=1))
        self._weights = weights
        self._budget = budget
        self._engines: dict[str, _Engine] = {}

    def prepare(self, queries: Residues, subjects: Residues, needs_scores: bool) -> None:
        """Does ahead what needs no pairs. Another thread may seed meanwhile. Neither side is empty."""
        for program in (ROWS, REGIONS, WALK):
            self._host.module(program)
        if needs_scores:
            self._engine(queries).prepare_scores(queries, subjects)

    def best_scores(self, queries: Residues, subjects: Residues, query: Integers, subject: Integers) -> Integers:
        """Returns scores that no site of these pairs exceeds, which costs far less than the sites.

        The pairs are sorted by query. A score is exact, or else it is MAX_SCORE.
        """
        pairs = (np.asarray(each, np.int64) for each in (query, subject))
        return self._engine(queries).best_scores(queries, subjects, *pairs)

    def sites(self, queries: Residues, subjects: Residues, anchors: Rows | None, min_scores: NDArray[Any]) -> Rows:
        """Returns SITE rows by query and subject, and a pair's best first. All the rows are on the host.

        The anchors are sorted by query and subject. None stands for every pair, and all of its table.
        """
        if not (queries.starts[-1] and subjects.starts[-1]) or (anchors is not None and len(anchors) == 0):
            return np.empty(0, SITE)
        engine = self._engine(queries)
        search = _Search(engine, queries, subjects, np.maximum(min_scores, 1))
        parts = search.everywhere() if anchors is None else search.at_anchors(anchors)
        return cut.distinct(self._host, joined_rows(SITE, parts), engine.is_protein)

    def trace(self, queries: Residues, subjects: Residues, sites: Rows) -> Traces:
        """The sites are on the host, in any order. Their sequences may have been numbered anew."""
        windows = np.empty(len(sites), SITE)
        for name in SITE.names or ():
            windows[name] = sites[name]
        found, traces = self._engine(queries).tiles.trace(queries, subjects, windows)
        if not found["score"].all():
            raise RuntimeError("an alignment does not have the score that the search found; did an input change?")
        return traces

    def _engine(self, queries: Residues) -> "_Engine":
        if queries.alphabet not in self._engines:
            engine = _Engine(self._backend, self._host, self._weights, queries.alphabet, self._budget)
            self._engines[queries.alphabet] = engine
        return self._engines[queries.alphabet]


class _Engine:
    """The kernels for one alphabet."""

    def __init__(self, backend: Backend, host: Backend, weights: Weights, alphabet: str, budget: int) -> None:
        if fault := Scores.fault_of(weights):
            raise InputError(f"in a search, {fault}")
        self.host = host
        self.is_protein = alphabet == AMINO_ACIDS
        self.scores = scores = Scores.of(weights, np.array([ord(letter) for letter in alphabet], np.uint32))
        if not self.is_protein and weights.matrix is None:
            scores.table[-1, -1] = scores.table[-1, 0]  # N is no match
        self.tiles = TileAligner(backend, host, scores, budget // 2)
        self._budget = budget
        self._max_length = MAX_PROTEIN if self.is_protein else MAX_GENE
        self._first_pass = (
            WavefrontPass(backend, scores, budget, self._max_length)
            if backend.name == "gpu"
            else StripedPass(backend, scores)
        )

    def is_ordinary(self, rows: Any, columns: Any) -> NDArray[np.bool_]:
        fits = np.maximum(rows, columns) <= self._max_length
        return np.asarray(fits & (np.multiply(rows, columns, dtype=np.int64) <= MAX_CELLS))

    def _are_all_ordinary(self, queries: Residues, subjects: Residues) -> bool:
        return bool(self.is_ordinary(queries.lengths.max(), subjects.lengths.max()))

    def prepare_scores(self, queries: Residues, subjects: Residues) -> None:
        if isinstance(self._first_pass, WavefrontPass) and self._are_all_ordinary(queries, subjects):
            self._first_pass.prepare(queries, subjects)

    def best_scores(self, queries: Residues, subjects: Residues, query: Integers, subject: Integers) -> Integers:
        if len(query) and self._are_all_ordinary(queries, subjects):
            return self._first_pass.score_pairs(queries, subjects, query, subject)
        rows, columns = queries.lengths[query], subjects.lengths[subject]
        scores = np.where((rows > 0) & (columns > 0), MAX_SCORE, 0)
        some = self.is_ordinary(rows, columns)
        if some.any():
            scores[some] = self._first_pass.score_pairs(queries, subjects, query[some], subject[some])
        return scores

    def all_pairs(
        self, queries: Residues, subjects: Residues, min_scores: Integers
    ) -> Iterator[tuple[Integers, Integers]]:
        """Yields the queries and subjects of the pairs that may reach their least score."""
        is_listed = np.ones(len(subjects), bool)
        if isinstance(self._first_pass, WavefrontPass):
            # A GPU needs no list of the subjects that make an ordinary pair with every query.
            is_listed = ~self.is_ordinary(queries.lengths.max(), subjects.lengths)
            if not is_listed.all():
                for query, subject in self._first_pass.all_pairs(queries, subjects, min_scores):
                    yield query[~is_listed[subject]], subject[~is_listed[subject]]
        listed = np.flatnonzero(is_listed)
        step = max(1, min(self._budget // _BYTES_PER_PAIR, _MAX_LISTED_PAIRS) // max(len(listed), 1))
        for start in range(0, len(queries), step):
            some = np.arange(start, min(start + step, len(queries)))
            query, subject = np.repeat(some, len(listed)), np.tile(listed, len(some))
            reaches = self.best_scores(queries, subjects, query, subject) >= min_scores[query]
            yield query[reaches], subject[reaches]


class _Search:
    """One call of `Aligner.sites`. A table is the window of a whole pair."""

    def __init__(self, engine: _Engine, queries: Residues, subjects: Residues, min_scores: Integers) -> None:
        self._engine = engine
        self._host = engine.host
        self._sequences = queries, subjects
        self._min_scores = min_scores

    def at_anchors(self, anchors: Rows) -> Iterator[Rows]:
        host = self._host
        starts = pair_bounds(host, anchors)
        firsts = take(host, anchors, starts[:-1])
        tables = whole(*self._sequences, firsts["query"], firsts["subject"])
        is_ordinary = self._engine.is_ordinary(tables["query_end"], tables["subject_end"])
        if not is_ordinary.all():
            yield from self._around(anchors[np.repeat(~is_ordinary, np.diff(starts))])

        best = np.zeros(len(tables), SITE)
        rows = np.flatnonzero(is_ordinary)
        put(host, best, rows, self._best(take(host, tables, rows), np.empty((len(rows), 0), SITE)))
        yield take(host, best, np.flatnonzero(best["score"] > 0))

        # Further sites lie in bands around the anchors that the best one leaves open.
        rows = cut.beside_best(host, anchors, starts, best, self._engine.is_protein)
        anchors = take(host, anchors, rows)
        owners = np.repeat(np.arange(len(tables)), np.diff(rows.searchsorted(starts)))
        bands, table, owners = cut.bands(host, tables, anchors, owners)
        best = take(host, best, table)
        cramped = [np.empty((0, 2), SITE)]
        for band, sites in self._one_by_one(bands, best[:, None], MAX_SITES_IN_A_BAND, anchors, owners):
            yield sites
            rows = np.flatnonzero(self._are_cramped(sites, take(host, bands, band), _MARGINS[0]))
            cramped.append(np.stack([sites.take(rows), best.take(band[rows])], axis=1))
        regions, earlier = np.hsplit(np.concatenate(cramped), 2)
        yield from self._widening(regions[:, 0], earlier, _MARGINS[1:2])

    def everywhere(self) -> Iterator[Rows]:
        # The pairs are collected first, since each round of sites costs a GPU as much for a few as for many.
        query, subject = map(
            np.concatenate, zip(*self._engine.all_pairs(*self._sequences, self._min_scores), strict=True)
        )
        tables = whole(*self._sequences, query, subject)
        is_ordinary = self._engine.is_ordinary(tables["query_end"], tables["subject_end"])
        yield self._all_sites(tables[is_ordinary])

        # A large pair's blocks give its sites, or pieces of them, which then serve as anchors.
        large = tables[~is_ordinary]
        for part in np.split(large, np.flatnonzero(np.diff(np.cumsum(cut.most_blocks(large)) // _MAX_BLOCKS)) + 1):
            pieces = self._all_sites(cut.blocks(part))
            yield pieces
            anchors = np.empty(len(pieces), ANCHOR)
            for name in ("query", "subject", "score", "query_start", "subject_start"):
                anchors[name] = pieces[name]
            anchors["length"] = 1
            yield from self._around(anchors)

    def _best(self, windows: Rows, earlier: Rows) -> Rows:
        windows["score"] = self._min_scores[windows["query"]]
        return self._engine.tiles.best(*self._sequences, windows, earlier)

    def _all_sites(self, windows: Rows) -> Rows:
        """An oblong window that reaches MAX_SITES is searched again in halves, for all the copies of a short repeat."""
        found = [np.empty(0, SITE)]
        while len(windows):
            counts = np.zeros(len(windows), np.int64)
            for rows, sites in self._one_by_one(windows, np.empty((len(windows), 0), SITE), MAX_SITES):
                counts[rows] += 1
                found.append(sites)
            windows = cut.halves(windows[counts == MAX_SITES])
        return np.concatenate(found)

    def _one_by_one(
        self, windows: Rows, earlier: Rows, most: int, anchors: Rows | None = None, owners: Any = None
    ) -> Iterator[tuple[Integers, Rows]]:
        """Yields the windows that have a site with their best, then those with a next best, and so on.

        With `anchors`, which belong to the windows `owners`, a window is left once none of its anchors is open.
        """
        host = self._host
        active = np.arange(len(windows))
        for _ in range(most):
            if len(active) == 0:
                return
            sites = self._best(take(host, windows, active), earlier)
            goes_on = sites["score"] > 0
            yield active[goes_on], take(host, sites, np.flatnonzero(goes_on))
            earlier = np.hstack([as_numbers(earlier), as_numbers(sites)[:, None]]).view(SITE)[..., 0]
            if anchors is not None:
                places = active[:-1].searchsorted(owners)
                is_open = (active[places] == owners) & self._are_open(anchors, places, earlier)
                anchors, owners = take(host, anchors, np.flatnonzero(is_open)), owners[is_open]
                goes_on &= np.bincount(places[is_open], minlength=len(active)) > 0
            active, earlier = active[goes_on], take(host, earlier, np.flatnonzero(goes_on))

    def _are_open(self, anchors: Rows, owners: Integers, sites: Rows) -> NDArray[np.bool_]:
        return cut.are_open(self._host, anchors, owners, sites, self._engine.is_protein)

    def _around(self, anchors: Rows) -> Iterator[Rows]:
        """Yields the best site around each anchor's extension."""
        if len(anchors) == 0:
            return
        queries, subjects = map(self._engine.tiles.on_host, self._sequences)
        regions = cut.extended(self._host, self._engine.scores, queries, subjects, anchors)
        if regions["score"].max(initial=0) > _MAX_EXTENDED_SCORE:
            raise InputError(f"an alignment scores over {_MAX_EXTENDED_SCORE:,}; cut the query into shorter pieces")
        # An extension must keep its anchor whole, so the best alignment nearby may score somewhat more.
        regions = regions[4 * regions["score"] >= 3 * self._min_scores[regions["query"]]]
        yield from self._widening(regions, np.empty((len(regions), 0), SITE), _MARGINS)

    def _widening(self, regions: Rows, earlier: Rows, margins: tuple[int, ...]) -> Iterator[Rows]:
        """Yields the best site around each region, and again with the next margin if that comes near the edge."""
        for margin in margins:
            windows = cut.widened(*self._sequences, regions, margin)
            sites = self._best(windows, earlier)
            has_site = sites["score"] > 0
            yield sites[has_site]
            again = has_site & self._are_cramped(sites, windows, margin)
            regions, earlier = regions[again], earlier[again]

    def _are_cramped(self, sites: Rows, windows: Rows, margin: int) -> NDArray[np.bool_]:
        return cut.are_cramped(self._host, *self._sequences, sites, windows, margin // 4)
