"""Probes: test points that tell whether an inner shell stays within an outer one.

Any point within the inner shell and outside the outer one disproves nesting. If there is such a point, there is
one close to where the two surfaces meet. Probes keep a clearance from the surfaces, so that touching does not count.
"""

from collections.abc import Iterator

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.mesh import arrays
from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask, dot, length, runs, sums, unit
from hpcsuite.workloads.scattering.mesh.winding import Shells

MAX_BATCH = 1 << 15  # bounds the memory of a search
MAX_CONTACTS_PER_PAIR = 64  # that many crossing ones, and that many touching ones
# The barycentric coordinates of a point that is unlikely to lie on another face of a regular mesh.
OFF_CENTRE = np.array([0.3183099, 0.3678794, 0.3138107])


Probes = tuple[Indices, Floats]  # for each probe its pair of shells, and its position


class BoxTree:
    """A bounding volume hierarchy in Morton order, which is searched for many boxes at once.

    Boxes are [n, d] arrays of lower and upper corners. The first three dimensions are space.
    """

    def __init__(self, lower: Floats, upper: Floats, group: Indices | None = None) -> None:
        """Boxes of one `group` share branches. By default that goes by size, since a large box spoils its branch."""
        if group is None:
            group = np.frexp((upper - lower).max(axis=1))[1] // 3
        # The cells are quantiles of the centres, so that one distant body does not crowd the rest into a single cell.
        ranks = np.arange(1, arrays.MORTON_CELLS) * len(lower) // arrays.MORTON_CELLS
        cells = (np.searchsorted(np.sort(axis)[ranks], axis) for axis in (lower[:, :3] + upper[:, :3]).T)
        self._order = np.argsort(group.astype(np.int64) * arrays.MORTON_CELLS**3 + arrays.morton_codes(cells))
        # A level is [2 d, nodes]: lower corners and negated upper ones, so that every test is `<=`.
        level = np.stack([*(axis[self._order] for axis in lower.T), *(-axis[self._order] for axis in upper.T)])
        self._levels = [level]
        while level.shape[1] > 1:
            parents = level[:, ::2].copy()
            paired = level.shape[1] // 2
            np.minimum(parents[:, :paired], level[:, 1::2], out=parents[:, :paired])
            level = parents
            self._levels.append(level)

    def query(self, lower: Floats, upper: Floats) -> Iterator[tuple[Indices, Indices]]:
        """Yields batches of (query, box) where the box starts at or below `upper` and ends at or above `lower`."""
        limits = np.stack([*upper.T, *-lower.T])
        stack = [(len(self._levels) - 1, np.arange(len(lower)), np.zeros(len(lower), np.int64))]
        while stack:
            height, query, node = stack.pop()
            if len(query) > MAX_BATCH:
                half = len(query) // 2
                stack += [(height, query[half:], node[half:]), (height, query[:half], node[:half])]
                continue
            level = self._levels[height]
            meets = node < level.shape[1]
            for bound, limit in zip(level, limits, strict=True):
                meets &= bound.take(node, mode="clip") <= limit.take(query)
            hits = np.flatnonzero(meets)
            if len(hits) and height == 0:
                yield query[hits], self._order[node[hits]]
            elif len(hits):
                children = np.repeat(2 * node[hits], 2)
                children[1::2] += 1
                stack.append((height - 1, np.repeat(query[hits], 2), children))


class ShellTriangles:
    """The triangles and bounding boxes of the shells that are wanted. The boxes of the others stay empty."""

    def __init__(self, shells: Shells, is_wanted: Mask) -> None:
        triangles, face = shells.polygons.fan()
        flipped = shells.winding.flipped[face]
        triangles[flipped] = triangles[flipped, ::-1]
        shell = shells.winding.shell[face]
        kept = is_wanted[shell]
        self._vertices = shells.polygons.vertices
        self._triangles = triangles[kept]
        self.shell = shell[kept]
        self.face = face[kept]
        self.face_areas = shells.polygons.areas
        self.lower, self.upper = np.full((2, len(shells.volumes), 3), np.inf)
        self.upper *= -1
        for axis, coordinate in enumerate(self._vertices.T):
            for corner in self._triangles.T:
                np.minimum.at(self.lower[:, axis], self.shell, coordinate[corner])
                np.maximum.at(self.upper[:, axis], self.shell, coordinate[corner])

    def corners(self, triangles: Indices) -> Floats:
        """The triangles' coordinates, as [triangles, corner, axis]."""
        return np.asarray(self._vertices.take(self._triangles.take(triangles, axis=0), axis=0))

    def points(self) -> tuple[Indices, Floats]:
        """Each shell's vertices, sorted by shell, after the shell of each."""
        keys = np.sort(self.shell[:, None].astype(np.int64) << 32 | self._triangles, axis=None)
        keys = keys[runs(keys)[0]]
        return keys >> 32, self._vertices[keys & 0xFFFFFFFF]

    def boxes(self, triangles: Indices) -> tuple[Floats, Floats]:
        a, b, c = (self._vertices.take(corner, axis=0) for corner in self._triangles[triangles].T)
        return np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c, out=a)

    def triangles_of(self, shells: Indices) -> Indices:
        wanted = np.zeros(len(self.lower), bool)
        wanted[shells] = True
        return np.flatnonzero(wanted[self.shell])

    def enclose(self, shell: Indices, points: Floats) -> Mask:
        """Whether `points[i]` is within `shell[i]`, by ray casting along x. Signed crossings suit non-convex fans."""
        if len(points) == 0:
            return np.zeros(0, bool)
        triangles = self.triangles_of(shell)
        # The shell is a fourth dimension, so that a ray meets no other.
        label = self.shell[triangles]
        lower, upper = (np.column_stack([bound, label]) for bound in self.boxes(triangles))
        ray_starts = np.column_stack([points, shell])
        ray_ends = np.column_stack([np.full(len(points), np.inf), ray_starts[:, 1:]])
        windings = np.zeros(len(points))
        for ray, box in BoxTree(lower, upper, label).query(ray_starts, ray_ends):
            windings += sums(ray, ray_crossings(self.corners(triangles[box]) - points[ray, None]), len(points))
        return np.not_equal(windings, 0)


def ray_crossings(corners: Floats) -> Floats:
    """+1 or -1 for each triangle that the positive x axis passes, else 0."""
    x, y, z = corners.transpose(2, 1, 0)
    tail, head = [1, 2, 0], [2, 0, 1]
    weights = y[tail] * z[head] - z[tail] * y[head]
    # A ray through an edge is moved by (epsilon, epsilon squared), the same for both triangles on that edge.
    moved = np.where(z[tail] != z[head], z[tail] - z[head], y[head] - y[tail])
    sides = np.sign(np.where(weights != 0, weights, moved))
    passes = (sides[0] == sides[1]) & (sides[1] == sides[2]) & ((weights * x).sum(axis=0) * sides[0] > 0)
    return np.where(passes, sides[0], 0.0)


def make_probes(surfaces: ShellTriangles, inner: Indices, outer: Indices, clearance: Floats) -> Probes:
    """`inner` and `outer` list the pairs, sorted by both in that order. `clearance` is given for each pair."""
    # Probe beside one face of each inner shell, which decides if the surfaces never meet.
    found = [_beside(surfaces, *_large_faces(surfaces, inner), clearance)]

    # Sample the pairs of triangles that cross or touch.
    crossing, touching = [np.empty((3, 0), np.int64)], [np.empty((3, 0), np.int64)]
    for contacts in _close_triangles(surfaces, inner, outer):
        pair, a, b = contacts
        crosses, touches = classify(surfaces.corners(a), surfaces.corners(b), clearance[pair])
        crossing.append(_subsample(contacts[:, crosses]))
        touching.append(_subsample(contacts[:, touches]))

    # Probe around the crossings, and beside the touching triangles that are wide enough for it.
    pair, a, b = _subsample(np.concatenate(crossing, axis=1))
    found.append(_around_crossings(surfaces.corners(a), surfaces.corners(b), pair, clearance[pair]))
    pair, a, b = _subsample(np.concatenate(touching, axis=1))
    for triangles in (a, b):
        keys = np.unique(pair << 32 | triangles)
        pairs, triangles = keys >> 32, keys & 0xFFFFFFFF
        wide = _widths(surfaces.corners(triangles)) > 3 * clearance[pairs]
        found.append(_beside(surfaces, pairs[wide], triangles[wide], clearance))
    return np.concatenate([pairs for pairs, _ in found]), np.concatenate([points for _, points in found])


def normals_of(corners: Floats) -> Floats:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def _widths(corners: Floats) -> Floats:
    """An estimate of each triangle's smallest height, too low by a factor of 2 at most."""
    span = length(corners[:, 1] - corners[:, 0]) + length(corners[:, 2] - corners[:, 0])
    return length(normals_of(corners)) / np.where(span > 0, span, 1.0)


def _large_faces(surfaces: ShellTriangles, inner: Indices) -> tuple[Indices, Indices]:
    """For each pair, all the fan triangles of one large face of the inner shell, since some may lie outside it."""
    triangles = surfaces.triangles_of(inner)
    shell = surfaces.shell[triangles]
    face = surfaces.face[triangles]
    starts, sizes = runs(face)
    areas = surfaces.face_areas[face[starts]]
    order = np.lexsort((-areas / sizes**2, shell[starts]))
    best = order[np.searchsorted(shell[starts][order], inner)]
    return np.repeat(np.arange(len(inner)), sizes[best]), triangles[joined_ranges(starts[best], sizes[best])]


def _beside(surfaces: ShellTriangles, pair: Indices, triangles: Indices, clearance: Floats) -> Probes:
    """A probe on either side of each triangle."""
    corners = surfaces.corners(triangles)
    centres = corners[:, 0] + OFF_CENTRE @ (corners - corners[:, :1])
    step = unit(normals_of(corners)) * clearance[pair, None]
    return np.tile(pair, 2), np.concatenate([centres + step, centres - step])


def _close_triangles(surfaces: ShellTriangles, inner: Indices, outer: Indices) -> Iterator[Indices]:
    """Yields batches of [pair, inner triangle, outer triangle] whose boxes meet."""
    keys = inner << 32 | outer
    inside, outside = surfaces.triangles_of(inner), surfaces.triangles_of(outer)
    for query, box in BoxTree(*surfaces.boxes(outside)).query(*surfaces.boxes(inside)):
        a, b = inside[query], outside[box]
        key = surfaces.shell[a] << 32 | surfaces.shell[b]
        pair = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        yield np.stack([pair, a, b])[:, keys[pair] == key]


def _heights(corners: Floats, plane: Floats) -> Floats:
    """[3 corners, n]: the signed distances of one triangle's corners from the plane of another."""
    return dot(corners - plane[:, :1], unit(normals_of(plane))[:, None]).T.copy()


def classify(a: Floats, b: Floats, clearance: Floats) -> tuple[Mask, Mask]:
    """Which triangles cut through each other, and which of the others may touch at an angle."""
    straddle, near = np.ones((2, len(a)), bool)
    for heights in (_heights(a, b), _heights(b, a)):
        lowest, highest = heights.min(axis=0), heights.max(axis=0)
        straddle &= (lowest < -clearance) & (highest > clearance)
        near &= (lowest <= clearance) & (highest >= -clearance) & (np.maximum(highest, -lowest) > clearance)
    touches = near & ~straddle
    start, end = _common_segment(a[straddle], b[straddle])
    straddle[straddle] = end - start > clearance[straddle]
    return straddle, touches


def _cut(corners: Floats, plane: Floats) -> Floats:
    """[2, n, 3]: the ends of the segment in which a plane cuts a triangle."""
    heights = _heights(corners, plane).T
    above = heights > 0
    alone = np.argmax(above != (above.sum(axis=1) == 2)[:, None], axis=1)
    row = np.arange(len(corners))
    others = (alone + np.array([[1], [2]])) % 3
    fraction = heights[row, alone] / (heights[row, alone] - heights[row, others])
    return np.asarray(corners[row, alone] + fraction[..., None] * (corners[row, others] - corners[row, alone]))


def _common_segment(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The segment in which the triangles intersect, as distances from one end of the cut through `a`."""
    cut = _cut(a, b)
    along_b = dot(_cut(b, a) - cut[0], unit(cut[1] - cut[0]))
    return np.maximum(along_b.min(axis=0), 0), np.minimum(along_b.max(axis=0), length(cut[1] - cut[0]))


def _around_crossings(a: Floats, b: Floats, pair: Indices, clearance: Floats) -> Probes:
    """A probe in each of the four wedges that two crossing triangles form."""
    cut = _cut(a, b)
    along = unit(cut[1] - cut[0])
    start, end = _common_segment(a, b)
    centres = cut[0] + along * (start + OFF_CENTRE[1] * (end - start))[:, None]
    normal_a, normal_b = unit(normals_of(a)), unit(normals_of(b))
    distance = (clearance / length(np.cross(normal_a, normal_b)))[:, None]
    in_a, in_b = distance * np.cross(along, normal_a), distance * np.cross(along, normal_b)
    return np.tile(pair, 4), np.concatenate([centres + i * in_a + j * in_b for i in (-1, 1) for j in (-1, 1)])


def _subsample(contacts: Indices) -> Indices:
    """An even sample of each pair's contacts."""
    contacts = contacts[:, np.argsort(contacts[0], kind="stable")]
    starts, sizes = runs(contacts[0])
    kept = np.minimum(sizes, MAX_CONTACTS_PER_PAIR)
    rank = joined_ranges(np.zeros_like(kept), kept)
    return contacts[:, np.repeat(starts, kept) + rank * np.repeat(sizes, kept) // np.repeat(kept, kept)]
