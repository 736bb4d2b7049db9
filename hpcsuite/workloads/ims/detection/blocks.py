"""A box is a range of time and m/z with its halo. A block is the points of a box on the device, with their filters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend, Program
from hpcsuite.backend.primitives import last_of
from hpcsuite.framework.stage import Context
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.workloads.ims.axes import AXES, STRIP
from hpcsuite.workloads.ims.detection.filters import FilterBank, profile_reach
from hpcsuite.workloads.ims.detection.parameters import MAX_WIDTH, StreamParameters
from hpcsuite.workloads.ims.peaks import DETECTED_ROWS, PEAKS_4D
from hpcsuite.workloads.ims.programs import CPU_LAYOUT, GPU_LAYOUT, MARGIN
from hpcsuite.workloads.ims.store.run import Run, Window

SIDE_LOBE_STRIPS = 4  # how far a side lobe may be from its mirror image; instruments with mobility have none
_MIN_TIME_BINS = 8  # a box that is shorter is nearly all halo
_KEY_BITS, _KEY_MARGIN = 20, 1 << 12  # of a cell along one axis of a block, which may be a little under 0


@dataclass(frozen=True)
class Box:
    """The box owns the peaks in these time bins and strips. Their filters and profiles reach into the halos."""

    time_bins: range
    strips: range
    time_halo: int
    strip_halo: int
    extent: range | None = None  # the time bins beyond which the halo need not go

    @classmethod
    def around(cls, parameters: StreamParameters, time_bins: range, strips: range) -> "Box":
        max_halo = _strip_halo(MAX_WIDTH)
        near = np.arange((strips.start - max_halo) * STRIP, (strips.stop + max_halo) * STRIP + 1, MARGIN)
        widths = parameters.mz_widths(near)
        strip_halo = max(_strip_halo(widths.max()), 0 if parameters.stream.drift else SIDE_LOBE_STRIPS)
        # The filters repeat a run's first and last frames, and a trace only looks one row beyond them.
        margin = 1 if parameters.is_centroided else profile_reach(parameters.time_width)
        extent = range(-margin, parameters.time_axis.bins.stop + margin)
        return cls(time_bins, strips, parameters.time_halo, strip_halo, extent)

    @property
    def all_time_bins(self) -> range:
        start, stop = self.time_bins.start - self.time_halo, self.time_bins.stop + self.time_halo
        return range(max(start, self.extent.start), min(stop, self.extent.stop)) if self.extent else range(start, stop)

    @property
    def first_owned_row(self) -> int:
        return self.time_bins.start - self.all_time_bins.start

    @property
    def all_strips(self) -> range:
        return range(self.strips.start - self.strip_halo, self.strips.stop + self.strip_halo)

    @property
    def cells(self) -> int:
        return len(self.all_time_bins) * len(self.all_strips) * STRIP

    def origin(self, drifts: range) -> tuple[int, int, int]:
        """Returns the stream's cell at which the box starts, halo included."""
        return self.all_time_bins.start, self.all_strips.start * STRIP, drifts.start

    def halves(self) -> list["Box"]:
        """Cuts the box where that adds the least halo. There are no halves if it is as small as is useful."""
        cuts = []
        if len(self.time_bins) > _MIN_TIME_BINS:
            cuts.append([replace(self, time_bins=half) for half in halves_of(self.time_bins)])
        if len(self.strips) > 1:
            cuts.append([replace(self, strips=half) for half in halves_of(self.strips)])
        return min(cuts, key=lambda halves: sum(half.cells for half in halves), default=[])


def _strip_halo(width: float) -> int:
    return ceil_div(profile_reach(width) + 2 * MARGIN, STRIP)


def halves_of(side: range) -> tuple[range, range]:
    return side[: len(side) // 2], side[len(side) // 2 :]


def fitting_boxes(
    context: Context, run: Run, parameters: StreamParameters, whole: Box, max_points: int, max_cells: int
) -> Iterator[Box]:
    """Halves a box until its parts fit, with their halos. Yields those that may hold points."""
    frames = parameters.time_axis.frames_at(whole.all_time_bins)
    # Counting the points of a sparse run would take as long as reading them.
    most_points = int(run.frame_indexes[parameters.number].sums("points")[frames].sum())
    if most_points <= max_points and whole.cells <= max_cells:
        yield whole
        return
    point_counts = run.count_points(context, parameters.number, frames, whole.all_strips)
    pending = [whole]
    while pending:
        box = pending.pop()
        row, strip = box.all_time_bins.start - whole.all_time_bins.start, box.strips.start - whole.strips.start
        points = int(point_counts[row : row + len(box.all_time_bins), strip : strip + len(box.all_strips)].sum())
        if points and (points > max_points or box.cells > max_cells) and (halves := box.halves()):
            pending += reversed(halves)
        elif points:
            yield box


class TimeSearch:
    """This mirrors `TimeSearch` in kernels/chromatogram.h."""

    def __init__(self, backend: Backend, box: Box, parameters: StreamParameters) -> None:
        self.reach = parameters.trace_reach
        max_offset = parameters.max_apex_offset
        first_row, last_row = (parameters.time_axis.bins[end] - box.all_time_bins.start for end in (0, -1))
        owned_stop = box.first_owned_row + len(box.time_bins)
        margin = parameters.time_halo - self.reach - 2
        self.seed_rows = range(max(first_row, box.first_owned_row - margin), min(last_row + 1, owned_stop + margin))
        is_new_frame = np.diff(parameters.time_axis.frames_at(box.all_time_bins), prepend=-2) != 0
        is_new_frame[max(first_row, 0)] = True
        self._is_new_frame = backend.upload(is_new_frame.view(np.uint8))
        whole = [backend.address(self._is_new_frame), first_row, last_row, box.first_owned_row, len(box.time_bins)]
        whole += self.reach, max_offset
        gain = parameters.settings.thresholds.gain if parameters.is_centroided else 0
        real = [parameters.time_width, parameters.max_time_width, parameters.min_snr, gain or 0]
        self.fields = backend.upload(np.append(np.array(whole, np.int64), np.array(real, np.float64).view(np.int64)))


def words_of(table: str) -> tuple[int, type]:
    """A kernel gets a row of DETECTED_ROWS as so many words of this type."""
    return DETECTED_ROWS[table].itemsize // 4, np.float32


def list_rows(backend: Backend, search: Callable[..., None], capacity: int, **widths: tuple[int, type]) -> list[Array]:
    """Launches a kernel that counts all its rows and lists up to `capacity`, and again if there were more."""
    while True:
        counter = backend.zeros([1], np.uint32)
        lists = {name: backend.empty([capacity, width], dtype) for name, (width, dtype) in widths.items()}
        search(count=counter, capacity=capacity, **lists)
        count = last_of(backend, counter)
        if count <= capacity:
            return [rows[:count] for rows in lists.values()]
        capacity = count


def download_rows(backend: Backend, rows: Array) -> NDArray[Any]:
    return backend.download(rows) if len(rows) else np.empty(rows.shape, rows.dtype)


def cell_keys(peaks: NDArray[Any], origin: Sequence[int] = (0, 0, 0)) -> NDArray[np.int64]:
    """Returns numbers that sort the peaks of a block by their cells, given that of the block's start."""
    keys = np.zeros(len(peaks), np.int64)
    for axis, first in zip(AXES, origin, strict=True):
        if f"{axis}_cell" in (peaks.dtype.names or ()):
            keys = keys << _KEY_BITS | peaks[f"{axis}_cell"] + (_KEY_MARGIN - first)
    return keys


def in_stream_order(words: NDArray[np.float32], table: str, box: Box, drifts: range) -> NDArray[Any]:
    """Sorts a block's rows of DETECTED_ROWS, leaves one in each cell, and counts their cells as the stream does."""
    dtype = DETECTED_ROWS[table]
    axes = AXES if table == PEAKS_4D else AXES[:2]
    peaks = words.reshape(-1).view(dtype)
    keys = cell_keys(peaks)
    order = keys.argsort()
    if not np.diff(keys[order]).all():
        order = np.lexsort((-peaks["area"], -peaks["intensity"], keys))
        order = order[np.diff(keys[order], prepend=-1) != 0]
    # NumPy moves plain rows far faster than records.
    peaks = words.take(order, axis=0).reshape(-1).view(dtype)
    for axis, origin in zip(axes, box.origin(drifts), strict=False):
        peaks[f"{axis}_cell"] += origin
    return peaks


class Block:
    """This mirrors `Block` in kernels/block.h. It has a row for each time bin, and no filters without `parameters`."""

    def __init__(self, backend: Backend, box: Box, drifts: range, window: Window, parameters: StreamParameters | None):
        self.backend = backend
        self.layout = GPU_LAYOUT if backend.name == "gpu" else CPU_LAYOUT
        self.box = box
        self.drifts = drifts
        self.rows, self.masses = len(box.all_time_bins), len(box.all_strips) * STRIP
        self.owned_rows, self.owned_masses = len(box.time_bins), len(box.strips) * STRIP
        self.first_mass = box.all_strips.start * STRIP
        self.banks = self._banks(parameters) if parameters else []
        self.time_search = TimeSearch(backend, box, parameters) if parameters else None
        self.points, self.starts = backend.upload(window.points.view(np.uint64)), backend.upload(window.starts)
        index = backend.empty([self.rows, self.masses + 1], np.uint32)
        self._arrays = [self.points, index]  # kept alive, since the fields hold only their addresses
        fields = [*map(backend.address, self._arrays), self.rows, self.masses, len(drifts), self.first_mass]
        fields += drifts.start, box.first_owned_row, self.owned_rows, box.strip_halo * STRIP, self.owned_masses
        for bank in self.banks:
            self._arrays += map(backend.upload, (bank.filter_of_cell, bank.widths, bank.table))
            fields += *map(backend.address, self._arrays[-3:]), bank.half
        unused_banks = np.zeros(4 * (3 - len(self.banks)), np.int64)
        self._fields = backend.upload(np.append(np.array(fields, np.int64), unused_banks))
        self._launch_on_cells("index_cells", starts=self.starts, index=index)

    def launch(self, program: Program, kernel: str, count: int, /, **arguments: Any) -> None:
        self.backend.module(program).launch(kernel, count, fields=self._fields, **arguments)

    def sum_over_drift(self) -> Array:
        plane = self.backend.empty([self.rows, self.masses], np.float32)
        self._launch_on_cells("sum_over_drift", plane=plane)
        return plane

    def _launch_on_cells(self, kernel: str, **arrays: Array) -> None:
        items = self.rows * self.masses // self.layout.cells_per_item
        self.launch(self.layout.plane, kernel, items, **arrays, grain=32)

    def _banks(self, parameters: StreamParameters) -> list[FilterBank]:
        masses = np.arange(self.first_mass, self.first_mass + self.masses)
        widths = [np.array([parameters.time_width]), parameters.mz_widths(masses)]
        if parameters.stream.drift:
            widths.append(parameters.drift_widths(np.arange(self.drifts.start, self.drifts.stop)))
        return list(map(FilterBank.of, widths))
