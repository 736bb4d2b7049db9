"""Ragged arrays, held as flat ones with a size for each run, and rows of 3-vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]


def offsets(sizes: Indices) -> Indices:
    """Where each run starts when the runs are laid end to end."""
    return np.cumsum(sizes) - sizes


def runs(keys: Indices) -> tuple[Indices, Indices]:
    """The starts and sizes of the runs of equal keys."""
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[1:] != keys[:-1]
    starts = np.flatnonzero(is_start)
    return starts, np.diff(starts, append=len(keys))


def first(mask: Mask) -> int:
    return int(np.argmax(mask))


def sums(group: Indices, values: Floats | Mask, groups: int = 0) -> Floats:
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def dot(a: Floats, b: Floats) -> Floats:
    product: Floats = np.einsum("...i,...i->...", a, b)
    return product


def length(vectors: Floats) -> Floats:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Floats) -> Floats:
    """The vectors at length one; zero stays zero."""
    lengths = length(vectors)
    return vectors / np.where(lengths > 0, lengths, 1.0)[..., None]
