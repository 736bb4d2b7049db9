"""A hierarchy of bounding boxes, searched for many boxes at once."""

from collections.abc import Iterator

import numpy as np

from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices

BATCH = 1 << 15
MORTON_BITS = 10


class BoxTree:
    """Boxes are [n, d] arrays of lower and upper corners; the first three dimensions are space."""

    def __init__(self, lower: Floats, upper: Floats, group: Indices | None = None) -> None:
        """Boxes of one `group` share branches. By default that goes by size, since a large box spoils its branch."""
        if group is None:
            group = np.frexp((upper - lower).max(axis=1))[1] // 3
        self._order = np.argsort((group.astype(np.int64) << 3 * MORTON_BITS) + _morton(lower[:, :3] + upper[:, :3]))
        # A level is [2 d, nodes]: lower corners and negated upper ones, so that every test is `<=`.
        level = np.stack([*(axis[self._order] for axis in lower.T), *(-axis[self._order] for axis in upper.T)])
        self._levels = [level]
        while level.shape[1] > 1:
            parents = level[:, ::2].copy()
            paired = level.shape[1] // 2
            np.minimum(parents[:, :paired], level[:, 1::2], out=parents[:, :paired])
            self._levels.append(level := parents)

    def meeting(self, lower: Floats, upper: Floats) -> Iterator[tuple[Indices, Indices]]:
        """Batches of (query, box) where the box starts at or below `upper` and ends at or above `lower`."""
        limits = np.stack([*upper.T, *-lower.T])
        stack = [(len(self._levels) - 1, np.arange(len(lower)), np.zeros(len(lower), np.int64))]
        while stack:
            height, query, node = stack.pop()
            if len(query) > BATCH:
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


def _morton(points: Floats) -> Indices:
    """Positions along a Z-order curve. Ranks stand for coordinates, so that one far body does not crowd the rest."""
    cells = np.arange(1 << MORTON_BITS)
    spread = sum((cells >> bit & 1) << 3 * bit for bit in range(MORTON_BITS)) + np.zeros_like(cells)
    codes = np.zeros(len(points), np.int64)
    for shift, coordinate in enumerate(points.T):
        fences = np.sort(coordinate)[cells[1:] * len(points) >> MORTON_BITS]
        codes |= spread[np.searchsorted(fences, coordinate)] << shift
    return codes
