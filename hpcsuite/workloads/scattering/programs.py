"""The scattering kernels, and the constants that they share with the Python around them."""

from pathlib import Path

from hpcsuite.backend import Program

CLUSTER = 256
GRID_ROWS = 4
TABLE_HEAD = 3
FORMS = ("box", "ellipsoid", "cylinder", "cone")


def _program(name: str, double: bool = True, complex_q: bool = False) -> Program:
    return Program(Path(__file__).parent / "kernels" / f"{name}.cu").define(
        REAL="double" if double else "float",
        COMPLEX_Q=int(complex_q),
        Q_TYPE="Complex<double>" if complex_q else "double",
    )


def surface_sum(double: bool, exact: bool, near_origin: bool = False, complex_q: bool = False) -> Program:
    program = _program("surface_sum", double, complex_q)
    return program.define(CLUSTER=CLUSTER, EXACT=int(exact), NEAR_ORIGIN=int(near_origin))


def centroid_grid(double: bool) -> Program:
    program = _program("centroid_grid", double).define(RESIDENT_BLOCKS=2 if double else 3)
    return program.define(CLUSTER=CLUSTER, EXACT=0).tunable(ROWS=(GRID_ROWS, 2, 8), COLUMNS=(8, 2, 4, 16))


def closed_form(form: str, complex_q: bool = False) -> Program:
    return _program("closed_forms", complex_q=complex_q).define(FORM=form)


def grid(double: bool) -> Program:
    return _program("grid", double)


def interpolation(double: bool) -> Program:
    return _program("interpolation", double).define(TABLE_HEAD=TABLE_HEAD).tunable(ROWS=(4, 2, 8), VECTORS=(2, 1))


def all_programs() -> list[Program]:
    both = (False, True)
    sums = [(False, False), (True, False), (True, True)]  # the sum near the origin is always in double
    return [
        *(make(double) for make in (centroid_grid, grid, interpolation) for double in both),
        *(surface_sum(double, exact, near, complex_q) for double, near in sums for exact in both for complex_q in both),
        *(closed_form(form, complex_q) for form in FORMS for complex_q in both),
    ]
