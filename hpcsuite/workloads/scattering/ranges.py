"""Values that a job gives one by one, or as evenly spaced."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import Bounds, SettingError

MOST_AXIS_POINTS = 1 << 24


@dataclass(frozen=True, kw_only=True)
class EvenRange:
    """Both ends are included. A subclass gives `min` and `max` their quantity."""

    unit: ClassVar[str]
    min: float
    max: float
    points: Annotated[int, Bounds(at_least=1, at_most=MOST_AXIS_POINTS)]

    def __post_init__(self) -> None:
        if self.max < self.min or (self.max == self.min and self.points > 1):
            unit = self.unit
            raise SettingError("max", f"must exceed min, but is {self.max:g} {unit} against {self.min:g} {unit}")
        if self.points == 1 and self.max != self.min:
            raise SettingError("points", "must be at least 2, to include both min and max; write one value as [value]")


def count_of(values: float | tuple[float, ...] | EvenRange) -> int:
    return values.points if isinstance(values, EvenRange) else len(values) if isinstance(values, tuple) else 1


def values_of(values: float | tuple[float, ...] | EvenRange) -> NDArray[np.float64]:
    if isinstance(values, EvenRange):
        return np.linspace(values.min, values.max, values.points)
    return np.array(values, float, ndmin=1)
