"""The numbers that a fit varies. The global optimizers see them as points of the unit cube."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from hpcsuite.job import SettingError
from hpcsuite.job.places import Place, with_values
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, Mask
from hpcsuite.workloads.scattering.gisaxs.common import Floats, under_key
from hpcsuite.workloads.scattering.gisaxs.fit.settings import FitSettings, Range, Tie

_MIN_LOG_RATIO = 50  # of max to min, from which a positive range is searched on a logarithmic scale
_NUDGE = 1e-6  # of a range


class _Tied(NamedTuple):
    path: Place
    sources: list[Place]
    tie: Tie


class Parameters:
    """The free parameters, with their `lower`, `start` and `upper` values. Errors have keys relative to the job."""

    def __init__(self, settings: FitSettings) -> None:
        self._settings = settings
        self.paths: list[Place] = []
        self._tied: list[_Tied] = []
        ranges = []
        seen = set()
        for key, given in settings.fit.parameters.items():
            with under_key(f"fit.parameters.{key}"):
                path = _path_of(settings, key)
                if path.steps in seen:
                    raise SettingError("", "is given twice")
                seen.add(path.steps)
                if isinstance(given, Tie):
                    with under_key("tie"):
                        self._tied.append(_Tied(path, [_source(settings, source) for source in given.tie], given))
                else:
                    self.paths.append(path)
                    ranges.append(_read_range(settings, path, given))
        self._check_ties()
        self.lower, self.start, self.upper = np.array(ranges).T
        self._is_logarithmic = (self.lower > 0) & (self.upper >= _MIN_LOG_RATIO * self.lower)
        self._origin = self._transformed(self.lower)
        self._span = self._transformed(self.upper) - self._origin

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def names(self) -> list[str]:
        return [path.key for path in self.paths]

    def varies(self, key: str) -> bool:
        return key in self.names or any(tied.path.key == key for tied in self._tied)

    def from_unit_cube(self, points: Floats) -> Floats:
        transformed = self._origin + points * self._span
        values = np.where(self._is_logarithmic, np.exp(np.where(self._is_logarithmic, transformed, 0)), transformed)
        return np.asarray(np.clip(values, self.lower, self.upper))

    def to_unit_cube(self, values: Floats) -> Floats:
        return np.asarray(np.clip((self._transformed(values) - self._origin) / self._span, 0, 1))

    def applied(self, values: Floats) -> FitSettings:
        """The job with these values, and the tied numbers. Raises SettingError if they do not go together."""
        changes = {path.steps: value for path, value in zip(self.paths, values.tolist(), strict=True)}
        for tied in self._tied:
            total = sum(changes.get(source.steps, source.value_in(self._settings)) for source in tied.sources)
            with under_key(tied.path.key):
                changes[tied.path.steps] = tied.path.read(tied.tie.factor * total + tied.tie.offset)
        return with_values(self._settings, changes)

    def batch(self, candidates: Floats) -> tuple[Batch, Mask]:
        """The job with a row for each candidate, and whether its tied numbers are within their bounds."""
        columns = dict(zip((path.steps for path in self.paths), np.array(candidates.T, order="C"), strict=True))
        is_valid = np.ones(len(candidates), bool)
        for tied in self._tied:
            total = sum(columns.get(source.steps, source.value_in(self._settings)) for source in tied.sources)
            column = np.full(len(candidates), tied.tie.factor * total + tied.tie.offset)
            for bounds in tied.path.option.bounds:
                if not (bounds.admits(column.min()) and bounds.admits(column.max())):
                    is_valid &= [*map(bounds.admits, column.tolist())]
            columns[tied.path.steps] = np.where(is_valid, column, tied.path.value_in(self._settings))
        return Batch(self._settings, columns, len(candidates)), is_valid

    def check_movable(self, index: int, make_jobs: Callable[[Floats], object]) -> None:
        """Refuses a parameter that can have no value but its start. The batched models never make the plain jobs."""
        refusals = []
        for values in self._moves(index):
            try:
                make_jobs(values)
            except SettingError as error:
                refusals.append(error)
            else:
                return
        key, first = self.names[index], refusals[0]
        cause = first.cause if first.key == key else f"cannot vary, since {first.key or 'the job'} then {first.cause}"
        raise SettingError(f"fit.parameters.{key}", cause)

    def _moves(self, index: int) -> Iterator[Floats]:
        """Values in which that parameter has left its start: alone, and then with another that may be in its way."""
        nudges = _NUDGE * (self.upper - self.lower)
        ends = self.lower, self.upper
        nudged = (self.start - nudges).clip(*ends), (self.start + nudges).clip(*ends)
        for other, others, own in product([index, *range(len(self))], ends, (*nudged, *ends)):
            values = self.start.copy()
            values[other] = others[other]
            values[index] = own[index]
            if values[index] != self.start[index]:
                yield values

    def _transformed(self, values: Floats) -> Floats:
        return np.where(self._is_logarithmic, np.log(np.where(self._is_logarithmic, values, 1)), values)

    def _check_ties(self) -> None:
        if not self.paths:
            raise SettingError("fit.parameters", "needs at least one number with a min and a max")
        tied = {each.path.steps for each in self._tied}
        for each in self._tied:
            if chained := [source.key for source in each.sources if source.steps in tied]:
                raise SettingError(f"fit.parameters.{each.path.key}.tie", f"names {chained[0]}, which is itself tied")


def _path_of(settings: FitSettings, key: str) -> Place:
    path = Place.of(settings, key)
    if path.steps[0] == "fit" and path.steps[1] not in ("data", "curves"):
        raise SettingError("", "is a setting of the fit, and no part of the model")
    return path


def _source(settings: FitSettings, key: str) -> Place:
    try:
        return _path_of(settings, key)
    except SettingError as error:
        raise SettingError("", f"names {key}, which {error.cause}") from None


def _read_range(settings: FitSettings, path: Place, given: Range) -> tuple[float, float, float]:
    with under_key("min"):
        lower = path.read(given.min)
    with under_key("max"):
        upper = path.read(given.max)
    if upper <= lower:
        raise SettingError("max", f"must exceed min, but is {upper:g} against {lower:g}")
    start = path.value_in(settings)
    if not lower <= start <= upper:
        raise SettingError("", f"starts from the job's {start:g}, which is not between {lower:g} and {upper:g}")
    return lower, start, upper
