"""A stream's axes and widths, packed for `Scales` in kernels/peaks.h."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpcsuite.workloads.ims.axes import Axis
from hpcsuite.workloads.ims.linking.rules import farthest_apex

if TYPE_CHECKING:
    from hpcsuite.workloads.ims.tuned import Tuned

_MARGIN = 1024  # cells; no filter puts an apex this far beyond the last point
_MASS_STEP = 256  # widths change slowly


def around(cells: range) -> range:
    return range(cells.start - _MARGIN, cells.stop + _MARGIN)


def packed_scales(tuned: Tuned) -> NDArray[np.float64]:
    stream, nothing = tuned.stream, np.empty(0)
    parts = [
        _samples(tuned.timeline.time_at, range(tuned.timeline.slots), 1),
        _axis(stream.mz),
        _axis(stream.drift) if stream.drift else nothing,
        _samples(tuned.mz_widths, around(stream.masses), _MASS_STEP),
        _samples(tuned.drift_widths, around(stream.drifts), 1) if stream.drift else nothing,
    ]
    numbers = [tuned.time_width, farthest_apex(tuned.time_width), tuned.timeline.step]
    starts = np.cumsum([len(numbers) + len(parts), *map(len, parts[:-1])])
    return np.concatenate([numbers, starts, *parts])


def _samples(function: Callable[[ArrayLike], NDArray[np.float64]], cells: range, step: int) -> NDArray[np.float64]:
    """At multiples of the step, which stay the same as a run grows."""
    places = np.arange(cells.start // step, cells.stop // step + 1)
    return np.concatenate([[places[0], step, len(places)], function(places * step)])


def _axis(axis: Axis) -> NDArray[np.float64]:
    return np.concatenate([[axis.power, len(axis.cells)], axis.cells, np.array(axis.values) ** axis.power])
