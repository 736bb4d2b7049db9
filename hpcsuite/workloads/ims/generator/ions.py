"""The ions of a generated run."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpcsuite.workloads.ims.generator.design import FRAME_SECONDS, Design

ION = np.dtype(
    [
        *((name, "f8") for name in ("time", "mz", "drift", "height", "time_fwhm", "mz_fwhm", "drift_fwhm")),
        *((name, "i4") for name in ("charge", "envelope", "is_background")),
    ]
)
"""A place is the peak's mode, and the height the mean count there. A background ion is infinitely wide in time."""

CLOSEST_ISOMERS = 1.2
"""In FWHM. Half of the isomer pairs are just so far apart, and equally high."""
_FARTHEST_ISOMERS, _SHARE_WITH_ISOMER = 4.0, 0.05
_HIGHEST, _HEIGHT_EXPONENT, _HIGHEST_BACKGROUND = 1e5, 1.1, 100.0
_CHARGE_SHARES = (0.35, 0.35, 0.2, 0.1)
_ISOTOPES, _ISOTOPE_STEP = 16, 1.003355
_MASS_PER_HEAVY_ATOM = 1800.0  # of averagine
_MARGIN = 2.0  # in FWHM from the ends of an axis, so that every peak is whole
_ENVELOPES_AT_ONCE = 4096


def place_ions(
    design: Design, *, time: ArrayLike, mz: ArrayLike, height: ArrayLike, **others: ArrayLike
) -> NDArray[Any]:
    """Ions at these cells, with the design's widths. `others` sets further fields of ION, such as the drift."""
    given = {"time": time, "mz": mz, "height": height, **others}
    ions = np.zeros(np.broadcast(*given.values()).size, ION)
    ions["time_fwhm"], ions["mz_fwhm"], ions["drift_fwhm"] = design.time_fwhm, design.mz_fwhm_at(mz), design.drift_fwhm
    ions["envelope"] = -1
    for name, values in given.items():
        ions[name] = values
    ions["time_fwhm"][ions["is_background"] != 0] = np.inf
    if not design.drifts:
        ions["drift"] = 0
    return ions


def draw_ions(design: Design) -> NDArray[Any]:
    """In cells. Envelope after envelope, and then the background."""
    random = np.random.default_rng(design.seed)
    background, parts, count = _background(design, random), [np.empty(0, ION)], 0
    while count < design.ion_count:
        parts.append(_envelopes(design, random, first_number=int(parts[-1]["envelope"][-1]) + 1 if count else 0))
        count += len(parts[-1])
    parts[-1] = parts[-1][: len(parts[-1]) - (count - design.ion_count)]
    return np.concatenate([*parts, background])


def in_physical_units(design: Design, ions: NDArray[Any]) -> NDArray[Any]:
    """Seconds, m/z and milliseconds."""
    truth = ions.copy()
    truth["time"] *= FRAME_SECONDS
    truth["time_fwhm"] *= FRAME_SECONDS
    for name, axis in (("mz", design.mz), ("drift", design.drift)):
        truth[name] = axis.value_at(ions[name]) if axis else 0
        truth[f"{name}_fwhm"] *= axis.step_at(ions[name]) if axis else 0
    return truth


def _inner(cells: int, fwhm: float) -> tuple[float, float]:
    last = max(cells - 1, 0)
    margin = min(_MARGIN * fwhm, last / 4)
    return margin, last - margin


def _background(design: Design, random: np.random.Generator) -> NDArray[Any]:
    count = design.background_count
    return place_ions(
        design,
        time=0,
        mz=random.uniform(*_inner(design.masses, max(design.mz_fwhm)), count),
        drift=random.uniform(*_inner(design.drifts, design.drift_fwhm), count),
        height=_HIGHEST_BACKGROUND ** random.random(count),
        is_background=1,
    )


def _envelopes(design: Design, random: np.random.Generator, first_number: int) -> NDArray[Any]:
    compounds = _compounds(design, random)
    if design.drifts:
        compounds = _with_isomers(design, random, compounds)
    first_mz, charge, isotope = design.mz.value_at(compounds["mz"]), compounds["charge"], np.arange(_ISOTOPES)
    heavy_atoms = first_mz * charge / _MASS_PER_HEAVY_ATOM
    ratios = heavy_atoms[:, None] ** isotope / [math.factorial(k) for k in isotope]
    heights = compounds["height"][:, None] * (ratios / ratios.max(axis=1, keepdims=True))
    compound, isotope = np.nonzero(heights >= 1)
    ions = compounds[compound]
    ions["height"] = heights[compound, isotope]
    ions["mz"] = design.mz.cell_of(first_mz[compound] + isotope * _ISOTOPE_STEP / charge[compound])
    ions["mz_fwhm"] = design.mz_fwhm_at(ions["mz"])
    inside = ions["mz"] <= _inner(design.masses, max(design.mz_fwhm))[1] + 1e-6
    ions, compound = ions[inside], compound[inside]
    ions["envelope"] = first_number + np.unique(compound, return_inverse=True)[1]
    return np.asarray(ions)


def _compounds(design: Design, random: np.random.Generator) -> NDArray[Any]:
    """Each at its lightest isotope, with the height of its highest."""
    count = _ENVELOPES_AT_ONCE
    mz_share, charge = random.random(count), 1 + random.choice(len(_CHARGE_SHARES), count, p=_CHARGE_SHARES)
    # Heavy ions drift longer and highly charged ones less. The logistic curve spreads the sum about evenly.
    slowness = 3 * (mz_share - 0.5) - 0.5 * (charge - 2) + 1.4 * random.standard_normal(count)
    return place_ions(
        design,
        time=random.uniform(*_inner(design.frames, design.time_fwhm), count),
        mz=np.interp(mz_share, (0, 1), _inner(design.masses, max(design.mz_fwhm))),
        drift=np.interp(1 / (1 + np.exp(-slowness)), (0, 1), _inner(design.drifts, design.drift_fwhm)),
        height=random.uniform(_HIGHEST**-_HEIGHT_EXPONENT, 1, count) ** (-1 / _HEIGHT_EXPONENT),
        charge=charge,
    )


def _with_isomers(design: Design, random: np.random.Generator, compounds: NDArray[Any]) -> NDArray[Any]:
    originals = np.flatnonzero(random.random(len(compounds)) < _SHARE_WITH_ISOMER)
    twins, count = compounds[originals], len(originals)
    is_equal = random.random(count) < 0.5
    gaps = np.where(is_equal, CLOSEST_ISOMERS, random.uniform(CLOSEST_ISOMERS, _FARTHEST_ISOMERS, count))
    lowest, highest = _inner(design.drifts, design.drift_fwhm)
    twins["drift"] += np.where(twins["drift"] < (lowest + highest) / 2, gaps, -gaps) * design.drift_fwhm
    twins["height"] *= np.where(is_equal, 1, random.uniform(0.2, 1, count))
    inside = (lowest <= twins["drift"]) & (twins["drift"] <= highest)
    return np.insert(compounds, originals[inside] + 1, twins[inside])
