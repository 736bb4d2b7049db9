"""The best local alignment in each of many windows; see kernels/tiles/window.h.

A window is a SITE row: a region of a pair's table, with the least score that is of interest.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.backend.primitives import sort_pairs
from hpcsuite.sequences.device import fetch
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.blocks import Integers
from hpcsuite.workloads.lcs.engine.rows import Rows, as_numbers, put, take
from hpcsuite.workloads.lcs.programs import FILL, PROFILE_ROWS, ROWS, TILE, WALK
from hpcsuite.workloads.lcs.residues import SITE, Residues
from hpcsuite.workloads.lcs.scoring.weights import Weights

MAX_SCORE = 2**26 - 1
"""A tile's border keeps a score and a gap's cost in 32 bits."""
COUNTS = ("matches", "positives", "mismatches", "gap_opens", "gaps", "alignment_length")
TRACE = np.dtype([(name, "i4") for name in (*COUNTS, "cigar")])
"""`gaps` counts the residues that face a gap, and `cigar` the bytes of the CIGAR."""

_MAX_GAIN = 127
_MAX_FIRST_GAP = 63
_MAX_GPU_ROWS = 1 << 15  # the waves of a longer window are too many and too thin, and one thread walks it
_BORDER_WORDS = 2 * TILE
_SLOT_BYTES = 4 * _BORDER_WORDS + 40  # with its place in the sorted list
_WINDOW_BYTES = 128
_GPU_BATCH_BYTES = 16 << 30  # every batch pays for its last waves, which are nearly empty
_CPU_BATCH_BYTES = 8 << 20  # for each thread; more would only leave the cache


@dataclass(frozen=True, eq=False)
class Scores:
    """The weights as the kernels take them."""

    table: NDArray[np.int32]
    """[query code, subject code]"""
    gap_open: int
    gap_extend: int
    least_match: int = 1
    """Equal residues that score less, as two unknown ones do, count as a mismatch."""

    @classmethod
    def of(cls, weights: Weights, symbols: NDArray[np.uint32]) -> "Scores":
        # Two gaps are better than any score that is raised here, so no alignment changes.
        table = np.maximum(weights.table(symbols, symbols), -_MAX_GAIN).astype(np.int32)
        return cls(table, weights.gap_open, weights.gap_extend)

    @staticmethod
    def fault_of(weights: Weights) -> str | None:
        """Why the kernels cannot take these weights."""
        if (highest := weights.score_range[1]) > _MAX_GAIN:
            return f"two residues must score at most {_MAX_GAIN}, got {highest:,}"
        if not -_MAX_FIRST_GAP <= (first_gap := weights.gap_open + weights.gap_extend) < 0:
            return f"a gap of one residue must score from -{_MAX_FIRST_GAP} to -1, got {first_gap:,}"
        return None

    def arguments(self) -> dict[str, int]:
        return {"letters": len(self.table), "first_gap": self.gap_open + self.gap_extend, "extend": self.gap_extend}


class Traces(NamedTuple):
    """A TRACE for each site, and their CIGARs end to end, with =, X, I (a query residue alone) and D."""

    rows: Rows
    cigars: NDArray[np.uint8]


class _Batch(NamedTuple):
    """The results of some windows, whose indices are `rows`. Where a window has no site, the score is 0."""

    rows: Integers
    sites: Rows
    traces: Rows
    cigars: NDArray[np.uint8]


def whole(queries: Residues, subjects: Residues, query: Integers, subject: Integers) -> Rows:
    windows = np.zeros(len(query), SITE)
    windows["query"] = query
    windows["subject"] = subject
    windows["query_end"] = queries.lengths[query]
    windows["subject_end"] = subjects.lengths[subject]
    return with_all_diagonals(windows)


def with_all_diagonals(windows: Rows) -> Rows:
    windows["low_diagonal"] = windows["subject_start"] - windows["query_end"] + 1
    windows["high_diagonal"] = windows["subject_end"] - windows["query_start"] - 1
    return windows


def place_texts(host: Backend, sizes: Rows, parts: Iterable[tuple[Integers, NDArray[np.uint8]]]) -> NDArray[np.uint8]:
    """Lays texts of these sizes end to end. Each part has the indices of some, and those end to end."""
    starts = starts_of(sizes)
    out = np.empty(starts[-1], np.uint8)
    for rows, text in parts:
        some = sizes[rows].astype(np.int32)
        host.module(WALK).launch(
            "gather_cigars", len(rows), text=text, text_ends=starts_of(some)[1:], out_starts=starts[rows], sizes=some,
            out=out,
        )  # fmt: skip
    return out


def _sizes(host: Backend, windows: Rows) -> tuple[Integers, Integers, Integers]:
    """Each window's number of slots and of waves, and the most bytes of its CIGAR."""
    slots, waves, text_bytes = np.empty((3, len(windows)), np.int64)
    host.module(ROWS).launch(
        "measure_windows", len(windows), windows=as_numbers(windows), slots=slots, waves=waves, text_bytes=text_bytes
    )
    return slots, waves, text_bytes


class TileAligner:
    """Gives the host those windows that do not suit a GPU. Their results are the same there.

    A site has the score 0 if its window has none that reaches the window's score. No window may be empty.
    """

    def __init__(self, backend: Backend, host: Backend, scores: Scores, budget: int) -> None:
        self._backend = backend
        self._host = host
        self._device = _Device(backend, host, scores, budget)
        self._host_device = _Device(host, host, scores, budget)
        self._copies: WeakKeyDictionary[Residues, Residues] = WeakKeyDictionary()

    def best(self, queries: Residues, subjects: Residues, windows: Rows, earlier: Rows) -> Rows:
        """Each window's best site. `earlier` is [window, k]: sites in whose regions no residues may be paired."""
        sites = np.empty(len(windows), SITE)
        for batch in self._batches(queries, subjects, windows, earlier, cigars=False):
            put(self._host, sites, batch.rows, batch.sites)
        return sites

    def trace(self, queries: Residues, subjects: Residues, windows: Rows) -> tuple[Rows, Traces]:
        sites = np.empty(len(windows), SITE)
        rows = np.empty(len(windows), TRACE)
        batches = self._batches(queries, subjects, windows, np.empty((len(windows), 0), SITE), cigars=True)
        for batch in batches:
            put(self._host, sites, batch.rows, batch.sites)
            put(self._host, rows, batch.rows, batch.traces)
        cigars = place_texts(self._host, rows["cigar"], ((batch.rows, batch.cigars) for batch in batches))
        return sites, Traces(rows, cigars)

    def on_host(self, residues: Residues) -> Residues:
        if residues not in self._copies:
            codes = self._backend.download(residues.codes)
            self._copies[residues] = replace(residues, codes=codes, device_starts=residues.starts)
        return self._copies[residues]

    def _batches(
        self, queries: Residues, subjects: Residues, windows: Rows, earlier: Rows, cigars: bool
    ) -> list[_Batch]:
        if self._backend is self._host or (suits := self._device.suits(queries, windows)).all():
            return self._device.align(queries, subjects, windows, earlier, cigars)
        here, there = np.flatnonzero(suits), np.flatnonzero(~suits)
        batches = self._device.align(queries, subjects, windows[here], earlier[here], cigars)
        copies = self.on_host(queries), self.on_host(subjects)
        others = self._host_device.align(*copies, windows[there], earlier[there], cigars)
        return [
            *(batch._replace(rows=here[batch.rows]) for batch in batches),
            *(batch._replace(rows=there[batch.rows]) for batch in others),
        ]


class _Device:
    def __init__(self, backend: Backend, host: Backend, scores: Scores, budget: int) -> None:
        self._backend = backend
        self._host = host
        self._scores = scores
        self._budget = min(budget, _GPU_BATCH_BYTES if backend.name == "gpu" else _CPU_BATCH_BYTES * backend.threads)
        self._profiles: WeakKeyDictionary[Residues, dict[str, Array]] = WeakKeyDictionary()

    def suits(self, queries: Residues, windows: Rows) -> NDArray[np.bool_]:
        if int(queries.starts[-1]) * len(self._scores.table) > self._budget:  # the profile, of a genome perhaps
            return np.zeros(len(windows), bool)
        slots, _, text_bytes = _sizes(self._host, windows)
        fits = slots * _SLOT_BYTES + 2 * text_bytes <= self._budget // 2
        return np.asarray(fits & (windows["query_end"] - windows["query_start"] <= _MAX_GPU_ROWS))

    def align(self, queries: Residues, subjects: Residues, windows: Rows, earlier: Rows, cigars: bool) -> list[_Batch]:
        if len(windows) == 0:
            return []
        slots, waves, text_bytes = _sizes(self._host, windows)
        # Windows of like size share a batch, so that its waves are few and full.
        order = np.argsort(waves.astype(np.min_scalar_type(waves.max())), kind="stable")
        costs = slots * _SLOT_BYTES + _WINDOW_BYTES + earlier[0].nbytes + cigars * 2 * text_bytes
        groups = starts_of(costs[order])[:-1] // max(self._budget // 2, 1)
        parts = np.split(order, np.flatnonzero(np.diff(groups)) + 1)
        borders = self._backend.empty([max(int(slots[part].sum()) for part in parts) + 1, _BORDER_WORDS], np.uint32)
        batches = []
        for part in parts:
            some = take(self._host, windows, part), take(self._host, earlier, part)
            batches.append(_Batch(part, *self._align_batch(queries, subjects, *some, borders, cigars)))
        return batches

    def _align_batch(
        self, queries: Residues, subjects: Residues, windows: Rows, earlier: Rows, borders: Array, cigars: bool
    ) -> tuple[Rows, Rows, NDArray[np.uint8]]:
        backend = self._backend
        slots, waves, text_bytes = _sizes(self._host, windows)
        slot_count = int(slots.sum())
        on_device = backend.upload(as_numbers(windows))
        common = {
            "windows": on_device,
            "slot_starts": backend.upload(starts_of(slots)),
            "earlier": backend.upload(as_numbers(earlier)) if earlier.size else on_device,
            "earlier_count": earlier.shape[1],
            "codes": subjects.codes,
            "starts": subjects.device_starts,
            "slots": slot_count,
            "borders": borders,
            "best_scores": backend.empty([slot_count], np.int32),
            **self._profile(queries),
            **self._scores.arguments(),
        }
        self._fill(common, len(windows), int(waves.max()))

        launch = backend.module(WALK).launch
        sites = backend.empty([len(windows), SITE.itemsize // 4], np.int32)
        traces = backend.empty([len(windows), TRACE.itemsize // 4], np.int32)
        text_ends = np.cumsum(text_bytes) if cigars else np.ones(1, np.int64)
        text = {"text": backend.empty([int(text_ends[-1])], np.uint8), "text_ends": backend.upload(text_ends)}
        launch(
            "walk_back", len(windows), **common, query_codes=queries.codes, query_starts=queries.device_starts,
            least_match=self._scores.least_match, sites=sites, traces=traces, has_text=int(cigars), **text, grain=1,
        )  # fmt: skip
        found = fetch(backend, sites).view(SITE)[:, 0]
        if not cigars:
            return found, np.empty(0, TRACE), np.empty(0, np.uint8)
        counts = fetch(backend, traces).view(TRACE)[:, 0]
        out_starts = starts_of(counts["cigar"])
        out = backend.empty([max(int(out_starts[-1]), 1)], np.uint8)
        sizes = backend.upload(counts["cigar"])
        launch("gather_cigars", len(windows), **text, out_starts=backend.upload(out_starts), sizes=sizes, out=out)
        return found, counts, fetch(backend, out)[: out_starts[-1]]

    def _fill(self, common: dict[str, Any], windows: int, waves: int) -> None:
        """Sorts the tiles into waves, and computes one wave after another."""
        backend = self._backend
        launch = backend.module(FILL).launch
        slots = common["slots"]
        backend.fill(common["borders"][slots], np.full(_BORDER_WORDS, -common["first_gap"], np.uint32))
        owners = backend.empty([slots], np.int32)
        tile_waves = backend.empty([slots], np.uint64)
        order = backend.empty([slots], np.uint32)
        shared = {name: common[name] for name in ("windows", "slot_starts", "best_scores")}
        launch(
            "list_tiles", slots, **shared, count=windows, waves=waves, owners=owners, tile_waves=tile_waves, order=order
        )
        sort_pairs(backend, tile_waves, order, waves.bit_length())
        ends = backend.empty([waves], np.int64)
        launch("find_wave_ends", waves, tile_waves=tile_waves, slots=slots, ends=ends)
        lanes = backend.lanes(np.int32)
        for begin, end in pairwise([0, *backend.download(ends).tolist()]):
            items = -((begin - end) // lanes)
            launch("fill_tiles", items, **common, order=order[begin:end], count=end - begin, owners=owners, grain=2)

    def _profile(self, queries: Residues) -> dict[str, Array]:
        if queries not in self._profiles:
            backend = self._backend
            letters = len(self._scores.table)
            starts = starts_of(-(-queries.lengths // PROFILE_ROWS))
            words = int(starts[-1]) + TILE // PROFILE_ROWS  # a tile may reach past the last query
            profile = backend.empty([words * letters * PROFILE_ROWS], np.uint8)
            arrays = {"profile": profile, "profile_starts": backend.upload(starts)}
            backend.module(FILL).launch(
                "build_profile", words, codes=queries.codes, starts=queries.device_starts, count=len(queries),
                table=backend.upload(self._scores.table), letters=letters, **arrays, grain=256,
            )  # fmt: skip
            self._profiles[queries] = arrays
        return self._profiles[queries]
