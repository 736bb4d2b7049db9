"""BAM's compression: gzip members of at most 64 KiB, each of which states its size."""

import struct
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
from numpy.typing import NDArray

BLOCK_BYTES = 0xFF00
"""Before compression. A block still fits when it does not shrink."""

_HEAD = bytes.fromhex("1f8b 08 04 00000000 00 ff 0600 4243 0200")
_LARGEST_BODY = (1 << 16) - len(_HEAD) - 2
_LEVEL = 1
_TASKS_PER_THREAD = 2

END_MARKER = _HEAD + bytes.fromhex("1b00 0300 00000000 00000000")


def compress(data: memoryview) -> list[bytes]:
    """The parts of the blocks, to be joined."""
    from isal import igzip_lib

    parts: list[bytes] = []
    for start in range(0, len(data), BLOCK_BYTES):
        block = data[start : start + BLOCK_BYTES]
        # This form includes the checksum, so that a block takes the GIL only once.
        body = igzip_lib.compress(block, _LEVEL, igzip_lib.COMP_GZIP_NO_HDR)
        if len(body) > _LARGEST_BODY:
            body = _stored(block)
        parts += _HEAD, struct.pack("<H", len(_HEAD) + len(body) + 1), body
    return parts


def _stored(block: memoryview) -> bytes:
    size = len(block)
    return struct.pack("<BHH", 1, size, size ^ 0xFFFF) + block + struct.pack("<II", zlib.crc32(block), size)


class Compressor:
    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, "bgzf")
        self._tasks = threads * _TASKS_PER_THREAD

    def start(self, data: NDArray[np.uint8]) -> Iterator[list[bytes]]:
        """Returns at once, with what `finish` takes."""
        view, step = data.data, BLOCK_BYTES * -(-len(data) // (BLOCK_BYTES * self._tasks))
        return self._pool.map(compress, [view[start : start + step] for start in range(0, len(view), step)])

    @staticmethod
    def finish(started: Iterator[list[bytes]]) -> NDArray[np.uint8]:
        return np.frombuffer(b"".join(chain.from_iterable(started)), np.uint8)
