"""The numbers that a fit varies. Searches see them as shares of their ranges, from 0 to 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import SettingError
from hpcsuite.job.places import Place, with_values
from hpcsuite.workloads.scattering.gisaxs.fit.settings import FitSettings, Range, Tie
from hpcsuite.workloads.scattering.gisaxs.material_table import within

Floats = NDArray[np.float64]

_RATIO_FOR_LOGARITHMS = 50


@dataclass(frozen=True)
class _Tied:
    place: Place
    sources: list[Place]
    tie: Tie


class Parameters:
    """Errors have keys relative to the job."""

    def __init__(self, settings: FitSettings) -> None:
        self._settings = settings
        self.places: list[Place] = []
        self._tied: list[_Tied] = []
        ranges, seen = [], set()
        for key, own in settings.fit.parameters.items():
            with within(f"fit.parameters.{key}"):
                if (place := _place(settings, key)).steps in seen:
                    raise SettingError("", "is given twice")
                seen.add(place.steps)
                if isinstance(own, Tie):
                    with within("tie"):
                        self._tied.append(_Tied(place, [_source(settings, source) for source in own.tie], own))
                else:
                    self.places.append(place)
                    ranges.append(_read_range(settings, place, own))
        self._check_ties()
        self.lower, self.start, self.upper = np.array(ranges).T
        self._is_logarithmic = (self.lower > 0) & (self.upper >= _RATIO_FOR_LOGARITHMS * self.lower)
        self._origin = self._warped(self.lower)
        self._span = self._warped(self.upper) - self._origin

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return [place.key for place in self.places]

    def varies(self, key: str) -> bool:
        return key in self.names or any(tied.place.key == key for tied in self._tied)

    def values_at(self, shares: Floats) -> Floats:
        warped = self._origin + shares * self._span
        values = np.where(self._is_logarithmic, np.exp(warped * self._is_logarithmic), warped)
        return np.asarray(np.clip(values, self.lower, self.upper))

    def shares_of(self, values: Floats) -> Floats:
        return np.asarray(np.clip((self._warped(values) - self._origin) / self._span, 0, 1))

    def applied(self, values: Floats) -> FitSettings:
        """Raises SettingError for values that do not go together."""
        changes = {place.steps: value for place, value in zip(self.places, values.tolist(), strict=True)}
        for tied in self._tied:
            total = sum(changes.get(source.steps, source.value_in(self._settings)) for source in tied.sources)
            with within(tied.place.key):
                changes[tied.place.steps] = tied.place.read(tied.tie.factor * total + tied.tie.offset)
        return with_values(self._settings, changes)

    def _warped(self, values: Floats) -> Floats:
        return np.where(self._is_logarithmic, np.log(np.where(self._is_logarithmic, values, 1)), values)

    def _check_ties(self) -> None:
        if not self.places:
            raise SettingError("fit.parameters", "needs at least one number with a min and a max")
        tied = {each.place.steps for each in self._tied}
        for each in self._tied:
            if chained := [source.key for source in each.sources if source.steps in tied]:
                raise SettingError(f"fit.parameters.{each.place.key}.tie", f"names {chained[0]}, which is itself tied")


def _place(settings: FitSettings, key: str) -> Place:
    place = Place.of(settings, key)
    if place.steps[0] == "fit" and place.steps[1] != "data":
        raise SettingError("", "is a setting of the fit, and no part of the model")
    return place


def _source(settings: FitSettings, key: str) -> Place:
    try:
        return _place(settings, key)
    except SettingError as error:
        raise SettingError("", f"names {key}, which {error.cause}") from None


def _read_range(settings: FitSettings, place: Place, given: Range) -> tuple[float, float, float]:
    with within("min"):
        lower = place.read(given.min)
    with within("max"):
        upper = place.read(given.max)
    if upper <= lower:
        raise SettingError("max", f"must exceed min, but is {upper:g} against {lower:g}")
    if not lower <= (start := place.value_in(settings)) <= upper:
        raise SettingError("", f"starts from the job's {start:g}, which is not between {lower:g} and {upper:g}")
    return lower, start, upper
