"""The keys of a gisaxs job."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

from hpcsuite.job import Bounds, Count, SettingError
from hpcsuite.workloads.scattering.gisaxs.common import under_key
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Beam, SampleAngles, Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Detector
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import Specular
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Layer, Repeat, check_layers
from hpcsuite.workloads.scattering.gisaxs.sample.structures import Structure
from hpcsuite.workloads.scattering.ranges import count_of, values_of

MAX_FRAMES = 10_000_000
MAX_WAVELENGTHS = 100_000
NO_NEUTRON_ENERGY = "is that of X-ray photons; give the neutrons' wavelength"
MIN_ANGLE = 1e-6  # degrees; an image's intensity is divided by sin(alpha_i)


@dataclass(frozen=True, kw_only=True)
class Averaging:
    slices: Annotated[int, Bounds(at_least=1, at_most=1000)] | None = None  # or as many as it takes to converge


@dataclass(frozen=True, kw_only=True)
class Settings:
    precision: Literal["single", "double"] = "single"
    geometry: Literal["reflection", "transmission"] = "reflection"
    beam: Beam = field(default_factory=Beam)
    sample: SampleAngles = field(default_factory=SampleAngles)
    detector: Detector
    layers: Annotated[tuple[Layer | Repeat, ...], Count(at_least=1)]
    structures: tuple[Structure, ...] = ()
    averaging: Averaging | bool | None = None

    def __post_init__(self) -> None:
        check_layers(self.layers)
        beam = self.beam
        sample = self.sample
        qz = self.detector.qz if isinstance(self.detector, Specular) else None
        if beam.radiation == "neutron":
            self._check_neutrons()
        if not beam.has_wavelength and qz is None:
            raise SettingError("beam", "needs a wavelength" + (" or an energy" if beam.radiation == "xray" else ""))
        if beam.alpha_i is None and qz is None and not self.transmission:
            other = "; give it, or detector.qz" if isinstance(self.detector, Specular) else ""
            raise SettingError("beam.alpha_i", f"is missing{other}")
        wavelengths = count_of(beam.wavelength or beam.energy or 0.0)
        if wavelengths > MAX_WAVELENGTHS:
            raise SettingError("beam", f"has {wavelengths:,} wavelengths, and the limit is {MAX_WAVELENGTHS:,}")
        points = count_of(qz or beam.alpha_i or 0.0)
        frames = wavelengths * points * count_of(sample.tilt) * count_of(sample.rotation)
        if frames > MAX_FRAMES:
            key = "detector.qz" if qz else "beam"
            raise SettingError(key, f"is scanned over {frames:,} frames in all, and the limit is {MAX_FRAMES:,}")
        if beam.alpha_i is not None:
            self._check_incidence(*map(float, (values_of(beam.alpha_i).min(), values_of(beam.alpha_i).max())))
        if isinstance(self.detector, Specular):
            if self.transmission:
                raise SettingError("geometry", "is transmission, but a specular detector sees the reflected beam")
            if sample != SampleAngles():
                raise SettingError("sample", "has no effect on the specular beam; leave it out")
            if qz is not None:
                self._check_q_scan(float(values_of(qz).max()))
            if self.detector.two_theta_offset and not beam.has_wavelength:
                raise SettingError("detector.two_theta_offset", "needs beam.wavelength, to find the angle of each q_z")
            if self.detector.resolution:
                with under_key("detector.resolution"):
                    self.detector.resolution.check_count(points)

    @property
    def transmission(self) -> bool:
        return self.geometry == "transmission"

    def _check_neutrons(self) -> None:
        if self.beam.energy is not None:
            raise SettingError("beam.energy", NO_NEUTRON_ENERGY)
        if self.beam.polarization is not None:
            raise SettingError("beam.polarization", "is that of X-rays; leave it out for neutrons")

    def _check_q_scan(self, highest: float) -> None:
        beam = self.beam
        if beam.alpha_i is not None:
            raise SettingError("detector.qz", "takes the place of beam.alpha_i; give only one of them")
        if not beam.has_wavelength:
            for key in ("divergence", "footprint", "polarization"):
                if getattr(beam, key) is not None:
                    raise SettingError(f"beam.{key}", "needs beam.wavelength, to find the angle of each q_z")
            return
        wavelength = float(Scan(beam, self.sample).wavelengths.max())
        if highest > (limit := 4 * math.pi / wavelength):
            cause = f"reaches {highest:g} 1/nm, but a wavelength of {wavelength:g} nm gives at most {limit:g} 1/nm"
            raise SettingError("detector.qz", cause)

    def _check_incidence(self, lowest: float, highest: float) -> None:
        low = 0 if isinstance(self.detector, Specular) else MIN_ANGLE
        high = 180 - low if self.transmission else 90
        allowed = "above 0 and at most 90" if low else "0 to 90"
        if self.transmission:
            allowed = "above 0 and below 180"
        if lowest < low or highest > high:
            value = lowest if lowest < low else highest
            raise SettingError("beam.alpha_i", f"must be {allowed} degrees, got {value:g}")
