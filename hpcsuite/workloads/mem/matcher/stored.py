"""Sequences that a stage has parsed and stored: the reference, or the queries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array
from hpcsuite.framework.chunks import ChunkRef
from hpcsuite.framework.inputs import JoinedChunks
from hpcsuite.framework.stage import Context
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.matcher.letters import StoredLetters, letter_count
from hpcsuite.workloads.mem.matcher.texts import DeviceText, number_type
from hpcsuite.workloads.mem.plan import OVERLAP
from hpcsuite.workloads.mem.programs import PADDING, TEXTS


@dataclass(frozen=True)
class StoredSequences:
    """The forward strands end to end, each followed by a zero. Letters are upper case, and keep N and IUPAC codes."""

    letters: list[ChunkRef]
    """`StoredLetters` reads them."""
    records: list[ChunkRef]
    """See `read_records`."""
    names: list[ChunkRef]

    @cached_property
    def size(self) -> int:
        return sum(map(letter_count, self.letters))


def read_records(context: Context, chunk_ref: ChunkRef) -> NDArray[np.int64]:
    """Returns [2, record]: the lengths, and the sizes of the names. The last record may go on in later parts."""
    sizes = context.fetch(chunk_ref, number_type(chunk_ref.notes["wide"])).reshape(2, -1).astype(np.int64)
    sizes[0, -1] += chunk_ref.notes.get("continued", 0)
    return sizes


class SequenceReader:
    """Brings stored sequences to one rank's device."""

    def __init__(self, context: Context, sequences: StoredSequences) -> None:
        self._context = context
        self._sequences = sequences
        self.size = sequences.size
        self.bases = StoredLetters(context, sequences.letters)

    def text(self, start: int, end: int) -> DeviceText:
        start, end = max(start, 0), min(end, self.size)
        return DeviceText.of(self._context.backend, self.padded(range(start, end)), end - start, start)

    def padded(self, positions: range) -> Array:
        backend = self._context.backend
        padded = backend.empty([len(positions) + 2 * PADDING], np.uint8)
        # On a CPU this spreads the page faults over all threads.
        backend.module(TEXTS).launch("clear", len(padded), bytes=padded, grain=1 << 21)
        self.bases.load(positions.start, padded[PADDING:-PADDING])
        return padded

    def around(self, segment: range) -> range:
        """A segment's text has the base before it, which shows whether a match starts at the first position."""
        return range(max(0, segment.start - 1), min(segment.stop + OVERLAP, self.size))

    def segment_text(self, segment: range) -> DeviceText:
        positions = self.around(segment)
        return self.text(positions.start, positions.stop)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """[2, record]: the lengths, and the sizes of the names."""
        return np.concatenate([read_records(self._context, chunk_ref) for chunk_ref in self._sequences.records], 1)

    @cached_property
    def starts(self) -> Array:
        """The position of each record, on the device."""
        return self._context.backend.upload(starts_of(self.sizes[0] + 1)[:-1])

    @cached_property
    def names(self) -> NDArray[np.uint8]:
        """The records' names end to end, on the host."""
        names = JoinedChunks(self._context, "the names", self._sequences.names)
        return names.read(0, names.size)

    @cached_property
    def name_arguments(self) -> dict[str, Array]:
        """The records' names, as the kernel print_lines takes them."""
        return {
            "reference_names": self._context.backend.upload(np.append(self.names, np.uint8(0))),
            "reference_name_starts": self._context.backend.upload(starts_of(self.sizes[1])),
            "name_width": int(self.sizes[1].max()),
        }
