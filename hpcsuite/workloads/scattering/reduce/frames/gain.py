"""Finds what one photon adds to a frame's values, so that frames in any unit get the errors of their counts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.noise import Noise, local_scatter

_SAMPLES = 1 << 14
_STEP_LEVELS = 64  # the lowest values, whose gaps show a step
_STEP_TOLERANCE = 0.02
_MIN_WINDOWS = 200
_CLOSE, _ROUGH = 1.2, 2  # factors between two gains
_SAMPLING = 10  # over the root of the number of windows, it is five standard errors of the dim half's gain
_MAX_SPECKLE = 4  # of a photon counter's scatter to its noise
_MAX_CORRELATED = 1.5  # of the scatter between pixels two apart to that between neighbours
_CLIP = 16  # times the mean square; beyond lie edges and spots


class Gain(NamedTuple):
    value: float  # NaN if the frame does not tell
    is_estimate: bool


def find_gain(image: NDArray[np.float32], is_counter: bool = False) -> Gain:
    """Scaled counts rise in steps of the gain. Rounded numbers have steps too, so the scatter must agree.

    In what looks like a photon counter's file, they also hold if the scatter is somewhat larger or tells nothing.
    """
    sample = image.ravel()[:: 1 + 2 * (image.size // (2 * _SAMPLES))]
    step = _step(np.unique(sample[~np.isnan(sample)]).astype(np.float64))
    if (sample < 0).any():
        return Gain(1.0 if step == 1 else Noise.of(image.astype(np.float64)).gain, True)
    ratios = _ratios(image)
    if len(ratios) < _MIN_WINDOWS or not ratios.any():
        return Gain(step, False)
    dim, bright = map(_clipped_mean, np.array_split(ratios, 2))
    is_speckled = is_counter and step < dim < _MAX_SPECKLE * step
    if is_speckled or _agree(step, dim, _CLOSE + _SAMPLING / math.sqrt(len(ratios))):
        return Gain(step, False)

    # The scatter gives the gain only if it grows as that of counts does, and is independent from pixel to pixel.
    gain, apart = _clipped_mean(ratios), _ratios(image[::2, ::2])
    if _agree(dim, bright, _ROUGH) and len(apart) and _clipped_mean(apart) < _MAX_CORRELATED * gain:
        return Gain(gain, True)
    return Gain(step, False) if is_counter or _agree(step, dim, _ROUGH) else Gain(math.nan, True)


def gain_of_errors(values: NDArray[np.float32], variances: NDArray[np.float32]) -> float:
    """For a frame that has its own errors. A bin without counts and the dark image still need a gain."""
    is_counted = (values > 0) & (variances > 0)
    return float(variances[is_counted].sum() / values[is_counted].sum()) if is_counted.any() else 1.0


def _step(levels: Floats) -> float:
    """The gap of which all gaps between the distinct values are multiples, or NaN."""
    if (levels == np.round(levels)).all() and (levels < 1 << 24).all():
        return float(np.gcd.reduce(np.diff(levels).astype(np.int64))) if len(levels) > 2 else 1.0
    gaps = np.diff(levels[:_STEP_LEVELS])
    if not len(gaps):
        return math.nan
    multiples = np.round(gaps / gaps.min())
    step = float(gaps.sum() / multiples.sum())
    return step if abs(gaps / step - multiples).max() < _STEP_TOLERANCE else math.nan


def _ratios(image: NDArray[np.float32]) -> Floats:
    """Of variance to mean in small windows, from dim to bright. For counts, however few, their mean is the gain."""
    levels, squares = local_scatter(image)
    order = np.argsort(levels, kind="stable")[np.count_nonzero(levels <= 0) :]
    return np.asarray(squares[order] / levels[order])


def _clipped_mean(ratios: Floats) -> float:
    mean = float(np.percentile(ratios, 70))
    for _ in range(3):
        mean = float(ratios[ratios <= _CLIP * mean].mean())
    return mean


def _agree(first: float, second: float, factor: float) -> bool:
    return first / factor < second < first * factor
