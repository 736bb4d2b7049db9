"""Cosine-weighted smoothing and curvature filters, scaled so that a Gaussian peak comes out at its height.

The curvature filter is minus the second derivative of a weighted parabola fit, after Savitzky and Golay (1964).
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.ims.axes import Floats

SMOOTH_REACH, CURVE_REACH, PROFILE_REACH = 1.0, 1.3, 2.5  # to either side, in FWHM
PADDING = 32  # zeros on either side of a filter, so that a whole tile may be multiplied by it
_FILTERS_PER_OCTAVE = 128  # of width; neighbouring filters then differ too little to move an apex


def half_length(width: float) -> int:
    return math.ceil(max(2, CURVE_REACH * width)) - 1


def profile_reach(width: float) -> int:
    """This is the reach in kernels/block.h, in cells, with a margin for the rounding of widths."""
    return int(PROFILE_REACH * 1.01 * width) + 4


def filters(widths: Floats, half: int) -> tuple[Floats, Floats]:
    """Returns the smoothing and the curvature filters, each [width, 2 half + 1]. They vary smoothly with the width."""
    offsets = np.arange(-half, half + 1)

    def weights(reach_in_widths: float) -> Floats:
        reach = np.maximum(2, reach_in_widths * widths[:, None])
        return np.where(abs(offsets) < reach, 1 + np.cos(np.pi * offsets / reach), 0)

    smooth, wide = weights(SMOOTH_REACH), weights(CURVE_REACH)
    curve = wide * ((wide * offsets**2).sum(1, keepdims=True) / wide.sum(1, keepdims=True) - offsets**2)
    gaussian = np.exp2(-4 * (offsets / widths[:, None]) ** 2)
    return smooth / (smooth * gaussian).sum(1, keepdims=True), curve / (curve * gaussian).sum(1, keepdims=True)


@dataclass(frozen=True)
class FilterBank:
    """The filters of a range of cells along one axis; see kernels/block.h."""

    filter_of_cell: NDArray[np.int32]
    widths: NDArray[np.float32]  # of each filter
    table: NDArray[np.float32]  # [filter, smoothing or curvature, offset]
    half: int
    sharpness: float  # no curvature filter exceeds its smoothing filter by more than this factor

    @classmethod
    def of(cls, widths: Floats) -> "FilterBank":
        steps = np.rint(np.log2(widths) * _FILTERS_PER_OCTAVE).astype(np.int32)
        return cls(steps - steps.min(), *_filter_table(int(steps.min()), int(steps.max())))


@lru_cache(maxsize=16)  # all blocks of a stream have the same filters along time and drift
def _filter_table(first_step: int, last_step: int) -> tuple[NDArray[np.float32], NDArray[np.float32], int, float]:
    """Returns the last four fields of a `FilterBank`."""
    rounded = np.exp2(np.arange(first_step, last_step + 1) / _FILTERS_PER_OCTAVE)
    half = half_length(rounded[-1])
    smooth, curve = filters(rounded, half + PADDING)
    sharpness = float((curve[curve > 0] / smooth[curve > 0]).max())
    return rounded.astype(np.float32), np.stack([smooth, curve], axis=1).astype(np.float32), half, sharpness
