"""The fraction of the volume that a sample's particles fill, against the height."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices, under_key
from hpcsuite.workloads.scattering.gisaxs.sample.displacements import at_shifts, displacement_rule
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import HOST_IS_LAYER, Instances
from hpcsuite.workloads.scattering.gisaxs.sample.height_profiles import steps_of, volume_below
from hpcsuite.workloads.scattering.gisaxs.sample.lattice_planes import as_films, without_repeats
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Stack
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Approximation, Population

_MAX_COPIES = 1_000_000  # of bodies at the heights of a lattice's sites
_MIN_PLANES, _MAX_PLANES = 4, 40_000  # of a pile, in the heights of its bodies
_MAX_STEPS = 1024  # a pile may have more of these, and of cells
_CELLS_PER_BODY, _MAX_CELLS, _MIN_CELLS_PER_SEGMENT = 48, 16_384, 3
_STEPS_PER_PLANE = 4
_SAME_HEIGHT = 1e-7  # of the typical body's height
_OVERFILL = 1.002  # it allows for a density that was rounded
_OVERFILL_DEPTH = 0.02  # of the thinnest body: the filling is averaged over this, so that touching bodies pass


class _Part(NamedTuple):
    key: str  # of the structure
    bodies: Instances
    counts: Floats  # [body], per nm^2
    has_planes: bool  # whether the heights are distinct ones, and not samples of a smooth spread
    is_film: bool = False  # whether it stands for more planes than can be listed


class Grid(NamedTuple):
    """Fine cells across the particles' heights. A segment is a run of cells in which the filling has no large step."""

    heights: Floats  # the cells' edges, ascending
    starts: Indices  # [segment + 1], into `heights`
    steps: Floats  # [segment + 1]: how far the filled fraction jumps there. It is infinite where an edge is a must


class Filling:
    """`stack` has the layers in which the particles lie. Errors have keys relative to the job."""

    def __init__(self, populations: Sequence[Population], stack: Stack, materials: int, max_q: float) -> None:
        self.stack = stack
        self._materials = materials
        self._parts = [part for population in populations for part in _parts_of(population, max_q)]
        self._lows, self._highs = np.concatenate([part.bodies.heights for part in self._parts], 1)
        volumes = np.concatenate([part.counts * part.bodies.volumes() for part in self._parts])
        volumes = np.abs(volumes) + 1e-300
        self.typical_height = float(volumes.sum() / (volumes / (self._highs - self._lows)).sum())

        # Planes of bodies that lie above each other reflect as a crystal does, so each must be resolved.
        self._max_q = max_q
        self._piled = [part for part in self._parts if part.has_planes]
        lows, highs = np.concatenate([np.empty((2, 0)), *(part.bodies.heights for part in self._piled)], 1)
        height = _union(lows, highs)
        self._planes = min(height / self.typical_height, len(np.unique(lows.round(6))))
        self.piled_height = height if self._planes > _MIN_PLANES else 0.0

    def check_resolved(self, has_too_many_slices: bool = False) -> None:
        """Refuses a pile whose planes are too many to follow. Slices that each hold many planes do not need that."""
        is_too_tall = has_too_many_slices or self._planes > _MAX_PLANES
        if refused := [part for part in self._piled if part.is_film or is_too_tall]:
            raise SettingError(
                max(refused, key=lambda part: np.ptp(part.bodies.heights)).key,
                "has too many planes of particles to solve the waves in each; give fewer, or averaging: {slices: 1} "
                "for the waves of a uniform film, which has no specular Bragg peaks",
            )

    @cached_property
    def grid(self) -> Grid:
        """It depends on the geometry alone."""
        # 1. The segments end at the largest steps, at gaps, and at interfaces.
        planes = min(self._planes, _MAX_PLANES)
        max_steps = max(_MAX_STEPS, int(planes * max(_STEPS_PER_PLANE, self._max_q * self.typical_height)))
        order = np.argsort(self._lows)
        lows, highs = self._lows[order], np.maximum.accumulate(self._highs[order])
        gaps = np.flatnonzero(lows[1:] > highs[:-1])[:max_steps]
        interfaces = self.stack.heights[(self.stack.heights > lows[0]) & (self.stack.heights < highs[-1])]
        musts = np.concatenate([lows[:1], highs[-1:], highs[gaps], lows[gaps + 1], interfaces])
        found = [steps_of(part.bodies, part.counts) for part in self._parts]
        ends, steps = np.concatenate([(musts, np.full(len(musts), np.inf)), *found], 1)
        order = np.argsort(ends)
        slack = _SAME_HEIGHT * self.typical_height + 1e-12 * np.abs(musts).max()
        distinct = np.flatnonzero(np.diff(ends[order], prepend=-np.inf) > slack)
        ends, steps = ends[order][distinct], np.add.reduceat(steps[order], distinct)
        kept = np.sort(np.argsort(-steps, kind="stable")[: len(musts) + max_steps])
        ends, steps = ends[kept], steps[kept]
        # An interface keeps its exact height.
        nearest = np.minimum(ends.searchsorted(self.stack.heights - 2 * slack), len(ends) - 1)
        is_near = np.abs(ends[nearest] - self.stack.heights) <= 2 * slack
        ends[nearest[is_near]] = self.stack.heights[is_near]

        # 2. Divide each evenly.
        middles = (ends[:-1] + ends[1:]) / 2
        lengths = np.diff(ends) * (highs[lows.searchsorted(middles) - 1] > middles)
        cell = max(self.typical_height / _CELLS_PER_BODY, lengths.sum() / max(_MAX_CELLS, planes * _CELLS_PER_BODY))
        counts = 2 ** np.ceil(np.log2(np.maximum(lengths / cell, _MIN_CELLS_PER_SEGMENT)))
        starts = np.append(0, np.cumsum(counts)).astype(np.intp)
        return Grid(np.interp(np.arange(starts[-1] + 1), starts, ends), starts, steps)

    @cached_property
    def on_grid(self) -> Floats:
        """The `fractions` of the grid's cells."""
        return self._fractions(self.grid.heights, self._below_grid)

    def fractions(self, edges: Floats) -> Floats:
        """[slice, material], between ascending edges that include the interfaces. What is displaced is negative."""
        return self._fractions(edges, self._below(edges))

    def check(self) -> None:
        """Refuses particles that at some height fill more than all the volume. A core adds nothing to its shell."""
        heights = self.grid.heights
        depth = _OVERFILL_DEPTH * float((self._highs - self._lows).min())
        tops = np.maximum(heights[1:], heights[:-1] + depth)
        by_structure: dict[str, Floats] = {}
        for (key, _, host), below in self._below_grid.items():
            if host == HOST_IS_LAYER:
                filled = (np.interp(tops, heights, below) - below[:-1]) / (tops - heights[:-1])
                by_structure[key] = by_structure.get(key, 0) + filled
        total = np.sum(list(by_structure.values()), 0)
        worst = int(total.argmax())
        if total[worst] > _OVERFILL:
            key = max(by_structure, key=lambda key: by_structure[key][worst])
            others = "" if by_structure[key][worst] > 0.999 * total[worst] else ", with those of the other structures,"
            raise SettingError(
                f"{key}.density",
                f"is too high: at z = {(heights[worst] + tops[worst]) / 2:.3g} nm the particles{others} "
                f"fill the volume {total[worst]:.3g} times over",
            )

    @cached_property
    def _below_grid(self) -> dict[tuple[str, int, int], Floats]:
        return self._below(self.grid.heights)

    def _below(self, heights: Floats) -> dict[tuple[str, int, int], Floats]:
        """The volume per area below each height, by structure, material and host."""
        sums: dict[tuple[str, int, int], Floats] = {}
        for key, bodies, counts, *_ in self._parts:
            kind = key, bodies.material, bodies.host
            with under_key(key):
                sums[kind] = sums.get(kind, 0) + volume_below(bodies, counts, heights)
        return sums

    def _fractions(self, edges: Floats, below: dict[tuple[str, int, int], Floats]) -> Floats:
        rows = np.arange(len(edges) - 1)
        layer_materials = self.stack.materials[self.stack.layers_at((edges[:-1] + edges[1:]) / 2)]
        fractions = np.zeros((len(rows), self._materials))
        for (_, material, host), volumes in below.items():
            filled = np.diff(volumes) / np.maximum(np.diff(edges), 1e-300)
            fractions[:, material] += filled
            fractions[rows, layer_materials if host == HOST_IS_LAYER else host] -= filled
        return fractions


def _parts_of(population: Population, max_q: float) -> Iterator[_Part]:
    if population.approximation == Approximation.VARIANCE:
        return  # another population counts the same particles
    shifts, weights = displacement_rule(population, max_q, is_cut=True)
    for bodies in population.bodies:
        counts = population.density * population.weights[bodies.variants] * bodies.factors
        if not population.lattice.any():
            yield _Part(population.key, bodies, counts, not population.has_spread_heights)
        elif planes := without_repeats(bodies, counts, population.lattice, max_q, _MAX_COPIES // len(shifts)):
            bodies, counts = planes
            yield _Part(population.key, at_shifts(bodies, shifts), np.outer(counts, weights).ravel(), True)
        else:
            yield _Part(population.key, *as_films(bodies, counts, population.lattice), True, is_film=True)


def _union(lows: Floats, highs: Floats) -> float:
    """The length of the heights that lie in any of these ranges."""
    order = np.argsort(lows)
    highs = np.maximum.accumulate(highs[order])
    return float((highs - np.maximum(lows[order], np.append(-np.inf, highs[:-1]))).sum())
