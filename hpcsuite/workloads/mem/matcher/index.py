"""The reference and its index. The reference is its records end to end, each followed by a separator.

It is cut into segments. The index of each is a suffix array with its LCP array (Manber and Myers 1993), and a table
from prefixes to ranges of suffixes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.backend.primitives import running_maxima
from hpcsuite.framework.chunks import ChunkRef
from hpcsuite.framework.stage import Context
from hpcsuite.framework.tiling import ceil_div, even_ranges
from hpcsuite.io.index_file import IndexReader, ReferenceFingerprint
from hpcsuite.sequences.prefix_table import build_prefix_table, table_size
from hpcsuite.sequences.suffix_array import BYTES_PER_LETTER, build_suffix_array
from hpcsuite.workloads.mem.matcher.stored import SequenceReader, StoredSequences
from hpcsuite.workloads.mem.matcher.texts import DeviceText
from hpcsuite.workloads.mem.plan import OVERLAP, MemoryBudget, longest_segment
from hpcsuite.workloads.mem.programs import FINGERPRINT_BLOCK, PADDING, TEXTS
from hpcsuite.workloads.mem.settings import Settings

ARRAYS = ("suffixes", "lcp", "table")
_MAX_EXTRA_SEGMENTS = 2  # times the fewest; each costs another pass over the queries
_MAX_SMALL_BUCKET = 256  # with more suffixes of one prefix, it pays to skip those with the same left context


@dataclass(frozen=True)
class Reference(StoredSequences):
    digest: int
    saved_segment_length: int
    """That of the saved index, or 0 if this reference had none when the run first began."""

    @property
    def fingerprint(self) -> ReferenceFingerprint:
        return ReferenceFingerprint(self.size, self.digest)


@dataclass(frozen=True)
class IndexSource:
    """Where the segments' arrays are: in a file, or in chunks.

    With neither, each GPU or each node's CPU ranks build the index for themselves, which is quicker than to store it.
    """

    reference: Reference
    segment_length: int
    file: IndexReader | None = None
    chunk_refs: Mapping[str, Sequence[ChunkRef]] = field(default_factory=dict)

    @cached_property
    def segments(self) -> list[range]:
        return even_ranges(self.reference.size, self.segment_length)

    def read(self, context: Context, name: str) -> Iterator[NDArray[np.uint32]]:
        """Yields an array such as "lcp 0" in parts."""
        step = MemoryBudget.of(context).chunk_bytes // 4
        if self.file:
            for offset in range(0, self.file.size(name), 4 * step):
                yield self.file.read(name, offset, 4 * step).view(np.uint32)
            return
        for chunk_ref in self.chunk_refs[name]:
            for first in range(0, chunk_ref.rows, step):
                yield context.fetch(chunk_ref, np.uint32, first, min(first + step, chunk_ref.rows))


def build_index(context: Context, text: DeviceText) -> dict[str, Array]:
    index = build_suffix_array(context.backend, text.bases, text.size, context.check_stop)
    context.backend.release_memory()  # what stays must not be cut from the builder's large blocks
    table = build_prefix_table(context.backend, text.bases, index)
    return {"suffixes": index.suffixes, "lcp": index.lcp, "table": table}


def _resident_bytes(length: int, settings: Settings) -> int:
    """The text of a segment with its fingerprints, its three arrays, and its left contexts if they may be needed."""
    size = length + OVERLAP + 1
    words_per_base = 3 if settings.matches == "all" else 2
    return size + 8 * size // FINGERPRINT_BLOCK + 4 * (words_per_base * size + table_size(size))


def _kept_while_building(context: Context, length: int, settings: Settings, ranks: int) -> int:
    """How many segments can stay in the memory of so many ranks while another is built."""
    spare = ranks * MemoryBudget.of(context).index_bytes - (BYTES_PER_LETTER + 1) * (length + OVERLAP + 1)
    return max(0, spare // _resident_bytes(length, settings))


def length_to_build_in_place(context: Context, reference_size: int, settings: Settings) -> int | None:
    """The longest segments with which a rank's pool can build the whole index and keep it, if there are any."""
    fewest = ceil_div(reference_size, longest_segment(context.pool_size * context.budget))
    for count in range(fewest, _MAX_EXTRA_SEGMENTS * fewest + 1):
        length = ceil_div(reference_size, count)
        if _kept_while_building(context, length, settings, context.pool_size) >= count - 1:
            return length
    return None


class Segment(NamedTuple):
    text: DeviceText
    arrays: dict[str, Array]
    contexts: Array | None
    """Where each run of suffixes with the same left context ends. None if all the prefix buckets are small."""


class SegmentCache:
    """Keeps as many segments on the device as fit. They are always visited in turn, so it keeps the first ones.

    If all fit the memory of a node's CPU ranks, those make them together and share them.
    """

    def __init__(self, context: Context, settings: Settings, source: IndexSource, reference: SequenceReader) -> None:
        self._context = context
        self._reference = reference
        self._gaps_match = settings.letters not in ("nucleotides", "acgt")
        index_bytes = MemoryBudget.of(context).index_bytes
        resident_bytes = _resident_bytes(len(source.segments[-1]), settings)
        capacity = index_bytes // resident_bytes
        self._is_stored = bool(source.file or source.chunk_refs) and capacity > 0
        # A segment takes twice its memory while it is moved to where the others see it.
        self._is_shared = context.pool_size * index_bytes // resident_bytes > len(source.segments)
        if not self._is_stored:
            in_place = length_to_build_in_place(context, source.reference.size, settings)
            length = in_place or longest_segment(context.budget)
            source = IndexSource(source.reference, length)
            capacity = 1 + _kept_while_building(context, length, settings, 1)
            self._is_shared = in_place is not None
        self._source = source
        self.ranges = source.segments
        self._max_kept = len(self.ranges) if self._is_shared or capacity >= len(self.ranges) else capacity - 1
        self._kept: dict[int, Segment] = {}

    def get(self, number: int, step: int | None) -> Segment:
        """`step` is the distance between seeds, or None for a search that has none. It is the same in every call."""
        if number in self._kept:
            return self._kept[number]
        context = self._context
        positions = self._reference.around(self.ranges[number])
        make = partial(self._make, number, positions, step)
        with context.timer.timing("indexing"):
            arrays = dict(context.shared(f"segment {number}", make) if self._is_shared else make(context))
        bases = arrays.pop("padded")[PADDING:]
        text = DeviceText(context.backend, bases, len(positions), positions.start, arrays.pop("fingerprints"))
        contexts = arrays.pop("contexts", None)
        segment = Segment(text, arrays, contexts)
        if number < self._max_kept:
            self._kept[number] = segment
        return segment

    def _make(self, number: int, positions: range, step: int | None, context: Context) -> dict[str, Array]:
        padded = SequenceReader(context, self._source.reference).padded(positions)
        text = DeviceText.of(context.backend, padded, len(positions), positions.start)
        arrays = self._load(number, text.size) if self._is_stored else self._build(context, text)
        if step and (contexts := _left_contexts(context.backend, text, arrays, step)) is not None:
            arrays["contexts"] = contexts
        return arrays | {"padded": padded, "fingerprints": text.fingerprints}

    def _build(self, context: Context, text: DeviceText) -> dict[str, Array]:
        if not self._gaps_match:
            # The suffixes in a long run of N would stay tied through twenty rounds of the sort.
            context.backend.module(TEXTS).launch("scramble_gaps", text.size, bases=text.bases, grain=1 << 16)
        return build_index(context, text)

    def _load(self, number: int, size: int) -> dict[str, Array]:
        arrays = {}
        for name, length in zip(ARRAYS, (size, size, table_size(size)), strict=True):
            arrays[name] = self._context.backend.empty([length], np.uint32)
            offset = 0
            with self._context.reading():
                for part in self._source.read(self._context, f"{name} {number}"):
                    self._context.backend.fill(arrays[name][offset : offset + len(part)], part)
                    offset += len(part)
        return arrays


def _left_contexts(backend: Backend, text: DeviceText, arrays: Mapping[str, Array], step: int) -> Array | None:
    launch = backend.module(TEXTS).launch
    found = backend.zeros([1], np.uint32)
    table = arrays["table"]
    launch("find_large_buckets", len(table) - 1, table=table, limit=_MAX_SMALL_BUCKET, found=found, grain=1 << 16)
    if not backend.download(found)[0]:
        return None
    contexts = backend.empty([text.size], np.uint32)
    suffixes = arrays["suffixes"]
    launch(
        "mark_contexts", text.size, bases=text.bases, suffixes=suffixes, size=text.size, step=step, contexts=contexts
    )
    running_maxima(backend, contexts)
    return contexts
