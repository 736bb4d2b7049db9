"""Cuts a scan's images into units: runs of whole frames, or tiles of one."""

import math
from dataclasses import dataclass

from hpcsuite.workloads.balance import MOST_UNITS, balanced_units
from hpcsuite.workloads.contract import LARGEST_PIECE
from hpcsuite.workloads.scattering.gisaxs.model import Model
from hpcsuite.workloads.scattering.gisaxs.panels import SlicedPart
from hpcsuite.workloads.tiling import even_size

# In rough arithmetic operations, by whether there is a GPU. A small job has a few small units, a large one many.
_SMALLEST_UNIT = {False: 1e6, True: 1e11}
_LARGEST_UNIT = {False: 2e11, True: 2e12}
_LEAST_TILE = {False: 256, True: 1 << 15}
_WORK_OF_A_CORE_SECOND = 1e10
_FRAME_COST = 1e6


@dataclass(frozen=True, kw_only=True)
class Plan:
    tile: tuple[int, ...]
    """Frames, rows and columns; for a specular curve, wavelengths and angles."""


def image_plan(model: Model, on_gpu: bool, cores: int) -> Plan:
    rows, columns = model.pixels.shape
    total = len(model.scan) * rows * columns
    work = (total * model.cost + len(model.scan) * _FRAME_COST) * model.scan.divergence.count
    units = min(max(1.0, math.cbrt(work / _SMALLEST_UNIT[on_gpu]), work / _LARGEST_UNIT[on_gpu]), MOST_UNITS)
    units = max(units, balanced_units(work / _WORK_OF_A_CORE_SECOND, 0 if on_gpu else cores))
    # A tile's halo is computed again by its neighbours.
    least_rows, least_columns = (
        min(side, 16 * edge + 1) for side, edge in zip((rows, columns), model.response.halo, strict=True)
    )
    pixels = min(max(math.ceil(total / int(units)), _LEAST_TILE[on_gpu]), LARGEST_PIECE // 8)
    if pixels >= rows * columns:
        return Plan(tile=(pixels // (rows * columns), rows, columns))
    if any(isinstance(source, SlicedPart) for ensemble in model.ensembles for source in ensemble.sources):
        # Upright strips need different panels, so that no two ranks compute the same tables.
        width = max(least_columns, 16, pixels // rows)
        return Plan(tile=(1, even_size(rows, max(least_rows, pixels // width)), even_size(columns, width)))
    height = max(least_rows, pixels // columns)
    return Plan(tile=(1, even_size(rows, height), even_size(columns, max(least_columns, pixels // height))))
