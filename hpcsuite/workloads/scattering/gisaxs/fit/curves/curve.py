"""The curves of a fit: each one's points, what kind of measurement it is, and the job that gives it."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from hpcsuite.io.given_array import short_name
from hpcsuite.job import Angle, Length, SettingError, Wavevector
from hpcsuite.job.places import Place, Steps
from hpcsuite.job.units import read_float
from hpcsuite.messages import either, quoted
from hpcsuite.workloads.scattering.gisaxs.common import Floats, under_key
from hpcsuite.workloads.scattering.gisaxs.fit.curves.azimuths import azimuth_count, tilts_for
from hpcsuite.workloads.scattering.gisaxs.fit.curves.files import StoredCurve, read_curves
from hpcsuite.workloads.scattering.gisaxs.fit.curves.grids import Projection, cut_projection, saxs_projection
from hpcsuite.workloads.scattering.gisaxs.fit.curves.job import CurveJob, CurveKeys
from hpcsuite.workloads.scattering.gisaxs.fit.curves.points import Points
from hpcsuite.workloads.scattering.gisaxs.fit.curves.reductions import reduced_curves
from hpcsuite.workloads.scattering.gisaxs.fit.parameters import Parameters
from hpcsuite.workloads.scattering.gisaxs.fit.settings import (
    MAX_CURVES,
    CurveFile,
    CurveResolution,
    CurveType,
    Cut,
    FitSettings,
)
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import SampleAngles, Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.coverage import Coverage
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import QResolution, Specular
from hpcsuite.workloads.scattering.gisaxs.settings import Settings

_SAME_ANGLE = 0.01  # relative
_MODEL_KEYS = ("beam", "sample", "layers", "materials", "resolution", "two_theta_offset")


class Curve:
    """Errors have keys relative to the job."""

    def __init__(self, settings: FitSettings, source: int, stored: StoredCurve, name: str) -> None:
        self.name = name
        self.source = source  # its index in the fit's `curves`
        self.item = settings.fit.curve(source)
        self.projection: Projection | None = None  # for all but reflectivity
        keys = CurveKeys(settings, source)
        with under_key(f"fit.curves.{source}"):
            self.cut = self.item.cut or (None if self.item.type not in (None, "cut") else _noted_cut(stored.notes))
            self.type = self._type(settings, stored.notes)
            is_angle_meant = bool(self.item.beam.alpha_i) or "beam.alpha_i" in settings.fit.parameters
            self._complete_beam(keys, stored.notes, is_angle_meant)
            beam = keys.values["beam"]
            wavelengths = Scan(beam, SampleAngles()).wavelengths
            wavelength = float(wavelengths[0]) if beam.has_wavelength and len(wavelengths) == 1 else None
            self.points = Points.of(stored, self.item, self.type, wavelength)
            if self.cut and _noted(stored.notes, "tilt", Angle) and self.item.sample.tilt is None:
                keys.put({("sample", "tilt"): 0.0})  # the reduction has turned the cut to the sample's axes
            if self.type == "reflectivity":
                self._make_specular(settings, keys)
            else:
                self._make_grid(keys, wavelength, self._coverage(stored))
        with keys.naming_origins():
            self.job = CurveJob(settings, keys)
        if self.type == "saxs":
            self._average_over_azimuths(settings, keys)
        self.naming_origins = keys.naming_origins
        self._check_parameters(has_angles=(self.item.axis or stored.axis or "q") != "q")

    @property
    def axis(self) -> str:
        return self.cut.along if self.cut else {"reflectivity": "qz", "saxs": "q"}[self.type]

    def ideal(self, values: Floats) -> Settings:
        """The plain job for these values of the fit's parameters."""
        settings = self.job.applied(self.job.numbers(values[None])[0])
        if not isinstance(settings.detector, Specular) or not self.points.dq.any():
            return settings
        resolution = settings.detector.resolution or QResolution()
        resolution = replace(resolution, absolute=tuple(np.hypot(self.points.dq, resolution.absolute).tolist()))
        return replace(settings, detector=replace(settings.detector, resolution=resolution))

    def _type(self, settings: FitSettings, notes: dict[str, str]) -> CurveType:
        if self.cut:
            return "cut"
        if self.item.type == "cut":
            raise SettingError("cut", f"is missing, and {self.name} does not tell it; give along, at and width")
        if self.item.type:
            return self.item.type
        if notes.get("type") == "reflectivity":
            return "reflectivity"
        is_ring = notes.get("along") == "q" and (_noted(notes, "width", Angle) or 0) >= 360
        if settings.transmission and (is_ring or "along" not in notes):
            return "saxs"
        if "along" in notes:
            found = f"is a cut along {notes['along']} and across {notes.get('across')}"
            known = "cuts along qy or qr across qz, along qz across qy, and in transmission along q over all azimuths"
            raise SettingError("file", f"{found}; a fit takes {known}")
        if isinstance(settings.detector, Specular) and (settings.detector != Specular() or not settings.structures):
            return "reflectivity"
        raise SettingError("type", f"is missing, and {self.name} does not tell it; give reflectivity, saxs or cut")

    def _complete_beam(self, keys: CurveKeys, notes: dict[str, str], is_angle_meant: bool) -> None:
        """The file gives what the job does not. Its probe counts for more than the job's, which may be the default."""
        radiation = self.item.beam.radiation or notes.get("radiation")
        if radiation in ("xray", "neutron") and radiation != keys.values["beam"].radiation:
            keys.put({("beam", "radiation"): radiation})
        if radiation == "neutron" or notes.get("polarization") == "corrected":
            keys.put({("beam", "polarization"): None})
        if not keys.values["beam"].has_wavelength and (wavelength := _noted(notes, "wavelength", Length)):
            keys.put({("beam", "wavelength"): wavelength})
        if self.type != "cut" or keys.values["geometry"] == "transmission":
            return
        alpha_i, own = _noted(notes, "alpha_i", Angle), keys.values["beam"].alpha_i
        if alpha_i and own is None:
            keys.put({("beam", "alpha_i"): alpha_i})
        elif alpha_i and isinstance(own, float) and not is_angle_meant and abs(own / alpha_i - 1) > _SAME_ANGLE:
            cause = f"is missing: {self.name} has {alpha_i:g} degrees and the job {own:g}; say which holds"
            raise SettingError("beam.alpha_i", f"{cause}, or leave the job's out")

    def _make_specular(self, settings: FitSettings, keys: CurveKeys) -> None:
        own = self.item.resolution
        resolution = QResolution(**vars(own)) if own else None
        origin: Any = "fit", "curves", self.source, "resolution"
        if not own and not self.points.dq.any() and isinstance(settings.detector, Specular):
            resolution, origin = settings.detector.resolution, ("detector", "resolution")
        if resolution and any(isinstance(part, tuple) for part in vars(resolution).values()):
            raise SettingError("resolution", "is missing; the detector's lists do not belong to this curve's points")
        if len(Scan(keys.values["beam"], SampleAngles()).wavelengths) > 1:
            raise SettingError("beam", "needs one wavelength or energy, since the job scans them")
        detector = Specular(qz=tuple(self.points.q.tolist()), resolution=resolution)
        keys.put({("detector",): detector, ("sample",): SampleAngles(), ("beam", "alpha_i"): None})
        keys.put({("geometry",): "reflection", ("precision",): "double"})
        keys.take_from(("detector", "resolution"), origin)
        offset = "detector", "two_theta_offset"
        if self.item.two_theta_offset is not None:
            keys.put({offset: self.item.two_theta_offset}, ("fit", "curves", self.source, offset[-1]))
        elif isinstance(settings.detector, Specular):
            keys.put({offset: settings.detector.two_theta_offset}, offset)

    def _coverage(self, stored: StoredCurve) -> Coverage | None:
        """That of the fitted points, unless the job describes the band itself."""
        if stored.coverage is None or self.cut is None or self.item.cut:
            return None
        if coverage := stored.coverage.at(self.points.q):
            return coverage
        cause = "has other points than its line of coverage; if they were changed on purpose, delete that line"
        raise SettingError("file", cause)

    def _make_grid(self, keys: CurveKeys, wavelength: float | None, coverage: Coverage | None) -> None:
        if self.item.two_theta_offset is not None:
            raise SettingError("two_theta_offset", "is for reflectivity only")
        if wavelength is None:
            raise SettingError("beam", "needs one wavelength or energy, here or in the job")
        q, k = self.points.q, 2 * math.pi / wavelength
        resolution = self.item.resolution or CurveResolution()
        sigmas = np.sqrt(self.points.dq**2 + (resolution.relative * q) ** 2 + resolution.absolute**2)
        is_transmitted = keys.values["geometry"] == "transmission"
        if self.cut is None:
            if not is_transmitted:
                keys.put({("geometry",): "transmission", ("beam", "alpha_i"): self.item.beam.alpha_i})
            self.projection = saxs_projection(q, sigmas, k)
        else:
            alpha_i = keys.values["beam"].alpha_i
            if alpha_i is None and not is_transmitted:
                raise SettingError("beam.alpha_i", "is missing; a cut needs it, here or in the job")
        if len(Scan(keys.values["beam"], keys.values["sample"])) > 1:
            raise SettingError("", "needs one alpha_i, rotation and tilt in its beam and sample, since the job scans")
        if self.cut:
            self.projection = cut_projection(q, sigmas, self.cut, k, None if is_transmitted else alpha_i, coverage)
        assert self.projection
        keys.put({("detector",): self.projection.detector})

    def _average_over_azimuths(self, settings: FitSettings, keys: CurveKeys) -> None:
        parameters = Parameters(settings)
        with under_key(f"fit.curves.{self.source}"):
            count = self.item.azimuths or azimuth_count(self.job, parameters, self.points.q)
        if count > 1:
            keys.put({("sample", "tilt"): tilts_for(count)})
            self.job = CurveJob(settings, keys)

    def _check_parameters(self, has_angles: bool) -> None:
        if has_angles and any(place.key in ("beam.wavelength", "beam.energy") for place in self.job.places):
            raise SettingError(f"fit.curves.{self.source}", "has angles, so its wavelength cannot be fitted")


def curves_of(settings: FitSettings) -> list[Curve]:
    """An item of `fit.curves` gives a curve for each data set and frame of its file."""
    curves: list[Curve] = []
    for source in range(len(settings.fit.curves)):
        item = settings.fit.curve(source)
        stored = (isinstance(item.file, Path) and reduced_curves(item.file)) or read_curves(item.file, item.columns)
        name = os.fsencode(short_name(item.file)).decode(errors="backslashreplace")  # HDF5 holds UTF-8
        with under_key(f"fit.curves.{source}"):
            chosen = _chosen(stored, item, name)
        has_several = len({each.data_set for each in stored}) > 1
        for each in chosen:
            parts = [each.data_set if has_several else None, each.frame]
            curves.append(Curve(settings, source, each, name + "".join(f"[{x}]" for x in parts if x is not None)))
        if len(curves) > MAX_CURVES:
            raise SettingError("fit.curves", f"holds more than {MAX_CURVES:,} curves, which is the limit")
    for key in settings.fit.parameters:
        if (steps := Place.of(settings, key).steps)[:2] == ("fit", "curves"):
            with under_key(f"fit.parameters.{key}"):
                _check_parameter(steps, curves)
    return curves


def _chosen(stored: list[StoredCurve], item: CurveFile, name: str) -> list[StoredCurve]:
    chosen = [each for each in stored if item.data_set in (None, each.data_set)]
    if not chosen:
        names = list(dict.fromkeys(each.data_set for each in stored if each.data_set is not None))
        cause = f"must be {either(names)}" if names else f"cannot be given, since {name} holds one curve"
        raise SettingError("data_set", f"{cause}; got {quoted(str(item.data_set))}")
    if item.frame is not None and item.frame > (last := chosen[-1].frame or 0):
        raise SettingError("frame", f"must be at most {last}, the last of {name}; got {item.frame}")
    return [each for each in chosen if item.frame in (None, each.frame or 0)]


def _check_parameter(steps: Steps, curves: list[Curve]) -> None:
    """Refuses a number of a curve's item that is no part of its model."""
    if steps[3] in ("scale", "background"):
        raise SettingError("", f"needs no range: leave out the curve's {steps[3]}, and it is solved for")
    if steps[3] not in _MODEL_KEYS:
        raise SettingError("", "describes the data, and is no part of the model")
    if steps[3] == "resolution" and any(curve.source == steps[2] and curve.projection for curve in curves):
        raise SettingError("", "can be fitted for reflectivity only")


def _noted(notes: dict[str, str], key: str, quantity: Any) -> float | None:
    """A number of the header, if it has its unit."""
    try:
        return read_float(notes.get(key, ""), replace(get_args(quantity)[1], needs_unit=True))
    except SettingError:
        return None


def _noted_cut(notes: dict[str, str]) -> Cut | None:
    along: Any = notes.get("along")
    at, width = (_noted(notes, key, Wavevector) for key in ("at", "width"))
    is_straight = along in ("qy", "qz", "qr") and notes.get("across") != "qr"
    return Cut(along=along, at=at, width=width) if is_straight and at is not None and width else None
