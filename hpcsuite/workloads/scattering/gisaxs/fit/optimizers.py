"""Global searches of the unit cube. Each yields whole generations, and is sent their costs."""

import math
from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

import numpy as np

from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.settings import MAX_CANDIDATES, Evolution, GridScan, Local, Method, Swarm

Value = TypeVar("Value")
Generations: TypeAlias = Generator[Floats, Floats, Value]
Leader: TypeAlias = tuple[Floats, float]  # the best point of an attempt, and its cost

_CANDIDATES_PER_PARAMETER = 16
_MIN_CANDIDATES = 48
_GRID_GENERATION = 4096  # the points of a grid that are handed over at once
_CONVERGED_SPREAD, _CONVERGED_COSTS = 0.01, 1e-3  # how far a population's points, or relatively its costs, then differ
_SAME_POINT, _SAME_COST = 0.03, 1.002  # two attempts agree within this distance, or this ratio of their costs
_CROSSOVER = 0.9
_STARTS = 4  # how many points the refinement starts from
_MIN_DISTANCE = 0.15  # between those


def population_size(method: Evolution | Swarm, parameters: int) -> int:
    return method.population or max(_MIN_CANDIDATES, _CANDIDATES_PER_PARAMETER * parameters)


def grid_shape(method: GridScan, parameters: int) -> tuple[int, ...]:
    return method.points * (parameters if len(method.points) == 1 else 1)


def check_grid(method: Method, parameters: int) -> None:
    if isinstance(method, GridScan):
        shape = grid_shape(method, parameters)
        if len(shape) != parameters:
            cause = f"must be one number, or one for each of the {parameters} parameters"
            raise SettingError("fit.method.points", cause)
        if (count := math.prod(shape)) > MAX_CANDIDATES:
            raise SettingError("fit.method", f"is a grid of {count:,} models; the limit is {MAX_CANDIDATES:,}")


class GlobalOptimizer:
    """It keeps the best candidates that lie apart as `starts` for the local refinement, and a `history` of the best.

    Attempts that run `together` share their generations, which are then fewer and wider.
    """

    def __init__(self, method: Method, start: Floats, seed: tuple[int, int], together: int = 2) -> None:
        self._method = method
        self._start = start
        self._seed = seed
        self._together = together
        self.starts, self.start_costs = start[None], np.array([np.inf])
        self.leaders: list[Leader] = []
        self.evaluations = 0
        self.history: list[tuple[int, float, Floats]] = []

    @property
    def has_attempts_left(self) -> bool:
        return isinstance(self._method, Evolution | Swarm) and len(self.leaders) < self._method.attempts

    def run(self, costs: Callable[[Floats], Floats]) -> None:
        generations = self.generations()
        found = None
        while True:
            try:
                points = generations.send(found)  # type: ignore[arg-type]
            except StopIteration:
                return
            found = costs(points)

    def generations(self) -> Generations[None]:
        """A second call uses up the attempts that the first left."""
        method = self._method
        if isinstance(method, GridScan):
            yield from self._scan_grid(method)
        elif not isinstance(method, Local):
            if self.leaders:
                yield from self._attempts(method, method.attempts)
            while self.has_attempts_left and not self._two_agree():
                yield from self._attempts(method, self._together)

    def _two_agree(self) -> bool:
        """One population may converge to a false minimum, but two seldom to the same."""
        ranked = sorted(self.leaders, key=lambda leader: leader[1])
        return any(
            abs(point - ranked[0][0]).max() < _SAME_POINT or cost <= ranked[0][1] * _SAME_COST
            for point, cost in ranked[1:]
        )

    def _attempts(self, method: Evolution | Swarm, count: int) -> Generations[None]:
        """Runs some side by side."""
        numbers = range(len(self.leaders), method.attempts)[:count]
        attempts = [_attempt(method, self._start, np.random.default_rng((*self._seed, each))) for each in numbers]
        asked = {attempt: next(attempt) for attempt in attempts}
        while asked:
            costs = yield from self._observed(np.vstack(list(asked.values())))
            for attempt, points in list(asked.items()):
                own, costs = costs[: len(points)], costs[len(points) :]
                try:
                    asked[attempt] = attempt.send(own)
                except StopIteration as end:
                    self.leaders.append(end.value)
                    del asked[attempt]

    def _scan_grid(self, method: GridScan) -> Generations[None]:
        shape = grid_shape(method, len(self._start))
        total = math.prod(shape)
        for first in range(0, total, _GRID_GENERATION):
            cells = np.unravel_index(np.arange(first, min(total, first + _GRID_GENERATION)), shape)
            yield from self._observed(np.transpose(cells) / (np.array(shape) - 1))

    def _observed(self, points: Floats) -> Generations[Floats]:
        found = yield points
        self.evaluations += len(points)
        candidates, costs = np.vstack([self.starts, points]), np.append(self.start_costs, found)
        coordinates = candidates.T.copy()  # NumPy is slow along a short last axis
        kept = [int(costs.argmin())]
        left = costs
        while len(kept) < _STARTS:
            is_apart = (abs(coordinates - coordinates[:, kept[-1], None]) > _MIN_DISTANCE).any(axis=0)
            left = np.where(is_apart, left, np.inf)
            if left[best := int(left.argmin())] == np.inf:
                break
            kept.append(best)
        self.starts, self.start_costs = candidates[kept], costs[kept]
        self.history.append((self.evaluations, float(costs[kept[0]]), self.starts[0]))
        return found


def latin_hypercube(count: int, dimensions: int, random: np.random.Generator) -> Floats:
    cells = random.permuted(np.tile(np.arange(count)[:, None], dimensions), axis=0)
    return np.asarray((cells + random.random(cells.shape)) / count)


def lines_through(point: Floats, length: int, random: np.random.Generator) -> Floats:
    """Gives [parameter, step, parameter]: each line crosses one parameter's range."""
    count = len(point)
    lines = np.tile(point, (count, length, 1))
    lines[range(count), :, range(count)] = (np.arange(length) + random.random((count, 1))) / length
    return lines


def _attempt(method: Evolution | Swarm, start: Floats, random: np.random.Generator) -> Generations[Leader]:
    # 1. Let a population converge, from a Latin hypercube and the job's own values.
    points = latin_hypercube(population_size(method, len(start)), len(start), random)
    points[0] = start
    costs = (yield points).copy()
    if isinstance(method, Evolution):
        yield from _evolve(method, points, costs, random)
    else:
        yield from _swarm(method, points, costs, random)
    # 2. Scan each parameter's range through the leader, since fringes give a thickness or a distance many minima.
    leader, least = points[costs.argmin()], float(costs.min())
    for _ in range(len(start)):
        lines = lines_through(leader, len(points), random).reshape(-1, len(start))
        costs = yield lines
        before = least
        if costs.min() < least:
            leader, least = lines[costs.argmin()], float(costs.min())
        if not least * _SAME_COST < before:
            break
    return leader, least


def _evolve(method: Evolution, points: Floats, costs: Floats, random: np.random.Generator) -> Generations[None]:
    """Differential evolution (Storn and Price 1997), as rand-to-best/1/bin with dither. It improves `points`."""
    size, dimensions = points.shape
    members = np.arange(size)
    for _ in range(method.generations - 1):
        # A random ring gives each member three others.
        ring = random.permutation(size)
        places = np.argsort(ring)
        base, plus, minus = points[ring[(places + np.arange(1, 4)[:, None]) % size]]
        mutants = base + random.uniform(0.5, 1) * (points[costs.argmin()] - base + plus - minus)
        crosses = random.random(points.shape) < _CROSSOVER
        crosses[members, random.integers(dimensions, size=size)] = True
        trials = np.where(crosses, mutants, points)
        trials = np.where((trials < 0) | (trials > 1), random.random(points.shape), trials)
        found = yield trials
        is_better = found <= costs
        points[is_better], costs[is_better] = trials[is_better], found[is_better]
        if _has_converged(points, costs):
            return


def _swarm(method: Swarm, bests: Floats, best_costs: Floats, random: np.random.Generator) -> Generations[None]:
    """A particle swarm (Kennedy and Eberhart 1995) on a ring: the best of all would draw them in too early."""
    positions = bests.copy()
    velocities = (random.random(positions.shape) - positions) / 2
    rings = (np.arange(len(positions))[:, None] + np.arange(-2, 3)) % len(positions)
    for _ in range(method.generations - 1):
        leaders = np.take_along_axis(rings, best_costs[rings].argmin(axis=1)[:, None], 1)[:, 0]
        cognitive, social = random.random((2, *positions.shape))
        velocities = method.inertia * velocities + method.own_pull * cognitive * (bests - positions)
        velocities += method.social_pull * social * (bests[leaders] - positions)
        moved = positions + velocities
        positions = moved.clip(0, 1)
        velocities[moved != positions] *= -0.5  # a particle bounces off a bound
        found = yield positions
        is_better = found < best_costs
        bests[is_better], best_costs[is_better] = positions[is_better], found[is_better]
        if _has_converged(bests, best_costs):
            return


def _has_converged(candidates: Floats, costs: Floats) -> bool:
    """Whether the better half lies at one point, or in one flat valley. The refinement is far quicker from there."""
    better = np.argsort(costs, kind="stable")[: max(3, len(costs) // 2)]
    lowest = costs[better]
    if not np.isfinite(lowest).all():
        return False
    least = lowest[0]
    if lowest[-1] - least <= _CONVERGED_COSTS * least and costs.max() - least <= 10 * _CONVERGED_COSTS * least:
        return True
    is_near = abs(candidates[better[-1]] - candidates[better[0]]).max() < _CONVERGED_SPREAD  # mostly settles it
    return bool(is_near and np.ptp(candidates[better], axis=0).max() < _CONVERGED_SPREAD)
