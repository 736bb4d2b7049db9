"""Puts each body into the waves of the slices: cut at every one, or whole in a comb, whichever takes less work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices, under_key
from hpcsuite.workloads.scattering.gisaxs.dwba.combs import MAX_PHASE, MIN_PHASE, Comb, pairs_for
from hpcsuite.workloads.scattering.gisaxs.dwba.direct_sum import (
    QUADRATURE_SHAPES,
    TRIANGLE_COST,
    comb_cost,
    direct_cost,
)
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import QBounds
from hpcsuite.workloads.scattering.gisaxs.sample.displacements import reach_of, with_moved_bodies
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import MAX_SMALL_MESH, Instances, Surface
from hpcsuite.workloads.scattering.gisaxs.sample.interface_cuts import (
    Fragments,
    cut_at_interfaces,
    height_range,
    overlaps,
)
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Stack
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Population

_BLOCK_PHASE = 40  # q_z times half the height of a block of a lattice's planes
_MAX_BLOCKS = 200_000
_MAX_CLIPPED_TRIANGLES = 5e7  # over all slices and tilts of a mesh
_SLOT_COST = 60
_SLICED_MESH_COST = 5000  # of a thin fragment that dwba/slices.py sums
_TABULATED_PAIR_COST = 600
_PIECE_COST = 300
_FACETED_TRIANGLES = 256


class Placed(NamedTuple):
    """A population's fragments. Those in combs have the index of their comb in place of a layer."""

    population: Population
    cut: list[Fragments]
    in_combs: list[Fragments]


class _Candidate(NamedTuple):
    """Bodies that may go into combs. Each has a piece in every layer that it reaches into."""

    place: tuple[int, int]  # of the population, and of the bodies in it
    blocks: Instances
    rows: Indices
    layers: Indices
    lows: Floats
    highs: Floats
    pair_cost: float  # for each piece
    cut_cost: float


@dataclass(frozen=True)
class Placement:
    layers: Stack  # every body is cut at these interfaces
    slices: Stack
    bounds: QBounds
    double: bool
    band: float  # the largest q_z of a comb
    max_heights: Floats  # [layer]: of a body in a comb. With 0 there are no combs
    is_averaged: bool

    def place(self, populations: Sequence[Population]) -> tuple[list[Placed], list[Comb]]:
        # 1. Find the bodies that gain by a comb, and keep them if the gain pays for the combs.
        populations = list(populations)
        candidates = []
        for i, population in enumerate(populations):
            populations[i] = self._displaced(population, self.layers)
            found = self._candidates(i, populations[i])
            in_combs = {candidate.place[1] for candidate in found}
            left = (each for j, each in enumerate(populations[i].bodies) if j not in in_combs)
            if any(self._needs_comb(each, population) for each in left):
                populations[i] = self._displaced(populations[i])
                found = self._candidates(i, populations[i])
            candidates += found
        combs, chosen = self._combs(candidates) if candidates else ([], {})
        if not chosen:
            populations = list(map(self._displaced, populations))

        # 2. Cut them at the layers, and all others at the slices.
        result = []
        for i, population in enumerate(populations):
            placed = Placed(population, [], [])
            with under_key(population.key):
                for j, bodies in enumerate(population.bodies):
                    if (i, j) in chosen:
                        placed.in_combs.extend(self._into_combs(*chosen[i, j], population.lattice))
                    else:
                        placed.cut.extend(self._cut(bodies, self.slices, population.lattice))
            result.append(placed)
        return result, combs

    def _displaced(self, population: Population, interfaces: Stack | None = None) -> Population:
        return with_moved_bodies(population, self.band, interfaces) if self.is_averaged else population

    def _needs_comb(self, bodies: Instances, population: Population) -> bool:
        """A factor on its terms cannot displace a fragment, since a slice's waves hold only within that slice."""
        return self.is_averaged and population.position_variance > 0 and not bodies.is_moved

    def _candidates(self, number: int, population: Population) -> list[_Candidate]:
        if not self.max_heights.any():
            return []
        with under_key(population.key):
            found = [self._candidate((number, j), each, population) for j, each in enumerate(population.bodies)]
        return [candidate for candidate in found if candidate]

    def _cut(self, bodies: Instances, stack: Stack, lattice: Floats) -> list[Fragments]:
        max_q = math.hypot(self.bounds.in_plane, self.bounds.z)
        return [group for group in cut_at_interfaces(bodies, stack, lattice, max_q, self.double) if len(group.layers)]

    def _into_combs(self, candidate: _Candidate, combs: Indices, lattice: Floats) -> list[Fragments]:
        blocks = candidate.blocks
        pieces = candidate.rows * len(self.layers) + candidate.layers
        groups = []
        # While they are cut, the bodies carry their rows in place of their variants.
        for bodies, layers in self._cut(replace(blocks, variants=np.arange(len(blocks))), self.layers, lattice):
            found = np.minimum(pieces.searchsorted(bodies.variants * len(self.layers) + layers), len(pieces) - 1)
            groups.append(Fragments(replace(bodies, variants=blocks.variants[bodies.variants]), combs[found]))
        return groups

    def _candidate(self, place: tuple[int, int], bodies: Instances, population: Population) -> _Candidate | None:
        lattice = population.lattice
        lows, highs = height_range(bodies, lattice)
        slack = 1e-6 * (highs - lows)
        stacks = self.slices, self.layers
        counts, uncut = (each.layers_at(lows + slack) - each.layers_at(highs - slack) + 1 for each in stacks)
        needs_comb = self._needs_comb(bodies, population)
        if bodies.shape == "voxels" or ((counts == uncut).all() and not needs_comb):
            return None
        blocks = _in_blocks(bodies, lattice, 2 * _BLOCK_PHASE / self.band)
        rows, layers, lows, highs = overlaps(self.layers, *height_range(blocks, lattice))
        reach = reach_of(population) if needs_comb else 0
        lows, highs = lows - reach, highs + reach
        if (highs - lows > np.minimum(self.max_heights[layers], self._max_window)).any():
            return None
        pair_cost = comb_cost(blocks, self.bounds) / len(blocks)
        pairs = pairs_for(self.band * (highs - lows) / 2)
        if _triangles(bodies) > MAX_SMALL_MESH:
            pair_cost = min(pair_cost, _TABULATED_PAIR_COST)
        # Along all but one of the vectors that rise, a slice cuts every repeat of a lattice.
        rising = np.where(lattice[:, 2] != 0, bodies.repeats, 1)
        cut_cost = self._cut_cost(bodies, counts) * float((rising.prod(1) / rising.max(1)).mean())
        cut_cost = math.inf if needs_comb else cut_cost
        if cut_cost <= pair_cost * pairs.sum():
            return None
        return _Candidate(place, blocks, rows, layers, lows, highs, pair_cost, cut_cost)

    def _cut_cost(self, bodies: Instances, counts: Indices) -> float:
        pieces = float(counts.sum())
        if triangles := _triangles(bodies):
            direct = TRIANGLE_COST * (triangles * len(bodies) + 8 * math.sqrt(triangles) * pieces)
            tilts = len(np.unique(bodies.axes[:, 2], axis=0))
            if triangles * tilts * counts.max() > _MAX_CLIPPED_TRIANGLES:
                return math.inf
            return min(direct, _SLICED_MESH_COST * pieces) if triangles > MAX_SMALL_MESH else direct
        if bodies.shape != "ellipsoid" and not bodies.upright.all():
            return TRIANGLE_COST * _FACETED_TRIANGLES * pieces
        points = programs.GAUSS_POINTS if bodies.shape in (*QUADRATURE_SHAPES, "ellipsoid") else 1
        return direct_cost(bodies, True, self.bounds) + _PIECE_COST * pieces * points

    def _combs(
        self, candidates: Sequence[_Candidate]
    ) -> tuple[list[Comb], dict[tuple[int, int], tuple[_Candidate, Indices]]]:
        """Also gives each candidate with the comb of each of its pieces, by its place."""
        layers = np.concatenate([each.layers for each in candidates])
        lows, highs = np.concatenate([(each.lows, each.highs) for each in candidates], 1)
        sizes = [len(each.rows) for each in candidates]
        pair_costs = np.repeat([each.pair_cost for each in candidates], sizes)

        # Try one window in each layer, and windows for bodies of about one size at about one height.
        tallest = (highs - lows).max()
        octaves = np.floor(np.log2(tallest / np.maximum(highs - lows, min(tallest, 8 / self.band))))
        levels = np.floor((lows - lows.min()) * 2**octaves / tallest)
        best = sum(each.cut_cost for each in candidates)
        result: tuple[list[Comb], dict[tuple[int, int], tuple[_Candidate, Indices]]] = [], {}
        for kinds in (layers, layers + len(self.layers) * (octaves + 64 * levels)):
            _, firsts, windows = np.unique(kinds, return_index=True, return_inverse=True)
            bottoms, ends = lows[firsts], highs[firsts]
            np.minimum.at(bottoms, windows, lows)
            np.maximum.at(ends, windows, highs)
            tops = np.maximum(ends, bottoms + 2 * MIN_PHASE / self.band)
            if (ends - bottoms > np.minimum(2 * self.max_heights[layers[firsts]], self._max_window)).any():
                continue
            pairs = pairs_for(self.band * (tops - bottoms) / 2)
            layer_tops, layer_bottoms = (bounds[layers[firsts]] for bounds in self.layers.bounds)
            combs = list(map(Comb, *(each.tolist() for each in (bottoms, tops, layer_bottoms, layer_tops, pairs))))
            cost = sum(comb.cost + _SLOT_COST * comb.pairs for comb in combs) + float(pair_costs @ pairs[windows])
            if cost < best:
                best = cost
                shares = zip(candidates, np.split(windows, np.cumsum(sizes)[:-1]), strict=True)
                result = combs, {candidate.place: (candidate, share) for candidate, share in shares}
        return result

    @property
    def _max_window(self) -> float:
        return 2 * MAX_PHASE / self.band


def _triangles(bodies: Instances) -> int:
    return len(bodies.geometry.triangles) if isinstance(bodies.geometry, Surface) else 0


def _in_blocks(bodies: Instances, lattice: Floats, height: float) -> Instances:
    """Divides the repeats of a lattice into blocks of about that height, since a comb's cost grows as its square."""
    rising = np.flatnonzero(lattice[:, 2])
    # With several vectors that rise, the blocks would be too many.
    height *= len(rising) ** 2
    for vector in rising.tolist():
        size = max(1, int(height / len(rising) / abs(lattice[vector, 2])))
        counts = np.ceil(bodies.repeats[:, vector] / size).astype(np.intp)
        if counts.sum() > _MAX_BLOCKS:
            break
        offsets = size * joined_ranges(np.zeros_like(counts), counts)
        bodies = bodies[np.arange(len(bodies)).repeat(counts)]
        bodies.repeats[:, vector] = np.minimum(size, bodies.repeats[:, vector] - offsets)
        bodies.centres[:] += offsets[:, None] * lattice[vector]
    return bodies
