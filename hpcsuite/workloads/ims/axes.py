"""The axes of a stream's grid. A cell is one step along an axis, and a cell of retention time is a time bin."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from hpcsuite.framework.tiling import ceil_div
from hpcsuite.job import Count, SettingError

Floats: TypeAlias = NDArray[np.float64]

AXES = ("time", "mz", "drift")
MAX_KNOTS = 256
MAX_MASSES, MAX_DRIFTS = 1 << 26, 1 << 16  # cells along m/z and along drift
STRIP = 256  # m/z cells are stored and read in aligned strips of this many
MAX_FILLED_GAP = 24  # up to this many missing time bins in a row repeat the nearest frame; a longer gap is empty
_MAX_GAP = 4096  # no filter reaches across this many time bins, so a longer gap would only cost time
_MAX_CYCLE = 10.0  # in seconds; a longer gap is a pause, and no instrument's cycle
_BINS_IN_A_CYCLE = 16  # at most; this leaves room under MAX_FILLED_GAP for a cycle that varies
_CYCLES, _SLOW_CYCLES = 12, 3  # a slow cycle counts once it is so many among so many in a row


def strips_of(masses: range) -> range:
    """Returns the strips that hold these m/z cells."""
    return range(masses.start // STRIP, ceil_div(masses.stop, STRIP))


@dataclass(frozen=True, kw_only=True)
class Axis:
    """An m/z or drift axis. Its level, value ** power, is piecewise linear in the cell between the knots."""

    power: float = 1.0
    cells: Annotated[tuple[float, ...], Count(at_least=2, at_most=MAX_KNOTS)]
    values: Annotated[tuple[float, ...], Count(at_least=2, at_most=MAX_KNOTS)]

    def __post_init__(self) -> None:
        if not 0.1 <= abs(self.power) <= 2:
            raise SettingError("power", f"must be between 0.1 and 2, or their negatives, got {self.power:g}")
        if len(self.values) != len(self.cells):
            raise SettingError("values", f"must be as many as the cells, {len(self.cells)}")
        for key in ("cells", "values"):
            if not (np.diff(getattr(self, key)) > 0).all():
                raise SettingError(key, "must rise")
        if self.power != 1 and self.values[0] <= 0:
            raise SettingError("values", "must be positive unless the power is 1")

    def value_at(self, cells: ArrayLike) -> Floats:
        levels = extrapolate(cells, np.array(self.cells), np.array(self.values) ** self.power)
        return levels if self.power == 1 else np.maximum(levels, 1e-9) ** (1 / self.power)

    def cell_of(self, values: ArrayLike) -> Floats:
        return extrapolate(levels_of(values, self.power), levels_of(self.values, self.power), np.array(self.cells))

    def step_at(self, cells: ArrayLike) -> Floats:
        return self.value_at(np.add(cells, 0.5)) - self.value_at(np.subtract(cells, 0.5))


def levels_of(values: ArrayLike, power: float) -> Floats:
    """Returns value ** power, negated for a negative power so that the levels rise with the values."""
    return np.asarray(np.sign(power) * np.asarray(values, np.float64) ** power)


def extrapolate(x: ArrayLike, knots: Floats, values: Floats) -> Floats:
    """Interpolates linearly between the knots, and continues beyond them at their overall slope."""
    x = np.asarray(x, np.float64)
    beyond = x - np.clip(x, knots[0], knots[-1])
    return np.asarray(np.interp(x, knots, values) + beyond * (values[-1] - values[0]) / (knots[-1] - knots[0]))


def median_step(times: Floats) -> float:
    """Returns the lower median of the gaps between frames, since missing frames only lengthen them."""
    gaps = np.sort(np.diff(times))
    return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else 1.0


def time_step(times: Floats) -> float:
    """Returns the usual gap between frames, or more where slow cycles would otherwise leave empty bins.

    With DDA, survey scans come fast while nothing elutes, and slowly where the peaks are.
    """
    gaps = np.diff(times)
    if len(gaps) < _CYCLES:
        return median_step(times)
    cycles = sliding_window_view(np.where(gaps <= _MAX_CYCLE, gaps, 0), _CYCLES)
    slowest = float(np.sort(cycles)[:, -_SLOW_CYCLES].max())
    return max(median_step(times), slowest / _BINS_IN_A_CYCLE)


class TimeAxis:
    """Maps time bins to frames. A frame's bin depends only on earlier frames, so it stays the same as a run grows."""

    def __init__(self, times: Floats, step: float) -> None:
        self._times = times
        self.step = step
        gaps = np.clip(np.rint(np.diff(times) / step), 1, _MAX_GAP).astype(np.int64)
        self._frame_bins = np.append(0, np.cumsum(gaps))
        self.bins = range(int(self._frame_bins[-1]) + 1)
        self._last_asked = range(0), np.empty(0, np.int64)

    def frames_at(self, time_bins: range) -> NDArray[np.int64]:
        """An empty bin gives -1. The first and last frames repeat beyond the ends, so a background ion has no edge."""
        asked, frames = self._last_asked  # all boxes along m/z ask for the same
        if asked != time_bins:
            frames = self._find_frames(time_bins)
            self._last_asked = time_bins, frames
        return frames.copy()

    def _find_frames(self, time_bins: range) -> NDArray[np.int64]:
        wanted = np.clip(np.arange(time_bins.start, time_bins.stop), 0, self.bins[-1])
        after = self._frame_bins.searchsorted(wanted)
        before = np.where(self._frame_bins[after] == wanted, after, after - 1)
        behind, ahead = wanted - self._frame_bins[before], self._frame_bins[after] - wanted
        return np.where(behind + ahead > MAX_FILLED_GAP + 1, -1, np.where(behind <= ahead, before, after))

    def value_at(self, time_bins: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(time_bins), self._frame_bins, self._times))
