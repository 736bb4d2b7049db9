"""The keys that calibrate a peak list."""

from dataclasses import dataclass
from typing import Annotated, Literal

from hpcsuite.job import Bounds, Count, Quantity, SettingError
from hpcsuite.workloads.ims.linking.cross_sections import fault_of_calibrants

Positive = Annotated[float, Bounds(above=0)]
SECONDS = Quantity("a duration", {"s": 1, "ms": 1e-3, "min": 60})


@dataclass(frozen=True, kw_only=True)
class Calibrant:
    mz: Positive
    drift: Positive
    """In ms."""
    ccs: Positive
    """In square angstroms."""
    charge: Annotated[int, Bounds(at_least=1, at_most=1000)] = 1


@dataclass(frozen=True, kw_only=True)
class Ccs:
    gas_mass: Positive = 28.0134
    temperature: Positive = 305.0
    """In kelvin, for 1/K0."""
    calibrants: Annotated[tuple[Calibrant, ...], Count(at_most=1000)] = ()
    """For drift times."""
    cell: Literal["drift_tube", "travelling_wave"] = "drift_tube"
    delay: Annotated[float, Bounds(at_least=0)] = 0.0
    """A travelling-wave instrument's delay coefficient."""

    def __post_init__(self) -> None:
        if self.delay and self.cell != "travelling_wave":
            raise SettingError("delay", "applies only with cell: travelling_wave")
        if (self.calibrants or self.cell == "travelling_wave") and (fault := fault_of_calibrants(self)):
            raise SettingError("calibrants", fault)


@dataclass(frozen=True, kw_only=True)
class LockMass:
    mz: Annotated[float, Bounds(above=2)]
    stream: str | None = None
    """The one that holds the lock ion, if not the first."""
    tolerance: Annotated[float, Bounds(above=0, at_most=1)] = 0.25
    """How far from `mz` it may appear."""
    interval: Annotated[float, SECONDS, Bounds(at_least=1)] = 60.0
    """The stretch of time that gives one factor."""
