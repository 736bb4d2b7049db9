"""Writes a batch's records as SAM or BAM on the device, and compresses BAM on the host."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.backend.primitives import inclusive_scan
from hpcsuite.errors import InputError
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.framework.timer import Timer
from hpcsuite.io.bgzf import BGZF_BLOCK_BYTES
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.messages import quoted
from hpcsuite.workloads.map import programs, statistics
from hpcsuite.workloads.map.aligner.batch import MAX_ALIGNMENTS, Alignments
from hpcsuite.workloads.map.index.fm_index import BAM_ALPHABET, BAM_CODES, FmIndex
from hpcsuite.workloads.map.programs import BGZF_SLOT_BYTES
from hpcsuite.workloads.map.read_groups import field_of, joined
from hpcsuite.workloads.map.reads import Reads
from hpcsuite.workloads.map.settings import Format

_MEASURES_WORDS = 3  # the int64 of the struct in kernels/records.h


class RecordWriter:
    """Measures the records, and then fills one window of the output at a time; see kernels/print.cu."""

    def __init__(self, backend: Backend, index: FmIndex, format: Format, window_bytes: int, timer: Timer) -> None:
        self._backend = backend
        self._format = format
        self._timer = timer
        self._launch = backend.module(programs.PRINT_BAM if format.is_bam else programs.PRINT_SAM).launch
        self._tallies = backend.zeros([statistics.ROWS, statistics.LENGTH], np.int64)
        # Whole BGZF blocks make a batch's bytes the same for every size of window.
        self.window_bytes = window_bytes
        if format.is_bam and window_bytes > BGZF_BLOCK_BYTES:
            self.window_bytes -= window_bytes % BGZF_BLOCK_BYTES
        self._alphabets = backend.upload(_alphabets())
        self._header = {"fm_index": index.struct, "contig_names": index.names, "contig_name_starts": index.name_starts}
        ids, id_starts = joined(field_of(line, "ID") for line in format.read_groups)
        self._header |= {"group_ids": backend.upload(ids), "group_id_starts": backend.upload(id_starts)}

    def take_statistics(self) -> NDArray[np.int64]:
        """Returns the vector of the batches since the last call."""
        total: NDArray[np.int64] = self._backend.download(self._tallies).sum(axis=0)
        self._tallies = self._backend.zeros(self._tallies.shape, np.int64)
        return total

    def windows(self, reads: Reads, alignments: Alignments) -> Iterator[Bytes]:
        """Yields SAM text or uncompressed BAM records, cut anywhere."""
        if not reads.count:
            return
        backend = self._backend
        format = self._format
        has_comments = format.comments and reads.comments is not None
        has_qualities = reads.qualities is not None
        flags = (
            reads.is_paired,
            has_comments,
            format.secondary_splits,
            format.soft_splits,
            has_qualities,
            format.all_hits,
        )

        # Measure the records, and count them into the statistics. Unused arguments get any array of their type.
        with self._timer.timing("formatting"):
            ends = backend.empty([reads.count], np.int64)
            errors = backend.empty([reads.count], np.uint8)
            batch = {
                "starts": reads.starts,
                "alignments": alignments.table,
                "outcomes": alignments.outcomes,
                "options": sum(1 << bit for bit, is_set in enumerate(flags) if is_set),
                "count": reads.count,
                "measures": backend.empty([MAX_ALIGNMENTS, reads.count, _MEASURES_WORDS], np.int64),
            }
            records = {**batch, "bases": reads.bases, "alphabets": self._alphabets, "ends": ends, "grain": 64}
            fields = {**records, **self._header, "cigars": alignments.cigars, "errors": errors}
            fields |= {"names": reads.names, "name_starts": reads.name_starts}
            fields["has_groups"] = reads.groups is not None
            fields["groups"] = alignments.outcomes if reads.groups is None else reads.groups
            fields["comments"] = reads.comments if has_comments else reads.names
            fields["comment_starts"] = reads.comment_starts if has_comments else reads.name_starts
            self._launch("print_fields", reads.count, **fields, first=0, window_start=0, window_size=0, window=errors)
            if has_comments and format.is_bam:
                self._check_comments(reads, errors)
            inclusive_scan(backend, ends)
            per_item = 1 if backend.name == "gpu" else ceil_div(reads.count, statistics.ROWS)
            items = ceil_div(reads.count, per_item)
            launch = backend.module(programs.TALLY).launch
            launch("tally_reads", items, **batch, per_item=per_item, tallies=self._tallies, grain=1)
            cuts = _cut(backend.download(ends), self.window_bytes)

        qualities = reads.qualities if has_qualities else reads.bases
        for start, size, first, stop in cuts:
            with self._timer.timing("formatting"):
                window = backend.empty([size], np.uint8)
                span = {"first": first, "window_start": start, "window_size": size}
                self._launch("print_fields", stop - first, **fields, **span, window=window)
                items = programs.warp_size(backend) * (stop - first)
                self._launch("print_bases", items, **records, **span, qualities=qualities, window=window)
            with self._timer.timing("transfer"):
                window = backend.download(window)
            yield window

    def _check_comments(self, reads: Reads, errors: Array) -> None:
        invalid = np.flatnonzero(self._backend.download(errors))
        if invalid.size:
            name = self._text(reads.names, reads.name_starts, int(invalid[0]))
            comment = self._text(reads.comments, reads.comment_starts, int(invalid[0]))
            raise InputError(
                f"read {name}: to go into a BAM file, its comment must be SAM tags like BC:Z:ACGT with tabs between "
                f"them, got {quoted(comment)}"
            )

    def _text(self, texts: Array, starts: Array, read: int) -> str:
        start, end = self._backend.download(starts[read : read + 2]).tolist()
        text = self._backend.download(texts[start:end]).tobytes() if end > start else b"*"
        return repr(text)[2:-1]


def _cut(ends: NDArray[np.int64], window_bytes: int) -> list[tuple[int, int, int, int]]:
    """Returns each window's start and size, and the range of the reads that reach into it."""
    starts = np.arange(0, ends[-1], window_bytes)
    sizes = np.minimum(window_bytes, ends[-1] - starts)
    firsts, stops = np.searchsorted(ends, starts, "right"), np.searchsorted(ends, starts + sizes) + 1
    return list(zip(starts.tolist(), sizes.tolist(), firsts.tolist(), stops.tolist(), strict=True))


def _alphabets() -> Bytes:
    """Returns the tables of the Strand in kernels/records.h."""
    # A code has a bit for each of A, C, G and T, so its complement is its mirror image.
    complements = np.array([int(f"{code:04b}"[::-1], 2) for code in range(16)], np.uint8)[BAM_CODES]
    return np.stack([BAM_CODES, BAM_ALPHABET[BAM_CODES], complements, BAM_ALPHABET[complements]])


class BgzfCompressor:
    """Makes BGZF: gzip members of at most 64 KiB, each of which states its size; see kernels/bgzf.cpp.

    It runs on the CPU back end, and keeps its buffers, since fresh pages can cost more than the compression.
    """

    def __init__(self, host: Backend) -> None:
        self._launch = host.module(programs.BGZF).launch
        self._is_serial = host.threads == 1
        self._slots = BufferPool()
        self._outputs = BufferPool()

    def compress(self, data: Bytes) -> Bytes:
        """Returns whole blocks. Several threads may call it at once."""
        blocks = ceil_div(len(data), BGZF_BLOCK_BYTES)
        sizes = np.empty(blocks, np.int64)
        slots: dict[str, Array] = {"slots": self._slots.acquire(blocks * BGZF_SLOT_BYTES), "sizes": sizes}
        if self._is_serial and blocks:  # it needs no joining
            self._launch("compress_blocks", 1, **slots, data=data, data_size=len(data), share=blocks)
            return np.asarray(slots["slots"][: sizes[0]])
        self._launch("compress_blocks", blocks, **slots, data=data, data_size=len(data), share=1, grain=1)
        joined = self._outputs.acquire(int(sizes.sum()))
        self._launch("join_blocks", blocks, **slots, ends=sizes.cumsum(), joined=joined, grain=64)
        return joined
