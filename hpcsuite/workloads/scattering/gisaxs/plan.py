"""Divides a simulation's images, or a fit's candidates, into units."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hpcsuite.framework.stage import MAX_TILE_BYTES
from hpcsuite.framework.tiling import MAX_UNITS, balanced_units, ceil_div, even_size
from hpcsuite.framework.workload import Resources

if TYPE_CHECKING:
    from hpcsuite.workloads.scattering.gisaxs.dwba.model import Model

# Costs are rough counts of arithmetic operations. The keys of these tables say whether there is a GPU.
_MIN_UNIT_COST = {False: 1e6, True: 1e11}  # below this, the overhead of a unit would show
_MAX_UNIT_COST = {False: 2e11, True: 2e12}  # above this, checkpoints would be rare
_MIN_TILE_PIXELS = {False: 256, True: 1 << 15}
_FIT_UNIT_COST = {False: 2e9, True: 2e11}  # for each core of a CPU; a generation of less is not worth spreading
_MIN_FIT_UNIT_COST = 4e8  # likewise; it outweighs the host's work for a batch
_COST_PER_CORE_SECOND = 1e10
_FRAME_COST = 1e6
_MIN_SIDE_PER_HALO = 16  # neighbouring tiles compute the halo again, so it should be a small part of a tile
_MIN_STRIP_WIDTH = 16
_CORES_PER_TEAM = 16
_CANDIDATES_PER_CORE = 8
_MAX_CANDIDATES_PER_UNIT = 4096
_UNITS_AHEAD = 16


@dataclass(frozen=True, kw_only=True)
class Plan:
    tile: tuple[int, ...]  # frames, rows and columns; for a reflectivity curve, wavelengths and angles


@dataclass(frozen=True, kw_only=True)
class FitPlan:
    candidates_per_unit: int
    on_gpu: bool = False
    team: int = 1  # how many ranks like this one a generation's units are cut for
    least_per_unit: int = 1
    run_ahead: int = 0  # the candidates that a unit may take, if it has its generations to itself
    attempts_together: int = 1

    def unit_sizes(self, count: int) -> list[int]:
        """Cuts candidates into units. For a team they shrink, so that it ends together (Hummel's factoring)."""
        if self.team == 1 or count <= self.candidates_per_unit:
            return _even_sizes(count, ceil_div(count, self.candidates_per_unit))
        sizes: list[int] = []
        least = min(self.least_per_unit, self.candidates_per_unit)
        while count >= 2 * least * self.team or count > self.candidates_per_unit * self.team:
            size = min(max(least, ceil_div(2 * count, 3 * self.team)), self.candidates_per_unit)
            sizes += [size] * self.team
            count -= size * self.team
        # The last round takes all the rest, since a few more units would keep the whole team waiting.
        units = max(min(count // least, self.team), ceil_div(count, self.candidates_per_unit))
        return sorted(sizes + _even_sizes(count, units), reverse=True)


def _even_sizes(count: int, units: int) -> list[int]:
    return [count // units + (unit < count % units) for unit in range(units)]


def image_plan(model: "Model", rays_per_pixel: float, resources: Resources) -> Plan:
    """A unit is a run of whole frames, or a tile of one. A small job has a few small units, and a large job many."""
    on_gpu = resources.on_gpu
    rows, columns = model.pixels.shape
    total = len(model.scan) * rows * columns
    cost = total * model.cost * rays_per_pixel + len(model.scan) * _FRAME_COST * model.scan.divergence.usual_count
    units = min(max(1.0, math.cbrt(cost / _MIN_UNIT_COST[on_gpu]), cost / _MAX_UNIT_COST[on_gpu]), MAX_UNITS)
    units = max(units, balanced_units(cost / _COST_PER_CORE_SECOND, 0 if on_gpu else resources.cores))
    pixels = min(max(math.ceil(total / int(units)), _MIN_TILE_PIXELS[on_gpu]), MAX_TILE_BYTES // 8)
    if pixels >= rows * columns:
        return Plan(tile=(pixels // (rows * columns), rows, columns))

    min_rows = min(rows, _MIN_SIDE_PER_HALO * model.response.halo[0] + 1)
    min_columns = min(columns, _MIN_SIDE_PER_HALO * model.response.halo[1] + 1)
    if model.has_slices:
        # Vertical strips need different panels, so that no two ranks compute the same tables.
        width = max(min_columns, _MIN_STRIP_WIDTH, pixels // rows)
        return Plan(tile=(1, even_size(rows, max(min_rows, pixels // width)), even_size(columns, width)))
    height = max(min_rows, pixels // columns)
    return Plan(tile=(1, even_size(rows, height), even_size(columns, max(min_columns, pixels // height))))


def fit_plan(candidate_cost: float, is_batched: bool, resources: Resources) -> FitPlan:
    """Models that are not batched are built one by one on the host, which ranks that share a GPU can do together."""
    cores = min(resources.cores or _CORES_PER_TEAM, _CORES_PER_TEAM)
    team = _CORES_PER_TEAM // cores
    if not is_batched:
        candidates = _CANDIDATES_PER_CORE * (1 if resources.on_gpu else cores)
    elif resources.on_gpu:
        candidates = max(_CANDIDATES_PER_CORE, int(_FIT_UNIT_COST[True] / candidate_cost))
        team = 1
    else:
        candidates = cores * max(_CANDIDATES_PER_CORE, int(_FIT_UNIT_COST[False] / candidate_cost))
    longest = max(1, int(_MAX_UNIT_COST[resources.on_gpu] / candidate_cost))
    candidates = min(candidates, longest, _MAX_CANDIDATES_PER_UNIT)
    return FitPlan(
        candidates_per_unit=candidates,
        on_gpu=resources.on_gpu,
        team=team,
        least_per_unit=max(1, int(cores * _MIN_FIT_UNIT_COST / candidate_cost)) if is_batched else 1,
        run_ahead=min(_UNITS_AHEAD * candidates, longest),
        attempts_together=2,
    )
