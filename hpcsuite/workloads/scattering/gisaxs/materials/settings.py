"""The three ways to give a material."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

from hpcsuite.job import Bounds, Quantity

_GRAMS_PER_CM3 = {"g/cm^3": 1, "g/cm3": 1, "g/cc": 1, "g/ml": 1, "kg/m^3": 1e-3, "kg/m3": 1e-3}
MassDensity = Annotated[float, Quantity("a mass density", _GRAMS_PER_CM3)]


@dataclass(frozen=True, kw_only=True)
class OpticalConstants:
    """n = 1 - delta + i beta, at every wavelength."""

    delta: Annotated[float, Bounds(at_least=-1e-2, at_most=1e-2)]
    beta: Annotated[float, Bounds(at_least=0), Bounds(at_most=1e-2)] = 0.0


@dataclass(frozen=True, kw_only=True)
class Compound:
    formula: str
    density: Annotated[MassDensity, Bounds(above=0), Bounds(at_most=30)]


Material: TypeAlias = str | OpticalConstants | Compound
