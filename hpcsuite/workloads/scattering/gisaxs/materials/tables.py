"""xraydb's data. Importing xraydb takes longer than an image, so what is needed of it is kept in the kernel cache."""

import json
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend.binary_cache import load_or_build
from hpcsuite.workloads.scattering.gisaxs.materials.settings import Compound

LOWEST_ENERGY, HIGHEST_ENERGY = 0.03, 900.0  # keV; lower down, free atoms are no model of a solid

_LAYOUT = "x-ray tables 1"
_HEAVIEST = 92  # Chantler's tables end at uranium


@dataclass(frozen=True)
class Element:
    """The forward scattering factor is f1 + i f2, in electrons."""

    name: str
    molar_mass: float
    density: float
    log_energies: NDArray[np.float64]
    """Natural logarithms of keV, ascending."""
    f1: NDArray[np.float64]
    log_f2: NDArray[np.float64]


@dataclass(frozen=True)
class Tables:
    elements: dict[str, Element]
    """By symbol."""
    materials: dict[str, Compound]
    """By name, in lower case."""


@cache
def tables() -> Tables:
    from importlib.metadata import version

    return load_or_build([_LAYOUT, version("xraydb")], ".xray", _extract, _load)


def _extract(path: Path) -> None:
    """Writes a line of JSON, and then every element's columns as one array [3, points]."""
    with warnings.catch_warnings():  # the import changes the filters
        import xraydb

    elements, columns = [], []
    for number in range(1, _HEAVIEST + 1):
        symbol = xraydb.atomic_symbol(number)
        energies = xraydb.chantler_energies(symbol, emin=1000 * LOWEST_ENERGY)
        f1, f2 = xraydb.f1_chantler(symbol, energies), xraydb.f2_chantler(symbol, energies)
        columns.append([np.log(energies / 1000), number + f1, np.log(f2)])
        facts = [xraydb.atomic_name(number), xraydb.atomic_mass(number), xraydb.atomic_density(number)]
        elements.append([symbol, len(energies), *facts])
    # Not xraydb.get_materials(), which adds the user's own file: a job must mean the same for everyone.
    lines = Path(xraydb.__file__).with_name("materials.dat").read_text(encoding="utf-8").splitlines()
    rows = [line.split("|") for line in lines if line.count("|") == 3 and not line.lstrip().startswith("#")]
    materials = [[name.strip().lower(), formula.replace(" ", ""), float(density)] for name, density, _, formula in rows]
    with path.open("wb") as file:
        file.write(json.dumps([elements, materials]).encode() + b"\n")
        np.save(file, np.concatenate(columns, axis=1))


def _load(path: Path) -> Tables:
    with path.open("rb") as file:
        elements, materials = json.loads(file.readline())
        columns = np.load(file)
    parts = np.split(columns, np.cumsum([points for _, points, *_ in elements]), axis=1)
    return Tables(
        {symbol: Element(*facts, *part) for (symbol, _, *facts), part in zip(elements, parts, strict=False)},
        {name: Compound(formula=formula, density=density) for name, formula, density in materials},
    )
