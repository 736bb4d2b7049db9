"""A pool of large buffers."""

import contextlib
import weakref

import numpy as np
from numpy.typing import NDArray

_HEADROOM = 8  # a buffer that must grow gets an eighth more, since the next use may be slightly larger


class BufferPool:
    """Large buffers that are reused, since page faults can cost more than the work that fills them."""

    def __init__(self, size: int = 0) -> None:
        """A buffer has at least that size. Its pages that are never used cost nothing."""
        self._size = size
        self._free: list[NDArray[np.uint8]] = []

    def acquire(self, count: int) -> NDArray[np.uint8]:
        """Returns `count` bytes, which go back to the pool when the last view of them is dropped, on any thread."""
        buffer = np.empty(0, np.uint8)
        with contextlib.suppress(IndexError):
            buffer = self._free.pop()
        if len(buffer) < count:
            del buffer  # frees the old one first
            buffer = np.empty(self._size if count <= self._size else count + count // _HEADROOM, np.uint8)
        view = np.frombuffer(buffer.data, np.uint8, count)  # slices keep this alive, and not just `buffer`
        weakref.finalize(view, self._free.append, buffer)
        return view
