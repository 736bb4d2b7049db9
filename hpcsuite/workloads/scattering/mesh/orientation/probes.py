"""Points that tell whether an inner shell stays within an outer one.

Any point within the inner shell and outside the outer one disproves nesting. If there is such a point, there is
one beside a place where the two surfaces meet. Probes keep a clearance from the surfaces, so touching is not leaving.
"""

from collections.abc import Iterator

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask, dot, length, runs, unit
from hpcsuite.workloads.scattering.mesh.orientation.box_tree import BoxTree
from hpcsuite.workloads.scattering.mesh.orientation.surfaces import Surfaces

CONTACTS_PER_PAIR = 64  # of each kind
OFF_CENTRE = np.array([0.3183099, 0.3678794, 0.3138107])  # unlikely to lie on another face of a regular mesh

Probes = tuple[Indices, Floats]  # for each probe its pair of shells, and its position


def place_probes(surfaces: Surfaces, inner: Indices, outer: Indices, clearance: Floats) -> Probes:
    """`inner` and `outer` list the pairs, sorted by both in that order. `clearance` is given for each pair."""
    found = [_beside(surfaces, *_witnesses(surfaces, inner), clearance)]
    crossing, touching = [np.empty((3, 0), np.int64)], [np.empty((3, 0), np.int64)]
    for contacts in _close_triangles(surfaces, inner, outer):
        pair, a, b = contacts
        crosses, touches = _classify(surfaces.corners(a), surfaces.corners(b), clearance[pair])
        crossing.append(_thin_out(contacts[:, crosses]))
        touching.append(_thin_out(contacts[:, touches]))
    pair, a, b = _thin_out(np.concatenate(crossing, axis=1))
    found.append(_around_crossings(surfaces.corners(a), surfaces.corners(b), pair, clearance[pair]))
    pair, a, b = _thin_out(np.concatenate(touching, axis=1))
    for triangles in (a, b):
        keys = np.unique(pair << 32 | triangles)
        pairs, triangles = keys >> 32, keys & 0xFFFFFFFF
        wide = _widths(surfaces.corners(triangles)) > 3 * clearance[pairs]
        found.append(_beside(surfaces, pairs[wide], triangles[wide], clearance))
    return np.concatenate([pairs for pairs, _ in found]), np.concatenate([points for _, points in found])


def _normals(corners: Floats) -> Floats:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def _widths(corners: Floats) -> Floats:
    """Between half the smallest height of each triangle and that height."""
    span = length(corners[:, 1] - corners[:, 0]) + length(corners[:, 2] - corners[:, 0])
    return length(_normals(corners)) / np.where(span > 0, span, 1.0)


def _witnesses(surfaces: Surfaces, inner: Indices) -> tuple[Indices, Indices]:
    """For each pair, one large face of the inner shell. All of its fan, as part of that may lie outside the face."""
    triangles = surfaces.triangles_of(inner)
    shell, face = surfaces.shell[triangles], surfaces.face[triangles]
    starts, sizes = runs(face)
    areas = surfaces.face_areas[face[starts]]
    order = np.lexsort((-areas / sizes**2, shell[starts]))
    best = order[np.searchsorted(shell[starts][order], inner)]
    return np.repeat(np.arange(len(inner)), sizes[best]), triangles[joined_ranges(starts[best], sizes[best])]


def _beside(surfaces: Surfaces, pair: Indices, triangles: Indices, clearance: Floats) -> Probes:
    corners = surfaces.corners(triangles)
    centres = corners[:, 0] + OFF_CENTRE @ (corners - corners[:, :1])
    step = unit(_normals(corners)) * clearance[pair, None]
    return np.tile(pair, 2), np.concatenate([centres + step, centres - step])


def _close_triangles(surfaces: Surfaces, inner: Indices, outer: Indices) -> Iterator[Indices]:
    """Batches of [pair, inner triangle, outer triangle] whose boxes meet."""
    keys = inner << 32 | outer
    inside, outside = surfaces.triangles_of(inner), surfaces.triangles_of(outer)
    for query, box in BoxTree(*surfaces.boxes(outside)).meeting(*surfaces.boxes(inside)):
        a, b = inside[query], outside[box]
        key = surfaces.shell[a] << 32 | surfaces.shell[b]
        pair = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        yield np.stack([pair, a, b])[:, keys[pair] == key]


def _heights(corners: Floats, plane: Floats) -> Floats:
    """[3 corners, n] the signed distances of one triangle's corners from the plane of another."""
    return dot(corners - plane[:, :1], unit(_normals(plane))[:, None]).T.copy()


def _classify(a: Floats, b: Floats, clearance: Floats) -> tuple[Mask, Mask]:
    """Which triangles cut through each other, and which of the others may touch at an angle."""
    straddle, reach = np.ones((2, len(a)), bool)
    for heights in (_heights(a, b), _heights(b, a)):
        lowest, highest = heights.min(axis=0), heights.max(axis=0)
        straddle &= (lowest < -clearance) & (highest > clearance)
        reach &= (lowest <= clearance) & (highest >= -clearance) & (np.maximum(highest, -lowest) > clearance)
    touches = reach & ~straddle
    start, end = _common_segment(a[straddle], b[straddle])
    straddle[straddle] = end - start > clearance[straddle]
    return straddle, touches


def _cut(corners: Floats, plane: Floats) -> Floats:
    """[2, n, 3] the ends of the segment in which a plane cuts a triangle."""
    heights = _heights(corners, plane).T
    above = heights > 0
    alone = np.argmax(above != (above.sum(axis=1) == 2)[:, None], axis=1)
    row, others = np.arange(len(corners)), (alone + np.array([[1], [2]])) % 3
    fraction = heights[row, alone] / (heights[row, alone] - heights[row, others])
    ends: Floats = corners[row, alone] + fraction[..., None] * (corners[row, others] - corners[row, alone])
    return ends


def _common_segment(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Where both triangles hold the line in which their planes meet, as distances from one end of `a`'s cut."""
    cut = _cut(a, b)
    along_b = dot(_cut(b, a) - cut[0], unit(cut[1] - cut[0]))
    return np.maximum(along_b.min(axis=0), 0), np.minimum(along_b.max(axis=0), length(cut[1] - cut[0]))


def _around_crossings(a: Floats, b: Floats, pair: Indices, clearance: Floats) -> Probes:
    """A probe in each of the four wedges that two crossing triangles form."""
    cut = _cut(a, b)
    along = unit(cut[1] - cut[0])
    start, end = _common_segment(a, b)
    centres = cut[0] + along * (start + OFF_CENTRE[1] * (end - start))[:, None]
    normal_a, normal_b = unit(_normals(a)), unit(_normals(b))
    reach = (clearance / length(np.cross(normal_a, normal_b)))[:, None]
    in_a, in_b = reach * np.cross(along, normal_a), reach * np.cross(along, normal_b)
    return np.tile(pair, 4), np.concatenate([centres + i * in_a + j * in_b for i in (-1, 1) for j in (-1, 1)])


def _thin_out(contacts: Indices) -> Indices:
    """An even sample of each pair's contacts."""
    contacts = contacts[:, np.argsort(contacts[0], kind="stable")]
    starts, sizes = runs(contacts[0])
    kept = np.minimum(sizes, CONTACTS_PER_PAIR)
    rank = joined_ranges(np.zeros_like(kept), kept)
    return contacts[:, np.repeat(starts, kept) + rank * np.repeat(sizes, kept) // np.repeat(kept, kept)]
