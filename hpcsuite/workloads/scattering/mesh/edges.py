"""Which faces meet at which edges."""

from dataclasses import dataclass

import numpy as np

from hpcsuite.workloads.scattering.mesh.arrays import Indices, Mask, runs
from hpcsuite.workloads.scattering.mesh.polygons import Polygons


@dataclass(frozen=True)
class Edges:
    """The sides of all polygons, sorted so that those on one edge are adjacent. Fan diagonals are no edges."""

    face: Indices  # for each side
    rising: Mask  # for each side: does it run from the edge's lower vertex to its higher one?
    starts: Indices  # for each edge: its first side
    sizes: Indices  # for each edge: how many sides
    ends: Indices  # [e, 2] the lower and the higher vertex


def find_edges(polygons: Polygons) -> Edges:
    tail = polygons.corners
    head = np.roll(tail, -1)
    head[polygons.starts + polygons.sizes - 1] = tail[polygons.starts]
    proper = tail != head
    tail, head, face = tail[proper], head[proper], polygons.face_of_corners()[proper]
    keys = np.minimum(tail, head).astype(np.int64) << 32 | np.maximum(tail, head)
    order = np.argsort(keys)
    keys = keys[order]
    starts, sizes = runs(keys)
    ends = np.stack([keys[starts] >> 32, keys[starts] & 0xFFFFFFFF], axis=1, dtype=np.int32)
    return Edges(face[order], (tail < head)[order], starts, sizes, ends)
