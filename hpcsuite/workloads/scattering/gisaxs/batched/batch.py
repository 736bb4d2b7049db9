"""A part of a job's settings, some of whose numbers differ between the rows of a batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import SettingError
from hpcsuite.job.places import Steps, with_values
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices

Mask: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = Any
"""One number for all rows, or an array with one for each."""
Found = TypeVar("Found")


class NotBatchedError(Exception):
    """The job has something that only the plain model computes. Whether it is raised never depends on the values."""


@dataclass(frozen=True)
class Batch:
    settings: Any
    columns: Mapping[Steps, Floats]  # the numbers that vary, by their places in the settings
    count: int

    @cached_property
    def values(self) -> Any:
        """The settings with arrays in place of those numbers. Nothing has checked them."""
        values = self.settings
        for steps, column in self.columns.items():
            values = replaced(values, steps, column)
        return values

    def under(self, *steps: str | int) -> "Batch":
        settings = self.settings
        for step in steps:
            settings = _child(settings, step)
        depth = len(steps)
        columns = {place[depth:]: column for place, column in self.columns.items() if place[:depth] == steps}
        return Batch(settings, columns, self.count)

    def take(self, rows: Indices, changes: Mapping[Steps, Floats] | None = None) -> "Batch":
        columns = {steps: column[rows] for steps, column in self.columns.items()}
        return Batch(self.settings, {**columns, **(changes or {})}, len(rows))

    def each(self, function: Callable[[Any], Found]) -> tuple[list[Found], Mask]:
        """For what has no formula on arrays. A row that is refused gets the result of the job's own values."""
        is_valid = np.ones(self.count, bool)
        if not self.columns:
            return [function(self.settings)], is_valid
        found = []
        for number, row in enumerate(np.transpose(list(self.columns.values())).tolist()):
            try:
                found.append(function(with_values(self.settings, dict(zip(self.columns, row, strict=True)))))
            except SettingError:
                is_valid[number] = False
                found.append(function(self.settings))
        return found, is_valid

    def full(self, numbers: Numbers) -> NDArray[Any]:
        return np.full(self.count, numbers)


def table_of(count: int, *columns: Numbers) -> Floats:
    """[count, column]"""
    table = np.empty((len(columns), count))
    for row, column in zip(table, columns, strict=True):
        row[:] = column
    return table.T


def _has_fields(settings: Any) -> bool:
    """Whether it is a dataclass, and neither a tuple nor a mapping. `isinstance` takes several times as long."""
    return hasattr(settings, "__dataclass_fields__")


def _child(settings: Any, step: Any) -> Any:
    return getattr(settings, step) if _has_fields(settings) else settings[step]


def replaced(settings: Any, steps: Steps, column: Any) -> Any:
    if not steps:
        return column
    step: Any = steps[0]
    child = replaced(_child(settings, step), steps[1:], column)
    if isinstance(settings, tuple):
        return (*settings[:step], child, *settings[step + 1 :])
    if not _has_fields(settings):
        return {**settings, step: child}
    changed = object.__new__(type(settings))  # unlike `replace`, this runs no checks, which take single numbers
    vars(changed).update(vars(settings), **{step: child})
    return changed
