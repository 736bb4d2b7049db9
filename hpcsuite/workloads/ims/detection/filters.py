"""Cosine-weighted smoothing and curvature filters, scaled so that a Gaussian peak comes out at its height."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SMOOTH_REACH, CURVE_REACH, PROFILE_REACH = 1.0, 1.3, 2.5
"""In widths."""
PADDING = 32
"""Zeros on either side of a filter, so that a whole tile may be multiplied by it."""
_KINDS_PER_OCTAVE = 128  # neighbouring kinds differ too little to move an apex


def half_length(width: float) -> int:
    return math.ceil(max(2, CURVE_REACH * width)) - 1


def profile_reach(width: float) -> int:
    """As in kernels/block.h, with room for the rounding of widths."""
    return int(PROFILE_REACH * 1.01 * width) + 4


def filters(widths: NDArray[np.float64], half: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each is [width, 2 half + 1]. Their reach need not be whole, so they change smoothly with the width."""
    offsets, widths = np.arange(-half, half + 1), widths[:, None]

    def weights(share: float) -> NDArray[np.float64]:
        reach = np.maximum(2, share * widths)
        return np.where(abs(offsets) < reach, 1 + np.cos(np.pi * offsets / reach), 0)

    smooth, wide = weights(SMOOTH_REACH), weights(CURVE_REACH)
    curve = wide * ((wide * offsets**2).sum(1, keepdims=True) / wide.sum(1, keepdims=True) - offsets**2)
    peak = np.exp2(-4 * (offsets / widths) ** 2)
    return smooth / (smooth * peak).sum(1, keepdims=True), curve / (curve * peak).sum(1, keepdims=True)


@dataclass(frozen=True)
class Bank:
    """The filters of a stretch of cells; see kernels/block.h."""

    kinds: NDArray[np.int32]
    widths: NDArray[np.float32]
    table: NDArray[np.float32]
    """[kind, smooth or curve, offset]"""
    half: int
    sharpness: float
    """No curvature filter exceeds its smoothing filter by more than this factor."""

    @classmethod
    def of(cls, widths: NDArray[np.float64]) -> "Bank":
        steps = np.rint(np.log2(widths) * _KINDS_PER_OCTAVE).astype(np.int32)
        least = steps.min()
        rounded = np.exp2(np.arange(least, steps.max() + 1) / _KINDS_PER_OCTAVE)
        half = half_length(rounded[-1])
        smooth, curve = filters(rounded, half + PADDING)
        sharpness = float((curve[curve > 0] / smooth[curve > 0]).max())
        table = np.stack([smooth, curve], axis=1).astype(np.float32)
        return cls(steps - least, rounded.astype(np.float32), table, half, sharpness)
