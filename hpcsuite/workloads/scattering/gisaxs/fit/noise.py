"""The noise of a measured image in any units, estimated from the image alone."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats

_MAX_SAMPLES = 1 << 14
_MIN_SAMPLES = 10
_MEDIAN_SQUARE = 0.455  # of a standard normal variable
_ANSCOMBE = 3 / 8


class Noise(NamedTuple):
    """A pixel of the mean m has the variance gain (m + offset)."""

    gain: float  # what one photon adds
    offset: float  # above 0 only if a background was subtracted
    step: float  # the common divisor of whole numbers, and 0 for other data

    @classmethod
    def of(cls, image: Floats) -> "Noise":
        """NaN marks the pixels that are left out. Medians keep outliers and sharp features from counting."""
        values = image[~np.isnan(image)]
        largest = float(abs(values).max())
        is_whole = largest < 2**53 and (values == np.round(values)).all()
        step = float(np.gcd.reduce(values.astype(np.int64))) if is_whole else 0.0
        levels, squares = local_scatter(image)
        least_gain = max(min(step, 1), _lone_photon(image), 1e-12 * largest)
        if values.min() >= 0:
            ratios = squares[levels > 0] / levels[levels > 0]
            return cls(max(least_gain, _median(ratios) / _MEDIAN_SQUARE), 0.0, step)

        # The variance of the dim half and that of the brightest tenth give a straight line.
        order = np.argsort(levels, kind="stable")
        dim, bright = order[: len(order) // 2], order[len(order) * 9 // 10 :]
        floor = max(_median(squares[dim]) / _MEDIAN_SQUARE, _median(values[values < 0] ** 2))
        rise = max(_median(levels[bright]) - _median(levels[dim]), math.sqrt(floor))
        gain = max(least_gain, (_median(squares[bright]) / _MEDIAN_SQUARE - floor) / rise, 0.1 * floor / rise)
        return cls(gain, floor / gain, step)

    def stabilised(self, values: Floats) -> Floats:
        """Anscombe's transform, whose noise is about 1 at any level. It goes on as a straight line below 0."""
        floor = self.offset / self.gain + _ANSCOMBE
        photons = values / self.gain
        return np.asarray(2 * np.sqrt(np.maximum(photons, 0) + floor) + np.minimum(photons, 0) / math.sqrt(floor))

    def deviations(self, expected: Floats) -> Floats:
        """One photon more keeps the rare counts of a dark region from looking large."""
        return np.asarray(np.sqrt(self.gain * (np.maximum(expected, 0) + self.offset + self.gain)))


def local_scatter(image: NDArray[np.floating]) -> tuple[Floats, Floats]:
    """The means of some small windows, and the squares of their second differences, scaled to a pixel's variance."""
    sides = [3 if side >= 3 else 1 for side in image.shape]
    down, across = ([1, -2, 1] if side == 3 else [1] for side in sides)
    kernel = np.outer(down, across).ravel()
    stride = math.ceil(math.sqrt(image.size / _MAX_SAMPLES))
    windows = np.lib.stride_tricks.sliding_window_view(image, sides)[::stride, ::stride].reshape(-1, len(kernel))
    windows = windows[~np.isnan(windows).any(axis=1)]
    if len(windows) < _MIN_SAMPLES:
        return np.empty(0), np.empty(0)
    return windows.mean(axis=1), (windows * kernel).sum(axis=1) ** 2 / (kernel**2).sum()


def _lone_photon(image: Floats) -> float:
    """Where most pixels are empty, the usual value between two empty ones is that of one photon."""
    line = image.ravel()
    lone = line[1:-1][(line[1:-1] > 0) & (line[:-2] == 0) & (line[2:] == 0)]
    return float(np.percentile(lone, 25)) if len(lone) >= _MIN_SAMPLES else 0.0


def _median(values: Floats) -> float:
    return float(np.median(values)) if len(values) else 0.0
