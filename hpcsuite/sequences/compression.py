"""Decompressors that yield small pieces whatever the ratio, and never take a truncated file for a whole one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

PIECE_BYTES = 1 << 18
BGZF_LARGEST_BLOCK = 1 << 16
ALWAYS_UNPACKED_BYTES = 256 << 20

_BGZF_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_ZSTD_FRAME = b"\x28\xb5\x2f\xfd"
_ZSTD_SKIPPABLE = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
_ZSTD_LARGEST_WINDOW = 1 << 31  # zstd --long=31


class Readable(Protocol):
    def read(self, count: int, /) -> bytes:
        """Fewer bytes only at the end."""


class Damaged(Exception):
    """Its text completes "the gzip data ..."."""


def truncated(detail: str = "") -> Damaged:
    return Damaged(f"ends too early{detail}; the file is truncated")


def corrupt(detail: object) -> Damaged:
    return Damaged(f"is corrupt ({detail})")


class _TailKeeper:
    def __init__(self, file: Readable) -> None:
        self._file = file
        self.tail = b""

    def read(self, count: int) -> bytes:
        data = self._file.read(count)
        self.tail = (self.tail + data[-BGZF_LARGEST_BLOCK:])[-BGZF_LARGEST_BLOCK:]
        return data

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _gzip(file: Readable) -> Iterator[bytes]:
    from isal import igzip, isal_zlib

    watched: Any = _TailKeeper(file)
    # The buffered file class drops the text that it decoded just before a fault, and with it the fault's place.
    members, piece, done = isal_zlib._GzipReader(watched, 2 * PIECE_BYTES), memoryview(bytearray(PIECE_BYTES)), 0
    try:
        while count := members.readinto(piece):
            done += count
            yield bytes(piece[:count])
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        yield bytes(piece[: members.tell() - done])
        raise truncated() if isinstance(error, EOFError) else corrupt(error) from None
    check_bgzf_end(watched.tail)


def check_bgzf_end(tail: bytes) -> None:
    """BGZF cut between two blocks is valid gzip. Only the missing empty last block shows it."""
    ends = (header.start() + int.from_bytes(header[1], "little") + 1 for header in _BGZF_HEADER.finditer(tail))
    if len(tail) in ends and any(tail[-4:]):
        raise truncated(", without BGZF's end marker")


def _streams(file: Readable, new_decompressor: Callable[[], Any], failure: type[Exception]) -> Iterator[bytes]:
    # The standard library's file classes silently stop at a later stream whose start is damaged.
    data = b""
    while data or (data := file.read(PIECE_BYTES)):
        if not (data := data.lstrip(b"\0")):  # padding
            continue
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (data or (data := file.read(PIECE_BYTES))):
                raise truncated()
            try:
                piece, data = decompressor.decompress(data, PIECE_BYTES), b""
            except failure as error:
                raise corrupt(error) from None
            yield piece
        data = decompressor.unused_data


def _xz(file: Readable) -> Iterator[bytes]:
    import lzma

    return _streams(file, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError)


def _bzip2(file: Readable) -> Iterator[bytes]:
    import bz2

    return _streams(file, bz2.BZ2Decompressor, OSError)


def _exactly(file: Readable, count: int) -> bytes:
    if len(data := file.read(count)) < count:
        raise truncated()
    return data


def _zstd(file: Readable) -> Iterator[bytes]:
    # The library's reader overlooks truncation, and its decompressor has no limit on output but a block's 128 KiB.
    import zstandard

    context = zstandard.ZstdDecompressor(max_window_size=_ZSTD_LARGEST_WINDOW)
    try:
        while magic := file.read(4):
            magic += _exactly(file, 4 - len(magic))
            if _ZSTD_SKIPPABLE.match(magic):
                for left in range(int.from_bytes(_exactly(file, 4), "little"), 0, -PIECE_BYTES):
                    _exactly(file, min(left, PIECE_BYTES))
                continue
            if magic != _ZSTD_FRAME:
                raise corrupt("a frame is followed by something else")
            yield from map(context.decompressobj().decompress, _zstd_frame_parts(file))
    except zstandard.ZstdError as error:
        raise corrupt(error) from None


def _zstd_frame_parts(file: Readable) -> Iterator[bytes]:
    """The header, each block and the checksum, as RFC 8878 lays them out."""
    descriptor = _exactly(file, 1)
    flags = descriptor[0]
    is_single_segment, has_checksum = flags >> 5 & 1, flags >> 2 & 1
    header_bytes = 1 - is_single_segment + (0, 1, 2, 4)[flags & 3] + (is_single_segment, 2, 4, 8)[flags >> 6]
    yield _ZSTD_FRAME + descriptor + _exactly(file, header_bytes)
    is_last = False
    while not is_last:
        header = _exactly(file, 3)
        fields = int.from_bytes(header, "little")
        is_last, is_one_repeated_byte = bool(fields & 1), fields >> 1 & 3 == 1
        yield header + _exactly(file, 1 if is_one_repeated_byte else fields >> 3)
    if has_checksum:
        yield _exactly(file, 4)


class _Counter:
    def __init__(self, file: Readable) -> None:
        self._file = file
        self.count = 0

    def read(self, count: int) -> bytes:
        data = self._file.read(count)
        self.count += len(data)
        return data


@dataclass(frozen=True)
class Compression:
    name: str
    magic: bytes
    decode: Callable[[Readable], Iterator[bytes]]
    most_ratio: int = 2000
    """Above what many near-identical genomes reach, and below what a run of one byte does."""

    def pieces(self, file: Readable) -> Iterator[bytes]:
        packed, unpacked = _Counter(file), 0
        for piece in self.decode(packed):
            self.check_ratio(packed.count, unpacked := unpacked + len(piece))
            yield piece

    def check_ratio(self, packed: int, unpacked: int) -> None:
        """Of the bytes so far. A few megabytes could otherwise fill the disk."""
        if unpacked > ALWAYS_UNPACKED_BYTES + self.most_ratio * packed:
            raise Damaged(
                f"unpacks past the limit of {self.most_ratio:,} times its size; if it should, unpack it first"
            )


MAGIC_BYTES = 10
GZIP = Compression("gzip", rb"\x1f\x8b", _gzip, most_ratio=300)
_COMPRESSIONS = (
    GZIP,
    Compression("xz", rb"\xfd7zXZ\x00", _xz),
    Compression("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", _bzip2),  # a word could begin with BZh
    Compression("zstd", re.escape(_ZSTD_FRAME) + b"|" + _ZSTD_SKIPPABLE.pattern, _zstd),
)


def compression_of(head: bytes) -> Compression | None:
    return next((compression for compression in _COMPRESSIONS if re.match(compression.magic, head)), None)
