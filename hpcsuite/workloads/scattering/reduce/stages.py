"""The two stages: a survey of a few frames, which settles the mask, and the binning of them all."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk
from hpcsuite.framework.stage import TILES_IN_FLIGHT, Context, Stage, Tile, tile_bytes
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.messages import format_bytes
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.reduce.binning import Batch, BinTable, Pixels, weigh
from hpcsuite.workloads.scattering.reduce.frames.reader import FrameReader
from hpcsuite.workloads.scattering.reduce.frames.series import Series
from hpcsuite.workloads.scattering.reduce.frames.survey import survey
from hpcsuite.workloads.scattering.reduce.geometry import Geometry
from hpcsuite.workloads.scattering.reduce.plan import Plan
from hpcsuite.workloads.scattering.reduce.views import View

MASK = "reduce/mask"
GAINS = "reduce/frames/gain"
SURVEY = "survey"

_BYTES_PER_PIXEL = 40  # the corrections, and what a table needs while it is made
_BYTES_PER_ENTRY = 20  # of a table, with its padding
_BYTES_PER_BAND_PIXEL = 100  # for a cut's coverage
_BYTES_PER_FRAME_PIXEL = 12
_MAX_LANES = 16  # a table has room for at least so many bins
_MAX_BATCH_BYTES = 1 << 33  # of output, so that a launch counts its items in 32 bits


class Reason(IntEnum):
    """Why a pixel is left out of every frame. The first that holds counts."""

    USED = 0
    MASKED = 1
    INVALID = 2  # this alone is decided anew for each frame
    UNCORRECTABLE = 3  # by the dark or the flat field
    HOT = 4


@dataclass(frozen=True)
class Reduction:
    """All that the stages need to know of a job."""

    series: Series
    geometry: Geometry
    views: list[View]
    angles: Floats
    scales: Floats

    @property
    def output_bytes(self) -> int:
        """For one frame."""
        coverage = sum((4 + view.strips.bins) * view.along.bins for view in self.views if view.strips)
        return coverage + sum(4 * math.prod(view.shape) * len(view.arrays) for view in self.views)

    def memory(self, batch_size: int) -> int:
        pixels = math.prod(self.series.shape)
        entries = sum(
            pixels * _share_of_pixels(view) * max(1, _MAX_LANES / math.prod(view.shape)) for view in self.views
        )
        per_frame = _BYTES_PER_FRAME_PIXEL * pixels + TILES_IN_FLIGHT * self.output_bytes
        bands = _BYTES_PER_BAND_PIXEL * pixels * sum(_share_of_pixels(view) for view in self.views if view.strips)
        return int(_BYTES_PER_PIXEL * pixels + bands + _BYTES_PER_ENTRY * entries + batch_size * per_frame)

    def survey_stage(self) -> Stage:
        return Stage(
            SURVEY, 1, lambda context: partial(self._survey, context), "surveys", lambda _: 1, 1, shows_progress=False
        )

    def binning_stage(self, plan: Plan, notes: dict[str, int], facts: dict[str, str], warnings: list[str]) -> Stage:
        units = even_ranges(len(self.series), plan.frames_per_unit)
        return Stage(
            name="binning",
            units=len(units),
            start=lambda context: _Binner(self, context, units, bool(notes["has_counts"])).compute,
            noun="frames",
            amount=lambda unit: len(units[unit]),
            total=len(self.series),
            facts=facts,
            warnings=warnings,
        )

    def check_budget(self, budget: int) -> None:
        if (needed := self.memory(1)) > budget:
            cause = f"needs {format_bytes(needed)} for each rank, and has {format_bytes(budget)}"
            raise InputError(f"reducing one frame {cause}; raise --memory, or use fewer ranks")

    def _survey(self, context: Context, _: int) -> Iterator[Tile | Chunk]:
        self.check_budget(context.budget)
        series = self.series
        with context.reading():
            found = survey(series, FrameReader(series, context.host()))
        reasons = np.zeros(series.shape, np.uint8)
        reasons[found.is_hot] = Reason.HOT
        if (dark := series.correction("dark")) is not None:
            reasons[~np.isfinite(dark)] = Reason.UNCORRECTABLE
        if (flat := series.correction("flat")) is not None:
            reasons[~(np.isfinite(flat) & (flat > 0))] = Reason.UNCORRECTABLE
        reasons[found.is_invalid] = Reason.INVALID
        if (mask := series.correction("mask")) is not None:
            reasons[mask != 0] = Reason.MASKED
        if reasons.all():
            cause = "all are masked, invalid or without a flat field; a mask is 0 where a pixel is kept"
            raise InputError(f"{series.files[0]}: has no pixel to reduce: {cause}")
        yield Tile(MASK, (0, 0), reasons)

        notes = {reason.name.lower(): int(np.count_nonzero(reasons == reason.value)) for reason in Reason}
        findings = "has_counts", "guesses_errors", "guesses_gain", "lacks_gain"
        notes |= {name: int(getattr(found, name)) for name in findings}
        yield Chunk(SURVEY, np.empty(0), notes=notes)


def _share_of_pixels(view: View) -> float:
    """Roughly, for a detector that is about as high as it is wide."""
    if not view.is_cut:
        return 1
    if view.across.name == "chi":
        return min(1, view.across.step / 90)
    return min(1, 2 * view.across.step / (view.along.end - view.along.start))


class _Binner:
    """What one rank keeps from unit to unit."""

    def __init__(self, reduction: Reduction, context: Context, units: list[range], has_counts: bool) -> None:
        reduction.check_budget(context.budget)
        self._reduction = reduction
        self._context = context
        self._units = units
        self._has_counts = has_counts
        series = reduction.series
        self._reader = FrameReader(series, context.host())

        flat = series.correction("flat")
        weights = np.ones(series.shape, np.float32) if flat is None else flat
        reasons = context.read(MASK, (0, 0), series.shape)
        weights[(reasons != Reason.USED.value) & (reasons != Reason.INVALID.value)] = 0
        weights[~np.isfinite(weights)] = 0
        weigh(context.host(), series.settings, reduction.geometry, weights)
        dark = series.correction("dark")
        if dark is not None:
            weights[~np.isfinite(dark)] = 0
        self._pixels = Pixels(reduction.geometry, weights, dark, series.dark_count)
        self._tables: list[BinTable] = []
        self._angle = math.nan

        per_frame = reduction.memory(1) - reduction.memory(0)
        fitting = min((context.budget - reduction.memory(0)) // per_frame, len(units[0]))
        self._batch_size = max(1, min(fitting, _MAX_BATCH_BYTES // reduction.output_bytes))
        shape = self._batch_size, *series.shape
        self._values: NDArray[Any] = (
            context.backend.staging(4 * math.prod(shape)).view(np.int32 if has_counts else np.float32).reshape(shape)
        )
        self._variances = np.empty(1 if has_counts else shape, np.float32)

    def compute(self, unit: int) -> Iterator[Tile]:
        frames = self._units[unit]
        for start in range(frames.start, frames.stop, self._batch_size):
            self._context.check_stop()
            block = range(start, min(start + self._batch_size, frames.stop))
            with self._context.reading():
                limits, gains = self._read(block)
            yield Tile(GAINS, (start,), gains)
            for angle, same in groupby(block, self._reduction.angles.__getitem__):
                numbers = list(same)
                part = slice(numbers[0] - start, numbers[-1] + 1 - start)
                scales = self._reduction.scales[numbers].astype(np.float32)
                variances = self._variances if self._has_counts else self._variances[part]
                arrays = self._values[part], variances, limits[part], scales, gains[part]
                batch = Batch(*map(self._context.backend.upload, arrays))
                # The map comes last, so that it is written while the next frames are read.
                for table in reversed(self._tables_at(float(angle))):
                    for name, values in zip(table.view.arrays, table.apply(batch), strict=True):
                        yield from self._tiles(name, numbers[0], values)
                    found = table.band.measure(self._values[part], limits[part]) if table.band else []
                    for name, values in zip(table.view.coverage_arrays, found, strict=True):
                        yield from self._tiles(name, numbers[0], values)

    def _read(self, block: range) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Gives the values at which the frames saturate, and their gains."""
        gains = np.full(len(block), self._reduction.series.settings.gain or 1, np.float32)
        if self._has_counts:
            return self._reader.read_counts(block, self._values[: len(block)]), gains
        for at, frame in enumerate(block):
            measured = self._reader.read_measured(frame)
            self._values[at], self._variances[at], gains[at] = measured.values, measured.variances, measured.gain.value
        return np.full(len(block), np.inf, np.float32), gains

    def _tables_at(self, angle: float) -> list[BinTable]:
        if angle != self._angle:
            host, backend = self._context.host(), self._context.backend
            self._tables.clear()  # first, to make room
            self._tables += (BinTable(host, backend, self._pixels, view, angle) for view in self._reduction.views)
            self._angle = angle
        return self._tables

    def _tiles(self, name: str, first: int, values: NDArray[Any]) -> Iterator[Tile]:
        limit = tile_bytes(self._context.budget)
        if values.ndim == 2 or values[0].nbytes <= limit:
            for part in even_ranges(len(values), max(1, limit // values[0].nbytes)):
                yield Tile(name, (first + part.start, *[0] * (values.ndim - 1)), values[part.start : part.stop])
            return
        for at, image in enumerate(values):
            for rows in even_ranges(len(image), max(1, limit // image[0].nbytes)):
                yield Tile(name, (first + at, rows.start, 0), image[None, rows.start : rows.stop])
