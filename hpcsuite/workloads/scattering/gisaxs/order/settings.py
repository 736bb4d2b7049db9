"""Order in the plane as a job gives it. Lattice vector a lies at the angle xi from x, and b at xi + gamma."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, TypeAlias

from hpcsuite.job import Angle, Bounds, Count, Length, Quantity, SettingError
from hpcsuite.workloads.scattering.shapes import LARGEST, SMALLEST, Size

Repeats: TypeAlias = Annotated[int, Bounds(at_least=1, at_most=1_000_000)]
Turn: TypeAlias = Annotated[Angle, Bounds(at_least=-3600, at_most=3600)]
Spread: TypeAlias = Annotated[Length, Bounds(at_least=0), Bounds(at_most=LARGEST)]
Variance: TypeAlias = Annotated[
    float, Quantity("an area", {"nm^2": 1, "A^2": 0.01}), Bounds(at_least=0), Bounds(at_most=LARGEST**2)
]
Decay: TypeAlias = Literal["gauss", "cauchy"]

_DENSEST = {2: 0.65, 3: 0.74}  # the formula for discs has a pole before 0.7; spheres pack no closer


@dataclass(frozen=True, kw_only=True)
class NoOrder:
    type: ClassVar[str] = "none"


@dataclass(frozen=True, kw_only=True)
class RadialParacrystal:
    type: ClassVar[str] = "radial_paracrystal"
    distance: Size
    omega: Spread
    damping_length: Size | None = None
    domain_size: Size | None = None
    kappa: Annotated[float, Bounds(at_least=0, at_most=100)] = 0.0

    def __post_init__(self) -> None:
        _check_chain(self.distance, self.omega, self.damping_length, self.domain_size)
        if self.kappa and self.domain_size is not None:
            raise SettingError("kappa", "cannot be given with domain_size: the coupling holds for endless chains")


@dataclass(frozen=True, kw_only=True)
class Grating:
    """The lines run along x when xi is 0."""

    type: ClassVar[str] = "grating"
    period: Size
    xi: Turn = 0.0
    n: Repeats | None = None
    decay: Decay | None = None
    decay_length: Size | None = None
    position_variance: Variance = 0.0

    def __post_init__(self) -> None:
        if self.n is None and self.decay_length is None:
            raise SettingError("", "needs n, the number of lines, or decay_length for an infinite grating")
        for key in ("decay_length", "decay"):
            if self.n is not None and getattr(self, key) is not None:
                raise SettingError(key, "is for an infinite grating, and cannot be given with n")


@dataclass(frozen=True, kw_only=True)
class PlaneLattice:
    a: Size
    b: Size
    gamma: Annotated[Angle, Bounds(at_least=0.001, at_most=179.999)] = 90.0
    xi: Turn = 0.0
    powder: bool = False
    position_variance: Variance = 0.0

    def cell_area(self) -> float:
        return self.a * self.b * math.sin(math.radians(self.gamma))


@dataclass(frozen=True, kw_only=True)
class FiniteLattice(PlaneLattice):
    type: ClassVar[str] = "finite_lattice"
    n_a: Repeats
    n_b: Repeats


@dataclass(frozen=True, kw_only=True)
class InfiniteLattice(PlaneLattice):
    type: ClassVar[str] = "infinite_lattice"
    decay: Decay = "gauss"
    decay_length: Size


@dataclass(frozen=True, kw_only=True)
class Paracrystal2D(PlaneLattice):
    """`omega` and `domain_size` have one value for both lattice vectors, or one for each."""

    type: ClassVar[str] = "paracrystal_2d"
    omega: Annotated[tuple[Spread, ...], Count(at_least=1, at_most=2)]
    damping_length: Size | None = None
    domain_size: Annotated[tuple[Size, ...], Count(at_least=1, at_most=2)] | None = None

    def __post_init__(self) -> None:
        for distance, omega, domain_size in self.chains():
            _check_chain(distance, omega, self.damping_length, domain_size)
        if self.powder and self.damping_length is None and self.domain_size is None:
            raise SettingError("powder", "needs damping_length or domain_size: without them S diverges toward Q = 0")

    def chains(self) -> list[tuple[float, float, float | None]]:
        """The distance, omega and domain size along a, and along b."""
        sizes = self.domain_size or (None,)
        return [(self.a, self.omega[0], sizes[0]), (self.b, self.omega[-1], sizes[-1])]


@dataclass(frozen=True, kw_only=True)
class PercusYevick:
    """Hard discs, or in 3 dimensions hard spheres, which fill `fraction` of the area or volume."""

    type: ClassVar[str] = "percus_yevick"
    radius: Size
    fraction: Annotated[float, Bounds(above=0)]
    dimensions: Annotated[int, Bounds(at_least=2, at_most=3)] = 2

    def __post_init__(self) -> None:
        if self.fraction > (densest := _DENSEST[self.dimensions]):
            raise SettingError(
                "fraction", f"must be at most {densest} in {self.dimensions} dimensions, got {self.fraction:g}"
            )


Interference: TypeAlias = RadialParacrystal | FiniteLattice | InfiniteLattice | Grating | Paracrystal2D | PercusYevick
"""The kinds of order that have a structure factor."""


def _check_chain(distance: float, omega: float, damping_length: float | None, domain_size: float | None) -> None:
    if domain_size is not None and domain_size < distance:
        raise SettingError(
            "domain_size", f"must be at least the distance between neighbours, {distance:g} nm, got {domain_size:g} nm"
        )
    if omega < SMALLEST and damping_length is None and domain_size is None:
        raise SettingError(
            "omega", f"is {omega:g} nm, which makes the peaks infinitely sharp; give damping_length or domain_size"
        )
