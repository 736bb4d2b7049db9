"""Writes at an offset: through the page cache, or straight to a local disk."""

import errno
import mmap
import os
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property

import numpy as np

from hpcsuite.io.file_systems import allocate
from hpcsuite.io.source import Bytes

MIN_DIRECT_BYTES = 8 << 20
"""A shorter write would leave the disk idle for too much of its time."""
_THREADS = 4
_PIECE_BYTES = 2 << 20  # a huge page, which the disk takes in one request


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    done = os.pwrite(descriptor, data, offset)
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)


class DirectWriter:
    """For an output that must reach the disk and is not read back. Filling the page cache can take longer than that.

    O_DIRECT takes whole pages from aligned memory, so each thread copies a piece while the others' are written.
    """

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "writing")

    def write(self, descriptor: int, data: Bytes, offset: int) -> None:
        """The pages at either end, which it shares with other writes, go through the page cache."""
        first = min(-offset % mmap.PAGESIZE, len(data))
        stop = first + (len(data) - first) // mmap.PAGESIZE * mmap.PAGESIZE
        allocate(descriptor, offset, len(data))  # writes that extend a file would take turns
        try:
            self._write_pages(descriptor, data[first:stop], offset + first)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            stop = first  # the disk refuses O_DIRECT, or its blocks are larger than a page
        write_at(descriptor, data[:first].data, offset)
        write_at(descriptor, data[stop:].data, offset + stop)

    def close(self) -> None:
        self._threads.shutdown()

    def _write_pages(self, descriptor: int, data: Bytes, offset: int) -> None:
        starts = iter(range(0, len(data), _PIECE_BYTES))

        def write_pieces(buffer: Bytes) -> None:
            for start in starts:
                piece = buffer[: len(data) - start]
                piece[:] = data[start : start + len(piece)]
                write_at(direct, piece.data, offset + start)

        direct = os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY | os.O_DIRECT)
        try:
            writes = [self._threads.submit(write_pieces, buffer) for buffer in self._buffers]
            wait(writes)
        finally:
            os.close(direct)
        for each in writes:
            each.result()

    @cached_property
    def _buffers(self) -> Bytes:
        memory = np.empty((_THREADS + 1) * _PIECE_BYTES, np.uint8)
        return memory[-memory.ctypes.data % _PIECE_BYTES :][: _THREADS * _PIECE_BYTES].reshape(_THREADS, -1)
