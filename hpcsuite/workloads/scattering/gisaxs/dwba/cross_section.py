"""The differential cross-section per unit area of a population of particles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hpcsuite.backend import Array, Program
from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats, under_key
from hpcsuite.workloads.scattering.gisaxs.dwba.order_formulas import chains_of
from hpcsuite.workloads.scattering.gisaxs.dwba.step_profiles import Steps
from hpcsuite.workloads.scattering.gisaxs.dwba.strategy import AmplitudeSum
from hpcsuite.workloads.scattering.gisaxs.dwba.structure_factor import (
    CorrelationRange,
    StructureFactor,
    correlation_range,
    mixed_links,
)
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import BlockState
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import QBounds
from hpcsuite.workloads.scattering.gisaxs.sample.displacements import displacement_rule
from hpcsuite.workloads.scattering.gisaxs.sample.order import Lattice3D, NoOrder, RadialParacrystal
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Approximation, Population

_MAX_ORIENTATIONS = 200_000
_MIN_PHASE = {False: 1e-3, True: 1e-5}  # by `double`. Below this Q times distance, a chain's S is at its limit


def powder_orientations(population: Population, bounds: QBounds) -> int:
    """Evenly spaced rotations average a 3D powder exactly, once they outnumber the angular harmonics of |A|^2."""
    if not (isinstance(population.order, Lattice3D) and population.order.powder):
        return 1
    phase = bounds.in_plane * population.diameter()
    if phase > _MAX_ORIENTATIONS:
        cause = f"needs {phase:,.0f} orientations, the grain's width times the largest q"
        raise SettingError(f"{population.key}.order.powder", f"{cause}, and the limit is {_MAX_ORIENTATIONS:,}")
    return math.ceil(phase + 7 * math.cbrt(phase) + 4)  # beyond the phase, Bessel functions fade over its cube root


class _Pass(NamedTuple):
    """One evaluation of all the amplitudes, and how much it counts toward <|A|^2> and toward |<A>|^2."""

    variance: float = 0  # of the displacements that the amplitudes are averaged over
    shift: float = 0  # a vertical displacement
    power_share: float = 1
    mean_share: float = 1


def _passes(population: Population, max_q: float) -> list[_Pass]:
    variance = population.position_variance
    if not variance or population.approximation != Approximation.VARIANCE:
        return [_Pass(variance)]
    # A displaced particle's |A|^2 varies only with its height.
    samples = zip(*displacement_rule(population, max_q), strict=True)
    return [*(_Pass(0, shift, weight, 0) for shift, weight in samples), _Pass(variance, 0, 0, 1)]


class ParticleCrossSection:
    """A population's density times one of these, with A a variant's amplitude and <> the mean over the variants:

    INDEPENDENT    <|A|^2>                        MONODISPERSE   <|A|^2> S
    DECOUPLED      <|A|^2> + |<A>|^2 (S - 1)      LOCAL_SPACING  <|A|^2 S>, where S depends on the variant's size
    VARIANCE       <|A|^2> - |<A>|^2              SIZE_SPACING   see kernels/averages.cu

    Where the population has classes, |<A>|^2 is taken in each, and averaged over them.
    """

    ray_bytes = 0  # beyond those that the renderer counts for any population

    def __init__(
        self,
        population: Population,
        sums: Sequence[AmplitudeSum],
        moved: Sequence[AmplitudeSum],
        max_q: float,
        orientations: int,
    ) -> None:
        """The sums in `moved` have bodies whose heights are displaced already."""
        self.sums = [*sums, *moved]
        self._kinds = sums, moved
        self._orientations = orientations
        self._approximation = population.approximation
        self._density = population.density / orientations
        self._passes = _passes(population, max_q)
        max_decay = population.position_variance and population.position_variance**-0.5
        # The lattice and the Displacement of kernels/parts.h, for the plain and the moved sums in each pass.
        displacements = [
            [(each.variance, vertical, each.shift, max_decay) for vertical in (each.variance, 0)]
            for each in self._passes
        ]
        self._lattices = np.array([[np.append(population.lattice, row) for row in rows] for rows in displacements])
        self._chain: dict[str, Any] = {"distance": 0.0, "damping": 0.0, **Steps().fields()}
        self._factor = None
        order = population.order
        shifts = np.zeros(len(population.weights))
        if isinstance(order, RadialParacrystal) and order.kappa:
            radii = (population.widths((1, 0, 0)) + population.widths((0, 1, 0))) / 4
            shifts = order.kappa * (radii - radii @ population.weights)
            [chain] = chains_of(order)
            self._chain = {"distance": order.distance, "damping": chain.damping, **chain.steps.fields()}
            order = replace(order, distance=order.distance + 2 * float(shifts.max()))  # which has the sharpest peaks
        elif not isinstance(order, NoOrder | Lattice3D):
            with under_key(f"{population.key}.order"):
                self._factor = StructureFactor(order, max_q)
        self._order = order
        self.variants = np.stack([population.weights, shifts, population.closings()], 1)
        evaluations = orientations * len(self._passes)
        self.cost = evaluations * sum(each.cost for each in self.sums) + (self._factor.cost if self._factor else 0)

    def correlation_range(self, min_q: Floats) -> CorrelationRange:
        """That of the order, also where its spacing follows the particles' sizes."""
        return correlation_range(self._order, min_q, self._max_links)

    @cached_property
    def _max_links(self) -> float:
        if self._approximation != Approximation.SIZE_SPACING or not isinstance(self._order, RadialParacrystal):
            return math.inf
        weights, shifts, _ = self.variants.T
        return mixed_links(chains_of(self._order)[0], shifts, weights)

    def programs(self, double: bool) -> list[Program]:
        of_sums = [program for each in self.sums for program in each.programs(double)]
        return [*of_sums, programs.averages(double), *(self._factor.programs() if self._factor else [])]

    def add(self, state: BlockState, batch_size: int, total: Array) -> None:
        """Adds to `total`, float64 [pitch]. It holds the amplitudes of `batch_size` variants at a time."""
        backend = state.workspace.backend
        rays = state.rays
        count = len(self.variants)
        # `total` stands in for an array that the kernel will not touch.
        factors = self._factor.at(state.workspace, rays) if self._factor else total
        steps = list(product(range(len(self._passes)), range(0, count, batch_size)))
        rows = 7 if self._approximation == Approximation.SIZE_SPACING else 4
        means = total if len(steps) == 1 else backend.empty([rows, rays.pitch], np.float64)
        lattices = state.cached((self, "lattices"), self._lattices) if self._lattices.any() else [(None, None)]
        for turn, (number, first) in product(range(self._orientations), steps):
            rotation = 2 * math.pi * turn / self._orientations
            batch = range(first, min(first + batch_size, count))
            amplitudes = backend.zeros([len(batch), 2, rays.pitch], state.real)
            for kind, sums in enumerate(self._kinds):
                for each in sums:
                    each.add(replace(state, lattice=lattices[number][kind], rotation=rotation), batch, amplitudes)
            backend.module(programs.averages(state.double)).launch(
                "average", rays.pitch // backend.lanes(np.float64), amplitudes=amplitudes,
                variants=state.cached((self, batch), self.variants[first : batch.stop]), count=len(batch),
                approximation=int(self._approximation), q=rays.q, pitch=rays.pitch, **self._chain,
                min_q=_MIN_PHASE[state.double] / (self._chain["distance"] or 1), structure_factors=factors,
                power_share=self._passes[number].power_share, mean_share=self._passes[number].mean_share,
                is_first=int((number, first) == steps[0]), is_last=int((number, first) == steps[-1]), means=means,
                density=self._density, total=total, grain=1 + 4096 // len(batch),
            )  # fmt: skip
            del amplitudes  # before the next batch takes its memory
