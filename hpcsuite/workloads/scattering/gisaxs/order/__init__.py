"""How particles are placed relative to each other, and the structure factor S that follows."""

import math
from typing import TypeAlias

from hpcsuite.workloads.scattering.gisaxs.order.lattice_3d import Lattice3D
from hpcsuite.workloads.scattering.gisaxs.order.programs import all_programs
from hpcsuite.workloads.scattering.gisaxs.order.settings import (
    FiniteLattice,
    Grating,
    InfiniteLattice,
    NoOrder,
    Paracrystal2D,
    PercusYevick,
    PlaneLattice,
    RadialParacrystal,
)
from hpcsuite.workloads.scattering.gisaxs.order.structure_factor import StructureFactor

__all__ = [
    "FiniteLattice",
    "Grating",
    "InfiniteLattice",
    "Lattice3D",
    "NoOrder",
    "Order",
    "Paracrystal2D",
    "PercusYevick",
    "RadialParacrystal",
    "StructureFactor",
    "all_programs",
    "implied_density",
]

Order: TypeAlias = (
    NoOrder | RadialParacrystal | FiniteLattice | InfiniteLattice | Grating | Paracrystal2D | PercusYevick | Lattice3D
)


def implied_density(order: Order) -> float | None:
    """Per nm^2, where the order alone fixes it."""
    if isinstance(order, PlaneLattice):
        return 1 / order.cell_area()
    if isinstance(order, PercusYevick) and order.dimensions == 2:
        return order.fraction / (math.pi * order.radius**2)
    return None
