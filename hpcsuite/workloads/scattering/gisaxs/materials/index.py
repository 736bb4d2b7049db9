"""The refractive index n = 1 - delta + i beta of a material."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.materials.formulas import count_atoms
from hpcsuite.workloads.scattering.gisaxs.materials.names import compound_named
from hpcsuite.workloads.scattering.gisaxs.materials.settings import Compound, Material, OpticalConstants
from hpcsuite.workloads.scattering.gisaxs.materials.tables import HIGHEST_ENERGY, LOWEST_ENERGY, Element, tables

HC = 1.2398419843320026
"""Photon energy times wavelength, in keV nm."""

_ELECTRON_RADIUS = 2.8179403205e-6  # nm
_AVOGADRO = 6.02214076e23
_CM3_PER_NM3 = 1e-21
_DEUTERIUM_MASS = 2.0141


def susceptibilities(material: Material, wavelengths: NDArray[np.float64]) -> NDArray[np.complex128]:
    """n^2 - 1 at each wavelength, in nm. The key of a `SettingError` is relative to the material."""
    if isinstance(material, OpticalConstants):
        excess = np.full(np.shape(wavelengths), complex(-material.delta, material.beta))
    elif isinstance(material, str) and material.strip().casefold() == "vacuum":
        excess = np.zeros(np.shape(wavelengths), np.complex128)
    else:
        excess = _tabulated_excess(material, np.asarray(wavelengths, np.float64))
    return np.asarray(excess * (2 + excess), np.complex128)


def _tabulated_excess(material: str | Compound, wavelengths: NDArray[np.float64]) -> NDArray[np.complex128]:
    """n - 1."""
    atoms = _atoms_per_nm3(material)
    energies = HC / wavelengths
    # The slack lets a limit itself pass, after its round trip through the wavelength.
    outside = ~((energies >= LOWEST_ENERGY * (1 - 1e-12)) & (energies <= HIGHEST_ENERGY * (1 + 1e-12)))
    if outside.any():
        energy = energies[outside][0]
        raise SettingError(
            "",
            f"is tabulated from {LOWEST_ENERGY:g} to {HIGHEST_ENERGY:g} keV, but the beam has {energy:.6g} keV "
            f"({HC / energy:.6g} nm); give delta and beta",
        )
    log_energies = np.log(energies)
    f1 = sum(amount * np.interp(log_energies, each.log_energies, each.f1) for each, amount in atoms)
    f2 = sum(amount * np.exp(np.interp(log_energies, each.log_energies, each.log_f2)) for each, amount in atoms)
    return np.asarray(_ELECTRON_RADIUS / (2 * math.pi) * wavelengths**2 * (1j * f2 - f1))


@lru_cache(maxsize=1024)
def _atoms_per_nm3(material: str | Compound) -> list[tuple[Element, float]]:
    compound = compound_named(material) if isinstance(material, str) else material
    elements = tables().elements | {"D": tables().elements["H"]}
    masses = {symbol: element.molar_mass for symbol, element in elements.items()} | {"D": _DEUTERIUM_MASS}
    counts = count_atoms(compound.formula, elements)
    molar_mass = sum(count * masses[symbol] for symbol, count in counts.items())
    formula_units = compound.density * _CM3_PER_NM3 * _AVOGADRO / molar_mass
    return [(elements[symbol], count * formula_units) for symbol, count in counts.items()]
