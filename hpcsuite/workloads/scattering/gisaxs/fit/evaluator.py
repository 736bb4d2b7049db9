"""Computes candidates' images and costs on one rank, in batches."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.framework.tiling import even_size, shape_of, whole
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.curves.models import CurveModels
from hpcsuite.workloads.scattering.gisaxs.fit.forward_model import ForwardModel, View
from hpcsuite.workloads.scattering.gisaxs.fit.objective import SOLVED, Problem
from hpcsuite.workloads.scattering.gisaxs.fit.outliers import consists_of_spots
from hpcsuite.workloads.scattering.gisaxs.fit.target import Target

SCALE, BACKGROUND, COST = range(3)
_MAX_BATCH_BYTES = {"cpu": 16 << 20, "gpu": 1 << 30}
_MAX_BATCH_SIZE = 512


class Evaluator:
    """The measured counts stay on the device."""

    def __init__(self, problem: Problem, backend: Backend, budget: int) -> None:
        self.problem = problem
        self._backend = backend
        self.check_stop: Callable[[], None] = lambda: None
        self._batch_bytes = min(budget // 8, _MAX_BATCH_BYTES[backend.name] * backend.threads)
        self._model = ForwardModel(problem.parameters, backend, budget // 2)
        kept = min(len(problem.curves), len(problem.images_of(0)))
        self._curves = CurveModels(problem.parameters, backend, budget // 4, kept, lambda: self.check_stop())
        self._fit = -1
        self.screened: list[Target] = []  # without the pixels that look like outliers
        self.for_search: list[Target] = []
        self.targets: list[Target] = []  # those in use
        self._uploads: list[tuple[Array, Array]] = []

    def load(self, fit: int) -> None:
        """Reads the images of that fit, unless they are there already, and uses them as a search does."""
        if fit != self._fit:
            self.screened = list(map(self.problem.target, self.problem.images_of(fit)))
            self.for_search = list(map(self._searched, self.screened))
            self._fit = fit
        self.use(self.for_search)

    def use(self, targets: list[Target]) -> None:
        if targets != self.targets:
            self._uploads = list(map(self._upload, targets))
            self.targets = targets

    def outcomes(self, candidates: Floats, precise: bool) -> Floats:
        """Gives [candidate, image, SCALE or BACKGROUND or COST]. Values that make no sample have an infinite cost."""
        backend = self._backend
        parameters = self.problem.parameters
        outcomes = np.empty((len(candidates), len(self.targets), 3))
        if not len(candidates):
            return outcomes
        team = programs.COST_TEAM if backend.name == "gpu" else 1
        for index, (target, (counts, variances)) in enumerate(zip(self.targets, self._uploads, strict=True)):
            shift = target.cost.shift
            given = np.zeros((len(candidates), 3))
            given[:, :COST] = self.problem.scale_and_background(parameters.start, target.view)
            if parameters.varies("detector.background") and self.problem.curve_of(target.view) is None:
                given[:, BACKGROUND] = parameters.batch(candidates)[0].columns["detector", "background"]
            given[given[:, BACKGROUND] != SOLVED, BACKGROUND] += shift
            on_device = backend.upload(given)
            is_valid = np.empty(len(candidates), bool)
            # Nothing is downloaded in between, so the host prepares the next batch while the device works.
            for batch, images, valid in self._batches(candidates, target.view, precise):
                is_valid[batch] = valid
                backend.module(programs.costs()).launch(
                    "find_costs", team * len(images), models=images, counts=counts, variances=variances,
                    pixels=counts.size, kind=target.cost.kind, min_count=target.cost.min_count,
                    outcomes=on_device[batch], grain=1,
                )  # fmt: skip
            found = outcomes[:, index]
            found[...] = backend.download(on_device)
            found[:, BACKGROUND] -= shift
            found[~(is_valid & np.isfinite(found).all(axis=1))] = 0, 0, np.inf
        return outcomes

    def costs(self, candidates: Floats, precise: bool = False) -> Floats:
        return np.asarray(self.outcomes(candidates, precise)[..., COST].sum(axis=1))

    def images(self, candidates: Floats, view: View) -> Iterator[Floats | None]:
        """Yields each image in double precision, before scale and background, or None if there is no such sample."""
        for _, images, is_valid in self._batches(candidates, view, precise=True):
            for image, valid in zip(self._backend.download(images), is_valid, strict=True):
                yield image if valid else None

    def expected(self, values: Floats, image: int, outcome: Floats, everywhere: bool) -> Floats:
        """The expected counts in the image's box, or on the whole detector. The values must make a sample."""
        view = self.targets[image].view
        everywhere &= self.problem.curve_of(view) is None
        (ideal,) = self.images(values[None], view._replace(box=whole(self.problem.shape)) if everywhere else view)
        assert ideal is not None
        return np.asarray(outcome[SCALE] * ideal + outcome[BACKGROUND])

    def _searched(self, target: Target) -> Target:
        """A search needs the Bragg spots that look like hot pixels. The log cost lets no pixel count for much."""
        if len(target.outliers) and self.problem.curve_of(target.view) is None:
            (model,) = self.images(self.problem.parameters.start[None], target.view)
            if model is not None and consists_of_spots(np.where(np.isnan(target.measured), np.nan, model)):
                return replace(target, cost_name="log", outliers=target.outliers[:0])
        return target

    def _upload(self, target: Target) -> tuple[Array, Array]:
        """The counts and their variances."""
        squares = target.cost.squared_errors
        counts = self._backend.upload(_boxed(target, target.cost.counts))
        return counts, counts if squares is None else self._backend.upload(_boxed(target, squares))

    def _batches(self, candidates: Floats, view: View, precise: bool) -> Iterator[tuple[slice, Array, NDArray[Any]]]:
        """Yields the rows of each batch, its images on the device, and whether each candidate makes a sample."""
        if curve := self.problem.curve_of(view):
            yield from self._curves.batches(candidates, curve, precise)
            return
        fitting = self._batch_bytes // self._model.bytes_per_candidate(view, precise)
        size = even_size(max(len(candidates), 1), min(max(fitting, 1), _MAX_BATCH_SIZE))
        for first in range(0, len(candidates), size):
            self.check_stop()
            batch = candidates[first : first + size]
            images = self._backend.zeros([len(batch), *shape_of(view.box)], np.float64)
            is_valid = self._model.render_all(batch, view, precise, images, self.check_stop)
            yield slice(first, first + size), images, is_valid


def _boxed(target: Target, values: Floats) -> Floats:
    boxed = np.full(target.is_fitted.shape, -1.0)  # the kernel skips negative counts
    boxed[target.is_fitted] = values
    return boxed
