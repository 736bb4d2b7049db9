"""The stages "sampling" and "estimating" fix each stream's detection settings, which /ims/streams then records."""

import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk, ChunkIndex
from hpcsuite.framework.stage import Context, Stage
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.job import load_job, to_plain, to_yaml
from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.ims.axes import MAX_FILLED_GAP, TimeAxis, median_step, time_step
from hpcsuite.workloads.ims.detection.estimates import BOXES, SEED, PeakSample, estimate, take_sample
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.plan import Plan
from hpcsuite.workloads.ims.programs import TRACES
from hpcsuite.workloads.ims.settings import DetectionSettings, Grid, Settings, StreamSettings, with_defaults
from hpcsuite.workloads.ims.store.run import Run, Stream
from hpcsuite.workloads.ims.traces.estimates import CentroidSample, estimate_centroids, take_centroid_sample

_KIND = "tuning"  # of the chunk whose facts are a stream's settings
_MIN_FRAMES, _MIN_SEEDS = 64, 8  # to fix the settings of a stream that is still growing
_MIN_PEAK_FRAMES = 3
_STREAMS_IN_A_GROUP, _BYTES_PER_STREAM = 64, 64 << 20  # whose centroids are estimated side by side
_TOO_SHORT = f"too few frames for a peak in time, which needs {_MIN_PEAK_FRAMES}"
_NO_WIDTHS = "no whole peak was found to take the widths from; set `widths`"
# No instrument calls for a grid or a peak past these limits, and it would take hours.
_MAX_SPARSE_MASSES, _MAX_MASSES_PER_POINT = 1 << 24, 1000
_MAX_CELLS_IN_A_PEAK = 1 << 17


class EstimateStages:
    def __init__(self, settings: Settings, plan: Plan, chunk_index: ChunkIndex) -> None:
        self._settings = settings
        self._plan = plan
        self._chunk_index = chunk_index
        self._fixed: dict[str, DetectionSettings] = {}  # by the stream's name, like the next
        self._frames_tried: dict[str, int] = {}
        self.warnings: list[str] = []

    def stages(self, suffix: str, run: Run, is_complete: bool) -> Generator[Stage, None, list[StreamParameters]]:
        """Returns the streams whose settings are fixed by now."""
        shares_boxes = is_complete and self._plan.finely_shared  # then each box to sample is a unit
        numbers = [number for number, stream in enumerate(run.streams) if self._is_due(stream, is_complete)]

        has_centroids: dict[int, bool] = {}

        def sample_box(context: Context, unit: int) -> Iterator[Chunk]:
            index, box = divmod(unit, BOXES)
            number = numbers[index]
            if number not in has_centroids:
                has_centroids[number] = self._centroid_sample(context, run, number) is not None
            if not has_centroids[number]:
                yield from map(Chunk, PeakSample._fields, self._sample(context, run, number, slice(box, box + 1)))

        def estimate_stream(context: Context, unit: int) -> Iterator[Chunk]:
            stream = run.streams[numbers[unit]]
            if centroids := self._centroid_sample(context, run, numbers[unit]):
                settings, peaks = estimate_centroids(context.host(), stream, self._given(stream), centroids)
            else:
                if shares_boxes:
                    sample = self._fetch_sample(context, f"sampling{suffix}", range(unit * BOXES, (unit + 1) * BOXES))
                else:
                    sample = self._sample(context, run, numbers[unit], slice(BOXES))
                settings, peaks = estimate(stream, self._given(stream), sample), len(sample.seeds)
                _check_widths(self._settings.input, StreamParameters(numbers[unit], stream, settings))
            yield _chunk_of(settings, peaks)

        def estimate_group(context: Context, unit: int) -> Iterator[Chunk]:
            yield from self._side_by_side(context, run, numbers[unit * _STREAMS_IN_A_GROUP :][:_STREAMS_IN_A_GROUP])

        if numbers and shares_boxes:
            yield _equal_units(f"sampling{suffix}", BOXES * len(numbers), sample_box, "boxes")
        if numbers:
            name = f"estimating{suffix}"
            # A GPU's rank has many cores, which the small launches of one stream would leave idle.
            if self._plan.on_gpu and all(self._is_said_to_be_centroided(run.streams[number]) for number in numbers):
                stage = _equal_units(name, ceil_div(len(numbers), _STREAMS_IN_A_GROUP), estimate_group, "groups")
            else:
                stage = _equal_units(name, len(numbers), estimate_stream, "streams")
            yield replace(stage, shows_progress=is_complete)
            self._fix(stage.name, [run.streams[number] for number in numbers], is_complete)
        found = ((number, stream, self._fixed.get(stream.channel.name)) for number, stream in enumerate(run.streams))
        return [StreamParameters(number, stream, settings) for number, stream, settings in found if settings]

    def _side_by_side(self, context: Context, run: Run, numbers: Sequence[int]) -> list[Chunk]:
        """Estimates streams of centroids, each on a thread. Other threads search the boxes of their samples."""
        count = max(1, min(context.host().threads, context.host_budget // _BYTES_PER_STREAM))
        host = context.host_for(count, [TRACES])
        one_reader = threading.Lock()

        def estimate_stream(number: int) -> Chunk:
            context.check_stop()
            stream = run.streams[number]
            with one_reader:
                sample = take_centroid_sample(context, run, number, self._time_axis(stream))
            return _chunk_of(*estimate_centroids(host, stream, self._given(stream), sample, box_threads.map))

        with ThreadPoolExecutor(count) as box_threads, ThreadPoolExecutor(count) as stream_threads:
            return list(stream_threads.map(estimate_stream, numbers))

    def _is_said_to_be_centroided(self, stream: Stream) -> bool:
        stated = self._given(stream).centroids
        return stream.is_centroided if stated is None else stated

    def _fix(self, stage: str, streams: list[Stream], is_complete: bool) -> None:
        """Keeps the estimates that are good enough, or that no more data will improve."""
        without_peaks: dict[str, list[str]] = defaultdict(list)  # by the cause
        for stream, chunk_ref in zip(streams, self._chunk_index.find(stage, _KIND), strict=True):
            widths = self._given(stream).widths
            has_widths = widths.time and widths.mz and (widths.drift or not stream.drift)
            self._frames_tried[stream.channel.name] = len(stream.times)
            if is_complete or has_widths or chunk_ref.notes["peaks"] >= _MIN_SEEDS:
                self._fixed[stream.channel.name] = load_job(chunk_ref.facts).decode(DetectionSettings)
            if not is_complete or chunk_ref.notes["peaks"] or stream.channel.role == "calibration":
                continue
            if len(stream.times) < _MIN_PEAK_FRAMES:
                without_peaks[_TOO_SHORT].append(stream.channel.name)
            elif not has_widths:
                without_peaks[_NO_WIDTHS].append(stream.channel.name)
        for cause, (first, *others) in without_peaks.items():
            subject = f"{first} and {len(others)} more streams" if others else first
            self.warnings.append(f"{subject}: {cause}")

    def _time_axis(self, stream: Stream) -> TimeAxis:
        step = self._given(stream).grid.time
        assert step
        _check_grid(self._settings.input, stream, step)
        return TimeAxis(stream.times, step)

    def _centroid_sample(self, context: Context, run: Run, number: int) -> CentroidSample | None:
        """Returns None for a stream of profiles."""
        stream = run.streams[number]
        if self._given(stream).centroids is False:
            return None
        sample = take_centroid_sample(context, run, number, self._time_axis(stream))
        return sample if self._is_said_to_be_centroided(stream) or sample.has_centroids() else None

    def _sample(self, context: Context, run: Run, number: int, boxes: slice) -> PeakSample:
        return take_sample(context, run, number, self._time_axis(run.streams[number]), boxes)

    def _fetch_sample(self, context: Context, stage: str, units: range) -> PeakSample:
        columns = []
        for kind in PeakSample._fields:
            dtype = SEED if kind == "seeds" else np.dtype(np.float64)
            chunk_refs = self._chunk_index.find(stage, kind, units)
            columns.append(np.concatenate([context.fetch(chunk_ref, dtype) for chunk_ref in chunk_refs]))
        return PeakSample(*columns)

    def _is_due(self, stream: Stream, is_complete: bool) -> bool:
        """A growing stream is tried again each time that it has grown by a quarter."""
        min_frames = max(_MIN_FRAMES, self._frames_tried.get(stream.channel.name, 0) * 5 // 4)
        return stream.channel.name not in self._fixed and (is_complete or len(stream.times) >= min_frames)

    def _given(self, stream: Stream) -> DetectionSettings:
        """Returns the job's settings for a stream, with the stream's grid."""
        job = self._settings
        named = next((entry for entry in job.streams if entry.name == stream.channel.name), DetectionSettings())
        given = with_defaults(
            DetectionSettings(**{key.name: getattr(named, key.name) for key in fields(DetectionSettings)}), job
        )
        step = given.grid.time or time_step(stream.times)
        return replace(given, grid=Grid(time=step, mz=stream.mz, drift=stream.drift))


def _chunk_of(settings: DetectionSettings, peaks: int) -> Chunk:
    return Chunk(_KIND, np.empty(0, np.uint8), {"peaks": peaks}, to_plain(settings))


def _equal_units(name: str, units: int, compute: Any, noun: str) -> Stage:
    return Stage(name, units, lambda context: partial(compute, context), noun, lambda _: 1, units)


def _check_grid(path: Path, stream: Stream, step: float) -> None:
    frames, masses = len(stream.times), len(stream.masses)
    if frames > 1 and median_step(stream.times) > (MAX_FILLED_GAP + 1) * step:
        raise InputError(
            f"{path}: {stream.channel.name}: its frames are {median_step(stream.times):g} s apart, past the limit of "
            f"{MAX_FILLED_GAP + 1} steps of {step:g} s; give a larger grid.time, or none"
        )
    if masses > max(_MAX_SPARSE_MASSES, _MAX_MASSES_PER_POINT * stream.points / frames):
        raise InputError(
            f"{path}: {stream.channel.name}: its points span {masses:,} m/z cells, past the limit of "
            f"{_MAX_SPARSE_MASSES:,} for frames of {stream.points // frames:,} points; give a coarser grid.mz"
        )


def _check_widths(path: Path, parameters: StreamParameters) -> None:
    stream = parameters.stream
    widths = parameters.widths_at(*stream.middle)
    if stream.drift and np.prod(widths) > _MAX_CELLS_IN_A_PEAK:
        size = " x ".join(f"{width:.0f}" for width in widths)
        raise InputError(
            f"{path}: {stream.channel.name}: a peak is {size} cells wide in time, m/z and drift, past the limit of "
            f"{_MAX_CELLS_IN_A_PEAK:,} in all; give smaller widths, or a coarser grid"
        )


def streams_metadata(all_parameters: Sequence[StreamParameters]) -> Metadata:
    """The table has the widths at the middle of their axes. The attribute `settings` has them in full, as job keys."""
    rows = list(map(_row, all_parameters))
    by_name: dict[str, DetectionSettings] = {}
    for each in all_parameters:
        by_name.setdefault(each.stream.channel.name, each.settings)  # of several runs, the first that has the stream
    streams = [StreamSettings(name=name, **vars(settings)) for name, settings in by_name.items()]
    recorded = to_yaml({"streams": [{"name": stream.name} | to_plain(stream) for stream in streams]})
    metadata = Metadata(attributes={"ims": {"settings": recorded}})
    for name, (_, dtype, units) in rows[0].items():
        metadata.datasets[f"ims/streams/{name}"] = np.array([row[name][0] for row in rows], dtype)
        metadata.attributes[f"ims/streams/{name}"] = {"units": units}
    return metadata


def _row(parameters: StreamParameters) -> dict[str, tuple[Any, type, str]]:
    """Returns the value, the type and the units of each column of /ims/streams."""
    stream = parameters.stream
    thresholds = parameters.settings.thresholds
    mass, drift = stream.middle
    drift_fwhm = parameters.drift_widths(drift) * stream.drift.step_at(drift) if stream.drift else np.nan
    return {
        "name": (stream.channel.name, object, ""),
        "level": (stream.channel.level, np.int32, ""),
        "role": (stream.channel.role, object, ""),
        "drift_unit": (stream.channel.drift_unit, object, ""),
        "frames": (len(stream.times), np.int64, "1"),
        "points": (stream.points, np.int64, "1"),
        "centroids": (parameters.is_centroided, np.uint8, ""),
        "time_fwhm": (parameters.time_width * parameters.time_axis.step, np.float64, "s"),
        "mz_fwhm": (parameters.mz_widths(mass) * stream.mz.step_at(mass), np.float64, "Th"),
        "drift_fwhm": (drift_fwhm, np.float64, "drift_unit"),
        "threshold3d": (thresholds.peaks3d or 0, np.float64, "counts"),
        "threshold4d": ((thresholds.peaks4d or 0) if stream.drift else np.nan, np.float64, "counts"),
        "gain": (thresholds.gain or np.nan, np.float64, "counts"),
    }
