"""The shapes with flat faces, as meshes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hpcsuite.workloads.scattering.mesh import Solid
from hpcsuite.workloads.scattering.shapes import GratingLine, Prism, Pyramid4


def pyramid4(shape: Pyramid4) -> Solid:
    square = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) / 2
    return _lofted(_at_height(square * shape.base_edges(), 0), _at_height(square * shape.top_edges(), shape.height))


def prism(shape: Prism) -> Solid:
    angles = np.arange(shape.sides) * (2 * math.pi / shape.sides)
    polygon = np.stack([np.cos(angles), np.sin(angles)], 1) * shape.base_edge / (2 * math.sin(math.pi / shape.sides))
    return _lofted(_at_height(polygon, 0), _at_height(polygon, shape.height))


def grating_line(shape: GratingLine) -> Solid:
    wall = np.array(shape.wall())
    section = np.concatenate([wall, wall[::-1] * (-1, 1)])
    back, front = (np.insert(section, 0, side * shape.length / 2, axis=1) for side in (-1, 1))
    return _lofted(back, front)


def _at_height(polygon: ArrayLike, z: float) -> np.ndarray:
    return np.insert(np.asarray(polygon, float), 2, z, axis=1)


def _lofted(first: np.ndarray, second: np.ndarray) -> Solid:
    """Joins two polygons, both anticlockwise as seen from beyond the second.

    Where a polygon is not convex its fan reaches outside it, but the signed areas cancel there.
    """
    count = len(first)
    this, inner = np.arange(count), np.arange(1, count - 1)
    following, hub = (this + 1) % count, np.zeros_like(inner)
    faces = [
        (this, following, following + count),
        (this, following + count, this + count),
        (hub, inner + 1, inner),
        (hub + count, inner + count, inner + count + 1),
    ]
    triangles = np.concatenate([np.stack(corners, 1) for corners in faces]).astype(np.int32)
    return Solid(np.concatenate([first, second]), triangles, ())
