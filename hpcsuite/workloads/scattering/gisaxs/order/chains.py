"""Finite lattices and paracrystals, whose S is a product over rows of particles."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.order.formula import Correlation, Formula, packed

_ROUNDING = 1 + 1e-12  # a domain of exactly n distances holds n particles


class Chain(NamedTuple):
    step: NDArray[np.float64]
    omega: float = 0
    damping_length: float | None = None
    domain_size: float | None = None

    @property
    def distance(self) -> float:
        return math.hypot(*self.step)

    @property
    def damping(self) -> float:
        return self.distance / (self.damping_length or math.inf)

    @property
    def particles(self) -> int:
        """0 for an endless chain."""
        return int((self.domain_size or 0) / self.distance * _ROUNDING)

    def numbers(self) -> bytes:
        return packed(self.step, [self.distance, self.omega, self.damping, self.particles])

    def cost(self) -> float:
        return {0: 130, 1: 10}.get(self.particles, 230)

    def correlation(self) -> Correlation:
        return Correlation(self.distance, (self.particles or math.inf) - 1, self.damping, self.omega)


ONE_PARTICLE = Chain(np.array([1.0, 0.0]), domain_size=1)


def finite_lattice(a: NDArray[np.float64], b: NDArray[np.float64], n_a: int, n_b: int) -> Formula:
    diagonal = max(math.hypot(*((n_a - 1) * a + sign * (n_b - 1) * b)) for sign in (1, -1))
    return Formula("finite_lattice", packed(a, b, [n_a, n_b]), 150, (Correlation(diagonal),))


def radial_paracrystal(chain: Chain) -> Formula:
    return Formula("radial_paracrystal", chain.numbers(), chain.cost())


def paracrystal(a: Chain, b: Chain) -> Formula:
    return Formula("paracrystal", a.numbers() + b.numbers(), a.cost() + b.cost(), (a.correlation(), b.correlation()))
