"""The kernels of GISAXS images and fits, and the constants that they share with the Python around them."""

from functools import cache
from pathlib import Path

from hpcsuite.backend import Program
from hpcsuite.framework.workload import Kernels

GAUSS_POINTS = 16
"""The nodes of each Gauss-Legendre panel."""
PANEL_NODES = {False: 16, True: 24}
"""The Chebyshev nodes along each side of a panel of slices, by `double`."""
SLAB_ORDERS = {False: 8, True: 12}
"""The moments that are kept of each slab of a mesh, by `double`."""
PATCH = 32
"""How many neighbouring triangles of a large mesh share a bounding box."""
GRID_STEP = 0.4
"""Of the grid of a mesh's form factor, in q times its half-sizes."""
GRID_TAPS = {False: 8, True: 16}
"""How many nodes of that grid a value is interpolated from along each axis, by `double`."""
VOLUME_LEVELS = 257
"""The heights at which a batch knows the volume of a mesh below them."""
STENCIL = 12
"""How many nodes of a radial table one value is interpolated from."""
GROUP = 16
"""How many nodes of a radial table share their directions. It is a multiple of every number of lanes."""
SCREEN_TERMS = 32
"""The terms of the Chebyshev series that screens a Cauchy peak in Ewald's sum."""
SPHERE_TERMS = 14
"""The terms of the power series for hard spheres at small q."""
ORDERS_PER_BLOCK = 8
"""How many orders of diffuse scattering are summed in one pass over the interfaces."""
COST_TEAM = 512
"""The GPU threads that find the cost of one candidate together."""
MIN_THREAD_COST = 1_000_000
"""The least work that is worth a CPU thread. Every cost in this package is a rough count of arithmetic operations."""

COMB_SHAPES = ("box", "cylinder", "ellipsoid", "polyhedron", "gridded", "cone", "zone")
"""These have kernels of their own for the real q of a comb. A cone or a zone must be upright for it."""

_UPRIGHT_SHAPES = ("box", "cylinder", "cone", "zone", "round_ridge", "cosine_ridge", "straight_ridge")
_TILTED_SHAPES = (*COMB_SHAPES, "round_ridge", "cosine_ridge")
_FORMULAS = ("finite_lattice", "infinite_lattice", "radial_paracrystal", "paracrystal", "hard_discs", "hard_spheres")
_FOLDER = Path(__file__).parent / "kernels"


@cache
def _program(name: str, double: bool = True) -> Program:
    return Program(_FOLDER / f"{name}.cu").define(REAL="double" if double else "float")


RAYS = _program("rays").define(COMPLEX_Q=0)
BATCHED_RAYS = _program("batched/grids").define(COMPLEX_Q=0)
WAVES = _program("waves")
COMBS = _program("combs")
CURVES = _program("curves")
ROUGHNESS = _program("roughness")
GRADED_WAVES = _program("graded_waves")


@cache
def roughness_orders(graded: bool) -> Program:
    return _program("roughness_orders").define(BLOCK=ORDERS_PER_BLOCK, GRADED=int(graded))


@cache
def batched_roughness(graded: bool) -> Program:
    return _program("batched/roughness").define(BLOCK=ORDERS_PER_BLOCK, GRADED=int(graded))


@cache
def direct_sum(shape: str, upright: bool, double: bool) -> Program:
    upright = upright and shape in _UPRIGHT_SHAPES
    return _with_form(_program("forms", double), shape).define(UPRIGHT=int(upright))


@cache
def comb_sum(shape: str, double: bool) -> Program:
    return _with_form(_program("comb_forms", double), shape)


def _with_form(program: Program, shape: str) -> Program:
    """Only the programs that read a grid have its sizes, since a program's macros name its tuned sizes."""
    program = program.define(FORM=shape, GAUSS_POINTS=GAUSS_POINTS, COMPLEX_Q=1)
    if shape != "gridded":
        return program
    return program.define(GRID_STEP=str(GRID_STEP), TAPS=GRID_TAPS[("REAL", "double") in program.defines])


@cache
def slices(double: bool) -> Program:
    return _program("slices", double).define(NODES=PANEL_NODES[double], COMPLEX_Q=1)


@cache
def slab_moments(double: bool) -> Program:
    sizes = {"ORDERS": SLAB_ORDERS[double], "PATCH": PATCH, "GAUSS_POINTS": GAUSS_POINTS}
    return _program("slab_moments", double).define(**sizes, COMPLEX_Q=0)


def averages(double: bool) -> Program:
    return _program("averages", double)


def fluid(double: bool) -> Program:
    return _program("fluid", double)


def response(double: bool) -> Program:
    return _program("response", double)


@cache
def costs(double: bool = True) -> Program:
    return _program("costs", double).define(BLOCK_THREADS=COST_TEAM)


@cache
def batched_profiles(double: bool) -> Program:
    return _program("batched/profiles", double).define(VOLUME_LEVELS=VOLUME_LEVELS)


def batched_projection(double: bool) -> Program:
    return _program("batched/projection", double)


@cache
def batched_sections(formula: str, double: bool, has_meshes: bool = False) -> Program:
    program = _program("batched/sections", double).define(HAS_MESHES=int(has_meshes), NODES=PANEL_NODES[False])
    return _with_formula(program, formula)


@cache
def structure_factor(formula: str) -> Program:
    return _with_formula(Program(_FOLDER / "structure_factor" / "structure_factor.cu"), formula)


def _with_formula(program: Program, formula: str) -> Program:
    return program.define(
        FORMULA=formula, STENCIL=STENCIL, GROUP=GROUP, GAUSS_POINTS=GAUSS_POINTS, SCREEN_TERMS=SCREEN_TERMS,
        SPHERE_TERMS=SPHERE_TERMS,
    )  # fmt: skip


def kernels() -> list[Kernels]:
    programs = [
        RAYS,
        BATCHED_RAYS,
        WAVES,
        COMBS,
        CURVES,
        ROUGHNESS,
        GRADED_WAVES,
        *(program(graded) for program in (roughness_orders, batched_roughness) for graded in (False, True)),
        *map(structure_factor, _FORMULAS),
    ]
    for double in (False, True):
        programs += [batched_profiles(double), *(batched_sections(formula, double) for formula in _FORMULAS)]
        programs += [batched_projection(double), *(batched_sections(formula, double, True) for formula in _FORMULAS)]
        programs += [slices(double), slab_moments(double), averages(double), response(double), costs(double)]
        programs += [fluid(double), *(comb_sum(shape, double) for shape in COMB_SHAPES)]
        programs += [direct_sum(shape, True, double) for shape in _UPRIGHT_SHAPES]
        programs += [direct_sum(shape, False, double) for shape in _TILTED_SHAPES]
    return [Kernels(programs)]
