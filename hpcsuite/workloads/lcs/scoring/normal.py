"""The standard normal distribution. Importing SciPy's takes 0.2 s, longer than all the e-values of a large search."""

import math
from functools import cache

import numpy as np

from hpcsuite.numerics import Floats

_LOWEST, _HIGHEST = -39, 9  # beyond these, a double holds the probability as 0 or 1
_NODES_PER_UNIT = 256


def standard_normal(values: Floats) -> tuple[Floats, Floats]:
    """Returns the density and the probability of a lower value.

    The probability is that of the nearest node, and the integral from there by the corrected trapezoidal rule.
    """
    nodes, densities, probabilities = _tables()
    values = np.clip(values, _LOWEST, _HIGHEST)
    nearest = (values * _NODES_PER_UNIT + (0.5 - _LOWEST * _NODES_PER_UNIT)).astype(np.intp)
    node, node_density, density = nodes[nearest], densities[nearest], _density(values)
    step = values - node
    twice_the_mean = node_density + density + step / 6 * (values * density - node * node_density)
    return density, probabilities[nearest] + step / 2 * twice_the_mean


def _density(values: Floats) -> Floats:
    return np.exp(-0.5 * values**2) / math.sqrt(2 * math.pi)


@cache
def _tables() -> tuple[Floats, Floats, Floats]:
    nodes = np.arange(_LOWEST * _NODES_PER_UNIT, _HIGHEST * _NODES_PER_UNIT + 1) / _NODES_PER_UNIT
    return nodes, _density(nodes), np.array([math.erfc(each) for each in (-nodes / math.sqrt(2)).tolist()]) / 2
