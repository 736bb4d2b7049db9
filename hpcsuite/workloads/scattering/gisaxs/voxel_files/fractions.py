"""Stored values to the fraction of each voxel that is material, without ever holding all the stored values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.voxel_files.stack import Stack

_MASK_LEVELS = (1, 255, 65535)
_ROUNDING = 1e-6  # interpolation leaves fractions this far outside 0 to 1


def material_fractions(stack: Stack, threshold: float | None, label: int | None) -> NDArray[Any]:
    volume: NDArray[Any] = np.zeros(stack.shape, np.uint8)
    low, high = math.inf, -math.inf
    levels: set[float] = set()  # of the planes that hold 0 and one other value; NaN for any other plane
    for index, plane in enumerate(stack.planes):
        plane_low, plane_high = _range(stack, index, plane)
        low, high = min(low, plane_low), max(high, plane_high)
        if threshold is not None:
            with np.errstate(over="ignore"):  # it is rounded to the plane's type, as the values were
                fractions = plane >= threshold
        elif label is not None:
            fractions = plane == label
        elif _are_fractions(low, high) and plane.dtype.kind == "f":
            fractions = plane.astype(np.float32).clip(0, 1)
            if not (is_binary := _is_mask(fractions, 1)):
                volume = _as_floats(volume, index, stack.transposed)
            if plane_high > 0:
                levels.add(1 if is_binary else math.nan)
        else:
            fractions = plane != 0
            if fractions.any():
                levels.add(plane_high if _is_mask(plane, plane_high) else math.nan)
        (volume.T if stack.transposed else volume)[index] = fractions

    found = f"has values from {low:.7g} to {high:.7g}" if low < high else f"has only the value {low:.7g}"
    is_mask = len(levels) == 1 and levels.pop() in _MASK_LEVELS
    if threshold is None and label is None and not (is_mask or _are_fractions(low, high)):
        raise InputError(
            f"{stack.place}: {found}, which are not fractions from 0 to 1. "
            "Give threshold (values at or above it are material) or label (voxels of this value are)"
        )
    if not volume.any():
        rule = f" with threshold {threshold:g}" if threshold is not None else ""
        rule += f" with label {label}" if label is not None else ""
        raise InputError(f"{stack.place}: {found}, so no voxel is material{rule}")
    return volume


def _range(stack: Stack, index: int, plane: NDArray[Any]) -> tuple[float, float]:
    low, high = float(plane.min()), float(plane.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        row, column = np.unravel_index(np.isfinite(plane).argmin(), plane.shape)
        z, x = (column, index) if stack.transposed else (index, column)
        value = "NaN" if np.isnan(plane[row, column]) else "infinite"
        raise InputError(f"{stack.place}: the voxel at slice {z}, row {row}, column {x} is {value}")
    return low, high


def _are_fractions(low: float, high: float) -> bool:
    return low >= -_ROUNDING and high <= 1 + _ROUNDING


def _is_mask(plane: NDArray[Any], level: float) -> bool:
    return bool(((plane == 0) | (plane == level)).all())


def _as_floats(volume: NDArray[Any], planes_done: int, transposed: bool) -> NDArray[Any]:
    if volume.dtype == np.float32:
        return volume
    floats = np.zeros(volume.shape, np.float32)
    done = np.s_[..., :planes_done] if transposed else np.s_[:planes_done]
    floats[done] = volume[done]
    return floats
