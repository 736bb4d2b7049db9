"""Infers axes from a sample of points. They follow the law of the spacing, since a file leaves out empty cells."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.axes import MAX_DRIFTS, MAX_MASSES, Axis, Floats, levels_of
from hpcsuite.workloads.ims.grid.lattice import Step, lattice_of, step_of
from hpcsuite.workloads.ims.spectra import Channel, Spectra

TIME_OF_FLIGHT, ORBITRAP, CYCLOTRON, LINEAR = 0.5, -0.5, -1.0, 1.0  # the power of m/z that each samples evenly
_MAX_RANGE_POINTS, _MAX_POINTS = 1 << 17, 1 << 20  # sampled from one range of the source, and from all
_AMPLE_POINTS, _AMPLE_FRAMES = 20_000, 32  # either is enough to fix the axes
_MAX_FRAMES, _MAX_GAPS = 256, 1 << 16  # these bound the time of the inference
_FINE_NOISE, _COARSE_NOISE = 2e-8, 1e-6  # relative; each spectrum may round a cell's value differently, as in numpress
_MIN_CENTROID_STEP = 2e-6  # relative, at the median m/z
_MIN_MEDIAN_MZ = 100.0  # a lower median would make the step for centroids needlessly fine
_MAX_SCATTER = 6e-5  # relative; a centroid that moves further between frames is another ion
_DECOY_SHIFT = 2e-4  # relative; centroids that are shifted so far find neighbours only by chance
_LOW_RESOLUTION = 12  # an ion trap's or a quadrupole's centroids need both of those so many times larger
_MAX_PROFILE_STEP = 0.6  # a wider one is a series of ions, such as a polymer's
_ISOTOPE_SPACING, _MAX_CHARGE = 1.003, 50
_MIN_RECURRING = 100  # centroids, to trust their scatter
_ROUNDINGS = (1.0, 0.5, 0.25, 0.2, 0.125, 0.1, 0.0625, 0.05, 0.02, 0.01, 0.005, 0.001)  # of m/z, as files have them
_SINGLE_PRECISION = 2.0**-23
_MIN_ROUNDED = 100  # distinct values; fewer may be round by design
_NOMINAL, _NOMINAL_STEP = 0.5, 0.1  # masses that are rounded so far no longer move, and get cells that part them
_OUTLIER_SPANS = 20  # an outlier lies this many times the span of the other drift values beyond them
_DRIFTS_WITHOUT_LATTICE = 512
_MAX_LATTICE_DRIFTS = 8192  # a finer lattice is taken to be the rounding of numbers


def kind_of(channel: Channel) -> str:
    """Streams of one kind, which have the same MS level, analyser and drift unit, share their inferred axes."""
    return f"{channel.level}{channel.analyser.replace(' ', '')} {channel.drift_unit}"


def _drift_unit(kind: str) -> str:
    return kind.partition(" ")[2]


@dataclass(frozen=True)
class _AxisSample:
    frames: list[Floats]  # the values of one axis in each frame
    is_centroided: bool = False  # whether the file says so
    _distinct_neighbours: dict[float, tuple[Floats, Floats]] = field(default_factory=dict)  # by the noise

    @cached_property
    def values(self) -> Floats:
        values = np.concatenate(self.frames)
        values.sort()
        return values

    @cached_property
    def fullest_frames(self) -> list[Floats]:
        return [_distinct(np.sort(frame)) for frame in sorted(self.frames, key=len, reverse=True)[:_MAX_FRAMES]]

    @cached_property
    def neighbours(self) -> tuple[Floats, Floats]:
        """Pairs of adjacent values within frames, where a calibration that wanders between frames does no harm."""
        lower = np.concatenate([frame[:-1] for frame in self.fullest_frames])
        return lower, np.concatenate([frame[1:] for frame in self.fullest_frames])

    def gaps(self, power: float, noise: float) -> Floats:
        if noise not in self._distinct_neighbours:
            lower, upper = self.neighbours
            distinct = np.flatnonzero(upper - lower > noise * np.abs(upper))
            distinct = distinct[:: 1 + len(distinct) // _MAX_GAPS]
            self._distinct_neighbours[noise] = lower[distinct], upper[distinct]
        lower, upper = self._distinct_neighbours[noise]
        return levels_of(upper, power) - levels_of(lower, power)


def _distinct(values: Floats) -> Floats:
    """Leaves the repeats out of sorted values."""
    return np.asarray(values[np.append(True, values[1:] != values[:-1])])


class AxisSampler:
    """Collects the first spectra of each unknown kind from ranges of a source, however those are cut into batches."""

    def __init__(self, known_kinds: Collection[str] = ()) -> None:
        self._known_kinds = known_kinds
        self._parts: dict[str, list[tuple[NDArray[Any], ...]]] = defaultdict(list)
        self._totals: Counter[str] = Counter()
        self._not_centroided: set[str] = set()  # the kinds with a spectrum that the file does not call so

    def add_range(self, batches: Iterable[Spectra]) -> bool:
        """Returns whether the range held any points."""
        taken: Counter[str] = Counter()
        has_points = False
        for spectra in batches:
            has_points |= len(spectra.mz) > 0
            kinds = np.array(list(map(kind_of, spectra.channels)))
            sizes = np.diff(spectra.starts)
            for kind in set(kinds.tolist()).difference(self._known_kinds):
                capacity = min(_MAX_RANGE_POINTS - taken[kind], _MAX_POINTS - self._totals[kind])
                chosen = np.flatnonzero((kinds == kind)[spectra.channel] & (sizes > 0))
                chosen = chosen[starts_of(sizes[chosen])[:-1] < capacity]
                if len(chosen):
                    points = joined_ranges(spectra.starts[chosen], sizes[chosen])
                    part = spectra.time[chosen], sizes[chosen], spectra.mz[points], spectra.drift[points]
                    self._parts[kind].append(part)
                    if spectra.is_centroided is None or not spectra.is_centroided[chosen].all():
                        self._not_centroided.add(kind)
                    taken[kind] += len(points)
                    self._totals[kind] += len(points)
        return has_points

    def suffices(self) -> bool:
        """Tells whether the sample is large enough to fix the axes of a run that is still growing."""
        frames = max((len(self._frames(kind)["mz"]) for kind in self._parts), default=0)
        return frames >= _AMPLE_FRAMES or (frames > 2 and max(self._totals.values()) >= _AMPLE_POINTS)

    def infer_axes(self) -> dict[str, Any]:
        """Returns the m/z axis and the drift axis or None of each kind, in a form that JSON holds."""
        frames = {kind: self._frames(kind) for kind in self._parts}

        def inferred(kind: str, name: str, infer: Callable[[_AxisSample], tuple[Axis, bool]]) -> dict[str, Any]:
            related = [other for other in sorted(frames) if _drift_unit(other) == _drift_unit(kind)]
            if len(related) > 1 and self._totals[kind] < _AMPLE_POINTS:  # one instrument may have one lattice for all
                axis, is_on_lattice = infer(_AxisSample([frame for other in related for frame in frames[other][name]]))
                if is_on_lattice:
                    return asdict(axis)
            return asdict(infer(_AxisSample(frames[kind][name], kind not in self._not_centroided))[0])

        with ThreadPoolExecutor() as threads:  # all other ranks wait for this
            mz = {kind: threads.submit(inferred, kind, "mz", _mz_axis) for kind in frames}
            drift = {kind: threads.submit(inferred, kind, "drift", _drift_axis) for kind in filter(_drift_unit, frames)}
        return {kind: [mz[kind].result(), drift[kind].result() if kind in drift else None] for kind in frames}

    def _frames(self, kind: str) -> dict[str, list[Floats]]:
        times, sizes, mz, drift = map(np.concatenate, zip(*self._parts[kind], strict=True))
        if (np.diff(times) < 0).any():
            order = np.argsort(times, kind="stable")
            points = joined_ranges(starts_of(sizes)[order], sizes[order])
            times, sizes, mz, drift = times[order], sizes[order], mz[points], drift[points]
        cuts = starts_of(sizes)[np.flatnonzero(np.diff(times)) + 1]
        return {"mz": np.split(mz, cuts), "drift": np.split(drift.astype(np.float64), cuts)}


def _mz_axis(sample: _AxisSample) -> tuple[Axis, bool]:
    """Returns the axis, and whether the values lie on its cells."""
    values = sample.values
    median = float(values[len(values) // 2])
    # Profile data has the instrument's own step.
    law = _mz_law(sample, median, _FINE_NOISE) or _mz_law(sample, median, _COARSE_NOISE)
    rounding = _rounding(values)
    if law and rounding < 1 and not _are_isotopes(sample):
        power, step = law
        levels = levels_of(values, power)
        # Leave cells down to m/z 0 or, where the law never gets there, to a quarter of the lowest value.
        cells_below = (levels[0] - (0 if power > 0 else levels_of(values[:1] / 4, power)[0])) / step.size
        if np.ptp(levels) / step.size < MAX_MASSES / 2:
            knots = lattice_of(levels, step.size)
            axis = _axis(power, knots or _even_knots(levels[0], step.size), min(cells_below, MAX_MASSES / 4))
            # Centroids may lie on a fine lattice too, as a timsTOF's do.
            if not sample.is_centroided or (knots and axis.step_at(axis.cell_of(median)) < _MAX_SCATTER * median):
                return axis, knots is not None
    # Centroids get a time-of-flight axis with a step that suits their scatter.
    relative_step = max(_MIN_CENTROID_STEP, _scatter(sample, 1) or _scatter(sample, _LOW_RESOLUTION))
    # A rounded centroid mostly stays where it is, and then jumps by the whole rounding.
    if rounding > relative_step * median:
        size = rounding if rounding < _NOMINAL else _NOMINAL_STEP
        lowest = round(values[0] / size) * size
        return _axis(LINEAR, _even_knots(lowest, size), min(lowest / size, MAX_MASSES / 4)), False
    size = np.sqrt(max(median, _MIN_MEDIAN_MZ)) * relative_step / 2
    lowest = np.sqrt(values[0])
    return _axis(TIME_OF_FLIGHT, _even_knots(lowest, size), min(lowest / size, MAX_MASSES / 4)), False


def _rounding(values: Floats) -> float:
    """Returns the coarsest usual step that these sorted m/z are rounded to, or 0."""
    distinct = _distinct(values)
    if len(distinct) < _MIN_ROUNDED:
        return 0.0
    tested = distinct[:: 1 + len(distinct) // (10 * _MIN_ROUNDED)]
    for step in _ROUNDINGS:
        if (abs(tested - np.rint(tested / step) * step) <= _SINGLE_PRECISION * tested).all():
            return step
    return 0.0


def _are_isotopes(sample: _AxisSample) -> bool:
    """The centroids of a highly charged ion are nearly as evenly spaced as the points of a profile."""
    gaps = sample.gaps(LINEAR, _FINE_NOISE)
    step = step_of(gaps)
    if step is None or not 1 <= (charge := round(_ISOTOPE_SPACING / step.size)) <= _MAX_CHARGE:
        return False
    return abs(charge * step.size / _ISOTOPE_SPACING - 1) < 0.002 and step.misfit > 1e-4


def _scatter(sample: _AxisSample, scale: float) -> float:
    """Returns the median relative move of a centroid from one frame to the next, or 0 if too few centroids recur."""
    edges = np.linspace(0, scale * _MAX_SCATTER, 121)
    recurring = np.zeros(len(edges) - 1, np.int64)
    for earlier, later in list(pairwise(sample.frames))[:: 1 + len(sample.frames) // _MAX_FRAMES]:
        padded = np.concatenate([[-np.inf], np.sort(later), [np.inf]])
        for sign, values in (1, earlier), (-1, earlier * (1 + scale * _DECOY_SHIFT)):
            above = padded.searchsorted(values)
            moves = np.minimum(padded[above] - values, values - padded[above - 1]) / values
            recurring += sign * np.histogram(moves, edges)[0]
    within = recurring.cumsum()
    is_significant = within.max() >= max(_MIN_RECURRING, 3 * np.sqrt(len(sample.values)))
    return float(edges[np.argmax(2 * within >= within.max())]) if is_significant else 0.0


def _mz_law(sample: _AxisSample, median: float, noise: float) -> tuple[float, Step] | None:
    """Returns the power that spaces the values evenly, with its step. A later power must fit clearly better."""
    best: tuple[float, Step] | None = None
    for power in (TIME_OF_FLIGHT, ORBITRAP, CYCLOTRON, LINEAR):
        step = step_of(sample.gaps(power, noise))
        if step is None or not _is_plausible(step, step.size * median ** (1 - power) / abs(power), median):
            continue
        # Ions that lie close give the same gaps over and over. A lattice has gaps of every length, or is mostly filled.
        if step.multiple_fraction < 0.2:
            cells = _distinct(np.rint(levels_of(sample.values, power) / step.size))
            if min(step.single_fraction, (np.diff(cells) == 1).mean()) < 0.3:
                continue
        if best is None or (step.misfit < best[1].misfit / 2 and best[1].misfit > 0.003):
            best = power, step
    return best


def _is_plausible(step: Step, mz_step: float, mz: float) -> bool:
    """Centroids too have regular gaps: large ones between isotopes, and ones under 1 ppm from rounded numbers."""
    if mz_step > 0.15:
        return step.single_fraction > 0.9 and mz_step < _MAX_PROFILE_STEP
    return mz_step > 1e-6 * mz or step.single_fraction > 0.6


def _drift_axis(sample: _AxisSample) -> tuple[Axis, bool]:
    """Returns the axis, and whether the values lie on its cells."""
    values = _without_outliers(sample.values)
    # Look for the step within frames, and then among the values of all frames.
    step = step_of(sample.gaps(LINEAR, _COARSE_NOISE))
    if step is None and len(gaps := np.diff(_distinct(values))):
        step = step_of(gaps, min(len(gaps), 8))
    if step is None or np.ptp(values) / step.size > _MAX_LATTICE_DRIFTS:
        size = max(np.abs(values).max(), 1.0) / _DRIFTS_WITHOUT_LATTICE
        knots = common_knots = None
    else:
        # If the frames have different calibrations, take the lattice of the fullest.
        size = step.size
        common_knots = lattice_of(values, size)
        knots = common_knots or lattice_of(_without_outliers(max(sample.fullest_frames, key=len)), size)
    knots = knots or _even_knots(values[0], size)
    cells_below = min((knots[1][0] - min(sample.values[0], 0)) / size, MAX_DRIFTS / 4)
    return _axis(LINEAR, knots, cells_below), common_knots is not None


def _without_outliers(values: Floats) -> Floats:
    """A few wild values among these sorted ones must not make the grid coarse for all."""
    low, high = values[len(values) // 100], values[-1 - len(values) // 100]
    reach = _OUTLIER_SPANS * (high - low) or np.inf
    return np.asarray(values[(values >= low - reach) & (values <= high + reach)])


def _even_knots(lowest: float, step: float) -> tuple[Floats, Floats]:
    return np.array([0.0, 1.0]), np.array([lowest, lowest + step])


def _axis(power: float, knots: tuple[Floats, Floats], cells_below: float) -> Axis:
    """The first knot's cell is rounded up to a power of two, so that noise in the sample does not renumber cells."""
    cells, levels = knots
    first_cell = 1 << int(1.05 * cells_below + 2).bit_length()
    values = (np.sign(power) * levels) ** (1 / power)
    return Axis(power=power, cells=tuple((cells + first_cell).tolist()), values=tuple(values.tolist()))
