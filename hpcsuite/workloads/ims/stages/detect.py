"""The stage "detecting" finds the peaks. A unit is a range of time and a range of m/z of one stream."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.prefetch import ReadAhead, Staging
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tiling import ceil_div, even_size
from hpcsuite.messages import counted
from hpcsuite.workloads.ims.axes import AXES, STRIP
from hpcsuite.workloads.ims.detection.apexes import (
    VolumeSearch,
    apexes_in_plane,
    correct_for_tailing,
    filtered_planes,
    measure_peaks,
)
from hpcsuite.workloads.ims.detection.blocks import Block, Box, fitting_boxes
from hpcsuite.workloads.ims.detection.broad import broad_peaks, merged
from hpcsuite.workloads.ims.detection.maps import UnitMaps
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.detection.side_lobes import without_side_lobes
from hpcsuite.workloads.ims.peaks import PEAKS_3D, PEAKS_4D, DetectedRange
from hpcsuite.workloads.ims.plan import Plan
from hpcsuite.workloads.ims.store.run import MAX_WINDOW, POINT, Run, Window
from hpcsuite.workloads.ims.traces.search import CentroidBlock, Map, Seeds, measure_seeds

TIMED_STEPS = ("indexing", "filtering_3d", "filtering_4d", "measuring", "tracing", "mapping")
_MIN_TIME_BINS = 16  # a followed run waits for this many new ones
_LAST_UNITS, _PARTS_OF_A_LAST_UNIT = 16, 4  # only the last units are cut, since small ones have more halo
_FEW_CENTROIDS = 1 << 23  # in such a run, small units cost more than they balance
_MAX_PROFILE_BYTES, _MAX_CENTROID_BYTES = 256 << 20, 128 << 20  # of the points of a block
_BLOCKS_IN_A_LARGE_RUN = 8  # some block of such a run will fill a staging buffer
_MAX_BATCH_BYTES = 2 << 30  # of the blocks of centroids that a GPU searches together
_CENTROID_RANGES, _CENTROID_MASSES = 4, MAX_WINDOW - 8 * STRIP  # which leaves room for a halo
_GPU_CENTROID_BLOCKS = 16  # along m/z, in a unit
_CHUNKS_IN_A_BURST = 32  # the peaks of a GPU's batch of centroids, which are written while it starts on the next
_PLANE_BYTES = 20  # for each cell of time and m/z: its index and its planes
_DRIFTS_PER_BYTE = 48  # of that cell's share of the tiles' bounds

_Searched: TypeAlias = tuple[Block | CentroidBlock, dict[str, NDArray[Any]]]
"""A block, and its peaks by table."""


class _Unit(NamedTuple):
    parameters: StreamParameters
    time_bins: range
    strips: range


class DetectStages:
    def __init__(self, plan: Plan, chunk_index: ChunkIndex) -> None:
        self._plan = plan
        self._chunk_index = chunk_index
        self._names: list[str] = []
        self._time_bins_done: Counter[int] = Counter()  # by stream
        self.detected: list[DetectedRange] = []

    def stages(
        self, suffix: str, run: Run, all_parameters: Sequence[StreamParameters], is_complete: bool, warnings: list[str]
    ) -> Iterator[Stage]:
        """Detects the peaks of the time bins that have become ready since the last call."""
        units = self._units(all_parameters, is_complete)
        if not units:
            return
        name = f"detecting{suffix}"
        cells = [len(unit.time_bins) * len(unit.strips) * STRIP * len(unit.parameters.stream.drifts) for unit in units]
        stage = Stage(name, len(units), partial(_start, run, units), "cells", cells.__getitem__, sum(cells))
        if self._plan.on_gpu and all(each.is_centroided for each in all_parameters):
            stage = replace(stage, in_flight=_CHUNKS_IN_A_BURST)
        facts = {"run": f"{sum(each.points for each in run.streams):,} points in {counted(len(run.streams), 'stream')}"}
        yield replace(stage, facts=facts, warnings=warnings) if is_complete else replace(stage, shows_progress=False)
        self._names.append(name)
        ranges = groupby(range(len(units)), lambda unit: (units[unit].parameters.number, units[unit].time_bins))
        for (stream, time_bins), group in ranges:
            numbers = list(group)
            chunk_refs = {table: self._chunk_index.find(name, table, numbers) for table in (PEAKS_3D, PEAKS_4D)}
            self.detected.append(DetectedRange(stream, time_bins, chunk_refs))
            self._time_bins_done[stream] = time_bins.stop

    def chunk_refs(self, kind: str) -> list[ChunkRef]:
        return [chunk_ref for name in self._names for chunk_ref in self._chunk_index.find(name, kind)]

    def _units(self, all_parameters: Sequence[StreamParameters], is_complete: bool) -> list[_Unit]:
        units = []
        for parameters in all_parameters:
            time_bins, masses = self._plan.range_slots, self._plan.sector_masses
            if parameters.is_centroided:  # their work follows their points, so a unit may have far more cells
                time_bins, masses = _CENTROID_RANGES * time_bins, _CENTROID_MASSES
                masses *= _GPU_CENTROID_BLOCKS if self._plan.on_gpu else 1
            time_ranges = _even_parts(self._ready(parameters, is_complete), time_bins)
            mz_ranges = _even_parts(parameters.stream.strips, masses // STRIP)
            units += [_Unit(parameters, *box) for box in product(time_ranges, mz_ranges)]
        is_centroided = all(each.is_centroided for each in all_parameters)
        is_small = is_centroided and sum(each.stream.points for each in all_parameters) < _FEW_CENTROIDS
        if self._plan.finely_shared and len(units) > _LAST_UNITS and not is_small:
            units[-_LAST_UNITS:] = [
                unit._replace(strips=strips)
                for unit in units[-_LAST_UNITS:]
                for strips in _even_parts(unit.strips, ceil_div(len(unit.strips), _PARTS_OF_A_LAST_UNIT))
            ]
        return units

    def _ready(self, parameters: StreamParameters, is_complete: bool) -> range:
        """Returns the time bins that are not yet done, and whose halo has been read."""
        time_bins = parameters.time_axis.bins[self._time_bins_done[parameters.number] :]
        if is_complete:
            return time_bins
        time_bins = time_bins[: -parameters.time_halo]
        return time_bins if len(time_bins) >= _MIN_TIME_BINS else range(0)


def _even_parts(whole: range, max_size: int) -> list[range]:
    size = even_size(len(whole), max_size) if whole else 1
    return [whole[at : at + size] for at in range(0, len(whole), size)]


def _start(run: Run, units: Sequence[_Unit], context: Context) -> Compute:
    """An eighth of the budget is for each copy of a block's points, a quarter for its planes, and one for scratch."""
    backend, timing = context.backend, context.timer.timing
    max_bytes = _MAX_CENTROID_BYTES if all(unit.parameters.is_centroided for unit in units) else _MAX_PROFILE_BYTES
    staging = Staging(backend, min(context.budget // 8, max_bytes))
    if sum(stream.points for stream in run.streams) * POINT.itemsize > _BLOCKS_IN_A_LARGE_RUN * max_bytes:
        staging.reserve()
    volume_search = VolumeSearch(backend, context.budget // 4)
    # Only a GPU gains from measuring the seeds of several blocks at once.
    batch_bytes = min(context.budget // 8, _MAX_BATCH_BYTES) if backend.name == "gpu" else staging.most_bytes

    def max_cells(parameters: StreamParameters) -> int:
        cell_bytes = _PLANE_BYTES + len(parameters.stream.drifts) // _DRIFTS_PER_BYTE
        return sys.maxsize if parameters.is_centroided else context.budget // 4 // cell_bytes

    def load(unit: int) -> Iterator[tuple[Box, Window]]:
        parameters, time_bins, strips = units[unit]
        max_points = staging.most_bytes // POINT.itemsize
        for part in _even_parts(strips, _CENTROID_MASSES // STRIP):
            whole = Box.around(parameters, time_bins, part)
            for box in fitting_boxes(context, run, parameters, whole, max_points, max_cells(parameters)):
                frames = parameters.time_axis.frames_at(box.all_time_bins)
                window = run.window(context, parameters.number, frames, box.all_strips, staging.take)
                if len(window.points):
                    yield box, window

    read_ahead = ReadAhead(context, load, len(units))

    def centroid_peaks(unit: int) -> Iterator[_Searched]:
        parameters = units[unit].parameters
        thresholds = parameters.settings.thresholds
        least_heights = {PEAKS_3D: thresholds.peaks3d, PEAKS_4D: thresholds.peaks4d}
        tables = list(least_heights) if parameters.stream.drift else [PEAKS_3D]
        batch: dict[CentroidBlock, list[Seeds]] = {}

        def measure_batch() -> Iterator[_Searched]:
            with timing("tracing"), ThreadPoolExecutor(context.host().threads) as threads:
                map_lists: Map = threads.map if len(batch) > 1 else map
                found = iter(measure_seeds(backend, list(chain.from_iterable(batch.values())), batch_bytes, map_lists))
            yield from ((block, {table: next(found) for table in tables}) for block in batch)
            batch.clear()

        for box, window in read_ahead.items(unit):
            if sum(block.points.nbytes for block in batch) + window.points.nbytes > batch_bytes:
                yield from measure_batch()
            with timing("indexing"):
                block = CentroidBlock(backend, box, window, parameters)
            with timing("tracing"):
                batch[block] = [block.seeds(table, least_heights[table] or 0) for table in tables]
            del block
            if backend.name != "gpu":  # the points are still in the staging buffer
                yield from measure_batch()
        yield from measure_batch()

    def profile_peaks(unit: int) -> Iterator[_Searched]:
        parameters = units[unit].parameters
        for box, window in read_ahead.items(unit):
            if box.cells > max_cells(parameters):  # a halo cannot be cut, so there is no memory to spare
                backend.release_memory()
            with timing("indexing"):
                block = Block(backend, box, parameters.stream.drifts, window, parameters)
            yield block, dict(search_profiles(block, parameters))
            del block

    def search_profiles(block: Block, parameters: StreamParameters) -> Iterator[tuple[str, NDArray[Any]]]:
        thresholds = parameters.settings.thresholds
        assert thresholds.gain and thresholds.peaks3d
        with timing("filtering_3d"):
            smoothed, output = filtered_planes(block)
            found = [apexes_in_plane(block, output, thresholds.peaks3d)]
        del output
        with timing("tracing"):
            broad = broad_peaks(block, smoothed, parameters, staging.most_bytes)
        del smoothed
        if parameters.stream.drift and thresholds.peaks4d:
            with timing("filtering_4d"):
                found.append(volume_search.apexes(block, thresholds.peaks4d))
        for apexes in found:
            with timing("measuring"):
                peaks = merged(block, parameters, measure_peaks(block, apexes, thresholds.gain), broad[apexes.table])
                correct_for_tailing(block, peaks, parameters.settings.shifts)
            yield apexes.table, peaks

    def detect(unit: int) -> Iterator[Chunk]:
        parameters = units[unit].parameters
        # The result keeps the maps of the first stream. The plot reads any other from the input.
        maps = UnitMaps(backend, *units[unit]) if parameters.number == 0 else None
        for block, tables in centroid_peaks(unit) if parameters.is_centroided else profile_peaks(unit):
            for table, peaks in tables.items():
                if not (parameters.stream.drift or parameters.stream.channel.is_time_of_flight):
                    with timing("measuring"):
                        peaks = without_side_lobes(backend, block.box, block.points, block.starts, parameters, peaks)
                if len(peaks):
                    yield Chunk(table, peaks, _strongest(peaks) if maps else {})
            if maps:
                with timing("mapping"):
                    maps.add(block.box, block.points, block.starts)
            del block
            context.check_stop()
        yield from maps.chunks() if maps else ()

    return detect


def _strongest(peaks: NDArray[Any]) -> dict[str, int]:
    """Returns the strongest peak as notes, which are integers. The bits of positive floats sort as the floats do."""
    best = peaks[peaks["intensity"].argmax()]
    cells = {axis: int(best[f"{axis}_cell"]) for axis in AXES if f"{axis}_cell" in best.dtype.names}
    return {"height": int(best["intensity"].view(np.int32)), **cells}
