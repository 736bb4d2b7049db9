"""The differential cross-section per unit area of a fluid of hard spheres; see kernels/fluid.cu.

Each term t of the DWBA has its own q_t, and so its own structure factor S_t. A particle v scatters together with the
disturbance that it makes in the density of the others, which are mean particles. With r_v the height of its centre,

    I = < |A_v + sum over t of (sqrt(S_t) - 1) M_t exp(i q_t r_v)|^2 >,  where M_t = <A_t exp(-i q_t r)>.

The products of unlike terms cancel over the heights of a thick film, which leaves <|A_t|^2> + |M_t|^2 (S_t - 1) for
each. In any profile, the part of a wave psi that runs up or down is (psi +- psi' / (i kz)) / 2, with the kz of the
fluid's mean medium. So the terms follow from the amplitudes in the waves and in their slopes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcsuite.backend import Array, Program
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats, under_key
from hpcsuite.workloads.scattering.gisaxs.dwba.strategy import AmplitudeSum
from hpcsuite.workloads.scattering.gisaxs.dwba.structure_factor import (
    CorrelationRange,
    StructureFactor,
    correlation_range,
)
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import SLOT_BYTES, BlockState, OpticalStack, Slopes
from hpcsuite.workloads.scattering.gisaxs.sample.order import PercusYevick
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Population

_SLOPES = (Slopes(True, True), Slopes(True, False), Slopes(False, True))  # in the order of the kernel's parts
_CARRIED_ROWS = 28
_OTHER_ROWS = 10  # kz, the two q and their S


class FluidCrossSection:
    """It is used as a ParticleCrossSection is."""

    def __init__(
        self, population: Population, sums: Sequence[AmplitudeSum], max_q: float, optics: OpticalStack
    ) -> None:
        assert isinstance(population.order, PercusYevick) and population.rises is not None
        self.sums = sums
        self.variants = np.stack([population.weights, population.rises, population.closings()], 1)
        self._order = population.order
        self._density = population.density
        self._medium = _medium_of(population, optics)
        with under_key(f"{population.key}.order"):
            self._factor = StructureFactor(population.order, max_q)

        # Opposite terms share their S, and only a rise tells them apart.
        reflects = optics.reflects and len(optics.stack) > 1
        self._slopes = _SLOPES[: 3 if population.rises.any() else 1] if reflects else ()
        count = len(self._slopes)
        self.cost = (1 + count) * sum(each.cost for each in sums) + count * optics.cost + 2 * self._factor.cost
        self.ray_bytes = 8 * (_CARRIED_ROWS + _OTHER_ROWS) + count * (SLOT_BYTES * optics.slot_count + 16)

    def correlation_range(self, min_q: Floats) -> CorrelationRange:
        return correlation_range(self._order, min_q)

    def programs(self, double: bool) -> list[Program]:
        of_sums = [program for each in self.sums for program in each.programs(double)]
        return [*of_sums, programs.fluid(double), *self._factor.programs()]

    def add(self, state: BlockState, batch_size: int, total: Array) -> None:
        """Adds to `total`, float64 [pitch]. It holds `batch_size` amplitudes at a time, or those of one variant."""
        backend = state.workspace.backend
        rays = state.rays
        kz, factors = self._refracted(state)
        parts = [state, *(replace(state, waves=state.waves_with(slopes)) for slopes in self._slopes)]
        count, size = len(self.variants), max(1, batch_size // len(parts))
        carried = backend.empty([_CARRIED_ROWS, rays.pitch], np.float64)
        for first in range(0, count, size):
            batch = range(first, min(first + size, count))
            amplitudes = backend.zeros([len(parts), len(batch), 2, rays.pitch], state.real)
            for number, part in enumerate(parts):
                for each in self.sums:
                    each.add(part, batch, amplitudes[number])
            backend.module(programs.fluid(state.double)).launch(
                "average", rays.pitch // backend.lanes(np.float64), amplitudes=amplitudes, parts=len(parts),
                variants=state.cached((self, batch), self.variants[first : batch.stop]), count=len(batch),
                sines=rays.sines, kz=kz, pitch=rays.pitch, structure_factors=factors, is_first=int(first == 0),
                is_last=int(batch.stop == count), carried=carried, density=self._density, total=total,
                grain=1 + 1024 // len(batch),
            )  # fmt: skip
            del amplitudes  # before the next batch takes its memory

    def _refracted(self, state: BlockState) -> tuple[Array, Array]:
        """Each ray's kz in the fluid's medium, and its S for waves that run the same way and opposite ways."""
        backend = state.workspace.backend
        rays = state.rays
        kz, factors = (backend.empty([2, rays.pitch], np.float64) for _ in range(2))
        q = backend.empty([2, 3, rays.pitch], np.float64)
        backend.module(programs.fluid(state.double)).launch(
            "refract", rays.pitch // backend.lanes(np.float64), q=rays.q, waves=state.waves, pitch=rays.pitch,
            slds=state.slds, shares=state.cached((self, "medium"), self._medium), materials=len(self._medium), kz=kz,
            refracted=q, grain=4096,
        )  # fmt: skip
        for opposed in range(2):
            self._factor.at(state.workspace, replace(rays, q=q[opposed]), factors[opposed])
        return kz, factors


def _medium_of(population: Population, optics: OpticalStack) -> Floats:
    """The share of each material in the layers at the particles' heights, less its share in the first slot's layer."""
    stack = optics.stack
    shares = np.eye(optics.susceptibilities.shape[1])[stack.materials]
    shares += 0 if optics.fractions is None else optics.fractions
    lows, highs = np.concatenate([bodies.heights for bodies in population.bodies], 1)
    weights = np.concatenate([population.weights[bodies.variants] * bodies.volumes() for bodies in population.bodies])
    weights = np.maximum(weights, 1e-100)

    # Each body is spread evenly over its heights, so the weight below a height is linear between the bodies' ends.
    ends = np.concatenate([lows, highs])
    order = np.argsort(ends)
    slopes = np.cumsum(np.concatenate([weights / (highs - lows), weights / (lows - highs)])[order])
    cumulative = np.append(0, np.cumsum(slopes[:-1] * np.diff(ends[order])))
    in_layers = np.subtract(*np.interp(stack.bounds, ends[order], cumulative))
    return np.asarray(in_layers @ shares / in_layers.sum() - shares[optics.slots == 0][0])
