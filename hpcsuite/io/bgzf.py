"""BGZF: gzip members of at most 64 KiB that state their sizes, which bcftools and tabix need to index a file."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

BGZF_BLOCK_BYTES = 0xFF00  # before compression; a block still fits in 64 KiB if it does not shrink
BGZF_EOF = bytes.fromhex("1f8b 08 04 00000000 00 ff 0600 4243 0200 1b00 0300 00000000 00000000")
_HEADER = BGZF_EOF[:16]  # all that comes before a block's size
_FRAME_BYTES = 26  # the header, the size and the trailer


class _BlockWriter(io.RawIOBase):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        """Writes one block. The buffer above it comes back with the rest."""
        block = data[:BGZF_BLOCK_BYTES]
        deflated = zlib.compress(block, wbits=-zlib.MAX_WBITS)
        size = struct.pack("<H", len(deflated) + _FRAME_BYTES - 1)
        self._stream.write(_HEADER + size + deflated + struct.pack("<II", zlib.crc32(block), len(block)))
        return len(block)


@contextmanager
def bgzf_writer(stream: BinaryIO) -> Iterator[BinaryIO]:
    """Compresses into `stream`. After a failure there is no end marker, so a reader sees that the data is cut."""
    with io.BufferedWriter(_BlockWriter(stream), BGZF_BLOCK_BYTES) as writer:
        yield cast(BinaryIO, writer)
    stream.write(BGZF_EOF)
