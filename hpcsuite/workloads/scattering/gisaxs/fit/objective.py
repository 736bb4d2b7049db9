"""What a fit minimises: the checked problem, with its parameters, measured images and curves."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from hpcsuite.backend import Program
from hpcsuite.errors import InputError
from hpcsuite.framework.tiling import size_of
from hpcsuite.job import SettingError
from hpcsuite.job.places import Steps
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.curves.curve import Curve, curves_of
from hpcsuite.workloads.scattering.gisaxs.fit.curves.models import effort_of
from hpcsuite.workloads.scattering.gisaxs.fit.curves.targets import curve_suspects, curve_target
from hpcsuite.workloads.scattering.gisaxs.fit.forward_model import View, batched_model, build_model, ideal_settings
from hpcsuite.workloads.scattering.gisaxs.fit.measurements import Measurements, Reason
from hpcsuite.workloads.scattering.gisaxs.fit.noise import Noise
from hpcsuite.workloads.scattering.gisaxs.fit.outliers import Pixels, find_suspects
from hpcsuite.workloads.scattering.gisaxs.fit.parameters import Parameters
from hpcsuite.workloads.scattering.gisaxs.fit.regions import Regions
from hpcsuite.workloads.scattering.gisaxs.fit.settings import FitSettings
from hpcsuite.workloads.scattering.gisaxs.fit.target import Target
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import PixelGrid
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import Specular
from hpcsuite.workloads.scattering.gisaxs.integration.sampler import Sampler
from hpcsuite.workloads.scattering.gisaxs.sample.unit_shapes import UnitShapes
from hpcsuite.workloads.scattering.gisaxs.settings import Settings

SOLVED = -1.0
"""Stands for a scale or a background that is solved for."""
_BATCHED_GAIN = 4  # about how much less work a batched image is
_MAX_IMAGES_TOGETHER = 1000
_MAX_CURVES_TOGETHER = 200


class Problem:
    """A checked fit, or series of fits. Errors have keys relative to the job.

    A curve counts as an image of one row. The curves are numbered after the `image_count` images of the detector.
    """

    def __init__(self, settings: FitSettings) -> None:
        self.settings = settings
        self.fit = settings.fit
        self.parameters = Parameters(settings)
        self.curves = curves_of(settings)
        self.shape, self.image_count = (0, 0), 0
        if settings.fit.data:
            assert not isinstance(settings.detector, Specular)
            self.shape = PixelGrid(settings.detector, settings.transmission).shape
            poni = getattr(settings.detector, "calibration_file", None)
            self.measurements = Measurements(settings.fit, self.shape, poni, Regions(settings))
            self.image_count = len(self.measurements)
        self._frames = len(Scan(settings.beam, settings.sample)) if self.image_count else 1
        self._check_count()
        self.warnings: list[SettingError] = []
        self._screenings: dict[int, tuple[Noise, Pixels]] = {}  # of the first image, so that no rank repeats it
        self.shown, first = self._first_usable_fit()  # the result holds that fit's images and history
        self._screenings[self.shown] = first.noise, first.outliers
        self.cost_name = first.cost_name
        if self.fit.background is not None and self.parameters.varies("detector.background"):
            raise SettingError("fit.background", "cannot be given while detector.background is a parameter")

        for curve in self.curves[1:] if self.fit.series else ():
            if curve.type == "reflectivity" or curve.item.layers or curve.item.materials:
                effort_of(curve, self.parameters)  # which checks its sample

        self._efforts = [effort_of(curve, self.parameters) for curve in self.curves[: len(self.images_of(0))]]
        self.work = sum(each.work for each in self._efforts)  # the rough count of operations for one candidate
        self.batched_programs: list[Program] = []  # none if the images are computed one by one
        if self.image_count:
            unit_shapes = self._unit_shapes = UnitShapes()  # while it is kept, no part of the fit reads a mesh again
            model = build_model(self.ideal(self.parameters.start, 0), unit_shapes)
            self._scale = self._fixed_scale(first, is_averaged=model.optics.fractions is not None)
            rays = size_of(first.view.box) * Sampler(model).rays_per_pixel()
            if batched := batched_model(self.parameters, first.view, unit_shapes):
                self.batched_programs = batched.programs(settings.precision == "double")
                self.batched_programs += batched.programs(double=True) if batched.is_exact else []
            self.work += rays * model.cost * len(self.shown_images) / (_BATCHED_GAIN if batched else 1)
        for index, path in enumerate(self.parameters.paths):
            self.parameters.check_movable(index, partial(self._make_jobs, path.steps))

    def __len__(self) -> int:
        return self.image_count + len(self.curves)

    @property
    def is_batched(self) -> bool:
        has_batched_images = bool(self.batched_programs) or not self.image_count
        return has_batched_images and all(each.is_batched for each in self._efforts)

    @property
    def fit_count(self) -> int:
        return len(self) if self.fit.series else 1

    @property
    def shown_images(self) -> range:
        """The detector's images that the result holds."""
        images = self.images_of(self.shown)
        return range(images.start, min(images.stop, self.image_count))

    @property
    def element(self) -> str:
        """What messages call one measured value."""
        return "pixel" if self.image_count else "point"

    def images_of(self, fit: int) -> range:
        return range(fit, fit + 1) if self.fit.series else range(len(self))

    def curve_of(self, view: View) -> Curve | None:
        """The sources of curves' views follow those of `fit.data`."""
        number = view.source - len(self.fit.data)
        return self.curves[number] if number >= 0 else None

    def label(self, image: int) -> str:
        number = image - self.image_count
        return self.curves[number].name if number >= 0 else self.measurements.label(image)

    def target(self, image: int) -> Target:
        """The image, without the pixels that look like outliers."""
        if (number := image - self.image_count) >= 0:
            curve = self.curves[number]
            if not (curve.points.values > 0).any():
                raise InputError(
                    f"{curve.name}: has no positive value to fit; if these are logarithms, save the values"
                )
            target = curve_target(curve.points, len(self.fit.data) + number, self.fit.cost)
            return target if self.fit.keep_outliers else target.without(curve_suspects(target))
        counts, reasons, errors = self.measurements.read(image)
        is_fitted = ~np.isnan(counts)
        if not (counts[is_fitted] > 0).any():
            raise InputError(f"{self.measurements.label(image)}: has no counts in the pixels that are fitted")
        rows, columns = (np.flatnonzero(is_fitted.any(axis=axis))[[0, -1]] + (0, 1) for axis in (1, 0))
        view = View(self.measurements.source(image), image if self._frames > 1 else 0, (range(*rows), range(*columns)))
        box = slice(*rows), slice(*columns)
        measured = counts[box].astype(np.float64)
        errors = None if errors is None else errors[box].astype(np.float64)
        name = self.fit.cost or ("poisson" if errors is None else "chi_square")
        left_out = np.bincount(reasons.ravel(), minlength=len(Reason))
        if image in self._screenings:
            noise, outliers = self._screenings[image]
            return Target(view, measured, errors, noise, name, left_out, outliers)
        target = Target(view, measured, errors, Noise.of(measured), name, left_out, np.empty(0, np.intp))
        return target if self.fit.keep_outliers else target.without(find_suspects(measured, target.noise))

    def is_read_plainly(self) -> bool:
        """Whether each file is one image, of which only the job's masks and invalid pixels are left out."""
        if self.curves:
            return False
        for image in self.images_of(0):
            target = self.target(image)
            is_marked = target.left_out[[Reason.FILE_MASK, Reason.SATURATED]].any()
            if is_marked or len(target.outliers) or target.errors is not None or target.cost.shift:
                return False
        return len(self.measurements) == len(self.fit.data)

    def ideal(self, values: Floats, image: int) -> Settings:
        if image >= self.image_count:
            return self.curves[image - self.image_count].ideal(values)
        return ideal_settings(self.parameters.applied(values), self.measurements.source(image))

    def fitted(self, values: Floats, image: int, scale: float, background: float) -> Settings:
        """A job that gives the image's model."""
        ideal = self.ideal(values, image)
        beam = replace(ideal.beam, intensity=float(np.clip(ideal.beam.intensity * scale, 1e-100, 1e25)))
        if isinstance(ideal.detector, Specular) or image >= self.image_count:
            return replace(ideal, beam=beam)
        return replace(ideal, beam=beam, detector=replace(ideal.detector, background=max(background, 0.0)))

    def scale_and_background(self, values: Floats, view: View) -> tuple[float, float]:
        """Each may be SOLVED."""
        if curve := self.curve_of(view):
            scale = curve.item.scale or self.fit.scale or (1.0 if self.parameters.varies("beam.intensity") else SOLVED)
            given = (curve.item.background, self.fit.background, SOLVED)
            return scale, next(each for each in given if each is not None)
        if self.parameters.varies("detector.background"):
            return self._scale, self.parameters.applied(values).detector.background  # type: ignore[union-attr]
        return self._scale, SOLVED if self.fit.background is None else self.fit.background

    def _make_jobs(self, steps: Steps, values: Floats) -> None:
        """The plain jobs that the number at `steps` bears on. Of images and of a series, the first stands for all."""
        settings = self.parameters.applied(values)
        if self.image_count:
            ideal_settings(settings, int(steps[2]) if steps[:2] == ("fit", "data") else 0)
        is_own = steps[:2] == ("fit", "curves")
        curves = [each for each in self.curves if each.source == steps[2]][:1] if is_own else self.curves
        for curve in curves[: len(self.images_of(0))]:
            with curve.naming_origins():
                curve.ideal(values)

    def _first_usable_fit(self) -> tuple[int, Target]:
        """A series may begin before the shutter opens."""
        for fit in range(self.fit_count):
            with suppress(InputError):
                return fit, self.target(fit)
        return 0, self.target(0)

    def _fixed_scale(self, first: Target, is_averaged: bool) -> float:
        if self.fit.scale is not None:
            return self.fit.scale
        if self.parameters.varies("beam.intensity"):
            return 1.0
        settings = self.settings
        if (
            first.cost.counts.max() - first.cost.shift > settings.beam.intensity
        ):  # no density gives more photons than arrive
            return SOLVED
        densities = [f"structures.{number}.density" for number in range(len(settings.structures))]
        is_rough = any(getattr(layer, "diffuse", None) or hasattr(layer, "repeat") for layer in settings.layers)
        if densities and all(map(self.parameters.varies, densities)) and not (is_averaged or is_rough):
            cause = "cannot be told apart from the scale, which is therefore kept at 1"
            self.warnings.append(SettingError(f"fit.parameters.{densities[0]}", cause))
            return 1.0
        return SOLVED

    def _check_count(self) -> None:
        images = self.image_count
        if self._frames > 1 and images != self._frames:
            cause = f"must hold an image for each of the scan's {self._frames} frames, got {images}"
            raise SettingError("fit.data", cause)
        if images > _MAX_IMAGES_TOGETHER and not self.fit.series:
            cause = f"holds {images:,} images, and at most {_MAX_IMAGES_TOGETHER:,} are fitted together; see series"
            raise SettingError("fit.data", cause)
        if len(self.curves) > _MAX_CURVES_TOGETHER and not self.fit.series:
            cause = f"holds {len(self.curves):,} curves, and at most {_MAX_CURVES_TOGETHER} are fitted together"
            raise SettingError("fit.curves", f"{cause}; see series")
