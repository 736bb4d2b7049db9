"""The local refinement of a fit: the Levenberg-Marquardt method (1944; 1963) within bounds, in double precision.

Each step solves (H + damping D) step = -g, with g = J^T r and H = J^T W J. J is the Jacobian of the expected counts,
and r and W are the first and the mean second derivative of half the cost by them. D is close to the diagonal of H.

SciPy's least_squares wants the whole Jacobian and a sum of squares. This needs only the normal equations, one image
at a time, and with the weights of the Poisson likelihood, which also give the covariance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.evaluator import BACKGROUND, COST, SCALE, Evaluator
from hpcsuite.workloads.scattering.gisaxs.fit.objective import SOLVED
from hpcsuite.workloads.scattering.gisaxs.fit.target import Target

_RELATIVE_STEP = 1e-6  # of a finite difference
_MIN_MAGNITUDE = 1e-3  # of its range: what that step is relative to, for a parameter that can be 0
_FIRST_DAMPING = 1e-2
_MIN_DAMPING = 1e-8
_MAX_DAMPING = 1e6
_DAMPING_FACTORS = np.array([1e-2, 1, 1e2])  # these are tried in one batch
_MAX_STEPS = 100
_MIN_STEPS, _PATIENCE = 3, 30  # a descent takes so many steps at least, and may need so many more to reach a goal
_NEGLIGIBLE_GAIN = 1e-3  # of the mean cost of a pixel, which is about what one standard deviation adds
_ROUNDING = 1e-12  # of a cost
_PROBES = np.array([-0.1, -0.01, 0.01, 0.1])  # fractions of a range
RIDGE = 1e-12  # keeps a matrix of correlations invertible


class NormalEquations(NamedTuple):
    """The unknowns are the parameters, and then each image's scale and background. Fixed ones have zeros."""

    gradient: Floats
    hessian: Floats


class Linearisation(NamedTuple):
    """One image's model about a point."""

    target: Target
    unknowns: NDArray[np.intp]  # those of the normal equations that it depends on
    image: Floats  # the expected counts in the target's box
    jacobian: Floats  # [unknown, fitted pixel]


class Point(NamedTuple):
    values: Floats
    outcomes: Floats  # [image, SCALE or BACKGROUND or COST]
    cost: float


class LevenbergMarquardt:
    def __init__(self, evaluator: Evaluator, start: Floats) -> None:
        self._evaluator = evaluator
        self._parameters = evaluator.problem.parameters
        self.evaluations = 0
        self.best = self._best_of(start[None])
        self.history = [[self.evaluations, self.best.cost, *self.best.values]]

    def run(self) -> None:
        parameters = self._parameters
        for _ in range(len(parameters) + 2):
            self.descend()
            # A roughness, a width or an angle often acts through its square, and has no slope at 0. So probe each.
            moved = parameters.from_unit_cube(parameters.to_unit_cube(self.best.values) + _PROBES[:, None])
            probes = np.where(np.eye(len(parameters), dtype=bool), moved[:, None], self.best.values)
            found = self._best_of(probes.reshape(-1, len(parameters)))
            if not self._improves(found.cost, self.best.cost):
                break
            self.best = found
        self.history.append([self.evaluations, self.best.cost, *self.best.values])

    def descend(self, goal: float = np.inf) -> None:
        """It gives up once its pace shows that the cost will stay above the `goal`."""
        damping = _FIRST_DAMPING
        for step in range(_MAX_STEPS if np.isfinite(self.best.cost) else 0):
            before = self.best.cost
            equations = self.normal_equations()
            while damping < _MAX_DAMPING:
                steps = np.array([self._step(equations, each) for each in damping * _DAMPING_FACTORS])
                trials = np.clip(self.best.values + steps, self._parameters.lower, self._parameters.upper)
                found = self._best_of(trials)
                if abs(found.cost - before) <= _ROUNDING * before:
                    break  # at the minimum, where only rounding says whether a step gains
                if found.cost < before:
                    chosen = int((trials == found.values).all(axis=1).argmax())
                    damping = max(_MIN_DAMPING, damping * _DAMPING_FACTORS[chosen] / 2)
                    self.best = found
                    break
                damping *= 1e4  # the next three then begin where these ended
            self.history.append([self.evaluations, self.best.cost, *self.best.values])
            is_hopeless = step >= _MIN_STEPS and self.best.cost - goal > _PATIENCE * (before - self.best.cost)
            if is_hopeless or not self._improves(self.best.cost, before):
                return

    def linearisations(self) -> Iterator[Linearisation]:
        """About the best point, one image at a time."""
        count = len(self._parameters)
        self.evaluations += count + 1
        for image, (target, outcome) in enumerate(zip(self._evaluator.targets, self.best.outcomes, strict=True)):
            unknowns = np.r_[:count, count + 2 * image, count + 2 * image + 1]
            yield Linearisation(target, unknowns, *self._jacobian(target, outcome))

    def normal_equations(self) -> NormalEquations:
        size = len(self._parameters) + 2 * len(self._evaluator.targets)
        sums = NormalEquations(np.zeros(size), np.zeros((size, size)))
        for target, unknowns, image, jacobian in self.linearisations():
            slopes, weights = target.cost.derivatives(target.fitted(image))
            sums.gradient[unknowns] += jacobian @ slopes
            jacobian *= np.sqrt(weights)
            sums.hessian[np.ix_(unknowns, unknowns)] += jacobian @ jacobian.T
        return sums

    def _jacobian(self, target: Target, outcome: Floats) -> tuple[Floats, Floats]:
        """The expected counts in an image's box, and the derivatives of the fitted ones."""
        problem = self._evaluator.problem
        values = self.best.values
        lower, upper = self._parameters.lower, self._parameters.upper
        # 1. Take forward differences for the parameters, or backward ones at the upper bound.
        steps = _RELATIVE_STEP * np.maximum(abs(values), np.where(lower <= 0, _MIN_MAGNITUDE * (upper - lower), 0))
        steps = np.where(values + steps > upper, -steps, steps)
        moved = values + np.diag(steps)
        images = self._evaluator.images(np.vstack([values, moved]), target.view)
        unmoved = next(images)
        assert unmoved is not None
        model = target.fitted(unmoved)
        levels = problem.scale_and_background(values, target.view)
        jacobian = np.empty((len(values) + 2, len(model)))
        for k, image in enumerate(images):
            if image is None:  # the step makes no sample, so the other side must do
                moved[k, k] -= 2 * steps[k]
                steps[k] *= -1
                (image,) = self._evaluator.images(moved[k : k + 1], target.view)
            if image is None:
                jacobian[k] = 0
                continue
            np.subtract(target.fitted(image), model, out=jacobian[k])
            jacobian[k] *= outcome[SCALE] / steps[k]
            if change := problem.scale_and_background(moved[k], target.view)[BACKGROUND] - levels[BACKGROUND]:
                jacobian[k] += change / steps[k]
        # 2. The counts are linear in the scale and the background. A background that has run into 0 stays there.
        background = outcome[BACKGROUND] + target.cost.shift
        is_above_zero = any(  # the maximum mostly settles it, and is far quicker
            background > 1e-6 * (outcome[SCALE] * level(model) + background) for level in (np.max, np.median)
        )
        jacobian[-2] = model if levels[SCALE] == SOLVED else 0
        jacobian[-1] = levels[BACKGROUND] == SOLVED and is_above_zero
        return outcome[SCALE] * unmoved + outcome[BACKGROUND], jacobian

    def _step(self, equations: NormalEquations, damping: float) -> Floats:
        values = self.best.values
        lower, upper = self._parameters.lower, self._parameters.upper
        count = len(values)
        # 1. Leave out the unknowns that have no effect, and the parameters that are pressed against a bound.
        norms = np.sqrt(equations.hessian.diagonal())
        is_free = norms > 0
        is_free[:count] &= np.where(equations.gradient[:count] > 0, values > lower, values < upper)
        # 2. Scale to a unit diagonal, and damp. That also keeps a weak parameter from leaping out of its range.
        scales = norms[is_free]
        matrix = equations.hessian[np.ix_(is_free, is_free)] / np.outer(scales, scales)
        effects = (norms[:count] * (upper - lower))[is_free[:count]] ** 2
        dampings = np.full(len(scales), RIDGE)
        dampings[: len(effects)] = damping * (1 + self.best.cost / np.maximum(effects, 1e-100))
        # 3. Solve. The scales and backgrounds are found anew for each trial, so their steps are dropped.
        step = np.zeros(len(norms))
        step[is_free] = -np.linalg.solve(matrix + np.diag(dampings), equations.gradient[is_free] / scales) / scales
        return step[:count]

    def _improves(self, cost: float, before: float) -> bool:
        pixels = sum(len(target.cost.counts) for target in self._evaluator.targets)
        return cost < before * (1 - _NEGLIGIBLE_GAIN / pixels)

    def _best_of(self, candidates: Floats) -> Point:
        self.evaluations += len(candidates)
        outcomes = self._evaluator.outcomes(candidates, precise=True)
        best = int(outcomes[..., COST].sum(axis=1).argmin())
        return Point(candidates[best], outcomes[best], float(outcomes[best, :, COST].sum()))
