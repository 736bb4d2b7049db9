"""Cuts particles at the interfaces of the layers. `cut_at_interfaces` is the entry.

The DWBA has other waves and another contrast in each layer. A body that crosses an interface therefore becomes one
fragment for each layer that it reaches into, and their amplitudes add.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hpcsuite.framework.tiling import round_up
from hpcsuite.job import SettingError
from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices, check_limit
from hpcsuite.workloads.scattering.gisaxs.sample.facets import faceted
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import Instances, Surface, VoxelVolume
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Stack

_MAX_FRAGMENTS = 2_000_000
_MAX_TRIANGLES = 20_000_000
_TOO_MANY_FRAGMENTS = "is cut by the interfaces into {} fragments"
_TOO_MANY_TRIANGLES = "is cut by the interfaces into {} triangles"
_TOUCHING = 1e-10  # of its height: a body that rests on an interface is not cut there for the sake of rounding
_MIN_SIDES = {False: 64, True: 512}  # of the polygon that stands for a circle, by `double`
_MIN_ZONE_SIDES = {False: 48, True: 128}  # fewer, since a zone's triangles grow as their square
_TRIANGLES_PER_BATCH = 1 << 19
_THINNEST = 1e-12  # in radii: a thinner piece of a cylinder is left out


class Fragments(NamedTuple):
    """Bodies, or parts of bodies, that each lie within one layer."""

    bodies: Instances
    layers: Indices

    def take(self, rows: ArrayLike) -> "Fragments":
        return Fragments(self.bodies[np.asarray(rows)], self.layers[np.asarray(rows)])


def cut_at_interfaces(
    bodies: Instances, stack: Stack, lattice: Floats, max_q: float, double: bool
) -> Iterator[Fragments]:
    """`lattice` holds the vectors along which the bodies repeat. `max_q` and `double` decide how fine facets are."""
    # 1. A tilted voxel volume becomes a mesh.
    upright = bodies.upright
    if bodies.has_soft_ends and not upright.all():
        raise SettingError("", "tilts a shape with soft ends, which may be turned only about z")
    if isinstance(bodies.geometry, VoxelVolume) and not upright.all():
        if len(bodies.geometry.surface.triangles):
            meshes = bodies[~upright].as_polyhedra(bodies.geometry.surface)
            yield from cut_at_interfaces(meshes, stack, lattice, max_q, double)
        bodies = bodies[upright]

    # 2. What lies within one layer stays whole.
    bodies, top_layers, layer_counts = split_lattices(bodies, stack, lattice)
    is_whole = layer_counts == 1
    if is_whole.all():
        yield Fragments(bodies, top_layers)
        return
    yield Fragments(bodies[is_whole], top_layers[is_whole])

    # 3. The rest is cut, in a way that keeps a closed form where there is one.
    bodies = bodies[~is_whole]
    if bodies.shape == "ellipsoid":
        yield _cut_ellipsoids(bodies, stack)
    elif bodies.shape == "polyhedron":
        yield from _cut_polyhedra(bodies, stack)
    else:
        yield _cut_upright(bodies[bodies.upright], stack)
        if bodies.shape == "cylinder":
            yield _cut_tilted_cylinders(bodies[~bodies.upright], stack)
            return
        for polyhedra in _as_polyhedra(bodies[~bodies.upright], max_q, double):
            yield from _cut_polyhedra(polyhedra, stack)


def height_range(bodies: Instances, lattice: Floats) -> tuple[Floats, Floats]:
    """The lowest and the highest z of each body together with its repeats."""
    lows, highs = bodies.heights
    if not lattice.any():
        return lows, highs
    rises = (bodies.repeats - 1) * lattice[:, 2]
    return lows + np.minimum(rises, 0).sum(1), highs + np.maximum(rises, 0).sum(1)


def overlaps(stack: Stack, lows: Floats, highs: Floats) -> tuple[Indices, Indices, Floats, Floats]:
    """For each body and each layer that it reaches into: the two indices, and the lowest and the highest z there."""
    top_layers, layer_counts = _layers_spanned(stack, lows, highs)
    check_limit("", layer_counts.sum(), _MAX_FRAGMENTS, _TOO_MANY_FRAGMENTS)
    rows = np.repeat(np.arange(len(lows)), layer_counts)
    layers = joined_ranges(top_layers, layer_counts)
    tops, bottoms = stack.bounds
    low, high = np.maximum(lows[rows], bottoms[layers]), np.minimum(highs[rows], tops[layers])
    is_kept = high > low
    return rows[is_kept], layers[is_kept], low[is_kept], high[is_kept]


def _layers_spanned(stack: Stack, lows: Floats, highs: Floats) -> tuple[Indices, Indices]:
    """The uppermost layer of each range of heights, and how many layers it spans."""
    slack = _TOUCHING * (highs - lows)
    top_layers = stack.layers_at(highs - slack)
    return top_layers, stack.layers_at(lows + slack) - top_layers + 1


def split_lattices(
    bodies: Instances, stack: Stack, lattice: Floats, margin: float = 0
) -> tuple[Instances, Indices, Indices]:
    """Halves each block of repeats until it lies in one layer or is one plane of sites. Also gives its layers.

    A block counts as reaching `margin` farther up and down.
    """
    while len(bodies):
        lows, highs = height_range(bodies, lattice)
        top_layers, layer_counts = _layers_spanned(stack, lows - margin, highs + margin)
        rises = (bodies.repeats - 1) * np.abs(lattice[:, 2])
        split = np.flatnonzero((layer_counts > 1) & rises.any(1))
        if not len(split):
            return bodies, top_layers, layer_counts
        check_limit("", len(bodies) + len(split), _MAX_FRAGMENTS, _TOO_MANY_FRAGMENTS)
        vector = rises[split].argmax(1)
        added = len(bodies) + np.arange(len(split))
        bodies = bodies[np.append(np.arange(len(bodies)), split)]
        kept = bodies.repeats[split, vector] // 2
        bodies.repeats[split, vector] = kept
        bodies.repeats[added, vector] -= kept
        bodies.centres[added] += kept[:, None] * lattice[vector]
    return bodies, np.empty(0, np.intp), np.empty(0, np.intp)


def _one_per_layer(bodies: Instances, stack: Stack) -> tuple[Fragments, Floats, Floats]:
    """Repeats each upright body for every layer that it spans. Also gives the lowest and the highest p_z there."""
    rows, layers, *heights = overlaps(stack, *bodies.heights)
    bodies = bodies[rows]
    low, high = np.sort(np.clip((np.array(heights) - bodies.centres[:, 2]) / bodies.axes[:, 2, 2], -1, 1), 0)
    return Fragments(bodies, layers), low, high


def _cut_upright(bodies: Instances, stack: Stack) -> Fragments:
    """A fragment of an upright body is a shorter body of the same kind."""
    (bodies, layers), low, high = _one_per_layer(bodies, stack)
    parameters = bodies.parameters
    ends = np.stack([low, high], 1)
    if bodies.shape == "voxels":
        parameters[:, :2] = ends
        return Fragments(bodies, layers)
    bodies.centres[:] += bodies.axes[:, :, 2] * ((low + high) / 2)[:, None]
    if bodies.shape == "zone":
        sines = np.clip(ends + parameters[:, 2:3], -1, 1)
        parameters[:, :2], parameters[:, 2] = np.arcsin(sines), sines.mean(1)
        return Fragments(bodies, layers)
    bodies.axes[:, :, 2] *= ((high - low) / 2)[:, None]
    is_curved = bodies.shape in ("round_ridge", "cosine_ridge")
    base, top = np.sin(parameters[:, :2].T) if is_curved else parameters[:, :2].T
    values = base[:, None] + (top - base)[:, None] * (ends + 1) / 2
    parameters[:, :2] = np.arcsin(np.clip(values, -1, 1)) if is_curved else values
    fragments = Fragments(bodies, layers)
    return fragments.take(values[:, 1] - values[:, 0] > 1e-15) if is_curved else fragments


def _cut_ellipsoids(bodies: Instances, stack: Stack) -> Fragments:
    """A fragment is a zone: the part of the unit ball between two latitudes."""
    # A ball is the same along any axes, so take those of which only the third rises.
    axes = bodies.axes @ np.linalg.qr(bodies.axes[:, 2, :, None], "complete").Q[:, :, ::-1]
    axes[:, 2, :2] = 0
    parameters = np.tile([-math.pi / 2, math.pi / 2, 0, 0], (len(bodies), 1))
    return _cut_upright(replace(bodies, shape="zone", axes=axes, parameters=parameters), stack)


def _cut_tilted_cylinders(bodies: Instances, stack: Stack) -> Fragments:
    """A fragment is up to three round ridges, each of which ends at the same two caps or interfaces throughout."""
    rows, layers, low, high = overlaps(stack, *bodies.heights)
    bodies = bodies[rows]

    # 1. Take axes along the cylinder (w), level across it, and rising across it (v). The height is a w + b v.
    first, second, along = bodies.axes.transpose(2, 0, 1)
    b = np.hypot(first[:, 2:], second[:, 2:])
    rising = (first * first[:, 2:] + second * second[:, 2:]) / b
    level = (first * second[:, 2:] - second * first[:, 2:]) / b
    along = along * np.where(along[:, 2:] < 0, -1, 1)
    along[along[:, 2] < 0.1 * _THINNEST * b[:, 0], 2] = 0
    a = along[:, 2:]

    # 2. The pieces lie between the values of v at which the interfaces meet the caps.
    limits = np.stack([low, high], 1) - bodies.centres[:, 2:]
    breaks = np.sort(np.clip(np.concatenate([limits - a, limits + a], 1) / b, -1, 1), 1)
    rows, pieces = np.nonzero(np.diff(breaks) > _THINNEST)
    v = np.stack([breaks[rows, pieces], breaks[rows, pieces + 1]], 1)
    a, b = a[rows, :, None], b[rows, :, None]
    offsets = limits[rows, :, None] - b * v[:, None]  # [piece, lower or upper limit, end of the range of v]
    caps = np.array([[-1.0], [1.0]])
    at_cap = caps * offsets.mean(2, keepdims=True) >= a
    w = np.where(at_cap, caps, np.clip(offsets / np.where(a > 0, a, 1), -1, 1))
    middles, half_lengths = w.mean(1), np.maximum(w[:, 1] - w[:, 0], 1e-100) / 2

    # 3. Shear each piece, so that its strips are centred on its third axis.
    length = half_lengths.mean(1, keepdims=True)
    along, rising = along[rows], rising[rows]
    centres = bodies.centres[rows] + rising * v.mean(1, keepdims=True) + along * middles.mean(1, keepdims=True)
    axes = np.stack([along * length, level[rows], (rising * np.diff(v) + along * np.diff(middles)) / 2], 2)
    parameters = np.column_stack([np.arcsin(v), np.diff(half_lengths) / (2 * length), np.zeros(len(rows))])
    ridges = replace(bodies[rows], shape="round_ridge", centres=centres, axes=axes, parameters=parameters)
    return Fragments(ridges, layers[rows])


def _as_polyhedra(bodies: Instances, max_q: float, double: bool) -> Iterator[Instances]:
    """Gives facets to the tilted bodies whose fragments are no unit shapes."""
    if not len(bodies):
        return
    curved = {"box": [], "cone": [0], "zone": [0, 1, 2]}.get(bodies.shape, [1, 2])
    phase = max_q * float(np.linalg.norm(bodies.axes[:, :, curved], axis=1).max(initial=0))
    sides = round_up((_MIN_ZONE_SIDES if bodies.shape == "zone" else _MIN_SIDES)[double] + int(2 * phase), 4)
    distinct, kinds = np.unique(bodies.parameters, axis=0, return_inverse=True)
    triangles = sides * (sides if bodies.shape == "zone" else 4)
    check_limit("", triangles * len(distinct), _MAX_TRIANGLES, _TOO_MANY_TRIANGLES)
    for kind, parameters in enumerate(distinct):
        yield bodies[kinds.ravel() == kind].as_polyhedra(faceted(bodies.shape, parameters, sides))


def _cut_polyhedra(bodies: Instances, stack: Stack) -> Iterator[Fragments]:
    """A fragment of a large mesh only notes where it is cut, since its table serves any cut."""
    rows, layers, *ends = overlaps(stack, *bodies.heights)
    pieces = Fragments(bodies[rows], layers)
    if bodies.is_large_mesh:
        lows, highs = (heights[rows] for heights in bodies.heights)
        pieces.bodies.parameters[:, 2:] = np.transpose([ends[0] - lows, highs - ends[1]] / (highs - lows))
        yield pieces
    else:
        tops, bottoms = stack.bounds
        yield from _clipped(pieces, bottoms[layers], tops[layers])


def with_own_triangles(fragments: Fragments) -> Iterator[Fragments]:
    """Carries out the cuts that the fragments of a large mesh have noted."""
    is_cut = fragments.bodies.parameters[:, 2:].any(1)
    if not is_cut.all():
        yield fragments.take(~is_cut)
    if is_cut.any():
        pieces = fragments.take(is_cut)
        below, above = np.where(pieces.bodies.parameters[:, 2:] > 0, pieces.bodies.parameters[:, 2:], -np.inf).T
        lows, highs = pieces.bodies.heights
        pieces.bodies.parameters[:, 2:] = 0
        yield from _clipped(pieces, lows + below * (highs - lows), highs - above * (highs - lows))


def _clipped(pieces: Fragments, bottoms: Floats, tops: Floats) -> Iterator[Fragments]:
    """The part of each polyhedron between two heights, as a range of the triangles of a new surface."""
    bodies, layers = pieces
    surface = bodies.geometry
    assert isinstance(surface, Surface)
    # Bodies that differ only by a rotation about z, or by a horizontal shift, share their fragments.
    slabs = np.column_stack([bodies.axes[:, 2], bottoms - bodies.centres[:, 2], tops - bodies.centres[:, 2]])
    slabs, slab_of = np.unique(slabs, axis=0, return_inverse=True)
    slab_of = slab_of.ravel()
    check_limit("", len(np.unique(slabs[:, :3], axis=0)) * len(surface.triangles), _MAX_TRIANGLES, _TOO_MANY_TRIANGLES)
    step = max(1, _TRIANGLES_PER_BATCH // len(surface.triangles))
    for first in range(0, len(slabs), step):
        batch = slabs[first : first + step]
        clipped, starts, centres = _clip_to_slabs(surface, batch[:, :3], batch[:, 3], batch[:, 4])
        chosen = np.flatnonzero((slab_of >= first) & (slab_of < first + step))
        chosen = chosen[np.diff(starts)[slab_of[chosen] - first] > 0]  # a layer may lie in a gap of the body
        in_batch = slab_of[chosen] - first
        fragments = bodies[chosen]
        fragments.parameters[:, 0], fragments.parameters[:, 1] = starts[in_batch], starts[in_batch + 1]
        fragments.centres[:] += np.einsum("nij,nj->ni", fragments.axes, centres[in_batch])
        yield Fragments(replace(fragments, geometry=clipped), layers[chosen])


def _clip_to_slabs(surface: Surface, normals: Floats, lows: Floats, highs: Floats) -> tuple[Surface, Indices, Floats]:
    """Fragment k has the points p with lows[k] <= normals[k] . p <= highs[k], and is closed where it was cut.

    Returns the fragments one after another, each about a centre within its bounds; their starts; and those centres.
    """
    heights = (normals @ surface.vertices.T)[:, surface.triangles]
    # Only the triangles that reach into a slab matter to it: its caps follow from those that the planes cut.
    slabs, triangles = np.nonzero((heights.max(2) >= lows[:, None]) & (heights.min(2) <= highs[:, None]))
    corners = np.concatenate([surface.vertices[surface.triangles[triangles]], heights[slabs, triangles, :, None]], 2)
    jumps = np.ones(len(triangles)) if surface.jumps is None else surface.jumps[triangles]
    soup = _TriangleSoup(corners, slabs, jumps).clipped(1, highs).clipped(-1, lows)

    order = np.argsort(soup.slabs, kind="stable")
    corners, slabs = soup.corners[order, :, :3], soup.slabs[order]
    centres = _group_means(corners.mean(1), slabs, len(normals))
    clipped = Surface.of_corners(corners - centres[slabs, None], None if surface.jumps is None else soup.jumps[order])
    return clipped, slabs.searchsorted(np.arange(len(normals) + 1)), centres


class _TriangleSoup(NamedTuple):
    corners: Floats  # [triangle, 3, 4]: x, y, z, and the height along the slab's normal
    slabs: Indices
    jumps: Floats

    def clipped(self, sign: int, limits: Floats) -> "_TriangleSoup":
        """Keeps what lies below each slab's limit, or with a sign of -1 above it, and caps the cut."""
        excess = sign * (self.corners[:, :, 3] - limits[self.slabs, None])
        inside = excess <= 0
        counts = inside.sum(1)
        whole, cut = np.flatnonzero(counts == 3), np.flatnonzero((counts == 1) | (counts == 2))
        # 1. Find where the plane crosses the edges. Corner a is the one that is alone on its side.
        keeps_a = counts[cut] == 1
        order = ((inside[cut] == keeps_a[:, None]).argmax(1)[:, None] + np.arange(3)) % 3
        a, b, c = self.corners[cut[:, None], order].swapaxes(0, 1)
        to_a, to_b, to_c = excess[cut[:, None], order].T
        on_ab, on_ac = a + (b - a) * (to_a / (to_a - to_b))[:, None], a + (c - a) * (to_a / (to_a - to_c))[:, None]
        # 2. Cap the cut with a fan about one point of the plane. Where it is not convex, the signed areas cancel.
        hub = _group_means(on_ab, self.slabs[cut], len(limits))[self.slabs[cut]]
        hub[:, 3] = on_ab[:, 3] = on_ac[:, 3] = limits[self.slabs[cut]]
        made = [(keeps_a, corners) for corners in ((a, on_ab, on_ac), (hub, on_ac, on_ab))]
        made += [(~keeps_a, corners) for corners in ((on_ab, b, c), (on_ab, c, on_ac), (hub, on_ab, on_ac))]
        sources = np.concatenate([whole, *(cut[chosen] for chosen, _ in made)])
        corners = np.concatenate([self.corners[whole], *(np.stack(corners, 1)[chosen] for chosen, corners in made)])
        return _TriangleSoup(corners, self.slabs[sources], self.jumps[sources])


def _group_means(points: Floats, groups: Indices, count: int) -> Floats:
    sums = np.stack([np.bincount(groups, column, count) for column in points.T], 1)
    return sums / np.maximum(1, np.bincount(groups, minlength=count))[:, None]
