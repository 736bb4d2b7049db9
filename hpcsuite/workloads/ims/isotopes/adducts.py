"""The forms in which a neutral molecule M shows as an ion, and their codes in the column `adduct`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.ims.axes import Floats
from hpcsuite.workloads.ims.programs import MAX_CHARGE

PROTON = 1.00727647  # in daltons, like the masses below, which allow for the electron
ISOTOPE_SPACING = 1.00335  # carbon-13 less carbon-12
_AMMONIA = 17.02654908


class Adduct(NamedTuple):
    """The ion's mass is `molecules` times that of M, plus `added`."""

    name: str
    added: float
    charge: int = 1
    molecules: int = 1
    may_lead: bool = False  # a group without a protonated or deprotonated ion; these come first
    is_ambiguous: bool = False  # with [M+H]+, it gives the same pair of m/z as another adduct does


def _charge_states(sign: int) -> list[Adduct]:
    symbol = "+" if sign > 0 else "-"
    higher = [Adduct(f"[M{symbol}{z}H]{z}{symbol}", sign * z * PROTON, z) for z in range(2, MAX_CHARGE + 1)]
    return [Adduct(f"[M{symbol}H]{symbol}", sign * PROTON), *higher]


_POSITIVE = [
    *_charge_states(1),
    Adduct("[M+NH4]+", PROTON + _AMMONIA, may_lead=True, is_ambiguous=True),
    Adduct("[M+Na]+", 22.98922070, may_lead=True),
    Adduct("[M+K]+", 38.96315791),
    Adduct("[M+H-H2O]+", PROTON - 18.01056468),
    Adduct("[2M+H]+", PROTON, molecules=2),
    Adduct("[M+H-NH3]+", PROTON - _AMMONIA, is_ambiguous=True),
]
_NEGATIVE = [
    *_charge_states(-1),
    Adduct("[M+Cl]-", 34.96940126, may_lead=True),
    Adduct("[M+HCOO]-", 44.99820285),
    Adduct("[M+CH3COO]-", 59.01385292),
    Adduct("[2M-H]-", -PROTON, molecules=2),
]
# The lighter and the heavier of two ions that differ by ammonia, if nothing shows which is protonated.
_UNDECIDED = [Adduct("[M+H]+ or [M+H-NH3]+", PROTON), Adduct("[M+H]+ or [M+NH4]+", PROTON)]
ADDUCTS = [Adduct("", 0.0), *_POSITIVE, *_NEGATIVE, *_UNDECIDED]  # by code; any other feature in no group has 0
FIRST_UNDECIDED = len(ADDUCTS) - len(_UNDECIDED)


def adduct_table(is_negative: bool) -> Floats:
    """Lays out the adducts of one polarity for `Adducts` in kernels/adducts.h."""
    adducts = _NEGATIVE if is_negative else _POSITIVE
    rows = [(*each[1:], ADDUCTS.index(each)) for each in adducts]
    return np.array([len(rows), *np.ravel(rows)], np.float64)


def is_grouped(codes: NDArray[Any]) -> NDArray[np.bool_]:
    return (codes > 0) & (codes < FIRST_UNDECIDED)


def molecules_of(codes: NDArray[Any]) -> NDArray[Any]:
    return np.take([each.molecules for each in ADDUCTS], codes)
