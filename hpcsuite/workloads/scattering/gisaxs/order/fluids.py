"""Hard discs and hard spheres in the Percus-Yevick approximation."""

import math

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.order.formula import Correlation, Formula, packed
from hpcsuite.workloads.scattering.gisaxs.order.programs import GAUSS_POINTS, SPHERE_TERMS
from hpcsuite.workloads.scattering.quadrature import gauss_rule

_THIRD_VIRIAL = 7 / 3 - 4 * math.sqrt(3) / math.pi
_OVERLAP_AT_CONTACT = 2 / 3 - math.sqrt(3) / (2 * math.pi)


def hard_discs(radius: float, fraction: float, largest_q: float) -> Formula:
    """By Ripoll and Tejero's approximation to the direct correlation function, for x up to 1 diameter:

    c(x) = c(0) (1 - 4 fraction (1 - overlap(x)) + slope x), with the overlap of two unit discs x apart.
    """
    p, eta = _THIRD_VIRIAL, fraction
    stiffness = 1 + eta + 3 * p * eta**2 - p * eta**3
    slope = 3 * eta**2 / 8 * (8 * (1 - 2 * p) + (25 - 9 * p) * p * eta - (7 - 3 * p) * p * eta**2) / stiffness
    at_contact = 1 - 4 * eta * (1 - _OVERLAP_AT_CONTACT) + slope
    scale = -4 * eta * stiffness / (1 - eta) ** 3
    numbers = packed([2 * radius], scale * np.array([at_contact, slope, -8 * eta / math.pi]), gauss_rule(GAUSS_POINTS))
    mean_cost = 150 * (GAUSS_POINTS + largest_q * radius)
    return Formula("hard_discs", numbers, mean_cost, (Correlation(4 * radius),))


def hard_spheres(radius: float, fraction: float) -> Formula:
    """The exact solution of Wertheim and Thiele."""
    eta = fraction
    scale = 24 * eta / (1 - eta) ** 4
    constant, linear = scale * (1 + 2 * eta) ** 2, -6 * scale * eta * (1 + eta / 2) ** 2
    cubic = constant * eta / 2
    series = [
        (-1) ** k / math.factorial(2 * k + 1) * (constant / (2 * k + 3) + linear / (2 * k + 4) + cubic / (2 * k + 6))
        for k in range(SPHERE_TERMS)
    ]
    return Formula("hard_spheres", packed([2 * radius, constant, linear, cubic], series), 150)
