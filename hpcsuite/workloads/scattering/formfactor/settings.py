"""The keys of a formfactor job."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import Bounds, Count, SettingError, Wavevector
from hpcsuite.workloads.scattering.shapes import Coordinate, Rotation, Shape

MOST_AXIS_POINTS = 1 << 24
MOST_POINTS = 10**12

Component: TypeAlias = Annotated[Wavevector, Bounds(at_least=-1e6, at_most=1e6)]


@dataclass(frozen=True, kw_only=True)
class EvenAxis:
    min: Component
    max: Component
    points: Annotated[int, Bounds(at_least=1, at_most=MOST_AXIS_POINTS)]

    def __post_init__(self) -> None:
        if self.max < self.min or (self.max == self.min and self.points > 1):
            raise SettingError("max", f"must exceed min, but is {self.max:g} 1/nm against {self.min:g} 1/nm")
        if self.points == 1 and self.max != self.min:
            raise SettingError("points", "must be at least 2, to include both min and max; write one value as [value]")


Axis: TypeAlias = Annotated[tuple[Component, ...], Count(at_least=1)] | EvenAxis


@dataclass(frozen=True, kw_only=True)
class Grid:
    x: Axis
    y: Axis
    z: Axis

    def __post_init__(self) -> None:
        points = math.prod(
            axis.points if isinstance(axis, EvenAxis) else len(axis) for axis in (self.x, self.y, self.z)
        )
        if points > MOST_POINTS:
            raise SettingError("", f"has {points:.3g} points, and the limit is {MOST_POINTS:.0e}")

    def axes(self) -> list[NDArray[np.float64]]:
        return [
            np.linspace(axis.min, axis.max, axis.points) if isinstance(axis, EvenAxis) else np.array(axis, float)
            for axis in (self.x, self.y, self.z)
        ]


@dataclass(frozen=True, kw_only=True)
class Settings:
    shape: Shape
    rotations: tuple[Rotation, ...] = ()
    shift: tuple[Coordinate, Coordinate, Coordinate] = (0.0, 0.0, 0.0)
    rule: Literal["exact", "centroid"] = "exact"
    method: Literal["auto", "direct", "interpolated"] = "auto"
    precision: Literal["single", "double"] = "single"
    q: Grid
