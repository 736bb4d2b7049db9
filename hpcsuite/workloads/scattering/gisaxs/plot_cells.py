"""A large image on a curved grid, as few enough cells to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def block_maxima(values: NDArray[Any], most: tuple[int, int]) -> tuple[NDArray[np.float64], list[NDArray[np.intp]]]:
    """The cells, and for each axis the pixels at which they begin and end. A mean would dim a sharp peak."""
    edges = []
    for axis, (size, limit) in enumerate(zip(values.shape, most, strict=True)):
        count = min(size, limit)
        edges.append(np.arange(count + 1) * size // count)
        values = np.maximum.reduceat(values, edges[-1][:-1], axis)
    return values.astype(np.float64), edges


def cell_corners(centres: NDArray[Any], edges: Sequence[NDArray[np.intp]]) -> NDArray[Any]:
    """A coordinate at the cells' corners, from that of the pixels' centres, of which each axis has at least two."""
    for axis, places in enumerate(edges):
        before = (places - 1).clip(0, centres.shape[axis] - 2)
        share = np.expand_dims(places - 0.5 - before, 1 - axis)
        centres = centres.take(before, axis) * (1 - share) + centres.take(before + 1, axis) * share
    return centres
