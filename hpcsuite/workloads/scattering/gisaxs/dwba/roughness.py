"""The differential cross-section per unit area of rough interfaces."""

import hashlib
import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Program
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Indices
from hpcsuite.workloads.scattering.gisaxs.dwba.graded_waves import MeanProfile, order_weights
from hpcsuite.workloads.scattering.gisaxs.dwba.height_spectra import FIRST_LOG_Q, LOG_Q_STEP
from hpcsuite.workloads.scattering.gisaxs.dwba.roughness_orders import order_tables
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import OpticalStack
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import QBounds, Rays
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Diffuse
from hpcsuite.workloads.scattering.workspace import Workspace

_ROUGH_SIDE_COST = 700
_MEMBER_COST, _NODE_COST, _SUM_COST = 900, 40, 300  # for each block of orders
_MIN_ROUGH_THREAD_COST = 200_000


class RoughInterface(NamedTuple):
    """`above` and `below` are slots in the table of waves. An outermost layer has the thickness 0."""

    z: float
    sigma: float
    diffuse: Diffuse
    above: int
    below: int
    thickness_above: float
    thickness_below: float

    def shares_side(self, lower: "RoughInterface") -> bool:
        """Whether both reach equally far into the same layer, so that one set of integrals serves both."""
        return self.below == lower.above and self.sigma == lower.sigma

    def decay(self, lower: "RoughInterface | None") -> float:
        """-ln of the correlation coefficient with the next rough interface below."""
        depth = self.diffuse.vertical_correlation
        return (self.z - lower.z) / depth if lower and depth else math.inf

    def common_fields(self) -> tuple[float, ...]:
        """Those that an interface begins with in both kernels."""
        return self.above, self.below, self.thickness_above, self.thickness_below, self.sigma

    def first_order_fields(self, lower: "RoughInterface | None") -> tuple[float, ...]:
        """Those of the Interface in kernels/roughness.cu, given the next rough interface below."""
        hurst = self.diffuse.hurst
        length = self.diffuse.lateral_correlation
        decay = self.decay(lower)
        spectrum = hurst, length, self.sigma * length * math.sqrt(4 * math.pi * hurst)
        copying = math.exp(-decay), -math.expm1(-2 * decay), bool(lower and self.shares_side(lower))
        return *self.common_fields(), *spectrum, *copying


class RoughnessCrossSection:
    """Diffuse scattering: to all orders in the correlation of the heights, or to the first if the job says so."""

    def __init__(self, interfaces: Sequence[RoughInterface], bounds: QBounds, profile: MeanProfile | None) -> None:
        """The interfaces are listed from the top. With a `profile`, they scatter its waves and not the layers'."""
        self.profile = profile
        rough = [interface for interface in interfaces if interface.sigma > 0]
        neighbours = list(zip_longest(rough, rough[1:]))
        self._arrays: dict[str, NDArray[Any]] = {}
        self._numbers: dict[str, Any] = {}
        self.cost = 0.0
        if rough and rough[0].diffuse.first_order:
            self._program, self._kernel = programs.ROUGHNESS, "add_roughness"
            self._arrays = {"table": np.array([upper.first_order_fields(lower) for upper, lower in neighbours], float)}
            self._numbers = {"count": len(rough)}
            sides = 2 * len(rough) - sum(upper.shares_side(lower) for upper, lower in pairwise(rough))
            self.cost = float(_ROUGH_SIDE_COST * sides)
        elif rough:
            self._program, self._kernel = programs.roughness_orders(bool(profile)), "add_orders"
            fields = np.array([interface.common_fields() for interface in rough], float)
            decays = np.array([upper.decay(lower) for upper, lower in neighbours])
            max_phase = max(interface.sigma for interface in rough) * bounds.z
            tables = order_tables(fields, decays, [each.diffuse for each in rough], max_phase, bounds.in_plane)
            nodes = profile.nodes if profile else np.zeros((1, 1), np.int32)
            weights = order_weights(tables.blocks, profile.node_count) if profile else np.zeros(1)
            self._arrays = tables._asdict() | {"nodes": nodes, "weights": weights}
            self._numbers = {
                "sum_count": len(tables.sums),
                "block_count": len(tables.blocks),
                "columns": tables.spectra.shape[2],
                "first_log_q": FIRST_LOG_Q,
                "log_q_step": LOG_Q_STEP,
                "edge_count": profile.edge_count if profile else 0,
                "node_count": profile.node_count if profile else 0,
            }
            member_cost = _NODE_COST * profile.node_count if profile else _MEMBER_COST
            self.cost = float(len(tables.blocks) * (member_cost * len(tables.members) + _SUM_COST * len(tables.sums)))
            self.cost += profile.cost if profile else 0
        self._digests = {name: hashlib.sha256(array.tobytes()).digest() for name, array in self._arrays.items()}

    def programs(self) -> list[Program]:
        return [self._program, *([programs.GRADED_WAVES] if self.profile else [])] if self._arrays else []

    def add(self, workspace: Workspace, rays: Rays, waves: Array, graded: Array, slds: Array, total: Array) -> None:
        """Adds to `total`, float64 [pitch]. `slds` has each slot's scattering length density.

        `graded` are the waves of the profile, or None without one.
        """
        if not self._arrays:
            return
        backend = workspace.backend
        arrays = {
            name: workspace.cache.get(("roughness", name, self._digests[name]), partial(backend.upload, array))
            for name, array in self._arrays.items()
        }
        if "nodes" in arrays:
            arrays["values"] = graded if self.profile else waves  # the latter only stands in
        backend.module(self._program).launch(
            self._kernel, ceil_div(rays.count, backend.lanes(np.float64)), q=rays.q, pitch=rays.pitch, waves=waves,
            slds=slds, total=total, grain=math.ceil(_MIN_ROUGH_THREAD_COST / self.cost), **arrays, **self._numbers,
        )  # fmt: skip


def rough_interfaces(optics: OpticalStack, rough: Indices) -> list[RoughInterface]:
    stack = optics.stack
    thicknesses = np.subtract(*stack.wave_bounds)
    columns = [stack.heights[rough], stack.roughness[rough], stack.diffuse[rough]]
    columns += [optics.slots[rough], optics.slots[rough + 1], thicknesses[rough], thicknesses[rough + 1]]
    return list(map(RoughInterface, *(column.tolist() for column in columns)))
