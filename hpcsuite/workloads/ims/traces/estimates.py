"""Tells centroids from profiles, and estimates a centroid stream's m/z tolerance and typical widths."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.framework.stage import Context
from hpcsuite.workloads.ims.axes import MAX_MASSES, STRIP, Axis, Floats, TimeAxis
from hpcsuite.workloads.ims.detection.blocks import Box
from hpcsuite.workloads.ims.detection.estimates import rounded
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.peaks import PEAKS_3D, PEAKS_4D
from hpcsuite.workloads.ims.settings import DetectionSettings, Thresholds, VaryingWidth, Widths, with_defaults
from hpcsuite.workloads.ims.store.run import MAX_WINDOW, Run, Stream, Window
from hpcsuite.workloads.ims.traces.search import CentroidBlock, Map, measure_seeds

_SAMPLE_POINTS, _MIN_TIME_BINS, _MAX_TIME_BINS = 1 << 18, 256, 2048
_BOX_STRIPS = MAX_WINDOW // STRIP - 8  # which leaves room for a halo
_BOXES = 6
_STRONG_POINTS = 256  # of each box
_MIN_FLANKED = 0.3  # of the strong points of a profile, which have a point in the cells on both sides
_TESTED_POINTS, _MIN_STRAYS = 1024, 0.1  # of each box; and the share of them
_STRAY_MASSES, _STRAY_DRIFTS = 3, 3  # the cells within which a stray has no neighbour
_MIN_TOLERANCE = 6e-6
_MAX_MOVE = 20  # in cells; the grid is made to suit a larger one
_MOVES_PER_TOLERANCE = 4  # for the first guess
_SCATTERS_PER_TOLERANCE = {False: 4, True: 3.3}  # by whether a frame has many centroids of an ion
_FIRST_TIME_WIDTH, _FIRST_DRIFT_WIDTHS = 5.0, 40  # in bins; and how many fit along the drift axis
_USUAL_DRIFT_WIDTH = 0.025  # relative; centroids in drift do not show their peak's own
_ROUNDS = 2
_SCRATCH_BYTES = 16 << 20


@dataclass(frozen=True)
class CentroidSample:
    boxes: list[Box]  # their halos hold no points
    windows: list[Window]

    @cached_property
    def strong_points(self) -> list[tuple[NDArray[np.int64], NDArray[Any], NDArray[np.int64]]]:
        """Each box's points as sorted keys of row, mass and drift, their counts, and which are highest."""
        found = []
        for box, window in zip(self.boxes, self.windows, strict=True):
            keys = np.repeat(np.arange(len(window.starts) - 1) << 44, np.diff(window.starts))
            keys |= window.mass_cells(box.all_strips) << 16
            keys |= window.points["drift"]
            counts = window.points["count"].copy()
            found.append((keys, counts, _highest(counts, min(_STRONG_POINTS, 1 + len(counts) // 4))))
        return found

    def has_centroids(self) -> bool:
        """A centroid lies in at most two neighbouring cells, while the top of a profile has points on both sides."""
        flanked = [np.empty(0, bool)]
        for keys, _, strong in self.strong_points:
            sides = keys[strong] + np.array([[-1 << 16], [1 << 16]])
            flanked.append((keys.take(keys.searchsorted(sides), mode="clip") == sides).all(axis=0))
        return bool(np.concatenate(flanked).mean() < _MIN_FLANKED)

    def has_drift_centroids(self) -> bool:
        """Whether an ion has one point in a frame, rather than one in each of its drifts."""
        flanked = []
        for keys, _, strong in self.strong_points:
            near = keys[strong] + (np.arange(-_STRAY_MASSES, _STRAY_MASSES + 1)[:, None] << 16)
            above = keys.searchsorted(near + _STRAY_DRIFTS) > keys.searchsorted(near + 1)
            flanked.append(above.any(axis=0))
        return bool(np.concatenate(flanked).mean() < _MIN_FLANKED / 3)

    def gain(self) -> float | None:
        """With mobility, a point with no neighbour in the next frame is as a rule one ion. Few such tell nothing."""
        strays, tested_count = [], 0
        for keys, counts, _ in self.strong_points:
            tested = np.arange(0, len(keys), 1 + len(keys) // _TESTED_POINTS)
            near = keys[tested] + (1 << 44) + (np.arange(-_STRAY_MASSES, _STRAY_MASSES + 1)[:, None] << 16)
            is_stray = (keys.searchsorted(near - _STRAY_DRIFTS) == keys.searchsorted(near + _STRAY_DRIFTS)).all(axis=0)
            strays.append(counts[tested][is_stray])
            tested_count += len(tested)
        joined = np.concatenate(strays)
        return rounded(float(np.median(joined))) if len(joined) > _MIN_STRAYS * tested_count else None

    def usual_move(self) -> float:
        """Returns how many cells a strong point is from the nearest such in the next frame, or 0 if few have one.

        Each counts by its height, since in a run with few ions most are noise.
        """
        moves, weights = [], []
        for keys, counts, strong in self.strong_points:
            high = keys[counts >= counts[strong].min() / 3] >> 16
            later = (keys[strong] >> 16) + (1 << 28)
            above = high.searchsorted(later)
            moves.append(abs(high.take([above - 1, above], mode="clip") - later).min(axis=0))
            weights.append(counts[strong])
        move = _quantile(np.concatenate(moves), 0.4, np.concatenate(weights))
        return move if move < _MAX_MOVE else 0.0


def _highest(counts: NDArray[Any], wanted: int) -> NDArray[np.int64]:
    """Returns the places of the highest counts, from the top down. Of equal ones, the earlier comes first."""
    places = np.flatnonzero(counts >= np.partition(counts, -wanted)[-wanted])
    return places[np.argsort(-counts[places], kind="stable")[:wanted]]


def take_centroid_sample(context: Context, run: Run, number: int, time_axis: TimeAxis) -> CentroidSample:
    """Takes the points around the fullest frame in the ranges of m/z with the highest counts, whatever the budget."""
    stream = run.streams[number]
    frames = time_axis.frames_at(time_axis.bins)
    sizes = np.where(frames < 0, 0, run.frame_indexes[number].sums("points")[frames])
    length = int(np.clip(len(frames) * _SAMPLE_POINTS / stream.points, _MIN_TIME_BINS, _MAX_TIME_BINS))
    fullest = int(sizes.argmax())
    time_bins = _around(fullest, length, time_axis.bins)
    shown = slice(time_bins.start, time_bins.stop)
    # Of a dense run, only the busiest strips of some ranges are read.
    ranges = [stream.strips[at : at + _BOX_STRIPS] for at in range(0, len(stream.strips), _BOX_STRIPS)]
    if sizes[shown].sum() > 4 * _SAMPLE_POINTS:
        counts = run.count_points(context, number, frames[fullest : fullest + 1], stream.strips)[0]
        counts = counts * sizes[shown].sum() / sizes[fullest]
        parts = sorted(zip(ranges, np.split(counts, range(_BOX_STRIPS, len(counts), _BOX_STRIPS)), strict=True),
                       key=lambda part: -part[1].sum())  # fmt: skip
        ranges = [_busiest(strips, own) for strips, own in parts[:_BOXES]]
    boxes = [(Box(time_bins, strips, 0, 0), run.window(context, number, frames[shown], strips)) for strips in ranges]
    boxes = sorted((box for box in boxes if len(box[1].points)), key=lambda box: -box[1].points["count"].max())
    return CentroidSample(*map(list, zip(*boxes[:_BOXES], strict=True)))


def _busiest(strips: range, counts: Floats) -> range:
    """Returns the strips around the fullest that hold a box's share of the sample."""
    fullest = int(counts.argmax())
    within = np.bincount(abs(np.arange(len(counts)) - fullest), counts).cumsum()
    reach = int(within.searchsorted(_SAMPLE_POINTS / _BOXES))
    return strips[max(fullest - reach, 0) : fullest + reach + 1]


def _around(middle: int, size: int, whole: range) -> range:
    first = max(whole.start, min(middle - size // 2, whole.stop - size))
    return range(first, min(first + size, whole.stop))


def estimate_centroids(
    host: Backend, stream: Stream, given: DetectionSettings, sample: CentroidSample, map_boxes: Map = map
) -> tuple[DetectionSettings, int]:
    """Fills in what `given` leaves open, by detecting the sample's peaks with ever better guesses. Also counts them."""
    assert given.grid.time
    middle = float(np.median(np.concatenate([keys >> 16 & MAX_MASSES - 1 for keys, _, _ in sample.strong_points])))
    time_width, tolerance = _FIRST_TIME_WIDTH, _MOVES_PER_TOLERANCE * (sample.usual_move() + 0.3)
    drift_width = max(3.0, len(stream.drifts) / _FIRST_DRIFT_WIDTHS)
    has_mobilograms = bool(stream.drift) and not (
        sample.has_drift_centroids() if given.drift_centroids is None else given.drift_centroids
    )
    gain = sample.gain() if has_mobilograms else None
    if stream.drift and not has_mobilograms:
        drift = stream.middle[1]
        drift_width = max(2.0, _USUAL_DRIFT_WIDTH * float(stream.drift.value_at(drift) / stream.drift.step_at(drift)))

    def guess() -> DetectionSettings:
        assert given.grid.time
        drift = rounded(drift_width * float(stream.drift.step_at(stream.middle[1]))) if stream.drift else None
        mz = _mz_window(stream.mz, stream.masses, middle, tolerance)
        widths = Widths(time=rounded(time_width * given.grid.time), mz=mz, drift=drift)
        estimated = DetectionSettings(
            drift_centroids=not has_mobilograms if stream.drift else None,
            widths=widths,
            thresholds=Thresholds(gain=gain),
        )
        return replace(with_defaults(given, estimated), centroids=True)

    for _ in range(_ROUNDS):
        peaks = _peaks_of(host, StreamParameters(0, stream, replace(guess(), sensitivity=1.0)), sample, map_boxes)
        if len(peaks):
            # Many chance peaks must not outvote a few ions. Where ions are counted, few are chance, and the ratio
            # grows with the width.
            weights = np.minimum(peaks["time_snr"], 50) ** 3
            width_weights = np.ones(len(peaks)) if gain else weights
            time_width = max(2.0, _quantile(peaks["time_fwhm"], 0.5, width_weights))
            scatters = (peaks["mz_fall"] - peaks["mz_rise"]) / 2
            tolerance = _SCATTERS_PER_TOLERANCE[has_mobilograms] * _quantile(scatters, 0.6, weights)
            drift_width = _quantile(peaks["drift_fwhm"], 0.5, weights) if has_mobilograms else drift_width
    return guess(), len(peaks)


def _peaks_of(host: Backend, parameters: StreamParameters, sample: CentroidSample, map_boxes: Map) -> NDArray[Any]:
    def peaks_in(box: Box, window: Window) -> NDArray[Any]:
        padded = Box.around(parameters, box.time_bins, box.strips)
        halos = padded.first_owned_row, padded.all_time_bins.stop - box.time_bins.stop
        window = replace(window, starts=np.pad(window.starts, halos, "edge"))
        table = PEAKS_4D if parameters.stream.drift else PEAKS_3D
        seeds = CentroidBlock(host, padded, window, parameters).seeds(table, 0)
        return measure_seeds(host, [seeds], _SCRATCH_BYTES)[0]

    return np.concatenate(list(map_boxes(peaks_in, sample.boxes, sample.windows)))


def _quantile(values: Floats, share: float, weights: Floats) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _mz_window(axis: Axis, masses: range, middle: float, tolerance: float) -> VaryingWidth:
    """Twice the tolerance. It is so many cells below the `middle` cell, and so many ppm above."""
    cells = np.linspace(middle, max(masses.stop, middle + 1), 4)
    mz = axis.value_at(cells)
    relative = max(_MIN_TOLERANCE, tolerance * float(axis.step_at(middle)) / mz[0])
    return VaryingWidth(at=tuple(mz.tolist()), fwhm=tuple(rounded(2 * relative * each) for each in mz))
