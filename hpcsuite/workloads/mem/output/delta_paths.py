"""The files that a delta file's first line names. dnadiff, show-snps and show-aligns read the sequences from them.

They split that line at blanks, and read only plain FASTA. Any other input is copied beside the delta file.
"""

import contextlib
import os
import re
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hpcsuite.framework.outputs import head_of
from hpcsuite.io.inputs import is_stream
from hpcsuite.io.outputs import real_path

_BLANK = re.compile(rb"\s")
_PLAIN_HEADER = re.compile(rb"\n>(\S[^\r\n]*)?")
_PLAIN_BYTES = b"\n" + string.ascii_letters.encode().translate(None, b"Uu")  # they do not take U for T
_EXAMINED_BYTES = 16 << 20
_SAMPLES = 256


class NamedFile(NamedTuple):
    name: bytes
    is_usable: bool
    copy: Path | None = None


def of_inputs(reference: Path, queries: Sequence[Path], delta: Path | None = None) -> tuple[NamedFile, NamedFile]:
    """Without the path of the `delta`, there are no copies."""
    return _named([reference], delta, "reference"), _named(queries, delta, "query")


def unexamined(reference: Path, queries: Sequence[Path]) -> tuple[NamedFile, NamedFile]:
    """For the other formats, from which no tool reads the sequences."""
    return NamedFile(_name_of(reference), True), NamedFile(_name_of(queries[0]), True)


def header_of(files: Sequence[NamedFile]) -> bytes:
    names = (_BLANK.sub(lambda blank: b"%%%02X" % blank[0][0], file.name) for file in files)
    return b" ".join(names) + b"\nNUCMER\n"


def warnings_of(files: Sequence[NamedFile]) -> list[str]:
    return [
        f"dnadiff and show-snps will not be able to read the {role} from {os.fsdecode(file.name)}; they need one plain "
        "FASTA file, whose path has no blank, in the first line of the delta file"
        for role, file in zip(("reference", "queries"), files, strict=True)
        if not file.is_usable
    ]


def _named(paths: Sequence[Path], delta: Path | None, role: str) -> NamedFile:
    name = _name_of(paths[0])
    is_usable = len(paths) == 1 and not _BLANK.search(name) and _is_plain_fasta(paths[0])
    if is_usable or delta is None:
        return NamedFile(name, is_usable)
    copy = delta.with_name(f"{delta.name}.{role}.fa")
    return NamedFile(_name_of(copy), not _BLANK.search(_name_of(copy)), copy)


def _name_of(path: Path) -> bytes:
    """The absolute path, unless only the one from the working folder has no blank."""
    if is_stream(path):
        return bytes(path)
    candidates = bytes(real_path(path)), os.path.relpath(bytes(path))
    return next((name for name in candidates if not _BLANK.search(name)), candidates[0])


def _is_plain_fasta(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if not is_stream(path) and head_of(path, 1) == b">":
            bodies = (_PLAIN_HEADER.sub(b"", b"\n" + text) for text in _samples(path))
            return not any(body.translate(None, _PLAIN_BYTES) for body in bodies)
    return False


def _samples(path: Path) -> Iterator[bytes]:
    """Each begins with a line. A file may have been joined from several, so a large one is sampled throughout."""
    size = path.stat().st_size
    count = _SAMPLES if size > _EXAMINED_BYTES else 1
    with path.open("rb") as file:
        for number in range(count):
            file.seek(max(0, size - _EXAMINED_BYTES // count) * number // max(1, count - 1))
            text = file.read(_EXAMINED_BYTES // count)
            yield text.partition(b"\n")[2] if number else text
