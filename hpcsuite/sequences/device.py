"""Downloads that may be kept."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend.base import Array, Backend
from hpcsuite.io.source import fill_by_threads

_PIECE_BYTES = 4 << 20  # fits the pinned buffers that exist; pinning a larger one takes longer than the copy
_FRESH_BYTES = 32 << 20  # a larger array always gets new pages, which one thread is slow to fault in


def fetch(backend: Backend, array: Array) -> NDArray[Any]:
    """A download that may be empty, and may be kept without holding on to one of the GPU's few pinned buffers."""
    if isinstance(array, np.ndarray):
        return backend.download(array)
    values = np.empty(array.shape, array.dtype)
    source, target = array.reshape(array.size), values.reshape(array.size)
    if values.nbytes > _FRESH_BYTES:
        fill_by_threads(target.view(np.uint8), lambda _, part: part[:: mmap.PAGESIZE].fill(0))
    step = _PIECE_BYTES // array.itemsize
    for start in range(0, array.size, step):
        target[start : start + step] = backend.download(source[start : start + step])
    return values
