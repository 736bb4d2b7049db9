"""Measures how much of its volume a closed surface encloses twice, or inside out, by passing through itself.

A lattice of parallel rays is rasterized through the triangles, and the winding number is followed along each. That
takes one pass over the triangles, and ignores the slight crossings that scanned meshes are full of.
"""

from typing import NamedTuple

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, unit

_HITS = 1 << 15  # of all rays on all triangles
_MAX_ROWS = 1 << 20  # of the lattice, over all triangles. Only needles come near it
# Across the rows, along them, and along the rays. No face or edge of a regular mesh is parallel to these.
_FIRST = unit(np.array([0.5772, -0.6931, 0.2718]))
_SECOND = unit(np.cross(_FIRST, [0.7071, 0.4343, 0.5236]))
OBLIQUE_AXES = np.array([_FIRST, _SECOND, np.cross(_FIRST, _SECOND)])


class Miscount(NamedTuple):
    share: float  # of the enclosed volume
    point: Floats  # within the part that is miscounted


def miscounted_volume(vertices: Floats, triangles: Indices) -> Miscount | None:
    """None if every ray alternates between the outside and the inside."""
    origin = vertices[0]
    rows, columns, depths = OBLIQUE_AXES @ (vertices - origin).T
    spacing = _spacing(rows, columns, triangles)
    row, column, depth, sign = _hits(rows / spacing + 0.3, columns / spacing + 0.4, depths, triangles)

    # Each ray's signs add up to 0, so one running sum serves all.
    order = np.lexsort((depth, column, row))
    windings = np.cumsum(sign[order])[:-1]
    lengths = np.diff(depth[order]) * (windings != 0)
    errors = lengths * np.abs(windings - 1)
    if not errors.any():
        return None
    worst = int(errors.argmax())
    hit = order[worst]
    place = (row[hit] - 0.3) * spacing, (column[hit] - 0.4) * spacing, depth[hit] + lengths[worst] / 2
    return Miscount(float(errors.sum() / lengths.sum()), origin + np.array(place) @ OBLIQUE_AXES)


def _spacing(rows: Floats, columns: Floats, triangles: Indices) -> float:
    """It follows the triangles' area, so that small bodies far apart get their share of rays."""
    a, b, c = triangles.T
    first, second = rows[b] - rows[a], rows[c] - rows[a]
    area = np.abs(first * (columns[c] - columns[a]) - second * (columns[b] - columns[a])).sum() / 2
    return float(max(np.sqrt(area / _HITS), (np.abs(first).sum() + np.abs(second).sum()) / _MAX_ROWS))


def _hits(rows: Floats, columns: Floats, depths: Floats, triangles: Indices) -> tuple[Floats, Floats, Floats, Floats]:
    """The row, the column and the depth at which rays, at whole coordinates, meet triangles, and their signs."""
    row, start, end, near, far, sign = _spans(rows, columns, depths, triangles)
    first = np.ceil(np.minimum(start, end))
    counts = (np.ceil(np.maximum(start, end)) - first).astype(np.intp)
    column: Floats = first.repeat(counts) + joined_ranges(np.zeros_like(counts), counts)
    share = (column - start.repeat(counts)) / (end - start).repeat(counts)
    return row.repeat(counts), column, near.repeat(counts) + share * (far - near).repeat(counts), sign.repeat(counts)


def _spans(rows: Floats, columns: Floats, depths: Floats, triangles: Indices) -> list[Floats]:
    """Where rows cross triangles: the row, both ends' columns and depths, and +1 if rays enter there, or else -1.

    Both triangles on an edge compute the same numbers for it, so no ray slips by.
    """
    # 1. List the rows that meet each triangle, whose corners are sorted by row.
    ceilings = np.ceil(rows)
    a, b, c = ceilings[triangles.T]
    triangles = triangles[(a != b) | (b != c)]
    order = np.argsort(rows[triangles], axis=1)
    low, middle, high = np.take_along_axis(triangles, order, 1).T
    counts = (ceilings[high] - ceilings[low]).astype(np.intp)
    is_cyclic = ((order[:, 1] - order[:, 0]) % 3 == 1).repeat(counts)
    low, middle, high = np.repeat([low, middle, high], counts, axis=1)
    row: Floats = ceilings[low] + joined_ranges(np.zeros_like(counts), counts)

    # 2. Each row runs from the long side to one of the other two.
    def on_side(start: Indices, end: Indices) -> list[Floats]:
        share = (row - rows[start]) / (rows[end] - rows[start])
        return [each[start] + share * (each[end] - each[start]) for each in (columns, depths)]

    is_early = row < rows[middle]
    start, near = on_side(low, high)
    end, far = on_side(*np.where(is_early, np.stack([low, middle]), np.stack([middle, high])))
    return [row, start, end, near, far, np.where((end > start) == is_cyclic, 1.0, -1.0)]
