"""Cuts and SAXS curves, as projections of the images of a narrow detector."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.framework.tiling import whole
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.curves.curve import Curve
from hpcsuite.workloads.scattering.gisaxs.fit.forward_model import ForwardModel, View
from hpcsuite.workloads.scattering.gisaxs.fit.parameters import Parameters
from hpcsuite.workloads.scattering.gisaxs.fit.settings import Fit, FitSettings, Range
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Scan


def own_parameters(curve: Curve, lower: Floats, upper: Floats) -> Parameters:
    """The curve's job is the model of a fit of its own, whose parameters are the job's numbers that vary."""
    job = curve.job
    least, greatest = job.ranges(lower, upper)
    starts = np.array([place.value_in(job.settings) for place in job.places]).clip(least, greatest)
    ends = zip(job.places, least.tolist(), greatest.tolist(), strict=True)
    ranges = {place.key: Range(min=low, max=high) for place, low, high in ends if low < high}
    if not ranges:  # a model needs a parameter, though none may bear on this curve
        ranges["beam.intensity"] = Range(min=job.settings.beam.intensity / 2, max=job.settings.beam.intensity)
    return Parameters(FitSettings(**vars(job.applied(starts)), fit=Fit(data=(curve.item.file,), parameters=ranges)))


class ProjectedImages:
    def __init__(
        self, curve: Curve, lower: Floats, upper: Floats, backend: Backend, budget: int, check_stop: Callable[[], None]
    ) -> None:
        assert curve.projection
        self._job = curve.job
        self._backend = backend
        self._check_stop = check_stop
        self._ranges = curve.job.ranges(lower, upper)
        self._parameters = own_parameters(curve, lower, upper)
        self._model = ForwardModel(self._parameters, backend, budget)
        self._shape = tuple(bins.bins for bins in curve.projection.detector.bins())
        self._frames = len(Scan(curve.job.settings.beam, curve.job.settings.sample))
        names = "firsts", "ends", "weights", "shares"
        self._projection: dict[str, Any] = {name: backend.upload(getattr(curve.projection, name)) for name in names}
        self._projection["strips"] = strips = curve.projection.shares.shape[1]
        is_upright = curve.axis == "qz"
        self._projection["pixel_step"] = strips if is_upright else 1
        self._projection["strip_step"] = 1 if is_upright else self._shape[1]

    def bytes_per_candidate(self, precise: bool) -> int:
        return self._model.bytes_per_candidate(View(0, 0, whole(self._shape)), precise)

    def render(self, candidates: Floats, precise: bool, curves: Array) -> NDArray[np.bool_]:
        """Adds to `curves`, [candidate, 1, point], and says whether each candidate makes a sample."""
        backend = self._backend
        numbers = self._job.numbers(candidates)
        is_valid = self._job.admits(numbers)
        values = numbers.clip(*self._ranges)[:, np.less(*self._ranges)]
        if not values.size:
            values = np.tile(self._parameters.start, (len(numbers), 1))
        for frame in range(self._frames):
            view = View(0, frame, whole(self._shape))
            images = backend.zeros([len(values), *self._shape], np.float64)
            is_valid &= self._model.render_all(values, view, precise, images, self._check_stop)
            backend.module(programs.CURVES).launch(
                "project", curves.size, images=images, pixels=math.prod(self._shape), **self._projection,
                share=1 / self._frames, points=curves.shape[-1], curves=curves, grain=1 << 12,
            )  # fmt: skip
        return is_valid
