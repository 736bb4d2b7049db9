"""The beam and the sample's angles, as a job gives them. Each may be scanned."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import Angle, Bounds, Count, Length, Quantity, SettingError
from hpcsuite.workloads.scattering.ranges import EvenRange

_MILLIMETRES = Quantity("a length", {"mm": 1, "nm": 1e-6, "um": 1e-3, "cm": 10, "m": 1e3})
_SPAN = 3  # of the divergence's samples, in standard deviations
_HORIZONTAL_SHARES = {"horizontal": 1.0, "vertical": 0.0, "unpolarized": 0.5}
_FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))

Millimetres: TypeAlias = Annotated[float, _MILLIMETRES, Bounds(above=0), Bounds(at_least=1e-6, at_most=1e6)]
Wavelength: TypeAlias = Annotated[Length, Bounds(above=0), Bounds(at_least=1e-3, at_most=100)]
Energy: TypeAlias = Annotated[
    float, Quantity("an energy", {"keV": 1, "eV": 1e-3}), Bounds(above=0), Bounds(at_least=0.013, at_most=1000)
]
Turn: TypeAlias = Annotated[Angle, Bounds(at_least=-1e6, at_most=1e6)]
Spread: TypeAlias = Annotated[Angle, Bounds(at_least=0, at_most=10)]


@dataclass(frozen=True, kw_only=True)
class EvenAngles(EvenRange):
    unit = "deg"
    min: Turn
    max: Turn


@dataclass(frozen=True, kw_only=True)
class EvenWavelengths(EvenRange):
    unit = "nm"
    min: Wavelength
    max: Wavelength


@dataclass(frozen=True, kw_only=True)
class EvenEnergies(EvenRange):
    unit = "keV"
    min: Energy
    max: Energy


Angles: TypeAlias = Turn | Annotated[tuple[Turn, ...], Count(at_least=1)] | EvenAngles


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """Standard deviations; that of the wavelength is relative."""

    alpha: Spread = 0.0
    phi: Spread = 0.0
    wavelength: Annotated[float, Bounds(at_least=0, at_most=0.2)] = 0.0
    samples: Annotated[int, Bounds(at_least=3, at_most=101)] = 9

    def of(self, sigma: float) -> list[tuple[float, float]]:
        """Offsets and their weights."""
        if sigma == 0:
            return [(0.0, 1.0)]
        steps = np.linspace(-_SPAN, _SPAN, self.samples)
        weights = np.exp(-(steps**2) / 2)
        return list(zip((sigma * steps).tolist(), (weights / weights.sum()).tolist(), strict=True))

    @property
    def count(self) -> int:
        return int(self.samples ** sum(sigma > 0 for sigma in (self.alpha, self.phi, self.wavelength)))

    @property
    def widest_angle(self) -> float:
        return math.radians(_SPAN * (self.alpha + self.phi))

    @property
    def shortest_share(self) -> float:
        """Of the wavelength."""
        return 1 - _SPAN * self.wavelength


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """`beam_height` is the full width at half maximum."""

    beam_height: Millimetres
    sample_length: Millimetres
    profile: Literal["gauss", "square"] = "gauss"

    def share_on_sample(self, sines: NDArray[np.float64]) -> NDArray[np.float64]:
        covered = self.sample_length * sines / self.beam_height
        if self.profile == "square":
            return np.minimum(covered, 1)
        return np.asarray(np.frompyfunc(math.erf, 1, 1)(covered * _FWHM_PER_SIGMA / math.sqrt(8)), float)


@dataclass(frozen=True, kw_only=True)
class Beam:
    wavelength: Wavelength | Annotated[tuple[Wavelength, ...], Count(at_least=1)] | EvenWavelengths | None = None
    energy: Energy | Annotated[tuple[Energy, ...], Count(at_least=1)] | EvenEnergies | None = None
    alpha_i: Angles | None = None
    intensity: Annotated[float, Bounds(above=0, at_most=1e25)] = 1.0
    polarization: (
        Literal["horizontal", "vertical", "unpolarized"] | Annotated[float, Bounds(at_least=0, at_most=1)] | None
    ) = None
    divergence: Divergence | None = None
    footprint: Footprint | None = None

    def __post_init__(self) -> None:
        if self.wavelength is None and self.energy is None:
            raise SettingError("", "needs a wavelength or an energy")
        if self.wavelength is not None and self.energy is not None:
            raise SettingError("energy", "says the same as wavelength; give only one of them")

    def polarization_shares(self) -> tuple[float, float]:
        """Horizontal and vertical. With neither, the factor is left out."""
        share = self.polarization
        if share is None:
            return 0.0, 0.0
        horizontal = _HORIZONTAL_SHARES[share] if isinstance(share, str) else share
        return horizontal, 1 - horizontal


@dataclass(frozen=True, kw_only=True)
class SampleAngles:
    """The sample is turned about its normal by `rotation`, and then about the beam by `tilt`."""

    rotation: Angles = 0.0
    tilt: Angles = 0.0
