"""`hpcsuite convert` as a workload, so that the driver spreads it over ranks and can resume it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Program
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.stage import TILES_IN_FLIGHT, Compute, Context, Stage, Tile, tile_bytes
from hpcsuite.framework.workload import DoneUnits, Resources, Stages, Workload
from hpcsuite.io.source import Bytes
from hpcsuite.job import InputPath, Job
from hpcsuite.result.ragged import fitting_runs, joined_ranges
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.crop import Crop
from hpcsuite.workloads.ims.programs import GRIDDING, WINDOWS
from hpcsuite.workloads.ims.readers.files import paths_of_run
from hpcsuite.workloads.ims.settings import Settings
from hpcsuite.workloads.ims.stages.ingest import Ingest
from hpcsuite.workloads.ims.store.dependent import DEPENDENT_POINT, DependentSpectra
from hpcsuite.workloads.ims.store.raw_file import (
    DEPENDENT_POINTS,
    DEPENDENT_SPECTRA,
    INDEX,
    POINTS,
    dependent_arrays,
    frames_name,
    index_of,
    raw_arrays,
    raw_metadata,
)
from hpcsuite.workloads.ims.store.run import ENTRY, POINT, Run

_POINTS_PER_UNIT = 1 << 24
_MAX_STREAMS_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class ConvertSettings:
    input: InputPath
    crop: Crop | None = None


@dataclass(frozen=True)
class ConvertPlan:
    """The units follow from the input alone."""


class Convert(Workload[ConvertSettings, ConvertPlan]):
    name = "convert"
    settings_type = ConvertSettings
    plan_type = ConvertPlan

    def files_of(self, path: Path) -> list[Path] | None:
        return paths_of_run(path)

    def inputs_grow(self) -> bool:
        return False

    def read_inputs(self, job: Job) -> list[str]:
        self._ingest = Ingest.of(Settings(input=self.settings.input, crop=self.settings.crop))
        return list(self._ingest.warnings)

    def plan(self, resources: Resources) -> ConvertPlan:
        return ConvertPlan()

    def describe(self, plan: ConvertPlan) -> dict[str, str]:
        return {}

    def preload(self, plan: ConvertPlan) -> list[Program]:
        return [WINDOWS, GRIDDING]

    def kept_stages(self, plan: ConvertPlan, done: DoneUnits) -> int:
        """Release 0.1.0 read by other rules. If it had read everything, the raw file is one of that release."""
        first = self._ingest.unpacking_stages
        surveys = done.get(first, {}).get(0)
        is_gridded = surveys and len(done.get(first + 1, ())) == len(self._ingest.units(surveys[0].facts))
        return first + 2 if is_gridded else first

    def stages(self, plan: ConvertPlan, chunk_index: ChunkIndex) -> Stages:
        for step in self._ingest.stages(chunk_index):
            if isinstance(step, Stage):
                yield step
            else:
                run = step.run
        yield _copy_stage(run)
        if len(run.dependent_spectra):
            yield _dependent_stage(run.dependent_spectra)
        return raw_metadata(run.streams)


def _copy_stage(run: Run) -> Stage:
    """The stage "writing" copies a run into the arrays of a raw file. A unit is some frames of a stream."""
    points = [index.sums("points") for index in run.frame_indexes]
    # The segments of one frame may share strips, so some of these entries can stay unused.
    entries = [np.minimum(run.frame_indexes[k].sums("entries"), len(each.strips)) for k, each in enumerate(run.streams)]
    point_starts, entry_starts = _end_to_end(points), _end_to_end(entries)
    units = [(k, frames) for k, sizes in enumerate(points) for frames in fitting_runs(sizes, _POINTS_PER_UNIT)]

    def index_tiles(stream: int, frames: NDArray[np.int64], point_counts: NDArray[np.int64]) -> Iterator[Tile]:
        segments, filled = index_of(point_counts, run.streams[stream].strips.start)
        starts = entry_starts[stream][frames]
        segments["first_point"], segments["first_entry"] = point_starts[stream][frames], starts
        yield Tile(frames_name(stream), (int(frames[0]),), segments)
        index = np.zeros(entries[stream][frames].sum(), ENTRY)
        if len(index):
            index[joined_ranges(starts - starts[0], segments["entries"])] = filled
            yield Tile(INDEX, (int(starts[0]),), index)

    def start(context: Context) -> Compute:
        max_points = tile_bytes(context.budget) // POINT.itemsize
        buffers = cycle([np.empty(tile_bytes(context.budget), np.uint8) for _ in range(TILES_IN_FLIGHT)])

        def allocate(size: int) -> Bytes:
            buffer = next(buffers)
            return buffer if size <= len(buffer) else np.empty(size, np.uint8)

        def copy(unit: int) -> Iterator[Tile]:
            stream, whole = units[unit]
            strips = run.streams[stream].strips
            for batch in fitting_runs(points[stream][whole.start : whole.stop] + len(strips), max_points):
                frames = np.arange(batch.start, batch.stop) + whole.start
                point_counts = run.count_points(context, stream, frames, strips)
                yield from index_tiles(stream, frames, point_counts)
                # A frame that is larger than a tile goes in several parts.
                offset = int(point_starts[stream][frames[0]])
                by_strip = point_counts.sum(axis=0)
                for part in fitting_runs(by_strip, max_points):
                    if count := int(by_strip[part.start : part.stop].sum()):
                        window = run.window(context, stream, frames, strips[part.start : part.stop], allocate)
                        yield Tile(POINTS, (offset,), window.points)
                        offset += count

        return copy

    amounts = [int(points[stream][frames.start : frames.stop].sum()) for stream, frames in units]
    arrays = raw_arrays(sum(amounts), int(entry_starts[-1][-1]), run.streams)
    shown = run.streams[:_MAX_STREAMS_SHOWN]
    facts = {stream.channel.name: f"{len(stream.times):,} frames, {stream.points:,} points" for stream in shown}
    return Stage("writing", len(units), start, "points", amounts.__getitem__, sum(amounts), arrays, facts)


def _dependent_stage(spectra: DependentSpectra) -> Stage:
    """The stage "writing MS/MS" copies the data-dependent spectra. A unit is some of them."""
    units = list(fitting_runs(spectra.rows["points"], _POINTS_PER_UNIT))

    def copy(context: Context, unit: int) -> Iterator[Tile]:
        own = units[unit]
        for rows in fitting_runs(np.full(len(own), spectra.rows.itemsize), tile_bytes(context.budget)):
            yield Tile(DEPENDENT_SPECTRA, (own[rows.start],), spectra.rows[own.start :][rows.start : rows.stop])
        max_points = tile_bytes(context.budget) // DEPENDENT_POINT.itemsize
        end = int(spectra.starts[own.stop])
        for first in range(spectra.starts[own.start], end, max_points):
            points = spectra.read_points(context, np.array([first]), np.array([min(first + max_points, end)]))
            yield Tile(DEPENDENT_POINTS, (first,), points)

    return Stage(
        "writing MS/MS", len(units), lambda context: partial(copy, context), "spectra",
        lambda unit: len(units[unit]), len(spectra), dependent_arrays(spectra),
    )  # fmt: skip


def _end_to_end(sizes: list[NDArray[Any]]) -> list[NDArray[np.int64]]:
    """Returns where each frame of each stream starts, and where the stream ends, when all lie end to end."""
    bases = starts_of(np.array([frames.sum() for frames in sizes]))
    return [base + starts_of(frames) for base, frames in zip(bases, sizes, strict=False)]
