"""Input that can only be read from its start: compressed files, pipes and wide encodings."""

import codecs
import os
import stat
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.sequences.byte_source import FIRST_WINDOW, Bytes, ByteSource, unreadable
from hpcsuite.sequences.compression import MAGIC_BYTES, PIECE_BYTES, Damaged, Readable, compression_of
from hpcsuite.sequences.host_text import CR, LF, count_line_ends

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


def is_plain(path: str | os.PathLike[str]) -> bool:
    """Whether it is a regular file that can be read by byte range as it is. A pipe is not opened."""
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            return False
        with Path(path).open("rb", buffering=0) as file:
            head = os.pread(file.fileno(), MAGIC_BYTES, 0)
    except OSError as error:
        raise unreadable(str(path), error) from None
    return compression_of(head) is None and wide_encoding(head) is None


def decompressed(path: str | os.PathLike[str], chunk_bytes: int, counts_lines: bool = True) -> Iterator[bytes]:
    """Reads the file once, and yields its text in chunks of `chunk_bytes`. The last may be shorter.

    Unless it `counts_lines`, which takes time, a damaged file is read again to find the place. A pipe cannot be.
    """
    progress, layer = _Progress(), "compressed"
    try:
        with Path(path).open("rb") as file:
            head = file.read(MAGIC_BYTES)
            whole = _Rewound(head, file)
            if compression := compression_of(head):
                layer, pieces = compression.name, compression.pieces(whole)
            else:
                pieces = iter(lambda: whole.read(PIECE_BYTES), b"")
            text = _as_utf8(pieces)
            yield from _in_chunks(map(progress.passing, text) if counts_lines else text, chunk_bytes)
    except (Damaged, UnicodeDecodeError) as error:
        if not counts_lines:
            deque(decompressed(path, chunk_bytes), maxlen=0)
        if isinstance(error, Damaged):
            raise InputError(f"{path}:{progress}: the {layer} data {error}") from None
        raise InputError(f"{path}:{progress}: the text is not valid {error.encoding.upper()}: {error.reason}") from None
    except OSError as error:
        raise unreadable(str(path), error) from None


def opening_of(path: Path) -> ByteSource:
    """Enough of a file's text to tell its format."""
    return _Opening(str(path), next(decompressed(path, FIRST_WINDOW), b""))


@dataclass(frozen=True)
class _Opening:
    name: str
    text: bytes

    @property
    def size(self) -> int:
        return len(self.text)

    def read(self, offset: int, count: int) -> Bytes:
        return np.frombuffer(self.text, np.uint8, count, offset)


class _Rewound:
    """A pipe with the bytes put back that were taken to tell its kind."""

    def __init__(self, head: bytes, rest: Readable) -> None:
        self._head, self._rest = head, rest

    def read(self, count: int) -> bytes:
        taken, self._head = self._head[:count], self._head[count:]
        return taken + self._rest.read(count - len(taken))


class _Progress:
    """How far a stream has come, for a message. It cannot be read again to find out."""

    def __init__(self) -> None:
        self._marker, self._previous = b"", LF
        self._line_ends = self._fasta_headers = 0

    def passing(self, piece: bytes) -> bytes:
        if piece:
            self._marker = self._marker or piece.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
            text = np.frombuffer(piece.removeprefix(codecs.BOM_UTF8) or b"\0", np.uint8)
            self._line_ends += count_line_ends(text, self._previous)
            if self._marker == b">":
                places = np.flatnonzero(text == ord(">"))
                before = np.where(places > 0, text[places - 1], self._previous)
                self._fasta_headers += int(np.count_nonzero((before == LF) | (before == CR)))
            self._previous = piece[-1]
        return piece

    def __str__(self) -> str:
        record = self._line_ends // 4 + 1 if self._marker == b"@" else self._fasta_headers
        return f"{self._line_ends + 1}" + (f": near record {record}" if record else "")


def wide_encoding(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _WIDE_MARKS.items() if head.startswith(mark)), None)


def _as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    for piece in pieces:
        if len(head := head + piece) >= len(codecs.BOM_UTF32):
            break
    whole = chain([head], pieces)
    encoding = wide_encoding(head)
    yield from (text.encode() for text in codecs.iterdecode(whole, encoding)) if encoding else whole


def _in_chunks(pieces: Iterator[bytes], chunk_bytes: int) -> Iterator[bytes]:
    parts: list[memoryview] = []
    room = chunk_bytes
    for data in pieces:
        piece = memoryview(data)
        while len(piece) >= room:
            chunk = b"".join([*parts, piece[:room]])
            parts, piece, room = [], piece[room:], chunk_bytes
            yield chunk
        if piece:
            parts.append(piece)
            room -= len(piece)
    if parts:
        yield b"".join(parts)
