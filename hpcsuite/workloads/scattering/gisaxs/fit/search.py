"""One fit from its start to its solution: the generations of the global search, and the local refinements."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.assessment import STRUCTURE
from hpcsuite.workloads.scattering.gisaxs.fit.evaluator import Evaluator
from hpcsuite.workloads.scattering.gisaxs.fit.misfit import MAX_SIGNIFICANCE
from hpcsuite.workloads.scattering.gisaxs.fit.objective import Problem
from hpcsuite.workloads.scattering.gisaxs.fit.optimizers import GlobalOptimizer
from hpcsuite.workloads.scattering.gisaxs.fit.solution import Solution, best_of
from hpcsuite.workloads.scattering.gisaxs.fit.work import Steps, Work, batches
from hpcsuite.workloads.scattering.gisaxs.plan import FitPlan

_GENERATIONS_PER_REPORT = 20
_MAX_GENERATIONS_PER_UNIT = 20
_RIVAL_COST = 1.5  # times the least; a start above that matters only if the best one ends in a misfit


class Search:
    def __init__(self, problem: Problem, plan: FitPlan, fit: int) -> None:
        self._parameters = parameters = problem.parameters
        self._plan = plan
        start = parameters.to_unit_cube(parameters.start)
        self._optimizer = GlobalOptimizer(problem.fit.search, start, (problem.fit.seed, fit), plan.attempts_together)
        self._refined: list[Solution] = []
        self._refinements = 0  # the stages, which need names of their own

    @property
    def best(self) -> Solution:
        rows = [[count, cost, *point] for count, cost, point in self._optimizer.history]
        history = np.reshape(rows, (-1, 2 + len(self._parameters)))
        history[:, 2:] = self._parameters.from_unit_cube(history[:, 2:])
        return best_of(self._refined, history)

    @property
    def leads(self) -> Floats:
        """The values that it has met and that may lie near a minimum."""
        points = np.vstack([self._optimizer.starts, *(point for point, _ in self._optimizer.leaders)])
        refined = [solution.values for solution in self._refined if np.isfinite(solution.cost)]
        return np.vstack([*refined, self._parameters.from_unit_cube(points)])

    def run(self) -> Steps[None]:
        """A poor fit may be a false minimum on which two attempts agreed, so it gets the other attempts too."""
        optimizer = self._optimizer
        while not self._refined or (optimizer.has_attempts_left and self.best.is_poor):
            yield from self._generations()
            starts = self._parameters.from_unit_cube(optimizer.starts)
            is_rival = optimizer.start_costs <= _RIVAL_COST * abs(optimizer.start_costs[0])
            yield from self.refine(starts[is_rival])
            if not is_rival.all() and _is_doubtful(self.best):
                yield from self.refine(starts[~is_rival])

    def refine(self, starts: Floats) -> Steps[None]:
        self._refinements += 1
        name = f"finishing {self._refinements}" if self._refined else "finishing"
        found = yield Work(name, list(starts), _refine, "starts", pools_cores=True)
        self._refined += map(Solution.of_facts, found)

    def _generations(self) -> Steps[None]:
        optimizer = self._optimizer
        generations = _Generations(optimizer.generations())
        reported = len(optimizer.history) // _GENERATIONS_PER_REPORT
        while generations.points is not None:
            done = len(optimizer.history)
            units = batches(len(generations.points), self._plan)
            work = Work(f"generation {done + 1}", units, partial(self._costs, generations.points))
            if len(units) == 1:
                work = replace(work, find=partial(self._run_ahead, generations), pools_cores=True)
            if done // _GENERATIONS_PER_REPORT > reported:
                reported = done // _GENERATIONS_PER_REPORT
                report = f"cost {optimizer.history[-1][1]:.7g} after {optimizer.evaluations:,} models"
                work = replace(work, report={f"generation {done}": report})
            before = optimizer.evaluations
            costs = np.concatenate((yield work))
            # The rank that ran ahead has already answered with these.
            while len(left := costs[optimizer.evaluations - before :]):
                generations.answer(left[: len(generations.points)])

    def _costs(self, points: Floats, evaluator: Evaluator, rows: slice) -> Any:
        return evaluator.costs(self._parameters.from_unit_cube(points[rows])).tolist()

    def _run_ahead(self, generations: "_Generations", evaluator: Evaluator, _: slice) -> Any:
        """A generation of one unit needs only the other ranks' cores. So it goes on to the next, and saves stages."""
        found: list[float] = []
        for _count in range(_MAX_GENERATIONS_PER_UNIT):
            if generations.points is None or (found and len(found) + len(generations.points) > self._plan.run_ahead):
                break
            costs = evaluator.costs(self._parameters.from_unit_cube(generations.points))
            generations.answer(costs)
            found += costs.tolist()
        return found


class _Generations:
    """`points` is the generation that waits for its costs, or None after the last."""

    def __init__(self, generator: Generator[Floats, Floats, None]) -> None:
        self._generator = generator
        self.points = next(generator, None)

    def answer(self, costs: Floats) -> None:
        try:
            self.points = self._generator.send(costs)
        except StopIteration:
            self.points = None


def _is_doubtful(solution: Solution) -> bool:
    return solution.is_poor or not solution.misfits[:, STRUCTURE].max() <= MAX_SIGNIFICANCE


def _refine(evaluator: Evaluator, start: Floats) -> Any:
    return Solution.refined_from(evaluator, start).facts()
