"""A job's sequence files, all made readable by byte range.

A plain file is read where it is. A compressed file or a pipe is unpacked once, by one rank, into parcels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpcsuite.sequences import ByteSource, PlainFile, SequenceFile, decompressed, is_plain
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.contract import Compute, Context, Stage, piece_bytes
from hpcsuite.workloads.parcels import Catalog, Parcel, Ticket, first_rows
from hpcsuite.workloads.side_by_side import side_by_side

_STAGE = "unpacking"
_TYPICAL_COMPRESSION = 3


class JoinedParcels:
    """Parcels of bytes, read as one file."""

    def __init__(self, context: Context, name: str, tickets: Sequence[Ticket]) -> None:
        self._context, self._tickets = context, tickets
        self._starts = np.array(first_rows(tickets))
        self.name, self.size = name, int(self._starts[-1])

    def read(self, offset: int, count: int) -> NDArray[np.uint8]:
        end = min(offset + count, self.size)
        parts = [np.empty(0, np.uint8)]
        while offset < end:
            number = int(self._starts.searchsorted(offset, "right")) - 1
            start, stop = int(self._starts[number]), min(end, int(self._starts[number + 1]))
            parts.append(self._context.fetch(self._tickets[number], np.uint8, offset - start, stop - start))
            offset = stop
        return parts[1] if len(parts) == 2 else np.concatenate(parts)

    def read_into(self, offset: int, data: NDArray[np.uint8]) -> None:
        while len(data):
            number = int(self._starts.searchsorted(offset, "right")) - 1
            count = min(len(data), int(self._starts[number + 1]) - offset)
            self._context.fetch_into(self._tickets[number], offset - int(self._starts[number]), data[:count])
            offset, data = offset + count, data[count:]


@dataclass(frozen=True)
class Inputs:
    paths: tuple[Path, ...]
    lines: bool
    plain: dict[Path, PlainFile]
    streams: list[list[Path]]
    """For each unit of unpacking. Pipes are all in the first, which rank 0 takes: no other rank has them."""
    tickets: dict[Path, list[Ticket]]

    @classmethod
    def of(cls, paths: tuple[Path, ...], lines: bool) -> "Inputs":
        distinct = dict.fromkeys(paths)
        plain = {path: PlainFile(path) for path in distinct if is_plain(path)}
        pipes = [path for path in distinct if not path.is_file()]
        packed = [[path] for path in distinct if path not in plain and path.is_file()]
        return cls(paths, lines, plain, [pipes, *packed] if pipes else packed, {})

    def unpacking(self) -> Stage:
        def start(context: Context) -> Compute:
            def unpack(unit: int) -> Iterator[Parcel]:
                for path in self.streams[unit]:
                    chunks = decompressed(path, min(piece_bytes(context.budget), 8 << 20))
                    while True:
                        with context.reading():
                            chunk = next(chunks, None)
                        if chunk is None:
                            break
                        yield Parcel(self._kind(path), np.frombuffer(chunk, np.uint8))

            return unpack

        sizes = list(map(len, self.streams))
        return Stage(_STAGE, len(self.streams), start, "files", sizes.__getitem__, sum(sizes))

    def unpacking_side_by_side(self) -> tuple["Inputs", Stage]:
        """In one unit, with a thread for each file. Pipes that one program fills by turns need that too."""
        paths = [path for unit in self.streams for path in unit]

        def start(context: Context) -> Compute:
            def unpack(_: int) -> Iterator[Parcel]:
                chunk_bytes = min(piece_bytes(context.budget) // len(paths), 16 << 20)
                streams = [decompressed(path, chunk_bytes, counts_lines=not path.is_file()) for path in paths]
                for number, chunk in side_by_side(streams, context.reading):
                    yield Parcel(self._kind(paths[number]), np.frombuffer(chunk, np.uint8))

            return unpack

        return replace(self, streams=[paths]), Stage(_STAGE, 1, start, "files", lambda _: len(paths), len(paths))

    def after_unpacking(self, catalog: Catalog) -> "Inputs":
        units = enumerate(self.streams)
        tickets = {path: catalog.tickets(_STAGE, self._kind(path), [unit]) for unit, paths in units for path in paths}
        return replace(self, tickets=tickets)

    def sizes(self) -> list[int]:
        return [
            self.plain[path].size if path in self.plain else sum(ticket.rows for ticket in self.tickets[path])
            for path in self.paths
        ]

    def estimated_sizes(self) -> list[int]:
        """Before unpacking."""
        plain = self.plain
        return [
            plain[path].size if path in plain else _TYPICAL_COMPRESSION * path.stat().st_size for path in self.paths
        ]

    def file_starts(self) -> NDArray[np.int64]:
        """Where each file starts in the bytes of all of them end to end, by which hits name their records."""
        return starts_of(np.array(self.sizes()))

    def open(self, context: Context, file: int) -> SequenceFile:
        path = self.paths[file]
        source: ByteSource = (
            self.plain[path] if path in self.plain else JoinedParcels(context, str(path), self.tickets[path])
        )
        return SequenceFile(source, self.lines)

    def _kind(self, path: Path) -> str:
        return f"file {self._first_places[path]}"

    @cached_property
    def _first_places(self) -> dict[Path, int]:
        return {path: place for place, path in reversed(list(enumerate(self.paths)))}
