"""What a SAM or BAM file holds before and after its records, and what is read back from a finished one."""

import contextlib
import gzip
import os
import struct
import zlib
from collections.abc import Generator, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from hpcsuite.errors import InputError
from hpcsuite.io.bgzf import BGZF_EOF
from hpcsuite.io.source import Bytes
from hpcsuite.result import numerals
from hpcsuite.version import __version__
from hpcsuite.workloads.map.index.contigs import ContigBatch, Contigs
from hpcsuite.workloads.map.settings import Format, Settings

_UNSORTED_LINE = b"@HD\tVN:1.6\tSO:unsorted\tGO:query\n"
_SORTED_LINE = b"@HD\tVN:1.6\tSO:coordinate\n"
_MAX_BAM_TEXT_BYTES = 2**32 - 1
_MAX_HEADER_LINE = 1 << 20
_WINDOW_BYTES_PER_CONTIG = 128
_MIN_BATCH = 256
_COMPARED_BYTES = 4 << 20


class ProgramLine(NamedTuple):
    """What the header's @PG line says of the run, in its fields CL and DS."""

    command_line: str
    description: str = ""

    @classmethod
    def of_job(cls, settings: Settings, job: Path | None) -> "ProgramLine":
        """A job that does not name its alignments adds a checksum of its inputs, by which it knows its file again."""
        command_line = f"hpcsuite run {job.name}" if job else "hpcsuite run"
        if settings.alignments:
            return cls(command_line)
        # The paths are relative, so that the folder may move.
        paths = settings.reference, *settings.files_of_reads()
        inputs = [os.path.relpath(path, job.parent if job else None) for path in paths]
        groups = [lane.read_group for lane in settings.all_lanes()]
        checksum = xxhash.xxh3_64_hexdigest(ascii([inputs, *groups]).encode())
        return cls(command_line, f"inputs {checksum}")

    def fields(self) -> dict[bytes, bytes]:
        named = {b"CL": self.command_line, b"DS": self.description}
        return {key: _escaped(text).encode() for key, text in named.items() if text}

    def is_in(self, sam: Path, replaces_result: bool) -> bool:
        """Whether it ends that file's header. Any program that rewrites a file adds a line after it."""
        last = b""
        with contextlib.suppress(OSError), sam.open("rb") as file:
            while (line := file.readline(_MAX_HEADER_LINE)).startswith(b"@"):
                last = line
        kind, *fields = last.rstrip(b"\n").split(b"\t")
        found = {field[:2]: field[3:] for field in fields} if kind == b"@PG" else {}
        expected = self.fields()
        # Beside a result that is being replaced too, the job may have been given other inputs.
        return all(found.get(key) == expected[key] for key in ([b"CL"] if replaces_result else expected))


def header(
    contigs: Contigs, format: Format, program_line: ProgramLine, window_bytes: int, checksums: Bytes | None = None
) -> Iterator[Bytes]:
    """Yields the header uncompressed, like the records, in windows of one size but for the last.

    The `checksums` have a row for each contig, which becomes its M5.
    """
    batch = max(window_bytes // _WINDOW_BYTES_PER_CONTIG, _MIN_BATCH)
    program = {b"ID": b"hpcsuite", b"PN": b"hpcsuite", b"VN": __version__.encode(), **program_line.fields()}
    last_lines = b"\t".join([b"@PG", *map(b":".join, program.items())]) + b"\n"
    added_lines = [line for line in format.header_lines if line not in format.read_groups]
    given_lines = filter(None, (*format.read_groups, *added_lines))
    last_lines = "".join(f"{line}\n" for line in given_lines).encode() + last_lines

    def text() -> Iterator[bytes]:
        yield _SORTED_LINE if format.is_sorted else _UNSORTED_LINE
        for number, some in enumerate(contigs.batches(batch)):
            yield _sam_lines(some, None if checksums is None else checksums[number * batch : (number + 1) * batch])
        yield last_lines

    def bam() -> Iterator[bytes]:
        size = sum(map(len, text()))
        if size > _MAX_BAM_TEXT_BYTES:
            raise InputError(f"the names of {contigs.count:,} contigs are more than a BAM header can hold; write SAM")
        yield b"BAM\1" + struct.pack("<I", size)
        yield from text()
        yield struct.pack("<I", contigs.count)
        yield from map(_bam_entries, contigs.batches(batch))

    return in_windows(bam() if format.is_bam else text(), window_bytes)


def footer(format: Format) -> bytes:
    """It is written as it is, without compression."""
    return BGZF_EOF if format.is_bam else b""


def _sam_lines(contigs: ContigBatch, checksums: Bytes | None) -> bytes:
    def repeated(text: bytes) -> Bytes:
        return np.tile(np.frombuffer(text, np.uint8), (len(contigs.lengths), 1))

    fields = [repeated(b"\tLN:"), numerals.integers(contigs.lengths).T]
    if checksums is not None:
        fields += [repeated(b"\tM5:"), checksums]
    if contigs.is_alt is not None:
        fields.append(np.where(contigs.is_alt[:, None], repeated(b"\tAH:*"), numerals.BLANK))
    ends = np.hstack([*fields, repeated(b"\n")])
    lines = _around_names(repeated(b"@SQ\tSN:"), contigs, ends)
    return lines.tobytes().replace(bytes([numerals.BLANK]), b"")


def _bam_entries(contigs: ContigBatch) -> bytes:
    sizes, lengths = np.array([contigs.name_sizes + 1, contigs.lengths], "<u4").view(np.uint8).reshape(2, -1, 4)
    return _around_names(sizes, contigs, np.insert(lengths, 0, 0, axis=1)).tobytes()


def _around_names(before: Bytes, contigs: ContigBatch, after: Bytes) -> Bytes:
    """Joins, for each contig, its row of `before`, its name, and its row of `after`."""
    sizes = np.stack(np.broadcast_arrays(before.shape[1], contigs.name_sizes, after.shape[1]), axis=1)
    is_name = np.tile([False, True, False], len(sizes)).repeat(sizes.ravel())
    joined = np.empty(len(is_name), np.uint8)
    joined[is_name] = contigs.names
    joined[~is_name] = np.hstack([before, after]).ravel()
    return joined


def in_windows(parts: Iterable[bytes], size: int) -> Iterator[Bytes]:
    buffer = bytearray()
    for part in parts:
        buffer += part
        while len(buffer) > size:
            yield np.frombuffer(buffer[:size], np.uint8)
            del buffer[:size]
    yield np.frombuffer(buffer, np.uint8)


def _escaped(text: str) -> str:
    """A tab or a line break would start a new field or line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def have_same_records(first: Path, second: Path) -> bool:
    """Compares two files but for their headers, which tell the command."""
    with contextlib.closing(_records(first)) as ours, contextlib.closing(_records(second)) as theirs:
        return all(a == b for a, b in zip_longest(ours, theirs))


def _records(path: Path) -> Generator[bytes, None, None]:
    try:
        with path.open("rb") as file:
            if file.peek(2).startswith(b"\x1f\x8b"):
                with gzip.open(file) as bam:
                    bam.seek(int.from_bytes(bam.read(8)[4:], "little"), os.SEEK_CUR)
                    yield from iter(lambda: bam.read(_COMPARED_BYTES), b"")
            else:
                while file.peek(1).startswith(b"@"):
                    file.readline()
                yield from iter(lambda: file.read(_COMPARED_BYTES), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
