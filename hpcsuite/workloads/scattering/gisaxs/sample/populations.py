"""Turns each structure into populations: variants of particles that share a density and an order.

The intensities of populations add. A structure is one population, unless it is a 3D lattice with disorder.
"""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices, check_limit, under_key
from hpcsuite.workloads.scattering.gisaxs.sample.distributions import Listed
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import Instances, centroids_of
from hpcsuite.workloads.scattering.gisaxs.sample.materials import MaterialTable
from hpcsuite.workloads.scattering.gisaxs.sample.mesocrystal import Blocks, blocks_of
from hpcsuite.workloads.scattering.gisaxs.sample.order import (
    Grating,
    Lattice3D,
    NoOrder,
    Order,
    implied_density,
    is_fluid_3d,
)
from hpcsuite.workloads.scattering.gisaxs.sample.polydispersity import MAX_BODIES, Variants
from hpcsuite.workloads.scattering.gisaxs.sample.sampling import Surroundings, variants_of
from hpcsuite.workloads.scattering.gisaxs.sample.structures import Particle, Structure
from hpcsuite.workloads.scattering.gisaxs.sample.unit_shapes import UnitShapes

_DIRECTIONS = 8
_TOO_MANY_BODIES = "comes to {} bodies in all its variants"


class Approximation(IntEnum):
    """How the variants' amplitudes are averaged; dwba/cross_section.py has the formulas."""

    INDEPENDENT = 0
    DECOUPLED = 1
    MONODISPERSE = 2
    VARIANCE = 3
    SIZE_SPACING = 4
    LOCAL_SPACING = 5


@dataclass(frozen=True)
class Population:
    key: str  # of its structure in the job
    order: Order
    approximation: Approximation
    density: float  # per nm^2
    weights: Floats  # [variant]: they add up to 1
    bodies: list[Instances]
    lattice: Floats = field(default_factory=lambda: np.zeros((3, 3)))  # the vectors along which bodies repeat, as rows
    classes: Indices | None = None  # [variant], ascending from 0: the mean amplitude is taken within each
    rises: Floats | None = None  # [variant]: heights whose phase is left out of the mean amplitude
    has_spread_heights: bool = False  # whether every particle's z has a smooth distribution

    @property
    def position_variance(self) -> float:
        """Of the displacements that the amplitudes include. Those of an order in the plane are part of its S."""
        return self.order.position_variance if isinstance(self.order, Lattice3D) else 0.0

    @property
    def vertical_variance(self) -> float:
        """That along z, of the bodies that are not moved already."""
        return 0.0 if all(bodies.is_moved for bodies in self.bodies) else self.position_variance

    def closings(self) -> Floats:
        """For the last variant of each class, 1 over the class's weight, and 0 for the others."""
        classes = np.zeros(len(self.weights), np.intp) if self.classes is None else self.classes
        is_last = np.diff(classes, append=-1) != 0
        return np.asarray(is_last / np.maximum(np.bincount(classes, self.weights), 1e-100)[classes])

    def widths(self, direction: tuple[float, float, float]) -> Floats:
        lows, highs = self.span(direction)
        return highs - lows

    def span(self, direction: tuple[float, float, float], with_tails: bool = False) -> tuple[Floats, Floats]:
        """The minimum and the maximum of direction . r in each variant, with its repeats."""
        lows, highs = np.full(len(self.weights), np.inf), np.full(len(self.weights), -np.inf)
        for bodies in self.bodies:
            low, high = (bodies.with_tails() if with_tails else bodies).span(direction)
            edges = (bodies.repeats - 1) * (self.lattice @ direction)
            np.minimum.at(lows, bodies.variants, low + np.minimum(edges, 0).sum(1))
            np.maximum.at(highs, bodies.variants, high + np.maximum(edges, 0).sum(1))
        return lows, highs

    def diameter(self) -> float:
        """A bound on the horizontal diameter of any variant with its repeats."""
        if not self.lattice.any():
            return math.hypot(self.widths((1, 0, 0)).max(), self.widths((0, 1, 0)).max())
        # The diameter lies within half a step of one of these directions.
        angles = math.pi / _DIRECTIONS * np.arange(_DIRECTIONS)
        widest = max(self.widths((math.cos(angle), math.sin(angle), 0)).max() for angle in angles)
        return float(widest / math.cos(math.pi / _DIRECTIONS / 2))


def populations_of(
    structure: Structure, key: str, shapes: UnitShapes, materials: MaterialTable, around: Surroundings
) -> list[Population]:
    weights: list[Floats] = []
    heights: list[tuple[Particle, Floats]] = []
    bodies: list[Instances] = []
    variant_count = body_count = 0
    for index, particle in enumerate(structure.particles):
        with under_key(f"{key}.particles.{index}"):
            variants = variants_of(particle, shapes, materials, around)
        if particle.weight == 0:
            continue  # it must not count among the heights that averaging spans
        weights.append(variants.weights * particle.weight)
        heights.append((particle, _heights_of(particle, variants)))
        bodies += [replace(group, variants=group.variants + variant_count) for group in variants.bodies]
        variant_count += len(variants.weights)
        body_count += sum(map(len, variants.bodies))
        check_limit(key, body_count, MAX_BODIES, _TOO_MANY_BODIES)

    joined = np.concatenate(weights)
    population = Population(key, structure.order, approximation_of(structure), 0, joined / joined.sum(), bodies)
    density = _default_density(population, structure) if structure.density is None else structure.density
    if density == 0:
        return []
    spreads = [particle.distributions.get("z") for particle, _ in heights]
    has_spread_heights = not any(each is None or isinstance(each, Listed) for each in spreads)
    population = replace(population, density=density, has_spread_heights=has_spread_heights)
    if isinstance(structure.order, Lattice3D):
        return _crystal(population, structure.order, shapes)
    if is_fluid_3d(structure.order) and population.approximation == Approximation.DECOUPLED:
        return [_fluid(population, heights)]
    if is_fluid_3d(structure.order):  # each variant is a fluid of its own
        return [replace(population, classes=np.arange(variant_count), rises=np.zeros(variant_count))]
    return [population]


def _heights_of(particle: Particle, variants: Variants) -> Floats:
    """The z of each variant."""
    if "z" in variants.samples:
        return variants.samples["z"][variants.picks["z"]]
    return np.full(len(variants.weights), particle.z)


def approximation_of(structure: Structure) -> Approximation:
    is_local = structure.approximation == "local_monodisperse"
    if getattr(structure.order, "kappa", 0):
        return Approximation.LOCAL_SPACING if is_local else Approximation.SIZE_SPACING
    if isinstance(structure.order, NoOrder):
        return Approximation.INDEPENDENT
    return Approximation.MONODISPERSE if is_local else Approximation.DECOUPLED


def _default_density(population: Population, structure: Structure) -> float:
    order = population.order
    if isinstance(order, Grating):
        xi = math.radians(order.xi)
        return 1 / (order.period * float(population.widths((math.cos(xi), math.sin(xi), 0)) @ population.weights))
    if isinstance(order, Lattice3D):
        return 1 / float(np.linalg.norm(np.cross(*order.cell_vectors()[:2])))
    return implied_density(order, structure.thickness()) or 0.0


def _copies(population: Population, sources: Indices, moves: Floats) -> list[Instances]:
    """The bodies of new variants, each of which is the variant `sources` names, moved by a vector."""
    copies = []
    total = 0
    for bodies in population.bodies:
        order = np.argsort(bodies.variants, kind="stable")
        starts, ends = bodies.variants[order].searchsorted([sources, sources + 1])
        total += (ends - starts).sum()
        check_limit(population.key, total, MAX_BODIES, _TOO_MANY_BODIES)
        chosen = bodies[order[joined_ranges(starts, ends - starts)]]
        variants = np.arange(len(sources)).repeat(ends - starts)
        copies.append(replace(chosen, variants=variants, centres=chosen.centres + moves[variants]))
    return [bodies for bodies in copies if len(bodies)]


def _fluid(population: Population, heights: list[tuple[Particle, Floats]]) -> Population:
    """In a 3D fluid S tells where the particles' centres lie, so their positions must not count as disorder again.

    The mean amplitude is taken about the centres, among particles that see the same waves: a class has those of each
    kind at one quantile of its `heights`.
    """
    # 1. Sort each kind's variants into levels of equal height, and add up the levels' shares of that kind.
    all_heights = np.concatenate([of_particle for _, of_particle in heights])
    kind_of = _kinds([particle for particle, _ in heights]).repeat([len(of_particle) for _, of_particle in heights])
    kinds = []
    for kind in np.unique(kind_of):
        order = np.flatnonzero(kind_of == kind)
        order = order[np.argsort(all_heights[order], kind="stable")]
        _, starts, sizes = np.unique(all_heights[order], return_index=True, return_counts=True)
        shares = np.add.reduceat(population.weights[order], starts)
        kinds.append((order, starts, sizes, shares / shares.sum()))

    # 2. A class ends wherever a level of any kind does.
    edges = np.unique(np.concatenate([[0], *(np.cumsum(shares) for *_, shares in kinds)]).round(12))
    members = []
    total = 0
    for order, starts, sizes, shares in kinds:
        levels = np.cumsum(shares)[:-1].searchsorted((edges[1:] + edges[:-1]) / 2)
        total += sizes[levels].sum()
        check_limit(population.key, total, MAX_BODIES, _TOO_MANY_BODIES)
        sources = order[joined_ranges(starts[levels], sizes[levels])]
        weights = population.weights[sources] * (np.diff(edges) / shares[levels]).repeat(sizes[levels])
        members.append((np.arange(len(levels)).repeat(sizes[levels]), sources, weights))
    classes, sources, weights = map(np.concatenate, zip(*members, strict=True))
    order = np.argsort(classes, kind="stable")
    classes, sources, weights = classes[order], sources[order], weights[order]

    # 3. Moving a particle sideways changes only its phase. Its height also decides its waves, and has to stay.
    centres = centroids_of(population.bodies, len(population.weights))[sources]
    rises = centres[:, 2] - centres[classes.searchsorted(classes), 2]
    bodies = _copies(population, sources, centres * (-1, -1, 0))
    return replace(population, weights=weights, bodies=bodies, classes=classes, rises=rises)


def _kinds(particles: list[Particle]) -> Indices:
    """A number for each particle, which is the same for those that differ only in their heights and weights."""
    stripped = []
    for particle in particles:
        distributions = {key: value for key, value in particle.distributions.items() if key != "z"}
        stripped.append(replace(particle, z=0.0, weight=1.0, distributions=distributions))
    return np.array(list(map(stripped.index, stripped)))


def _crystal(population: Population, order: Lattice3D, shapes: UnitShapes) -> list[Population]:
    """A grain is one particle with repeats, since the waves differ from site to site and S is no common factor."""
    with under_key(f"{population.key}.order"):
        blocks = blocks_of(order, shapes)
    vectors = order.cell_vectors()
    body_count = sum(map(len, population.bodies))
    check_limit(population.key, len(blocks.origins) * body_count, MAX_BODIES, _TOO_MANY_BODIES)

    def on_sites(bodies: Instances) -> Instances:
        rows, chosen = np.indices([len(bodies), len(blocks.origins)]).reshape(2, -1)
        bodies = bodies[rows]
        return replace(bodies, centres=bodies.centres + blocks.origins[chosen], repeats=blocks.repeats[chosen])

    density = population.density / math.prod(order.counts[:2])
    cell = list(map(on_sites, population.bodies))
    grains = replace(population, approximation=Approximation.INDEPENDENT, density=density, bodies=cell, lattice=vectors)
    count = len(population.weights)
    is_mixed = population.approximation == Approximation.DECOUPLED and count > 1
    if is_mixed:  # the grain is then one of the mean particle
        shares = population.weights
        mean = [
            replace(each, variants=0 * each.variants, factors=each.factors * shares[each.variants]) for each in cell
        ]
        grains = replace(grains, weights=np.ones(1), bodies=mean)
    elif not order.position_variance:
        return [grains]

    # Each site adds the variance of its amplitude, which is the same for all sites at one height.
    heights, sites = _site_heights(blocks, vectors[:, 2], population.key)
    check_limit(population.key, len(heights) * body_count, MAX_BODIES, _TOO_MANY_BODIES)
    levels, sources = np.indices([len(heights), count]).reshape(2, -1)
    diffuse = replace(
        population, approximation=Approximation.VARIANCE, density=density * float(sites.sum()),
        weights=sites[levels] / sites.sum() * population.weights[sources],
        bodies=_copies(population, sources, heights[levels, None] * (0, 0, 1)),
        classes=levels if is_mixed else np.arange(len(levels)),
    )  # fmt: skip
    return [grains, diffuse]


def _site_heights(blocks: Blocks, rises: Floats, key: str) -> tuple[Floats, Floats]:
    """The distinct heights of a grain's sites, and how many sites have each. `rises` are the vectors' z."""
    counts = blocks.repeats[:, rises == 0].prod(1)
    table = np.column_stack([blocks.origins[:, 2], blocks.repeats[:, rises != 0]])  # a height, and the repeats to come
    for rise in rises[rises != 0]:
        repeats = table[:, 1].astype(np.intp)
        check_limit(f"{key}.order", repeats.sum(), MAX_BODIES, "has disorder, and sites at {} heights")
        table = np.delete(table, 1, 1).repeat(repeats, 0)
        table[:, 0] += rise * joined_ranges(0 * repeats, repeats)
        table, groups = np.unique(table.round(9), axis=0, return_inverse=True)
        counts = np.bincount(groups.ravel(), counts.repeat(repeats)).astype(float)
    return table[:, 0], counts
