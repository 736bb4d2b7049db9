"""The rule by which kernels integrate over a cone, a zone or a disc."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


@cache
def gauss_rule(points: int) -> NDArray[np.float64]:
    """The Gauss-Legendre nodes on (0, 1), and then their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return np.concatenate([(nodes + 1) / 2, weights / 2])
