"""A measured image as a fit sees it: the pixels that count, and their cost."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.forward_model import View
from hpcsuite.workloads.scattering.gisaxs.fit.noise import Noise
from hpcsuite.workloads.scattering.gisaxs.fit.outliers import Pixels
from hpcsuite.workloads.scattering.gisaxs.fit.settings import CostName

_MIN_FOR_DISPERSION = 30  # bright pixels; with fewer, the estimate is too noisy
_HOT_PIXEL_RATIO = 100  # of a hot pixel's cost to the 90th percentile
_HOT_COST_FRACTION = 0.1  # hot pixels are reported if they make up more of the cost
_UNEVEN_SIGMAS = 4
_EXACT = 1e-4  # a model that is so near most of the data shows that it has no noise


@dataclass(frozen=True)
class Cost:
    """The sum over the pixels of one of these, for counts n and a model m. kernels/costs.cu has the same formulas.

    poisson: 2 (m - n + n ln(n / m))    chi_square: (n - m)^2 / max(v, e)    log: ln((n + e) / (m + e))^2

    v is the square of a given error, or else n. If a background was subtracted, n and m are both raised by about its
    variance, which makes `poisson` the shifted Poisson model (Yavuz and Fessler 1998).
    """

    name: CostName
    counts: Floats  # of the pixels that are fitted, with the shift
    min_count: float  # e, the smallest positive count or variance
    shift: float
    noise: Noise
    squared_errors: Floats | None

    @classmethod
    def of(cls, name: CostName, values: Floats, noise: Noise, errors: Floats | None) -> "Cost":
        lowest = float(values.min())
        shift = max(noise.offset, -2 * lowest) if lowest < 0 else 0.0
        counts = values + shift
        squares = None if errors is None else errors**2
        min_count = min(counts[counts > 0].min(), np.inf if squares is None else squares.min())
        return cls(name, counts, float(min_count), shift, noise, squares)

    @property
    def kind(self) -> int:
        return get_args(CostName).index(self.name)

    @property
    def knows_noise(self) -> bool:
        """Whether its weights are those of the noise, up to a factor."""
        return self.squared_errors is not None or (self.name == "poisson" and not self.shift)

    def residuals(self, expected: Floats) -> Floats:
        """The squares of the residuals add up to the cost."""
        n, m, e = self.counts, self._shifted(expected), self.min_count
        if self.name == "log":
            return np.asarray(np.log((n + e) / (m + e)))
        if self.name == "chi_square":
            return np.asarray((n - m) / np.sqrt(self._chi_square_variances()))
        deviances = 2 * (m - n + n * np.log(np.maximum(n, e) / m))
        return np.asarray(np.sign(n - m) * np.sqrt(np.maximum(deviances, 0)))

    def derivatives(self, expected: Floats) -> tuple[Floats, Floats]:
        """The first derivative of half the cost by each expected count, and the mean of the second."""
        n, m, e = self.counts, self._shifted(expected), self.min_count
        if self.name == "log":
            return -self.residuals(expected) / (m + e), (m + e) ** -2
        weights = 1 / (m if self.name == "poisson" else self._chi_square_variances())
        return (m - n) * weights, weights

    def dispersion(self, expected: Floats, parameters: int) -> float:
        """The variance about the model over that which the cost assumes. For whole counts or errors, at least 1."""
        if self.name != "poisson" or self.shift:
            reduced = float((self.residuals(expected) ** 2).sum() / max(1, len(expected) - parameters))
            return max(1.0, reduced) if self.knows_noise else reduced
        if self.is_exact(expected):  # a simulation without noise is taken for counts
            return 1.0
        photon = self.noise.step or self.noise.gain
        bright = expected > photon
        if bright.sum() < _MIN_FOR_DISPERSION + parameters:
            return photon
        pearson = ((self.counts[bright] - expected[bright]) ** 2 / expected[bright]).sum()
        return max(min(self.noise.step, 1.0), float(pearson / (bright.sum() - parameters)))

    def excess(self, expected: Floats, parameters: int) -> float:
        """The variance about the model over that of the noise, in any units. It is 1 if the noise is unknown."""
        if not self.knows_noise or self.is_exact(expected):
            return 1.0
        unit = (self.noise.step or self.noise.gain) if self.squared_errors is None else 1
        return self.dispersion(expected, parameters) / unit

    def variances(self, expected: Floats, parameters: int) -> Floats | float:
        """The variances of the residuals. Without a model of the noise, each one's square has to stand for it."""
        squares = self.residuals(expected) ** 2 * (len(expected) / max(1, len(expected) - parameters))
        if not self.knows_noise:
            return squares
        # Bright pixels decide a fit, and an uneven flat field makes them noisier than counts.
        dispersion = self.dispersion(expected, parameters)
        brightest = squares[expected >= np.percentile(expected, 90)]
        is_uneven = brightest.mean() > dispersion * (1 + _UNEVEN_SIGMAS * math.sqrt(2 / len(brightest)))
        return squares if is_uneven else dispersion

    def is_exact(self, expected: Floats) -> bool:
        return bool((abs(self.counts - self._shifted(expected)) <= _EXACT * self.counts).mean() > 0.9)

    def hot_pixels(self, expected: Floats) -> int:
        """How many pixels lie far above the model, if together they sway the cost."""
        is_hot = self.counts > 2 * self._shifted(expected) + 10 * self.min_count
        if not is_hot.any():
            return 0
        squares = self.residuals(expected) ** 2
        is_hot &= squares > _HOT_PIXEL_RATIO * max(np.percentile(squares, 90), 1 if self.name == "poisson" else 0)
        return int(is_hot.sum()) if squares[is_hot].sum() > _HOT_COST_FRACTION * squares.sum() else 0

    def _chi_square_variances(self) -> Floats:
        return np.maximum(self.counts, self.min_count) if self.squared_errors is None else self.squared_errors

    def _shifted(self, expected: Floats) -> Floats:
        return np.maximum(expected + self.shift, 1e-9 * self.min_count)


@dataclass(frozen=True, eq=False)
class Target:
    """The images span the box that holds the measured pixels."""

    view: View
    measured: Floats  # NaN where the job or the file leaves a pixel out
    errors: Floats | None
    noise: Noise
    cost_name: CostName
    left_out: NDArray[np.intp]  # how many pixels of the whole image have each Reason, apart from outliers
    outliers: Pixels  # these are left out as well

    @cached_property
    def is_fitted(self) -> NDArray[np.bool_]:
        is_fitted = ~np.isnan(self.measured)
        is_fitted.flat[self.outliers] = False
        return is_fitted

    @cached_property
    def cost(self) -> Cost:
        errors = self.errors[self.is_fitted] if self.errors is not None and self.cost_name == "chi_square" else None
        return Cost.of(self.cost_name, self.measured[self.is_fitted], self.noise, errors)

    def fitted(self, image: Floats) -> Floats:
        """The pixels of an image that are fitted. They may share its memory."""
        return image.ravel() if len(self.cost.counts) == image.size else image[self.is_fitted]

    def without(self, outliers: Pixels) -> "Target":
        """Leaves out these pixels instead, unless they hold all the counts."""
        if (self.measured.flat[outliers] > 0).sum() == (self.measured > 0).sum():
            outliers = outliers[:0]
        return self if np.array_equal(outliers, self.outliers) else replace(self, outliers=outliers)
