"""S at the rays of a block of pixels."""

import numpy as np

from hpcsuite.backend import Array, Program
from hpcsuite.workloads.scattering.gisaxs.order import chains, fluids, lattice_sums
from hpcsuite.workloads.scattering.gisaxs.order.chains import Chain
from hpcsuite.workloads.scattering.gisaxs.order.formula import Formula, plane_vector
from hpcsuite.workloads.scattering.gisaxs.order.radial_table import INTERPOLATION_COST, RadialTable
from hpcsuite.workloads.scattering.gisaxs.order.settings import (
    FiniteLattice,
    Grating,
    InfiniteLattice,
    Interference,
    Paracrystal2D,
    PercusYevick,
    PlaneLattice,
    RadialParacrystal,
)
from hpcsuite.workloads.scattering.gisaxs.rays import Rays
from hpcsuite.workloads.scattering.workspace import Workspace

_OPERATIONS_PER_GRAIN = 50_000


class StructureFactor:
    """No ray may have |q| above `largest_q`. Raises SettingError, with a key relative to the order, past the limits."""

    def __init__(self, order: Interference, largest_q: float) -> None:
        self._formula = _formula_of(order, largest_q)
        self._variance = order.position_variance if isinstance(order, PlaneLattice | Grating) else 0.0
        self._table = _table_of(order, self._formula, largest_q)
        self.cost: float = INTERPOLATION_COST if self._table else self._formula.cost
        """Rough arithmetic operations per pixel."""

    def programs(self) -> list[Program]:
        return [self._formula.program()]

    def at(self, workspace: Workspace, rays: Rays) -> Array:
        """float64 [rays.pitch]"""
        backend = workspace.backend
        values = backend.empty([rays.pitch], np.float64)
        if self._table:
            self._table.interpolate(workspace, rays, self._variance, values)
            return values
        arguments = self._formula.numbers_on(workspace), rays.q, rays.pitch, self._variance, values
        items, grain = rays.pitch // backend.lanes(np.float64), 1 + int(_OPERATIONS_PER_GRAIN / self.cost)
        backend.module(self._formula.program()).launch("evaluate", items, *arguments, grain=grain)
        return values


def _formula_of(order: Interference, largest_q: float) -> Formula:
    if isinstance(order, RadialParacrystal):
        step = plane_vector(order.distance, 0)
        return chains.radial_paracrystal(Chain(step, order.omega, order.damping_length, order.domain_size))
    if isinstance(order, PercusYevick):
        if order.dimensions == 3:
            return fluids.hard_spheres(order.radius, order.fraction)
        return fluids.hard_discs(order.radius, order.fraction, largest_q)
    if isinstance(order, Grating):
        return _grating(order)
    return _plane_lattice(order)


def _grating(order: Grating) -> Formula:
    across, nothing = plane_vector(order.period, order.xi + 90), np.zeros(2)
    if order.decay_length is None:
        return chains.finite_lattice(across, nothing, order.n or 1, 1)
    if order.decay == "cauchy":
        return chains.paracrystal(Chain(across, damping_length=order.decay_length), chains.ONE_PARTICLE)
    return lattice_sums.gauss_lattice(lattice_sums.Cell(across, nothing), order.decay_length)


def _plane_lattice(order: FiniteLattice | InfiniteLattice | Paracrystal2D) -> Formula:
    xi = 0 if order.powder else order.xi
    a, b = plane_vector(order.a, xi), plane_vector(order.b, xi + order.gamma)
    if isinstance(order, FiniteLattice):
        return chains.finite_lattice(a, b, order.n_a, order.n_b)
    if isinstance(order, InfiniteLattice):
        summed = lattice_sums.cauchy_lattice if order.decay == "cauchy" else lattice_sums.gauss_lattice
        return summed(lattice_sums.Cell(a, b), order.decay_length)
    (_, omega_a, size_a), (_, omega_b, size_b) = order.chains()
    damping_length = order.damping_length
    return chains.paracrystal(Chain(a, omega_a, damping_length, size_a), Chain(b, omega_b, damping_length, size_b))


def _table_of(order: Interference, formula: Formula, largest_q: float) -> RadialTable | None:
    if isinstance(order, PlaneLattice) and order.powder:
        return RadialTable(formula, largest_q, is_powder=True, key="powder", remedy="shorten the range of the order")
    if isinstance(order, PercusYevick) and order.dimensions == 2:
        return RadialTable(formula, largest_q, is_powder=False, key="radius", remedy="check its unit")
    return None
