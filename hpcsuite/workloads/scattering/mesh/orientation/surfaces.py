"""The triangles of the shells, and which points the shells enclose."""

import numpy as np

from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask, sums
from hpcsuite.workloads.scattering.mesh.orientation.box_tree import BoxTree
from hpcsuite.workloads.scattering.mesh.orientation.shells import Shells


class Surfaces:
    def __init__(self, shells: Shells) -> None:
        """Leaves out flat shells, whose bounds stay empty."""
        triangles, face = shells.polygons.fan()
        turned = shells.winding.turned[face]
        triangles[turned] = triangles[turned, ::-1]
        shell = shells.winding.shell[face]
        kept = shells.volumes[shell] != 0
        self._vertices, self._triangles, self.shell = shells.polygons.vertices, triangles[kept], shell[kept]
        self.face, self.face_areas = face[kept], shells.polygons.areas
        self.lower, self.upper = np.full((2, len(shells.volumes), 3), np.inf)
        self.upper *= -1
        for axis, coordinate in enumerate(self._vertices.T):
            for corner in self._triangles.T:
                np.minimum.at(self.lower[:, axis], self.shell, coordinate[corner])
                np.maximum.at(self.upper[:, axis], self.shell, coordinate[corner])

    def corners(self, triangles: Indices) -> Floats:
        """[n, 3 corners, 3]"""
        corners: Floats = self._vertices.take(self._triangles.take(triangles, axis=0), axis=0)
        return corners

    def boxes(self, triangles: Indices) -> tuple[Floats, Floats]:
        a, b, c = (self._vertices.take(corner, axis=0) for corner in self._triangles[triangles].T)
        return np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c, out=a)

    def triangles_of(self, shells: Indices) -> Indices:
        wanted = np.zeros(len(self.lower), bool)
        wanted[shells] = True
        return np.flatnonzero(wanted[self.shell])

    def enclose(self, shell: Indices, points: Floats) -> Mask:
        """Is `points[i]` within `shell[i]`? Counts the crossings of a ray along x, with signs for non-convex fans."""
        if len(points) == 0:
            return np.zeros(0, bool)
        triangles = self.triangles_of(shell)
        # The shell is a fourth dimension, so that a ray meets no other.
        label = self.shell[triangles]
        lower, upper = (np.column_stack([bound, label]) for bound in self.boxes(triangles))
        ray_starts = np.column_stack([points, shell])
        ray_ends = np.column_stack([np.full(len(points), np.inf), ray_starts[:, 1:]])
        windings = np.zeros(len(points))
        for ray, box in BoxTree(lower, upper, label).meeting(ray_starts, ray_ends):
            windings += sums(ray, _crossings(self.corners(triangles[box]) - points[ray, None]), len(points))
        return np.not_equal(windings, 0)


def _crossings(corners: Floats) -> Floats:
    """+1 or -1 for each triangle that the positive x axis passes, else 0."""
    x, y, z = corners.transpose(2, 1, 0)
    tail, head = [1, 2, 0], [2, 0, 1]
    weights = y[tail] * z[head] - z[tail] * y[head]
    # A ray through an edge is moved by (epsilon, epsilon squared), the same for both triangles on that edge.
    moved = np.where(z[tail] != z[head], z[tail] - z[head], y[head] - y[tail])
    sides = np.sign(np.where(weights != 0, weights, moved))
    passes = (sides[0] == sides[1]) & (sides[1] == sides[2]) & ((weights * x).sum(axis=0) * sides[0] > 0)
    return np.where(passes, sides[0], 0.0)
