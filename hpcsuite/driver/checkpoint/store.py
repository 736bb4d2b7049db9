"""Where the output of units is stored: in the files of a checkpoint, or in memory.

A tile is written at its offset in its array. A chunk is appended to a spool, a file that one rank of one run writes,
or is text that is placed in a file which the ranks of one run share. Temporary chunks have spools of their own.
"""

import contextlib
import errno
import math
import os
import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from hpcsuite.driver.background import in_background
from hpcsuite.errors import HpcsuiteError
from hpcsuite.framework.chunks import TEXT_OUTPUT, Chunk, ChunkRef
from hpcsuite.framework.stage import Tile
from hpcsuite.io.direct import MIN_DIRECT_BYTES, DirectWriter, write_at
from hpcsuite.io.file_systems import force_to_disk, is_local_disk, kind_of, speed_up_writing, start_flushing
from hpcsuite.io.source import PlainFile, fill_by_threads
from hpcsuite.result.contents import ArraySpec, Shape

SPOOL_PREFIX = "spool-"
TEMPORARY_PREFIX = f"{SPOOL_PREFIX}temporary-"
JOINED_SUFFIX = "document"
"""It ends the name of the file in which a text output is put together."""
_STRIPES, _STRIPE_BYTES = 8, 512 << 20
_MIN_BYTES_FOR_THREAD = 2 << 20  # a chunk this large is hashed while it is written
_FLUSH_BYTES = 8 << 20  # the disk is set to work this often, so that little is left for the end
_MIN_FLUSHED_RUN = 64 << 10  # shorter ones share pages with other tiles, which would reach the disk many times


def bytes_of(values: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def checksum(data: bytes | memoryview) -> str:
    digest = xxhash.xxh3_64()
    digest.update(data)
    return digest.hexdigest()


class Store(ABC):
    @abstractmethod
    def write(self, tile: Tile) -> None: ...

    @abstractmethod
    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]: ...

    @abstractmethod
    def append(self, chunk: Chunk) -> ChunkRef: ...

    @abstractmethod
    def fetch(self, chunk_ref: ChunkRef, start: int, size: int) -> NDArray[np.uint8]:
        """Returns bytes of a chunk."""

    @abstractmethod
    def discard(self, spool: str) -> None:
        """Removes a temporary spool."""

    def stash(self, chunk: Chunk) -> ChunkRef:
        """Appends a temporary chunk whose rows will not change, so that they may be kept as they are."""
        return self.append(chunk)

    def fetch_into(self, chunk_ref: ChunkRef, start: int, into: NDArray[np.uint8]) -> None:
        into[:] = self.fetch(chunk_ref, start, len(into))

    def locate(self, chunk_ref: ChunkRef) -> Path | NDArray[np.uint8] | None:
        return None

    def flush(self) -> None:  # noqa: B027
        """Makes what this rank wrote visible on every node, and safe from a power cut."""


def _is_in_memory(chunk_ref: ChunkRef) -> bool:
    return chunk_ref.offset < 0


class MemoryStore(Store):
    """A chunk's offset is only a key, and is negative, unlike any in a file."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self._chunks: dict[int, NDArray[np.uint8]] = {}
        self._temporary: dict[str, list[int]] = defaultdict(list)

    def append(self, chunk: Chunk) -> ChunkRef:
        return self.stash(replace(chunk, rows=chunk.rows.copy()))

    def stash(self, chunk: Chunk) -> ChunkRef:
        data = bytes_of(chunk.rows)
        key = -id(data)
        self._chunks[key] = data
        if spool := chunk.temporary or "":
            self._temporary[spool].append(key)
        return ChunkRef(chunk.kind, len(chunk.rows), dict(chunk.notes), spool, key, len(data), "", chunk.facts)

    def discard(self, spool: str) -> None:
        for key in self._temporary.pop(spool):
            del self._chunks[key]

    def fetch(self, chunk_ref: ChunkRef, start: int, size: int) -> NDArray[np.uint8]:
        return self._chunks[chunk_ref.offset][start : start + size].copy()

    def fetch_into(self, chunk_ref: ChunkRef, start: int, into: NDArray[np.uint8]) -> None:
        data = self._chunks[chunk_ref.offset][start:]
        fill_by_threads(into, lambda at, part: np.copyto(part, data[at : at + len(part)]))

    def locate(self, chunk_ref: ChunkRef) -> NDArray[np.uint8]:
        return self._chunks[chunk_ref.offset]

    def write(self, tile: Tile) -> None:
        self.read(tile.array, tile.start, tile.values.shape)[...] = tile.values

    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]:
        return self.arrays[array][tuple(slice(at, at + length) for at, length in zip(start, shape, strict=True))]


@dataclass(frozen=True)
class Extent:
    """An array in C order, somewhere in a file."""

    file: Path
    offset: int
    array: ArraySpec

    def runs(self, start: Shape, values: NDArray[Any]) -> Iterator[tuple[int, memoryview]]:
        """Returns the contiguous stretches of a box, as file offsets and views of `values`."""
        full = self.array.shape
        inside = all(0 <= at <= side - length for at, length, side in zip(start, values.shape, full, strict=True))
        if not inside or values.dtype != self.array.dtype:
            raise ValueError(f"{values.shape} {values.dtype} values at {start} do not fit {self.array}")
        strides = [math.prod(full[axis + 1 :]) * values.itemsize for axis in range(len(full))]
        last_cut = max((axis for axis, side in enumerate(full) if values.shape[axis] != side), default=0)
        offsets = np.array([self.offset + sum(at * stride for at, stride in zip(start, strides, strict=True))])
        for axis in range(last_cut):
            offsets = np.add.outer(offsets, np.arange(values.shape[axis]) * strides[axis]).ravel()
        rows = bytes_of(values).reshape(len(offsets), -1)
        return zip(offsets.tolist(), (row.data for row in rows), strict=True)


@contextlib.contextmanager
def reporting_disk_errors(output: Path, verb: str = "written") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause += "; once there is space, the same command goes on"
        raise HpcsuiteError(f"{output}: cannot be {verb}: {cause}") from None


class FileStore(Store):
    """One rank's access to the files of a checkpoint. If `one_node`, no other node has to see what it writes.

    If it `keeps_text`, its spool of text will become the text output, so it is sent to the disk as it grows.
    """

    def __init__(self, folder: Path, output: Path, spool: str, one_node: bool, keeps_text: bool = False) -> None:
        self._folder = folder
        self._output = output
        self._one_node = one_node
        self._keeps_text = keeps_text
        self._file_system = kind_of(folder)
        self._extents: dict[str, Extent] = {}
        self._descriptors: dict[Path, int] = {}
        self._unflushed: set[int] = set()
        self._flushable_bytes = 0
        self._flushing = in_background(lambda: None, is_worth_a_thread=False)
        self._spool = SPOOL_PREFIX + spool
        self._temporary_prefix = f"{TEMPORARY_PREFIX}{spool}-"
        self._unflushed_temporary: set[Path] = set()
        self._spool_lengths: Counter[str] = Counter()
        self._spooled_bytes = 0
        self._spool_lock = threading.Lock()
        self._direct = DirectWriter()
        self._held = MemoryStore()
        self._held_bytes: Counter[str] = Counter()
        self._held_lock = threading.Lock()
        self.max_held_bytes = 0
        """Stashed chunks stay in memory up to this size. No other rank can fetch those."""

    def add_array(self, name: str, extent: Extent) -> None:
        self._extents[name] = extent
        self._descriptor(extent.file)

    def write(self, tile: Tile) -> None:
        extent = self._extents[tile.array]
        descriptor = self._descriptors[extent.file]
        with reporting_disk_errors(self._output):
            for offset, run in extent.runs(tile.start, tile.values):
                write_at(descriptor, run, offset)
        if extent.array.scratch and self._one_node:
            return
        self._unflushed.add(descriptor)
        self._flushable_bytes += tile.values.nbytes if len(run) >= _MIN_FLUSHED_RUN else 0
        if self._flushable_bytes >= _FLUSH_BYTES:
            self._flushable_bytes = 0
            start_flushing(self._file_system, descriptor)

    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]:
        extent = self._extents[array]
        values = np.empty(shape, extent.array.dtype)
        with reporting_disk_errors(self._output, "read back"):
            for offset, run in extent.runs(start, values):
                _read_at(self._descriptors[extent.file], run, offset)
        return values

    def append(self, chunk: Chunk) -> ChunkRef:
        if chunk.temporary:
            return self._append_temporary(chunk, self._temporary_prefix + chunk.temporary)
        is_text = chunk.kind == TEXT_OUTPUT
        spool = f"{self._spool}-text" if is_text else self._next_spool()  # which may become the output
        with reporting_disk_errors(self._output), self._spool_lock:
            self._descriptor(self._folder / spool, os.O_CREAT)
            chunk_ref = self._write_chunk(chunk, spool, self._spool_lengths[spool], is_text and self._keeps_text)
            self._spool_lengths[spool] += chunk_ref.size
            self._spooled_bytes += 0 if is_text else chunk_ref.size
        return chunk_ref

    def stash(self, chunk: Chunk) -> ChunkRef:
        """A spool keeps one name wherever its chunks are, or a part that is still growing could be discarded."""
        spool = f"{self._temporary_prefix}{chunk.temporary}"
        with self._held_lock:
            if 0 < chunk.rows.nbytes <= self.max_held_bytes - self._held_bytes.total():
                self._held_bytes[spool] += chunk.rows.nbytes
                return self._held.stash(replace(chunk, temporary=spool))
        return self.append(chunk)

    def place(self, chunk: Chunk, shared_file: str, offset: int) -> ChunkRef:
        """Writes text at its final offset, in a file that exists and will become the text output."""
        with reporting_disk_errors(self._output), self._spool_lock:
            return self._write_chunk(chunk, shared_file, offset, is_kept=True)

    def fetch(self, chunk_ref: ChunkRef, start: int, size: int) -> NDArray[np.uint8]:
        if _is_in_memory(chunk_ref):
            return self._held.fetch(chunk_ref, start, size)
        data = np.empty(size, np.uint8)
        # Opened each time: a thousand ranks have more spools than a process may hold open.
        with reporting_disk_errors(self._output, "read back"), (self._folder / chunk_ref.spool).open("rb", 0) as spool:
            _read_at(spool.fileno(), data.data, chunk_ref.offset + start)
        return data

    def fetch_into(self, chunk_ref: ChunkRef, start: int, into: NDArray[np.uint8]) -> None:
        if _is_in_memory(chunk_ref):
            self._held.fetch_into(chunk_ref, start, into)
        else:
            PlainFile(self._folder / chunk_ref.spool, grows=True).read_into(chunk_ref.offset + start, into)

    def locate(self, chunk_ref: ChunkRef) -> Path | NDArray[np.uint8]:
        return self._held.locate(chunk_ref) if _is_in_memory(chunk_ref) else self._folder / chunk_ref.spool

    def discard(self, spool: str) -> None:
        with self._held_lock:
            if was_held := spool in self._held_bytes:
                del self._held_bytes[spool]
                self._held.discard(spool)
        with reporting_disk_errors(self._output):
            (self._folder / spool).unlink(missing_ok=was_held)

    def flush(self) -> None:
        with self._spool_lock:
            temporary = self._unflushed_temporary
            self._unflushed_temporary = set()
        with reporting_disk_errors(self._output):
            while self._unflushed:
                force_to_disk(self._unflushed.pop())
            for path in temporary:  # one may have been discarded since
                with contextlib.suppress(FileNotFoundError), path.open("r+b", buffering=0) as file:
                    force_to_disk(file.fileno())

    def close(self) -> None:
        self._flushing.result()
        self._direct.close()
        self._held = MemoryStore()  # the store itself may wait long for the collector
        # Closing a file that has been removed frees its pages.
        is_large = self._spooled_bytes > _STRIPE_BYTES
        for closing in [in_background(partial(os.close, each), is_large) for each in self._descriptors.values()]:
            closing.result()

    def _append_temporary(self, chunk: Chunk, spool: str) -> ChunkRef:
        """It keeps no descriptor, which would hold the space after a discard. Several threads may write at once."""
        data = bytes_of(chunk.rows).data
        with self._spool_lock:
            offset = self._spool_lengths[spool]
            self._spool_lengths[spool] += len(data)
        with reporting_disk_errors(self._output):
            descriptor = os.open(self._folder / spool, os.O_WRONLY | os.O_CREAT, 0o666)
            try:
                speed_up_writing(self._file_system, descriptor, offset, len(data))
                write_at(descriptor, data, offset)
            finally:
                os.close(descriptor)
        if not self._one_node:
            with self._spool_lock:
                self._unflushed_temporary.add(self._folder / spool)
        return ChunkRef(chunk.kind, len(chunk.rows), dict(chunk.notes), spool, offset, len(data), "", chunk.facts)

    def _write_chunk(self, chunk: Chunk, file: str, offset: int, is_kept: bool) -> ChunkRef:
        data = bytes_of(chunk.rows)
        digest = in_background(lambda: checksum(data.data), is_worth_a_thread=len(data) >= _MIN_BYTES_FOR_THREAD)
        descriptor = self._descriptor(self._folder / file)
        if is_kept and len(data) >= MIN_DIRECT_BYTES and is_local_disk(self._file_system):
            self._direct.write(descriptor, data, offset)
        else:
            speed_up_writing(self._file_system, descriptor, offset, len(data))
            write_at(descriptor, data.data, offset)
            if is_kept and len(data) >= _MIN_FLUSHED_RUN and self._flushing.done():
                # Starting the writes blocks while the disk's queue is full, which must not hold up the next chunk.
                self._flushing = in_background(lambda: start_flushing(self._file_system, descriptor))
        if not self._one_node:
            self._unflushed.add(descriptor)
        notes = dict(chunk.notes)
        return ChunkRef(chunk.kind, len(chunk.rows), notes, file, offset, len(data), digest.result(), chunk.facts)

    def _next_spool(self) -> str:
        """Much data is dealt to a few files, since the system frees each file's pages on one core."""
        stripe = self._spooled_bytes // _STRIPE_BYTES % _STRIPES
        return f"{self._spool}-{stripe}" if stripe else self._spool

    def _descriptor(self, file: Path, flags: int = 0) -> int:
        if file not in self._descriptors:
            self._descriptors[file] = os.open(file, os.O_RDWR | flags, 0o666)
        return self._descriptors[file]


def _read_at(descriptor: int, into: memoryview, offset: int) -> None:
    done = 0
    while done < len(into):
        count = os.preadv(descriptor, [into[done:]], offset + done)
        if count == 0:
            raise OSError("a file of its checkpoint was cut short")
        done += count
