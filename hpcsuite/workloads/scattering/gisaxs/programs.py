"""The kernels of GISAXS images."""

from pathlib import Path

from hpcsuite.backend import Program


def kernel_file(name: str, double: bool = True) -> Program:
    return Program(Path(__file__).parent / "kernels" / f"{name}.cu").define(REAL="double" if double else "float")
