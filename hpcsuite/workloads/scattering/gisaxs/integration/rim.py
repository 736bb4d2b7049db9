"""Where the rim of the Ewald sphere crosses a grid in q.

There the solid angle per area of the grid is infinite, and q_x changes as a square root. kernels/rays.h removes both
along a row, by spacing a pixel's rays evenly in angle. What is left has a kink wherever the rim passes from one column
to the next, so the rows are divided there.
"""

import math

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Frame
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import QGrid
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import PixelGrid

_MARGIN = 4  # pixels from the rim, within which no polynomial through their centres will do
_LEAST_PHASE = 6  # takes five nodes, which integrate a square root to 0.1%
_GRADED_STEPS = 4.0 ** -np.arange(9)
_BREAK_DIGITS = 9  # the two halves of the rim share their breaks, but for rounding


class Rim:
    """Axis 0 goes with the rows. Sines are those of the exit direction along the detector's two axes."""

    def __init__(self, pixels: PixelGrid, frame: Frame, halo: tuple[int, int]) -> None:
        up, aside = pixels.sines(frame, np.array([-0.5, 0.5]), np.array([-0.5, 0.5]))
        self._origins = np.array([up[0, 0], aside[0]])
        self._steps = np.array([up[1, 0], aside[1]]) - self._origins
        self._ends = [(-edge, size + edge) for size, edge in zip(pixels.shape, halo, strict=True)]
        # The least and the greatest |sine| along each axis at which the rim comes near the detector.
        self._ranges = [_across(np.array(self._sizes(axis, *self._ends[axis], _MARGIN)))[::-1] for axis in (1, 0)]

    @classmethod
    def of(cls, pixels: PixelGrid, frame: Frame, halo: tuple[int, int]) -> "Rim | None":
        if not isinstance(pixels.detector, QGrid) or not pixels.detector.integrate:
            return None
        rim = cls(pixels, frame, halo)
        least, greatest = np.transpose([rim._sizes(axis, *rim._ends[axis], _MARGIN) for axis in (0, 1)])
        return rim if math.hypot(*least) < 1 < math.hypot(*greatest) else None

    def phases(self, axis: int, starts: Floats, widths: Floats, per_radian: float, per_pixel: float) -> Floats:
        """What the rim adds across these bands, given phases per radian towards it and per pixel beside it."""
        least, greatest = self._sizes(axis, starts, starts + widths, _MARGIN)
        is_near = (least < self._ranges[axis][1]) & (greatest > self._ranges[axis][0])
        turn = np.sqrt(2 * self._steps[axis] * np.minimum(greatest, 1))  # across the last pixel before the rim
        per_pixel += _LEAST_PHASE
        if axis == 0:
            return np.asarray(is_near * (per_radian * turn * np.sqrt(widths) + per_pixel * np.maximum(widths, 1)))
        return np.asarray(is_near * (per_radian * turn + per_pixel) * widths)

    def breaks(self) -> Floats:
        """The positions among the rows at which the rim meets the edge of a column."""
        first, last = self._ends[1]
        edges = self._origins[1] + self._steps[1] * np.arange(first, last + 1)
        kinks = _across(np.append(edges, self._sizes(1, first, last, 0)[0]))
        # Before the first kink, the solid angle rises as if to a pole.
        graded = kinks.min() - self._steps[0] * _GRADED_STEPS
        sines = np.append(kinks[kinks > 0], graded[graded > 0])
        return np.unique(((np.append(sines, -sines) - self._origins[0]) / self._steps[0]).round(_BREAK_DIGITS))

    def _sizes(self, axis: int, lows: Floats | int, highs: Floats | int, margin: int) -> tuple[Floats, Floats]:
        """The least and the greatest |sine| between these positions."""
        low, high = (self._origins[axis] + self._steps[axis] * end for end in (lows - margin, highs + margin))
        return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)


def _across(sines: Floats) -> Floats:
    """The rim's sine along the other axis."""
    return np.sqrt(np.maximum(1 - sines**2, 0))
