"""The letters of the reference and the queries on the device, a page at a time, so that any size fits the budget."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.numerics import ceil_div

_MIN_PAGE_BITS, _MAX_PAGE_BITS = 14, 20
_MIN_SLOTS = 4  # one extension may touch two pages of each sequence
_WANTED_SLOTS = 4096  # pages are no larger than leaves this many


class Letters(Protocol):
    size: int

    def load(self, start: int, letters: Array) -> None:
        """Fills a device array with the letters from a position on."""


class PagedText:
    def __init__(self, backend: Backend, size: int, max_bytes: int) -> None:
        self._backend = backend
        self.size = size
        self.page_bits = min(max((max_bytes // _WANTED_SLOTS).bit_length() - 1, _MIN_PAGE_BITS), _MAX_PAGE_BITS)
        self.page_count = ceil_div(self.size, 1 << self.page_bits)
        self._capacity = min(self.page_count, max(max_bytes >> self.page_bits, _MIN_SLOTS))
        self._pages = backend.empty([self._capacity << self.page_bits], np.uint8)
        self._slots = np.full(self.page_count, -1, np.int32)
        self._used = 0

    def load(self, letters: Letters, is_wanted: NDArray[np.bool_]) -> bool:
        """Brings these pages to the device, unless they are too many. When it is full, it forgets all the others."""
        if np.count_nonzero(is_wanted) > self._capacity:
            return False
        if self._used + np.count_nonzero(is_wanted & (self._slots < 0)) > self._capacity:
            self._slots[:] = -1
            self._used = 0
        missing = np.flatnonzero(is_wanted & (self._slots < 0))
        self._slots[missing] = self._used + np.arange(len(missing))
        self._used += len(missing)
        for run in np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1) if len(missing) else ():
            position = int(run[0]) << self.page_bits
            count = min(len(run) << self.page_bits, self.size - position)
            start = int(self._slots[run[0]]) << self.page_bits
            letters.load(position, self._pages[start : start + count])
        return True

    def arguments(self) -> dict[str, Any]:
        slots = self._backend.upload(self._slots)
        return {"pages": self._pages, "slots": slots, "page_bits": self.page_bits, "size": self.size}
