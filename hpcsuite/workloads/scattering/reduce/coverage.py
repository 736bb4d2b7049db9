"""Finds which part of a cut's band and bins the valid pixels of each frame cover, for a fit to average its model on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.coverage import FULL, STRIPS
from hpcsuite.workloads.scattering.reduce.geometry import Geometry
from hpcsuite.workloads.scattering.reduce.settings import Coordinate
from hpcsuite.workloads.scattering.reduce.views import View


class BandPixels:
    """The pixels of one cut at one angle of incidence. Each counts as a box that has its variance."""

    def __init__(
        self, geometry: Geometry, view: View, alpha_i: float, bins: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> None:
        assert view.strips
        self._count = view.along.bins
        self._pixels = np.flatnonzero(bins >= 0)
        self._bins = bins.take(self._pixels)
        self._weights = weights.take(self._pixels)
        rows, columns = np.divmod(self._pixels, bins.shape[1])

        def boxes(name: Coordinate) -> tuple[Floats, Floats]:
            """Their middles and widths. q_r jumps at q_y = 0."""
            size = np.abs if name == "qr" else np.asarray
            middles = geometry.coordinate(name, alpha_i, rows, columns)
            steps = (size(geometry.coordinate(name, alpha_i, rows + up, columns + 1 - up)) for up in (0, 1))
            return middles, np.hypot(*(step - size(middles) for step in steps))

        along, lengths = boxes(view.along.name)
        self._offsets = along - view.along.centres()[self._bins]
        self._squares = self._offsets**2 + lengths**2 / 12
        across, heights = boxes(view.across.name)
        self._heights = heights / view.strips.step
        self._lows = (across - view.strips.start) / view.strips.step - self._heights / 2
        self._last: tuple[NDArray[np.bool_], NDArray[np.float32], NDArray[np.uint8]] | None = None

    def measure(self, frames: NDArray[Any], limits: NDArray[np.float32]) -> list[NDArray[Any]]:
        """The spreads and the strips of these frames, whose pixels are valid as in kernels/binning.cu."""
        spreads = np.empty((len(frames), self._count), np.float32)
        strips = np.empty((len(frames), self._count, STRIPS), np.uint8)
        for number, (frame, limit) in enumerate(zip(frames, limits, strict=True)):
            values = frame.take(self._pixels)
            is_valid = (values < limit) & ((values >= 0) | (frames.dtype.kind == "f"))
            if self._last is None or not np.array_equal(is_valid, self._last[0]):
                self._last = is_valid, *self._of_valid(is_valid)
            _, spreads[number], strips[number] = self._last
        return [spreads, strips]

    def _of_valid(self, is_valid: NDArray[np.bool_]) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        weights = self._weights * is_valid

        def summed(values: Floats | float) -> Floats:
            return np.bincount(self._bins, weights * values, self._count).astype(np.float64)

        # A strip that is covered on one side passes weight to its neighbour there, so that the mean stays in place.
        strips = np.zeros((self._count, STRIPS))
        for strip in range(STRIPS):
            low, high = ((ends - strip).clip(0, 1) for ends in (self._lows, self._lows + self._heights))
            shares = (high - low) / self._heights
            moments = summed(shares * ((low + high) / 2 - 0.5))
            strips[:, strip] += summed(shares) - abs(moments)
            strips[:, min(strip + 1, STRIPS - 1)] += moments.clip(0)
            strips[:, max(strip - 1, 0)] += (-moments).clip(0)
        totals = summed(1.0)
        with np.errstate(invalid="ignore"):  # in a bin without pixels
            spreads = np.sqrt(summed(self._squares) / totals - (summed(self._offsets) / totals) ** 2)
            strips = np.nan_to_num(strips / strips.max(axis=1, keepdims=True))
        return spreads.astype(np.float32), np.round(FULL * strips).astype(np.uint8)
