"""A file's bytes: unpacked, and for text in one encoding with one kind of line end."""

import codecs
import gzip
import io
import re
import stat
import zlib
from pathlib import Path

from hpcsuite.workloads.scattering.mesh.faults import MeshFault

MAX_BYTES = 4 << 30
MAX_GZIP_RATIO = 100  # meshes pack up to about 50 times, a run of one byte 1,000 times
ALWAYS_UNPACKED_BYTES = 32 << 20
GZIP_MAGIC = b"\x1f\x8b\x08"
# What word processors and web pages put in place of plain characters.
PLAIN_FORMS = {"\ufeff": b"", "\u00a0": b" ", "\u2212": b"-"}


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise MeshFault("this is not a regular file")
        if status.st_size > MAX_BYTES:
            raise MeshFault(f"the file is larger than the limit of {MAX_BYTES >> 30} GiB")
        data = path.read_bytes()
    except OSError as error:
        raise MeshFault(f"cannot read the mesh: {error.strerror}") from None
    if data.startswith(GZIP_MAGIC):
        data = _unpack(data)
    if not data:
        raise MeshFault("the file is empty")
    return data


def _unpack(packed: bytes) -> bytes:
    source, unpacked = io.BytesIO(packed), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=source) as stream:
            while piece := stream.read(1 << 22):
                unpacked.write(piece)
                if unpacked.tell() > min(MAX_BYTES, ALWAYS_UNPACKED_BYTES + MAX_GZIP_RATIO * source.tell()):
                    raise MeshFault(
                        f"the file unpacks past the limit of {MAX_GZIP_RATIO} times its size or {MAX_BYTES >> 30} GiB"
                    )
    except (OSError, EOFError, zlib.error):
        raise MeshFault("the gzip data is truncated or damaged") from None
    return unpacked.getvalue()


def is_text(data: bytes) -> bool:
    head = _narrow(data[:1024])
    return re.search(rb"[\x00-\x08]", head.rstrip(b"\0") if len(data) < 84 else head) is None


def plain_text(data: bytes) -> bytes:
    """Text with one byte for each ASCII character and a line feed for each line end."""
    text = _narrow(data)
    if not text.isascii():
        for fancy, plain in PLAIN_FORMS.items():
            text = text.replace(fancy.encode(), plain)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def _narrow(data: bytes) -> bytes:
    """UTF-16 and UTF-32 as UTF-8. Other encodings differ from ASCII only in names and comments."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif re.match(rb"([\t-~]\0){4}", data):
        encoding = "utf-16-le"
    elif re.match(rb"(\0[\t-~]){4}", data):
        encoding = "utf-16-be"
    else:
        return data
    return data.decode(encoding, "replace").encode()
