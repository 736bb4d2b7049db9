"""A pool of large buffers."""

import contextlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_HEADROOM = 4  # a buffer that must grow gets a quarter more, since the next use may be slightly larger
_MIN_POOLED_BYTES = 1 << 18  # smaller arrays are cheap to allocate


class BufferPool:
    """Large buffers that are reused, since page faults can cost more than the work that fills them."""

    def __init__(self, size: int = 0) -> None:
        """A buffer has at least that size. Its pages that are never used cost nothing."""
        self._size = size
        self._free: list[NDArray[np.uint8]] = []

    def acquire(self, count: int, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """Returns `count` values, which go back to the pool when the last view of them is dropped, on any thread."""
        size = int(count) * np.dtype(dtype).itemsize
        if size < _MIN_POOLED_BYTES:
            return np.empty(count, dtype)
        buffer = np.empty(0, np.uint8)
        with contextlib.suppress(IndexError):
            buffer = self._free.pop()
        if len(buffer) < size:
            del buffer  # frees the old one first
            buffer = np.empty(self._size if size <= self._size else size + size // _HEADROOM, np.uint8)
        view = np.frombuffer(buffer.data, np.uint8, size)  # slices keep this alive, and not just `buffer`
        weakref.finalize(view, self._free.append, buffer)
        return view.view(dtype)
