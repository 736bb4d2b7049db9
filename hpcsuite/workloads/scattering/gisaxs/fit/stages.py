"""A fit's stages: one for each piece of its work, or for a series one whose units are whole fits."""

import math
from collections.abc import Generator, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk, ChunkIndex
from hpcsuite.framework.stage import Compute, Context, Stage, Tile, tile_bytes
from hpcsuite.result.contents import ArraySpec
from hpcsuite.workloads.scattering.gisaxs.fit.evaluator import Evaluator
from hpcsuite.workloads.scattering.gisaxs.fit.measurements import Reason
from hpcsuite.workloads.scattering.gisaxs.fit.objective import Problem
from hpcsuite.workloads.scattering.gisaxs.fit.posterior.report import Posterior
from hpcsuite.workloads.scattering.gisaxs.fit.posterior.sampling import sample_posterior
from hpcsuite.workloads.scattering.gisaxs.fit.search import Search
from hpcsuite.workloads.scattering.gisaxs.fit.settings import MAX_CANDIDATES
from hpcsuite.workloads.scattering.gisaxs.fit.solution import Solution
from hpcsuite.workloads.scattering.gisaxs.fit.work import Agenda, Steps, Work, run_here
from hpcsuite.workloads.scattering.gisaxs.plan import FitPlan

_IMAGES = {"data": "float32", "model": "float32", "residual": "float32", "left_out": "uint8"}
_CHUNK_KIND = "found"


class FitStages:
    def __init__(self, problem: Problem, plan: FitPlan, chunk_index: ChunkIndex) -> None:
        self._problem = problem
        self._plan = plan
        self._chunk_index = chunk_index
        self._evaluator: Evaluator | None = None
        self._pooled_evaluator: Evaluator | None = None  # with a thread for each core of the pool
        self.errors: list[str] = []  # why frames of a series were skipped
        self.posteriors: list[Posterior] = []  # of each fit, if the job asks for them

    def solutions(self) -> Generator[Stage, None, list[Solution]]:
        problem = self._problem
        if problem.fit.series:
            found = yield from self._map(Work("fitting", range(problem.fit_count), self._whole_fit, "frames"))
            self.errors = [facts for facts in found if isinstance(facts, str)]
            missing = Solution.missing(len(problem.parameters))
            found = list(map(copy, found))
            if problem.fit.sampling:
                unsampled = Posterior.missing(len(problem.parameters))
                self.posteriors = [
                    unsampled if isinstance(facts, str) else Posterior.of_facts(facts.pop("posterior"))
                    for facts in found
                ]
            return [missing if isinstance(facts, str) else Solution.of_facts(facts) for facts in found]
        # This stage has no units. Every rank sets itself up, so that the first generation is shared evenly.
        yield from self._map(Work("preparing", [], lambda *_: None))
        agenda = Agenda(self._fit(0, self._plan))
        for work in agenda:
            agenda.found = yield from self._map(work)
        solution, posterior = agenda.value
        self.posteriors = [posterior] if posterior else []
        return [solution]

    def residuals(self, solution: Solution) -> Stage:
        """The stage that writes the data, the model, the residual and the reasons to leave pixels out."""
        problem = self._problem
        images = problem.shown_images
        leading = (len(images),) if len(images) > 1 else ()

        def start(context: Context) -> Compute:
            evaluator = self._evaluator_of(context)

            def compute(image: int) -> Iterator[Tile]:
                evaluator.load(problem.shown)
                target = solution.target(image, evaluator.screened[image])
                cost = target.cost
                data, reasons, _ = problem.measurements.read(images[image])
                box = tuple(slice(span.start, span.stop) for span in target.view.box)
                reasons[box].flat[target.outliers] = Reason.OUTLIER
                data[reasons != 0] = np.nan
                model = evaluator.expected(solution.values, image, solution.outcomes[image], everywhere=True)
                is_fitted = ~np.isnan(data)
                residual = np.full(problem.shape, np.nan)
                residual[is_fitted] = cost.residuals(model[is_fitted])
                if cost.name == "log" or (cost.shift and not cost.knows_noise):
                    residual /= max(math.sqrt(cost.dispersion(model[is_fitted], len(solution.values))), 1e-100)
                rows = max(1, tile_bytes(context.budget) // (4 * problem.shape[1]))
                planes: list[NDArray[Any]] = [data, model, residual, reasons]
                for name, values in zip(_IMAGES, planes, strict=True):
                    for row in range(0, len(values), rows):
                        band = values[row : row + rows].astype(_IMAGES[name])
                        corner = (image, row, 0) if leading else (row, 0)
                        yield Tile(f"fit/{name}", corner, band[None] if leading else band)

            return compute

        arrays = {f"fit/{name}": ArraySpec((*leading, *problem.shape), dtype) for name, dtype in _IMAGES.items()}
        return Stage("residuals", len(images), start, "images", lambda _: 1, len(images), arrays, shows_progress=False)

    def close(self) -> None:
        self._evaluator = self._pooled_evaluator = None

    def _fit(self, fit: int, plan: FitPlan) -> Steps[tuple[Solution, Posterior | None]]:
        problem = self._problem
        search = Search(problem, plan, fit)
        yield from search.run()
        if not problem.fit.sampling:
            return search.best, None
        posterior = yield from sample_posterior(problem, search, problem.fit.sampling, plan, fit)
        return search.best, posterior or Posterior.missing(len(problem.parameters))

    def _whole_fit(self, evaluator: Evaluator, fit: int) -> Any:
        undivided = replace(self._plan, candidates_per_unit=MAX_CANDIDATES)
        solution, posterior = run_here(self._fit(fit, undivided), evaluator)
        is_shown = fit == self._problem.shown
        facts = solution.facts()
        if posterior:
            facts["posterior"] = (posterior if is_shown else posterior.without_samples()).facts()
        return facts if is_shown else facts | {"history": facts["history"][-1:], "outliers": []}

    def _map(self, work: Work) -> Generator[Stage, None, list[Any]]:
        """Runs the work as a stage, and returns what its units found."""
        is_series = self._problem.fit.series

        def find(context: Context, evaluator: Evaluator, unit: int) -> Any:
            try:
                with context.reading():
                    evaluator.load(unit if is_series else 0)
            except InputError as error:
                if not is_series:
                    raise
                return str(error)
            return work.find(evaluator, work.units[unit])

        def start(context: Context) -> Compute:
            evaluator = self._evaluator_of(context)

            def compute(unit: int) -> Iterator[Chunk]:
                if work.pools_cores and context.pool_size >= 2 * len(work.units):
                    with context.pooled() as pooled:
                        found = find(context, self._pooled_evaluator_of(pooled), unit)
                else:
                    found = find(context, evaluator, unit)
                yield Chunk(_CHUNK_KIND, np.empty(0, np.uint8), facts=found)

            return compute

        count = len(work.units)
        yield Stage(
            work.name, count, start, work.noun, lambda _: 1, count, facts=work.report, shows_progress=bool(work.noun)
        )
        return [chunk_ref.facts for chunk_ref in self._chunk_index.find(work.name, _CHUNK_KIND)]

    def _pooled_evaluator_of(self, pooled: Context) -> Evaluator:
        if self._pooled_evaluator is None:
            self._pooled_evaluator = Evaluator(self._problem, pooled.backend, pooled.budget)
        self._pooled_evaluator.check_stop = pooled.check_stop
        return self._pooled_evaluator

    def _evaluator_of(self, context: Context) -> Evaluator:
        if self._evaluator is None:
            self._evaluator = Evaluator(self._problem, context.backend, context.budget)
            with context.reading():
                self._evaluator.load(self._problem.shown)
        self._evaluator.check_stop = context.check_stop
        return self._evaluator
