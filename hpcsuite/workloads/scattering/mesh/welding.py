"""Merging vertices that have identical coordinates."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask
from hpcsuite.workloads.scattering.mesh.polygons import Polygons


def weld(polygons: Polygons) -> Polygons:
    """The first of each set of identical vertices stands for all of them."""
    vertices = polygons.vertices
    hashes = _hash_rows(vertices)
    order = np.argsort(hashes)  # several times faster than sorting by three keys
    is_new = _differs_from_previous(vertices, order)
    if np.count_nonzero(is_new[1:]) != np.count_nonzero(np.diff(hashes[order])):  # two points share a hash
        order = np.lexsort(vertices.T)
        is_new = _differs_from_previous(vertices, order)
    earliest = np.minimum.reduceat(order, np.flatnonzero(is_new))
    kept = np.zeros(len(vertices), bool)
    kept[earliest] = True
    renumbered = np.empty(len(vertices), np.int32)
    renumbered[order] = (np.cumsum(kept, dtype=np.int32) - 1)[earliest][np.cumsum(is_new, dtype=np.int32) - 1]
    return replace(polygons, vertices=vertices[kept], corners=renumbered[polygons.corners])


def _hash_rows(vertices: Floats) -> NDArray[np.uint64]:
    hashes = np.zeros(len(vertices), np.uint64)
    for coordinate in vertices.T:
        hashes ^= (coordinate + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _differs_from_previous(vertices: Floats, order: Indices) -> Mask:
    differs = np.zeros(len(order), bool)
    differs[0] = True
    for coordinate in vertices.T:
        ordered = coordinate[order]
        differs[1:] |= ordered[1:] != ordered[:-1]
    return differs
