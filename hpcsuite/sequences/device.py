"""Downloads that may be kept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend.base import Array, Backend

_PIECE_BYTES = 4 << 20  # fits the pinned buffers that exist; pinning a larger one takes longer than the copy


def fetch(backend: Backend, array: Array) -> NDArray[Any]:
    """A download that may be empty, and may be kept without holding on to one of the GPU's few pinned buffers."""
    if isinstance(array, np.ndarray):
        return backend.download(array)
    values = np.empty(array.shape, array.dtype)
    source, target = array.reshape(array.size), values.reshape(array.size)
    step = _PIECE_BYTES // array.itemsize
    for start in range(0, array.size, step):
        target[start : start + step] = backend.download(source[start : start + step])
    return values
