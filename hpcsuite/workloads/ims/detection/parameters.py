"""A stream with all its detection settings known, and its peak widths in cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hpcsuite.workloads.ims.axes import Axis, Floats, TimeAxis
from hpcsuite.workloads.ims.settings import DetectionSettings, VaryingWidth
from hpcsuite.workloads.ims.store.run import Stream

MIN_WIDTH, MAX_WIDTH = 1.0, 256.0  # in cells
_MIN_SNR = 4.5
_BROADEST_PROFILE, _BROADEST_TRACE = 8, 16  # in typical widths; the halo of a dense plane costs more
_MIN_BROADEST = 32.0  # in time bins


@dataclass(frozen=True)
class StreamParameters:
    """The widths that its methods return are FWHM, in cells."""

    number: int
    stream: Stream
    settings: DetectionSettings  # nothing in it is None, but for what does not apply or has a fixed default

    @cached_property
    def time_axis(self) -> TimeAxis:
        assert self.settings.grid.time
        return TimeAxis(self.stream.times, self.settings.grid.time)

    @cached_property
    def time_width(self) -> float:
        assert self.settings.widths.time
        return float(np.clip(self.settings.widths.time / self.time_axis.step, MIN_WIDTH, MAX_WIDTH))

    @cached_property
    def max_time_width(self) -> float:
        """No peak is wider than this."""
        if broadest := self.settings.widths.broadest:
            return float(np.clip(broadest / self.time_axis.step, max(2 * self.time_width, 8), 2 * MAX_WIDTH))
        factor = _BROADEST_TRACE if self.is_centroided else _BROADEST_PROFILE
        return min(2 * MAX_WIDTH, max(_MIN_BROADEST, factor * self.time_width))

    @property
    def trace_reach(self) -> int:
        """How far a trace is followed to either side of its seed."""
        return int((2 if self.is_centroided else 1.5) * self.max_time_width)

    @property
    def max_apex_offset(self) -> int:
        """How far a peak's apex may be from its seed."""
        return int(self.max_time_width / 2)

    @property
    def time_halo(self) -> int:
        """No peak depends on points that are more time bins away. In profiles, a broad peak may cover another."""
        return self.trace_reach + (1 if self.is_centroided else 2) * self.max_apex_offset + 2

    @property
    def min_snr(self) -> float:
        return _MIN_SNR / (self.settings.sensitivity or 1)

    @property
    def is_centroided(self) -> bool:
        return bool(self.settings.centroids)

    @cached_property
    def mz_widths(self) -> Callable[[ArrayLike], Floats]:
        return _in_cells(self.settings.widths.mz, self.stream.mz)

    @cached_property
    def drift_widths(self) -> Callable[[ArrayLike], Floats]:
        return _in_cells(self.settings.widths.drift, self.stream.drift)

    def widths_at(self, mass: float, drift: float = 0) -> list[float]:
        """Returns the widths at these cells along time, m/z and, if the stream has mobility, drift."""
        drift_widths = [float(self.drift_widths(drift))] if self.stream.drift else []
        return [self.time_width, float(self.mz_widths(mass)), *drift_widths]


def _in_cells(width: float | VaryingWidth | None, axis: Axis | None) -> Callable[[ArrayLike], Floats]:
    """Returns a function of the cells."""
    assert width and axis
    if not isinstance(width, VaryingWidth):
        return lambda cells: _limited(width / np.maximum(axis.step_at(cells), 1e-12))
    knots = axis.cell_of(np.maximum(width.at, 1e-9))
    widths = width.fwhm / axis.step_at(knots)
    return lambda cells: _limited(np.interp(np.asarray(cells), knots, widths))


def _limited(widths: ArrayLike) -> Floats:
    return np.asarray(np.clip(widths, MIN_WIDTH, MAX_WIDTH))
