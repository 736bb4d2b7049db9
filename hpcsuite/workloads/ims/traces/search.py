"""Finds the peaks among the centroids of some boxes, on a device; see kernels/traces.cu."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.backend.primitives import last_of
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.result.ragged import fitting_runs
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.axes import STRIP
from hpcsuite.workloads.ims.detection.blocks import Box, TimeSearch, download_rows, in_stream_order
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.peaks import DETECTED_ROWS, PEAKS_4D
from hpcsuite.workloads.ims.programs import TRACES
from hpcsuite.workloads.ims.store.run import Window

Map: TypeAlias = Callable[..., Iterable[NDArray[Any]]]
"""The built-in `map`, or that of a pool of threads."""

_POINTS_PER_BUCKET = 4
_DRIFT_REACH = 4  # of a mobilogram, in typical FWHM
_PORTION = np.dtype(
    [*((name, "i8") for name in ("block", "search", "weights", "seeds", "peaks", "axes")), ("threshold", "f8")]
)


class Seeds(NamedTuple):
    """Where the peaks of one table may be."""

    block: "CentroidBlock"
    table: str
    threshold: float
    weights: Array  # of all the block's points
    points: Array  # the numbers of the seeds among those


class CentroidBlock:
    """This mirrors `Centroids` in kernels/traces.cu."""

    def __init__(self, backend: Backend, box: Box, window: Window, parameters: StreamParameters) -> None:
        self._backend = backend
        self.box = box
        self.stream = parameters.stream
        self.search = TimeSearch(backend, box, parameters)
        self._row_starts = window.starts
        self.points = backend.upload(window.points.view(np.uint64))
        self.starts = backend.upload(window.starts)
        rows, masses = len(box.all_time_bins), len(box.all_strips) * STRIP
        shift = (_POINTS_PER_BUCKET * rows * masses // (len(window.points) + 1)).bit_length()
        buckets = ((masses - 1) >> shift) + 1
        index = backend.empty([rows * (buckets + 1)], np.uint32)
        tolerances = parameters.mz_widths((np.arange(box.all_strips.start, box.all_strips.stop) + 0.5) * STRIP) / 2
        drifts = self.stream.drifts
        drift_widths = (
            parameters.drift_widths(np.arange(drifts.start, drifts.stop)) if self.stream.drift else np.ones(1)
        )
        self.drift_reach = int(_DRIFT_REACH * drift_widths.max()) + 4
        # The arrays are kept alive, since the fields hold only their addresses.
        self._arrays = [index, *(backend.upload(each.astype(np.float32)) for each in (tolerances, drift_widths))]
        fields = [*map(backend.address, [self.points, self.starts, *self._arrays]), rows, buckets, shift, masses]
        fields += (
            len(drifts),
            box.all_strips.start * STRIP,
            drifts.start,
            box.strip_halo * STRIP,
            len(box.strips) * STRIP,
        )
        fields.append(int(bool(self.stream.drift) and not parameters.settings.drift_centroids))
        self.fields = backend.upload(np.array(fields, np.int64))
        self._launch("index_buckets", len(index), index=index)

    def seeds(self, table: str, threshold: float) -> Seeds:
        backend = self._backend
        weights = backend.empty([len(self.points)], np.float32)
        self._launch("weigh_points", len(weights), axes=_axes_of(table), weights=weights)
        first, stop = map(int, self._row_starts[[self.search.seed_rows.start, self.search.seed_rows.stop]])
        count = backend.zeros([1], np.uint32)
        seeds = backend.empty([stop - first], np.uint32)
        self._launch(
            "list_seeds", len(seeds), search_fields=self.search.fields, axes=_axes_of(table), weights=weights,
            first=first, count=count, seeds=seeds,
        )  # fmt: skip
        return Seeds(self, table, threshold, weights, seeds[: last_of(backend, count)])

    def _launch(self, kernel: str, count: int, /, **arguments: Any) -> None:
        self._backend.module(TRACES).launch(kernel, count, fields=self.fields, **arguments)


def _axes_of(table: str) -> int:
    return 3 if table == PEAKS_4D else 2


def measure_seeds(backend: Backend, lists: Sequence[Seeds], max_bytes: int, map_lists: Map = map) -> list[NDArray[Any]]:
    """Returns rows of DETECTED_ROWS for each list of one stream. The rows and the scratch take `max_bytes` each.

    A launch on a GPU lasts as long as its slowest seed, so it takes as many lists as fit. The host then sorts their
    rows through `map_lists`.
    """
    max_seeds = ceil_div(max_bytes, DETECTED_ROWS[PEAKS_4D].itemsize)
    portions = [
        (number, seeds._replace(points=seeds.points[start : start + max_seeds]))
        for number, seeds in enumerate(lists)
        for start in range(0, len(seeds.points), max_seeds)
    ]
    found = [[np.empty((0, DETECTED_ROWS[seeds.table].itemsize // 4), np.float32)] for seeds in lists]
    for run in fitting_runs(np.array([len(seeds.points) for _, seeds in portions], np.int64), max_seeds):
        numbers, together = zip(*portions[run.start : run.stop], strict=True)
        for number, words in zip(numbers, _measure_at_once(backend, together, max_bytes), strict=True):
            found[number].append(words)

    def sorted_rows(number: int) -> NDArray[Any]:
        seeds = lists[number]
        return in_stream_order(np.concatenate(found[number]), seeds.table, seeds.block.box, seeds.block.stream.drifts)

    return list(map_lists(sorted_rows, range(len(lists))))


def _measure_at_once(backend: Backend, lists: Sequence[Seeds], max_scratch_bytes: int) -> list[NDArray[np.float32]]:
    rows = [backend.empty([len(each.points), DETECTED_ROWS[each.table].itemsize // 4], np.float32) for each in lists]
    portions = np.empty(len(lists), _PORTION)
    for number, seeds in enumerate(lists):
        arrays = seeds.block.fields, seeds.block.search.fields, seeds.weights, seeds.points, rows[number]
        portions[number] = *map(backend.address, arrays), _axes_of(seeds.table), seeds.threshold
    starts = starts_of(np.array([len(seeds.points) for seeds in lists], np.int64))
    block = lists[0].block
    item_floats = 2 * max(block.search.reach, block.drift_reach) + 1
    items = min(int(starts[-1]), backend.items_to_fill, ceil_div(max_scratch_bytes, 4 * item_floats))
    counts = backend.zeros([len(lists)], np.uint32)
    backend.module(TRACES).launch(
        "measure_seeds", items, portions=backend.upload(portions.view(np.int64)), starts=backend.upload(starts),
        portion_count=len(lists), items=items, drift_reach=block.drift_reach, item_floats=item_floats,
        scratch=backend.empty([items, item_floats], np.float32), counts=counts, grain=1,
    )  # fmt: skip
    listed = backend.download(counts).tolist()
    # A copy gives the pinned memory back, which is slow to allocate.
    return [download_rows(backend, own[:count]).copy() for own, count in zip(rows, listed, strict=True)]
