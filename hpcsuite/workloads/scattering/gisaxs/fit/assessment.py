"""Looks at the residuals of a refined fit: for outliers, for a misfit, and for the size of the uncertainties."""

from typing import NamedTuple

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.curves.targets import curve_outliers
from hpcsuite.workloads.scattering.gisaxs.fit.evaluator import Evaluator
from hpcsuite.workloads.scattering.gisaxs.fit.levenberg_marquardt import LevenbergMarquardt, Linearisation
from hpcsuite.workloads.scattering.gisaxs.fit.misfit import MAX_SIGNIFICANCE, pattern_variance, significance_of
from hpcsuite.workloads.scattering.gisaxs.fit.outliers import find_outliers
from hpcsuite.workloads.scattering.gisaxs.fit.target import Target

DISPERSION, EXCESS, HOT_PIXELS, STRUCTURE = MISFITS = range(4)


class Assessment(NamedTuple):
    """The unknowns are those of the normal equations."""

    hessian: Floats
    gradient_covariance: Floats  # over repeated noise, and over errors of the model like those that show
    misfits: Floats  # [image, one of MISFITS]
    targets: list[Target]  # without the outliers of this model


def assess(evaluator: Evaluator, solver: LevenbergMarquardt) -> Assessment:
    count = len(evaluator.problem.parameters) + 2
    images = len(evaluator.targets)
    square = (count + 2 * (images - 1),) * 2
    found = Assessment(np.zeros(square), np.zeros(square), np.zeros((images, len(MISFITS))), [])
    for linear, screened, misfits in zip(solver.linearisations(), evaluator.screened, found.misfits, strict=True):
        target, unknowns, image, jacobian = linear
        cost = target.cost
        expected = target.fitted(image)
        misfits[STRUCTURE] = _structure(linear, is_alone=images == 1)
        misfits[EXCESS] = cost.excess(expected, count)
        misfits[HOT_PIXELS] = cost.hot_pixels(expected)
        variances = cost.variances(expected, count)
        misfits[DISPERSION] = cost.dispersion(expected, count) if cost.knows_noise else 1

        slopes, weights = cost.derivatives(expected)
        if misfits[STRUCTURE] > MAX_SIGNIFICANCE:
            variances = variances + pattern_variance(slopes / np.sqrt(weights), target.is_fitted)
        block = np.ix_(unknowns, unknowns)
        jacobian *= np.sqrt(weights)
        found.hessian[block] += jacobian @ jacobian.T
        jacobian *= np.sqrt(variances + 1e-100)
        found.gradient_covariance[block] += jacobian @ jacobian.T

        if not evaluator.problem.fit.keep_outliers:
            base = target if target.cost_name == screened.cost_name else screened
            if evaluator.problem.curve_of(target.view):
                target = base.without(curve_outliers(target, image))
            else:
                target = base.without(find_outliers(target.measured, image, target.noise))
        found.targets.append(target)
    return found


def _structure(linear: Linearisation, is_alone: bool) -> float:
    target = linear.target
    cost = target.cost
    expected = target.fitted(linear.image)
    if cost.is_exact(expected):
        return 0.0
    deviations = target.noise.deviations(expected) if cost.squared_errors is None else np.sqrt(cost.squared_errors)
    if cost.name == "log" and len(target.measured) == 1:  # a curve spans too many decades for any other guess
        deviations = np.maximum(expected, 0) + cost.shift + cost.min_count
    # That an image would have other values than the rest is a misfit, if the weights are right.
    jacobian = linear.jacobian if is_alone or not cost.knows_noise else None
    return significance_of(cost.counts - cost.shift - expected, deviations, expected, jacobian, target.is_fitted)
