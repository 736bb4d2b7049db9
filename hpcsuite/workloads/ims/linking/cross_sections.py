"""Collision cross sections, in square angstroms, from 1/K0 or from calibrated drift times."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from hpcsuite.workloads.ims.linking.settings import Ccs

Values: TypeAlias = NDArray[np.float64]
Law: TypeAlias = Callable[[Values, NDArray[Any], Values], Values]
"""Of m/z, charge and drift."""

_MASON_SCHAMP = 18509.86


@dataclass(frozen=True)
class Calibration:
    """A straight line, on axes that suit the cell."""

    settings: Ccs
    slope: float
    intercept: float
    r_squared: float

    @classmethod
    def fit(cls, settings: Ccs) -> Calibration:
        x, y = _calibrant_points(settings)
        slope, intercept = np.polyfit(x, y, 1)
        return cls(settings, float(slope), float(intercept), float(np.corrcoef(x, y)[0, 1] ** 2))

    def __call__(self, mz: Values, charge: NDArray[Any], drift: Values) -> Values:
        if self.settings.cell == "drift_tube":
            reduced = (drift - self.intercept) / self.slope
        else:
            reduced = np.exp(self.intercept + self.slope * np.log(_time_in_cell(self.settings, mz, drift)))
        return np.asarray(reduced / _reduction(self.settings, mz, charge))


def law_for(settings: Ccs, drift_unit: str) -> Law | None:
    if drift_unit == "Vs/cm^2":
        return partial(_mason_schamp, settings)
    return Calibration.fit(settings) if drift_unit == "ms" and settings.calibrants else None


def cross_sections(law: Law | None, mz: Values, charge: NDArray[Any], drift: Values) -> NDArray[np.float32]:
    """NaN where there is no law or no charge, or where the ion came too early for the calibration."""
    if law is None:
        return np.full(len(mz), np.nan, np.float32)
    with np.errstate(all="ignore"):
        values = law(mz, charge, drift).astype(np.float32)
    return np.where(values > 0, values, np.float32(np.nan))


def fault_of_calibrants(settings: Ccs) -> str | None:
    with np.errstate(all="ignore"):
        x, y = _calibrant_points(settings)
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return "must have drift times longer than the delay, and numbers of a usual size"
        if len(x) < 2 or min(np.ptp(x), np.ptp(y)) < 1e-6:
            return "must be at least 2 ions that differ in drift and in ccs"
        if not np.corrcoef(x, y)[0, 1] > 0:
            return "must have drift times that rise with ccs"
    return None


def _mason_schamp(settings: Ccs, mz: Values, charge: NDArray[Any], inverse_mobility: Values) -> Values:
    factor = _MASON_SCHAMP / np.sqrt(settings.gas_mass * settings.temperature)
    return np.asarray(factor * inverse_mobility / _gamma(settings, mz, charge))


def _gamma(settings: Ccs, mz: Values, charge: NDArray[Any]) -> Values:
    mass = mz * charge
    return np.asarray(np.sqrt(mass / (mass + settings.gas_mass)) / charge)


def _reduction(settings: Ccs, mz: Values, charge: NDArray[Any]) -> Values:
    """The custom is the root of the reduced mass over the charge for waves, and gamma for tubes."""
    return _gamma(settings, mz, charge) * (1.0 if settings.cell == "drift_tube" else float(np.sqrt(settings.gas_mass)))


def _time_in_cell(settings: Ccs, mz: Values, drift: Values) -> Values:
    return np.asarray(drift - settings.delay * np.sqrt(mz) / 1000)


def _calibrant_points(settings: Ccs) -> tuple[Values, Values]:
    ions = np.array([(ion.mz, ion.charge, ion.drift, ion.ccs) for ion in settings.calibrants]).reshape(-1, 4)
    mz, charge, drift, ccs = ions.T
    reduced = ccs * _reduction(settings, mz, charge)
    if settings.cell == "drift_tube":
        return reduced, drift
    return np.log(_time_in_cell(settings, mz, drift)), np.log(reduced)
