"""Reads the queries and the subjects onto a rank's device, in blocks that fit its budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.stage import Context
from hpcsuite.framework.tiling import Shard
from hpcsuite.io.source import Bytes
from hpcsuite.messages import format_bytes
from hpcsuite.result.ragged import Integers
from hpcsuite.result.text import Texts
from hpcsuite.sequences import Records
from hpcsuite.sequences.sequence_file import gather
from hpcsuite.workloads.lcs.search.letters import Census, Letters, letters_of, some_letters
from hpcsuite.workloads.lcs.search.texts import titles_in

MAX_QUERY = 1 << 24
MAX_SUBJECT = 1 << 30
_BUDGET_FOR_A_BYTE = 10


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive records of a file."""

    records: Letters
    offsets: NDArray[np.int64]
    """[n + 1]: where each starts and the last ends, in the bytes of all the files."""
    text: Bytes | None = None
    """The bytes from the first offset on, if they are kept on the host for the tracing."""

    def __len__(self) -> int:
        return len(self.records)

    def part(self, start: int, stop: int) -> "Block":
        starts = self.records.starts[start : stop + 1]
        letters = self.records.letters[int(starts[0]) : int(starts[-1])]
        return Block(Letters(letters, starts - starts[0]), self.offsets[start : stop + 1])

    def byte_ranges(self, rows: Integers) -> NDArray[np.int64]:
        return np.stack([self.offsets[rows], self.offsets[rows + 1]], 1)


@dataclass(frozen=True, eq=False)
class ParsedText:
    """What a block was made from, which only the survey needs."""

    text: Bytes
    records: Records
    census: Census


BlockCache = dict[Shard, list[Block]]
"""The shards that a rank keeps from the survey for the search. A database that fits is so read only once."""


class RecordReader:
    def __init__(self, context: Context, inputs: Inputs, kept: Sequence[Block] = ()) -> None:
        """The `kept` blocks have their texts, and need not be read again."""
        self._context = context
        self._kept = kept
        self._open = lru_cache(4)(partial(inputs.open, context))
        self._file_starts = inputs.file_starts()
        self.query_bytes = min(context.budget // 1024, 4 << 20)
        self.subject_bytes = min(context.budget // 64, (512 if context.backend.name == "gpu" else 64) << 20)

    def byte_ranges(self, shard: Shard) -> list[tuple[int, int]]:
        max_bytes = self.subject_bytes if shard.file else self.query_bytes
        with self._context.reading():
            return list(self._open(shard.file).blocks(shard.bytes.start, shard.bytes.stop, max_bytes))

    def blocks(self, shard: Shard) -> Iterator[tuple[Block, ParsedText]]:
        """No block is empty."""
        for begin, end in self.byte_ranges(shard):
            if found := self.read(shard.file, begin, end):
                yield found

    def read(self, file_number: int, begin: int, end: int) -> tuple[Block, ParsedText] | None:
        file = self._open(file_number)
        needed = (end - begin) * _BUDGET_FOR_A_BYTE
        if needed > self._context.budget:
            raise InputError(
                f"{file.source.name}: the record at byte {begin:,} takes {format_bytes(end - begin)}, "
                f"and needs a budget of {format_bytes(needed)} for each rank; give a larger --memory"
            )
        with self._context.reading():
            text = file.source.read(begin, end - begin)
            records = file.parse(self._context.backend, text, begin)
        if len(records) == 0:
            return None
        limit = MAX_SUBJECT if file_number else MAX_QUERY
        if records.lengths.max() > limit:
            raise InputError(
                f"{file.source.name}: the record at byte {records.offsets[records.lengths.argmax()]:,} has "
                f"{records.lengths.max():,} residues, and the limit for a {'subject' if file_number else 'query'} "
                f"is {limit:,}"
            )
        letters, census = letters_of(self._context.backend, records)
        block = Block(letters, records.offsets + self._file_starts[file_number])
        return block, ParsedText(text[records.offsets[0] - begin :], records, census)

    def file_of(self, offsets: Integers) -> NDArray[np.intp]:
        return self._file_starts.searchsorted(offsets, "right") - 1

    def read_again(self, byte_ranges: NDArray[np.int64]) -> tuple[Letters, Texts]:
        """Returns distinct records of one file, given in its order, and their titles."""
        backend = self._context.backend
        for block in self._kept:
            holds_all = block.offsets[0] <= byte_ranges[0, 0] and byte_ranges[-1, 1] <= block.offsets[-1]
            if holds_all and block.text is not None:
                letters = some_letters(backend, block.records, block.offsets.searchsorted(byte_ranges[:, 0]))
                offsets = np.append(byte_ranges[:, 0], byte_ranges[-1, 1]) - block.offsets[0]
                return letters, titles_in(self._context.host(), block.text, offsets)
        number = int(self.file_of(byte_ranges[0, 0]))
        file = self._open(number)
        begins, ends = (byte_ranges - self._file_starts[number]).T
        with self._context.reading():
            text = gather(file.source, begins, ends)
            records = file.parse(backend, text, 0)
        return letters_of(backend, records)[0], titles_in(backend, text, records.offsets)
