"""The kernels of structure factors: one program for each formula."""

from functools import cache
from pathlib import Path

from hpcsuite.backend import Program

STENCIL = 12
"""The nodes of a table from which one value is interpolated."""
GROUP = 16
"""The nodes of a table that share their directions: a multiple of every number of lanes."""
GAUSS_POINTS = 16
SCREEN_TERMS = 32
SPHERE_TERMS = 14
FORMULAS = ("finite_lattice", "infinite_lattice", "radial_paracrystal", "paracrystal", "hard_discs", "hard_spheres")


@cache
def structure_factor(formula: str) -> Program:
    return Program(Path(__file__).parent / "kernels" / "structure_factor.cu").define(
        FORMULA=formula,
        STENCIL=STENCIL,
        GROUP=GROUP,
        GAUSS_POINTS=GAUSS_POINTS,
        SCREEN_TERMS=SCREEN_TERMS,
        SPHERE_TERMS=SPHERE_TERMS,
    )


def all_programs() -> list[Program]:
    return [structure_factor(formula) for formula in FORMULAS]
