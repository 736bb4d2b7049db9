"""The pieces of a fit that may run side by side. A fit yields each, and is sent what its units found.

Every rank runs the same fit from the same seed. The findings are what JSON holds, since a checkpoint keeps them.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.evaluator import Evaluator
from hpcsuite.workloads.scattering.gisaxs.plan import FitPlan

Value = TypeVar("Value")


@dataclass(frozen=True)
class Work:
    name: str
    units: Sequence[Any]
    find: Callable[[Evaluator, Any], Any]  # it is given one of the units
    noun: str = ""  # with one, it shows progress
    report: Mapping[str, str] = field(default_factory=dict)
    pools_cores: bool = False  # whether its units are so few that they borrow the cores of the idle ranks


Steps: TypeAlias = Generator[Work, list[Any], Value]


class Agenda(Generic[Value]):
    """Iterates over the pieces of work. Set `found` after each; at the end, `value` is what the steps returned."""

    value: Value

    def __init__(self, steps: Steps[Value]) -> None:
        self._steps = steps
        self.found: Any = None

    def __iter__(self) -> Iterator[Work]:
        try:
            while True:
                yield self._steps.send(self.found)
        except StopIteration as end:
            self.value = end.value


def batches(count: int, plan: FitPlan) -> list[slice]:
    """The rows of each unit."""
    edges = np.cumsum([0, *plan.unit_sizes(count)]).tolist()
    return [slice(*ends) for ends in pairwise(edges)]


def costs_of(
    name: str, candidates: Floats, costs: Callable[[Evaluator, Floats], Floats], plan: FitPlan
) -> Steps[Floats]:
    units = batches(len(candidates), plan)
    found = yield Work(name, units, lambda evaluator, rows: costs(evaluator, candidates[rows]).tolist())
    return np.concatenate(found)


def run_here(steps: Steps[Value], evaluator: Evaluator) -> Value:
    """Does all the work on this rank."""
    agenda = Agenda(steps)
    for work in agenda:
        agenda.found = [work.find(evaluator, unit) for unit in work.units]
    return agenda.value
