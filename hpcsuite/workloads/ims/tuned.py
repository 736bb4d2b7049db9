"""A stream with all its settings known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpcsuite.workloads.ims.axes import Axis
from hpcsuite.workloads.ims.run import Stream
from hpcsuite.workloads.ims.settings import Tuning, Varying
from hpcsuite.workloads.ims.timeline import Timeline

NARROWEST, WIDEST = 1.0, 256.0
"""In cells."""


@dataclass(frozen=True)
class Tuned:
    number: int
    stream: Stream
    tuning: Tuning
    """Nothing in it is None, except for drift where there is none."""

    @cached_property
    def timeline(self) -> Timeline:
        assert self.tuning.grid.time
        return Timeline(self.stream.times, self.tuning.grid.time)

    @property
    def time_width(self) -> float:
        """Like the next two, the FWHM in cells."""
        assert self.tuning.widths.time
        return float(np.clip(self.tuning.widths.time / self.timeline.step, NARROWEST, WIDEST))

    def mz_widths(self, cells: ArrayLike) -> NDArray[np.float64]:
        return _in_cells(self.tuning.widths.mz, self.stream.mz, cells)

    def drift_widths(self, cells: ArrayLike) -> NDArray[np.float64]:
        assert self.stream.drift
        return _in_cells(self.tuning.widths.drift, self.stream.drift, cells)

    def widths_at(self, mass: float, drift: float = 0) -> list[float]:
        """Along time, m/z and any drift."""
        drift_widths = [float(self.drift_widths(drift))] if self.stream.drift else []
        return [self.time_width, float(self.mz_widths(mass)), *drift_widths]


def _in_cells(width: float | Varying | None, axis: Axis, cells: ArrayLike) -> NDArray[np.float64]:
    assert width
    if isinstance(width, Varying):
        knots = axis.cell_of(np.maximum(width.at, 1e-9))
        widths = np.interp(np.asarray(cells), knots, width.fwhm / axis.step_at(knots))
    else:
        widths = width / np.maximum(axis.step_at(cells), 1e-12)
    return np.asarray(np.clip(widths, NARROWEST, WIDEST))
