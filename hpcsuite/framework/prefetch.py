"""Reading the next input while the device works on this one."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

import numpy as np

from hpcsuite.backend import Backend
from hpcsuite.framework.stage import Context
from hpcsuite.io.source import Bytes, ByteSource, read_into
from hpcsuite.sequences.staged_text import StagedText

Item = TypeVar("Item")


class Staging(StagedText):
    """Two buffers that are used by turns, so a text lasts until the second call after its own."""

    def __init__(self, backend: Backend, most_bytes: int) -> None:
        super().__init__(backend, most_bytes)
        self.most_bytes = most_bytes
        self._buffers: list[Bytes] = [np.empty(0, np.uint8)] * 2

    def take(self, size: int) -> Bytes:
        if not 0 < size <= self.most_bytes:  # a loader may skip an empty text, which must then not take a turn
            return np.empty(size, np.uint8)
        self._buffers.reverse()
        if len(self._buffers[0]) < size:
            self._backend.bind_thread()
            # Pinning is slow, so a buffer grows only once or twice.
            self._buffers[0] = self._backend.staging(min(4 * size, self.most_bytes))
        return self._buffers[0][:size]

    def reserve(self) -> None:
        """Gives both buffers their full size now, which spares pinning smaller ones first."""
        for _ in range(len(self._buffers)):
            self.take(self.most_bytes)

    def load(self, source: ByteSource, begin: int, end: int) -> Bytes:
        text = self.take(min(end, source.size) - begin)
        read_into(source, begin, text)
        return text


class ReadAhead(Generic[Item]):
    """Loads a unit's items on another thread, one ahead. While the units come in order, it goes on into the next."""

    def __init__(self, context: Context, load: Callable[[int], Iterator[Item]], units: int) -> None:
        self._context = context
        self._load = load
        self._units = units
        self._thread = ThreadPoolExecutor(1, "read-ahead")
        self._expected = 0
        self._begun: tuple[Iterator[Item], Future[Item | None]] | None = None

    def items(self, unit: int) -> Iterator[Item]:
        in_order = unit == self._expected
        self._expected = unit + 1
        items, coming = self._begun if self._begun and in_order else self._begin(unit)
        self._begun = None

        def step() -> Item | None:
            item = next(items, None)
            if item is None and in_order and unit + 1 < self._units:
                self._begun = self._begin(unit + 1)
            return item

        try:
            while True:
                with self._context.reading():
                    item = coming.result()
                if item is None:
                    break
                coming = self._thread.submit(step)
                yield item
        finally:
            # Nothing may be fetched once the rank has left the stage.
            with self._context.reading():
                wait([coming])
                wait([self._begun[1]] if self._begun else [])

    def _begin(self, unit: int) -> tuple[Iterator[Item], Future[Item | None]]:
        items = self._load(unit)
        return items, self._thread.submit(lambda: next(items, None))
