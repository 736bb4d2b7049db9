"""The reduce workload, as the driver sees it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Program
from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.workload import ResourceEstimate, Resources, Stages, Workload
from hpcsuite.io.arrays import open_images
from hpcsuite.job import Job, SettingError
from hpcsuite.job.schema import JobForm, settings_of
from hpcsuite.messages import counted, sides_of
from hpcsuite.numerics import ceil_div
from hpcsuite.result.contents import ArraySpec
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.calibration import CalibratedFlat, expand_poni, sized_by_data
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Flat
from hpcsuite.workloads.scattering.reduce import programs
from hpcsuite.workloads.scattering.reduce.frames.entries import EXPOSURE_ENTRIES
from hpcsuite.workloads.scattering.reduce.frames.series import Series
from hpcsuite.workloads.scattering.reduce.geometry import Geometry
from hpcsuite.workloads.scattering.reduce.output.nexus import metadata_of
from hpcsuite.workloads.scattering.reduce.plan import Plan, make_plan
from hpcsuite.workloads.scattering.reduce.settings import UNITS, Entry, Settings, Sweep
from hpcsuite.workloads.scattering.reduce.stages import GAINS, MASK, SURVEY, Reduction
from hpcsuite.workloads.scattering.reduce.views import Axis, ViewChooser

_MAX_PIXELS = 1 << 30  # of a frame, whose indices have 32 bits
_WARNINGS = {
    "guesses_errors": "the frames have a background subtracted but no errors, so the error bars are estimates",
    "guesses_gain": "the frames are not counts and have no errors, so the error bars come from the pixels' scatter",
    "lacks_gain": "frames that have neither errors nor the noise of counts get no error bars; give their gain",
}


class Reduce(Workload[Settings, Plan]):
    name = "reduce"
    settings_type = Settings
    plan_type = Plan

    def read_inputs(self, job: Job) -> list[str]:
        settings = self.settings
        rows, columns = (axis.bins for axis in settings.detector.bins())
        if rows * columns > _MAX_PIXELS:
            raise job.error("detector", f"has more than {_MAX_PIXELS:,} pixels, which is the limit")
        try:
            series = Series(settings, (rows, columns))
            geometry = Geometry.of(settings, series.starts_at_top)
            angles = _for_each_frame(series, "beam.alpha_i", settings.beam.alpha_i)
            _check_each(series, abs(angles) <= 90, angles, "an angle of incidence of {:g} degrees")
            chooser = ViewChooser(geometry, angles)
            views = chooser.views(settings)
            self._reduction = Reduction(series, geometry, views, angles, _divisors(series))
        except SettingError as error:
            raise job.error(error.key, error.cause_in(job.spelling)) from None
        return chooser.warnings(views)

    def plan(self, resources: Resources) -> Plan:
        series = self._reduction.series
        return make_plan(len(series), math.prod(series.shape), resources)

    def describe(self, plan: Plan) -> dict[str, str]:
        series = self._reduction.series
        files = counted(len(series.files), "file")
        topics = {"frames": f"{len(series):,} of {sides_of(series.shape)} pixels, in {files}"}
        for view in self._reduction.views:
            band = view.across
            if view.is_cut:
                place = f"at {band.name} = {band.start + band.step / 2:.4g} {UNITS[band.name]}, {band.step:.3g} wide"
            else:
                place = f"by {_in_words(band)}, {'with' if view.has_errors else 'without'} errors"
            topics[view.name] = f"{_in_words(view.along)}, {place}"
        return topics

    def estimate(self, plan: Plan) -> ResourceEstimate:
        reduction = self._reduction
        frames = len(reduction.series)
        return ResourceEstimate(
            units=f"survey: 1, then binning: {ceil_div(frames, plan.frames_per_unit):,}",
            memory=reduction.memory(plan.frames_per_unit),
            output=frames * reduction.output_bytes + math.prod(reduction.series.shape),
        )

    def arrays(self, plan: Plan) -> dict[str, ArraySpec]:
        series = self._reduction.series
        arrays = {MASK: ArraySpec(series.shape, "uint8"), GAINS: ArraySpec((len(series),), "float32")}
        for view in self._reduction.views:
            arrays |= dict.fromkeys(view.arrays, ArraySpec((len(series), *view.shape), "float32"))
            for name, (shape, dtype) in view.coverage_arrays.items():
                arrays[name] = ArraySpec((len(series), *shape), dtype)
        return arrays

    def preload(self, plan: Plan) -> list[Program]:
        return [programs.binning(self._reduction.series.has_integers)]

    def stages(self, plan: Plan, chunk_index: ChunkIndex) -> Stages:
        yield self._reduction.survey_stage()
        notes = chunk_index.find(SURVEY, SURVEY)[0].notes
        left_out = [f"{notes[name]:,} {name}" for name in ("masked", "invalid", "uncorrectable", "hot") if notes[name]]
        warnings = [text for finding, text in _WARNINGS.items() if notes[finding]]
        yield self._reduction.binning_stage(plan, notes, {"pixels left out": ", ".join(left_out) or "none"}, warnings)
        return lambda: metadata_of(self._reduction, notes)


def _in_words(axis: Axis) -> str:
    return f"{counted(axis.bins, 'bin')} of {axis.name} from {axis.start:.4g} to {axis.end:.4g} {UNITS[axis.name]}"


def _for_each_frame(series: Series, key: str, given: float | tuple[float, ...] | Sweep | Entry) -> Floats:
    if isinstance(given, Entry):
        return series.entry([given.entry])
    if isinstance(given, float):
        return np.full(len(series), given)
    if isinstance(given, Sweep):
        return np.linspace(given.first, given.last, len(series))
    if len(given) != len(series):
        raise SettingError(key, f"has {counted(len(given), 'value')} for {counted(len(series), 'frame')}")
    return np.array(given)


def _divisors(series: Series) -> Floats:
    settings = series.settings
    monitors = _for_each_frame(series, "monitor", settings.monitor or 1.0)
    _check_each(series, np.isfinite(monitors) & (monitors > 0), monitors, "a monitor of {:g}")
    if not settings.per_second:
        return monitors
    times = series.entry(EXPOSURE_ENTRIES)
    _check_each(series, np.isfinite(times) & (times > 0), times, "an exposure time of {:g} s")
    return monitors * times


def _check_each(series: Series, is_usable: NDArray[np.bool_], values: Floats, what: str) -> None:
    if not is_usable.all():
        frame = int(is_usable.argmin())
        raise InputError(f"{series.label(frame)}: has {what.format(values[frame])}, which cannot be used")


def first_file(job: Job) -> Any:
    frames = _top_key(job, "frames")
    if frames is None:
        raise job.error("frames", "is missing")
    return frames[0] if isinstance(frames, tuple) else frames


def _shape_of_frames(job: Job) -> tuple[int, int]:
    with open_images(first_file(job), _top_key(job, "dataset")) as file:
        return file.shape[-2], file.shape[-1]


def _top_key(job: Job, key: str) -> Any:
    return job.decode_key(key, settings_of(Settings)[key].wanted)


JOB_FORM = JobForm(Settings, {Flat: CalibratedFlat})


def create(job: Job) -> Reduce:
    job = expand_poni(job, bool(_top_key(job, "flip")), _shape_of_frames)
    return Reduce(sized_by_data(job, _shape_of_frames))
