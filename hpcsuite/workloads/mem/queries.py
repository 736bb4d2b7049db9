"""Batches of queries: many that are on the device together, or one that is too long for that."""

import contextlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import IO

import numpy as np

from hpcsuite.backend import Array, Backend
from hpcsuite.errors import HpcsuiteError
from hpcsuite.sequences import DeviceReader, DeviceRecords, SequenceFile
from hpcsuite.workloads.mem.plan import Room, even_ranges
from hpcsuite.workloads.mem.records import Labels
from hpcsuite.workloads.mem.settings import Settings
from hpcsuite.workloads.mem.texts import (
    FORWARD,
    QUERY_SEPARATOR,
    REVERSE,
    STRANDS,
    Blocks,
    Text,
    laid_out,
    letter_codes,
)


class Batch(ABC):
    """Places are those of kernels/blocks.h."""

    def __init__(self, labels: Labels, strands: int, letters: int) -> None:
        self.labels, self.letters = labels, letters
        self.blocks = Blocks(labels.starts, len(labels.starts) - 1, strands)
        self.size = self.blocks.size(letters)

    @abstractmethod
    def windows(self) -> list[range]:
        """They cover all the places, and one text can hold each."""

    @abstractmethod
    def text(self, place: int, behind: int, ahead: int) -> Text:
        """One that reaches at least so far from a place, or to the ends of its strand."""


class _Resident(Batch):
    def __init__(self, backend: Backend, records: DeviceRecords, strands: int, codes: Array) -> None:
        super().__init__(Labels.of(records), strands, len(records.letters))
        padded = laid_out(backend, records.letters, self.blocks, codes, QUERY_SEPARATOR)
        self._text = Text.of(backend, padded, self.size, 0)

    def windows(self) -> list[range]:
        return [range(self.size)]

    def text(self, place: int, behind: int, ahead: int) -> Text:
        return self._text


class _Long(Batch):
    def __init__(
        self, backend: Backend, labels: Labels, file: IO[bytes], strands: int, codes: Array, room: Room
    ) -> None:
        super().__init__(labels.with_length(backend, file.tell()), strands, file.tell())
        self._backend, self._file, self._codes, self._room = backend, file, codes, room

    def windows(self) -> list[range]:
        own, firsts = even_ranges(self.letters + 1, self._room.window_letters), range(0, self.size, self.letters + 1)
        return [range(first + part.start, first + part.stop) for first in firsts for part in own]

    def text(self, place: int, behind: int, ahead: int) -> Text:
        backend, (block, along) = self._backend, divmod(place, self.letters + 1)
        strand = REVERSE if block or self.blocks.strands == REVERSE else FORWARD
        start, end = max(0, along - behind), min(self.letters, along + ahead)
        self._file.seek(start if strand == FORWARD else self.letters - end)
        letters, step = backend.empty([end - start], np.uint8), self._room.piece_bytes
        for first in range(0, len(letters), step):
            part = letters[first : first + step]
            backend.fill(part, np.frombuffer(self._file.read(len(part)), np.uint8))
        blocks = Blocks(backend.upload(np.array([0, end - start], np.int64)), 1, strand)
        padded = laid_out(backend, letters, blocks, self._codes, QUERY_SEPARATOR)
        # Only the strand's true end counts as a separator. At any other, a match stays open.
        return Text.of(backend, padded, end - start + (end == self.letters), place - along + start)


class QueryReader:
    def __init__(self, backend: Backend, settings: Settings, room: Room) -> None:
        self._backend, self._room, self._strands = backend, room, STRANDS[settings.strands]
        self._reader, self._codes = (
            DeviceReader(backend, room.text_bytes),
            backend.upload(letter_codes(settings.letters)),
        )

    def batches(self, file: SequenceFile, part: range) -> Iterator[Batch]:
        """Each is usable until the next is asked for."""
        parts = self._reader.parts(file, part.start, part.stop)
        for records, goes_on in parts:
            if not goes_on:
                yield _Resident(self._backend, records, self._strands, self._codes)
                continue
            labels = Labels.of(records)
            with tempfile.SpooledTemporaryFile(self._room.host_bytes) as letters:
                self._keep(records, letters)
                while goes_on:
                    records, goes_on = next(parts)
                    self._keep(records, letters)
                yield _Long(self._backend, labels, letters, self._strands, self._codes, self._room)

    def _keep(self, records: DeviceRecords, letters: IO[bytes]) -> None:
        step = self._room.piece_bytes
        with _reporting_disk_errors():
            for first in range(0, len(records.letters), step):
                letters.write(self._backend.download(records.letters[first : first + step]).data)
            letters.flush()


@contextlib.contextmanager
def _reporting_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"a long query cannot be kept in {tempfile.gettempdir()}: {error.strerror}"
        raise HpcsuiteError(f"{cause}; set TMPDIR, or give a larger --memory") from None
