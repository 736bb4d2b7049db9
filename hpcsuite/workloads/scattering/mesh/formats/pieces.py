"""Collects the vertices and faces of a text file as its blocks are read."""

import numpy as np

from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices
from hpcsuite.workloads.scattering.mesh.faults import check_size
from hpcsuite.workloads.scattering.mesh.polygons import Polygons


class Pieces:
    def __init__(self) -> None:
        self.vertex_count = 0
        self._triangle_count = 0
        self._vertices: list[Floats] = [np.empty((0, 3))]
        self._faces: list[tuple[Indices, Indices, Indices]] = [(np.empty(0, np.int64),) * 3]

    def add_vertices(self, vertices: Floats) -> None:
        self._vertices.append(vertices)
        self.vertex_count += len(vertices)
        check_size(vertices=self.vertex_count)

    def add_faces(self, corners: Indices, sizes: Indices, lines: Indices) -> None:
        self._faces.append((corners, sizes, lines))
        self._triangle_count += len(corners) - 2 * len(sizes)
        check_size(triangles=self._triangle_count)

    def polygons(self, first_index: int = 0) -> Polygons:
        corners, sizes, lines = (np.concatenate(column) for column in zip(*self._faces, strict=True))
        return Polygons(np.concatenate(self._vertices), corners, sizes, lines).checked(first_index)
