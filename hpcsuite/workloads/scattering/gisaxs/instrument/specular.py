"""The detector of a reflectometer, as a job gives it."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, TypeAlias

import numpy as np

from hpcsuite.job import Angle, Bounds, Count, SettingError, Wavevector
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Scan
from hpcsuite.workloads.scattering.ranges import EvenRange, values_of

Qz: TypeAlias = Annotated[Wavevector, Bounds(at_least=0), Bounds(at_most=1e4)]
RelativeSigma: TypeAlias = Annotated[float, Bounds(at_least=0, at_most=0.2)]
AbsoluteSigma: TypeAlias = Annotated[Wavevector, Bounds(at_least=0), Bounds(at_most=10)]
TwoThetaOffset: TypeAlias = Annotated[Angle, Bounds(at_least=-5, at_most=5)]


@dataclass(frozen=True, kw_only=True)
class EvenQz(EvenRange):
    unit = "1/nm"
    min: Qz
    max: Qz


@dataclass(frozen=True, kw_only=True)
class QResolution:
    """Standard deviations of q_z, for all points or for each. The two parts add in quadrature."""

    relative: RelativeSigma | tuple[RelativeSigma, ...] = 0.0
    absolute: AbsoluteSigma | tuple[AbsoluteSigma, ...] = 0.0

    def check_count(self, points: int) -> None:
        for key, given in vars(self).items():
            if isinstance(given, tuple) and len(given) != points:
                raise SettingError(key, f"must be one number, or one for each of {points:,} points, got {len(given):,}")

    def sigmas(self, qz: Floats, points: range) -> Floats:
        """In 1/nm, for those points of the curve, which lie at `qz`."""
        relative, absolute = (
            np.asarray(given[points.start : points.stop] if isinstance(given, tuple) else given)
            for given in (self.relative, self.absolute)
        )
        return np.asarray(np.hypot(relative * qz, absolute))


@dataclass(frozen=True, kw_only=True)
class Specular:
    type: ClassVar[str] = "specular"
    qz: Qz | Annotated[tuple[Qz, ...], Count(at_least=1)] | EvenQz | None = None
    resolution: QResolution | None = None
    two_theta_offset: TwoThetaOffset = 0.0  # the true scattering angle less the nominal one

    def max_qz(self, scan: Scan) -> float:
        if self.qz is not None:
            return float(values_of(self.qz).max())
        return 4 * math.pi / float(scan.wavelengths.min()) * math.sin(math.radians(scan.values["alpha_i"].max()))


def true_qz(nominal: Floats, offsets: Floats | float, wavelength: float) -> Floats:
    """Where points lie if 2 theta is larger by these degrees. An angle below 0 counts as 0."""
    turns = np.radians(offsets) / 2
    forward = np.sqrt(np.maximum((4 * math.pi / wavelength) ** 2 - nominal**2, 0))
    return np.asarray(np.maximum(nominal * np.cos(turns) + forward * np.sin(turns), 0))
