"""The chunks that hold the letters of stored sequences. Those of plain DNA are packed; see kernels/packing.cu.

Writing a genome into the checkpoint would otherwise take longer than indexing it on a GPU.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from hpcsuite.backend import Array, Backend
from hpcsuite.framework.chunks import Chunk, ChunkRef
from hpcsuite.framework.stage import Context
from hpcsuite.io.source import Bytes
from hpcsuite.numerics import ceil_div
from hpcsuite.workloads.mem.plan import MemoryBudget
from hpcsuite.workloads.mem.programs import PACKED_LETTERS, PACKING

LETTERS = "letters"
"""The kind of these chunks. The note "packed" has the number of letters in one that is packed."""

_PER_BYTE = 3
_GRAIN = 1 << 16
_TRIPLES = np.array(list(product(PACKED_LETTERS, repeat=_PER_BYTE)), np.uint8)
_DIGITS = np.full(256, len(PACKED_LETTERS), np.uint8)
_DIGITS[list(PACKED_LETTERS)] = range(len(PACKED_LETTERS))


def letters_chunk(backend: Backend, letters: Array) -> Chunk:
    packed = backend.empty([ceil_div(len(letters), _PER_BYTE)], np.uint8)
    has_others = backend.zeros([1], np.uint32)
    backend.module(PACKING).launch(
        "pack", len(packed), letters=letters, size=len(letters), digits=backend.upload(_DIGITS), packed=packed,
        has_others=has_others, grain=_GRAIN,
    )  # fmt: skip
    if backend.download(has_others)[0]:
        return Chunk(LETTERS, backend.download(letters))
    return Chunk(LETTERS, backend.download(packed), {"packed": len(letters)})


def letter_count(chunk_ref: ChunkRef) -> int:
    return chunk_ref.notes.get("packed", chunk_ref.rows)


class StoredLetters:
    """Such chunks, read as one text."""

    def __init__(self, context: Context, chunk_refs: Sequence[ChunkRef]) -> None:
        self._context = context
        self._chunk_refs = chunk_refs
        self._starts = list(accumulate(map(letter_count, chunk_refs), initial=0))
        self.size = self._starts[-1]
        self._step = min(MemoryBudget.of(context).chunk_bytes, self.size)

    def read(self, start: int, count: int) -> Bytes:
        """Returns the part of a range that exists, on the host."""
        letters = np.empty(max(0, min(count, self.size - start)), np.uint8)
        self._fill(self._context.host(), start, letters, np.empty(min(self._step, len(letters)), np.uint8))
        return letters

    def load(self, start: int, letters: Array) -> None:
        """Fills a device array with the letters from a position on."""
        self._fill(self._context.backend, start, letters, self._staging)

    @cached_property
    def _staging(self) -> Bytes:
        return self._context.backend.staging(self._step)

    def _fill(self, backend: Backend, start: int, letters: Array, buffer: Bytes) -> None:
        done = 0
        with self._context.reading():
            while done < len(letters):
                number = bisect_right(self._starts, start + done) - 1
                count = min(len(letters) - done, self._starts[number + 1] - start - done, len(buffer))
                part = letters[done : done + count]
                self._fill_from(self._chunk_refs[number], backend, start + done - self._starts[number], part, buffer)
                backend.wait()  # before the buffer is used again
                done += count

    def _fill_from(self, chunk_ref: ChunkRef, backend: Backend, start: int, letters: Array, buffer: Bytes) -> None:
        if "packed" not in chunk_ref.notes:
            self._context.fetch_into(chunk_ref, start, buffer[: len(letters)])
            backend.fill(letters, buffer[: len(letters)])
            return
        first, skipped = divmod(start, _PER_BYTE)
        packed = buffer[: ceil_div(skipped + len(letters), _PER_BYTE)]
        self._context.fetch_into(chunk_ref, first, packed)
        backend.module(PACKING).launch(
            "unpack", len(packed), packed=backend.upload(packed), triples=backend.upload(_TRIPLES), skipped=skipped,
            size=len(letters), letters=letters, grain=_GRAIN,
        )  # fmt: skip
