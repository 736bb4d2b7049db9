"""Builds an index within a budget. Its arrays go to the file piece by piece."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from hpcsuite.backend import Backend
from hpcsuite.errors import InputError
from hpcsuite.sequences import BYTES_PER_INPUT_BYTE, SequenceFile
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mapping.index.file import Draft, Header, drafting, offsets_of
from hpcsuite.workloads.mapping.index.fingerprint import Fingerprint
from hpcsuite.workloads.mapping.index.layout import SAVED_SHIFT, Layout
from hpcsuite.workloads.mapping.index.loading import ArrayLoader
from hpcsuite.workloads.mapping.index.packing import first_rows, read_bases, write_letters
from hpcsuite.workloads.mapping.index.programs import TABLES
from hpcsuite.workloads.mapping.index.rows import RowWriter
from hpcsuite.workloads.mapping.index.sorting import SortingPlan, SuffixSorter, least_sorting_bytes

_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 10, 32 << 20
_LARGE_ARRAYS_SHARE = 0.85


def build_index(
    backend: Backend, budget: int, file: SequenceFile, reference: Path, path: Path, pause: Callable[[], None]
) -> None:
    """`file` holds the text of `reference`, which may be compressed. `pause` is called between steps."""
    piece_bytes = min(max(budget // (4 * max(BYTES_PER_INPUT_BYTE, 16)), _SMALLEST_PIECE), _LARGEST_PIECE)
    room = int(_LARGE_ARRAYS_SHARE * budget)
    with drafting(path) as draft:
        fingerprint = Fingerprint.of(reference)
        contigs, empty_records = write_letters(backend, file, draft, piece_bytes, pause)
        starts, names = starts_of(contigs.lengths), b"\n".join(contigs.names)
        layout = Layout(int(starts[-1]), len(contigs.names))
        if (plan := SortingPlan.within(room, layout.size)) is None:
            needed = int(least_sorting_bytes(layout.size) / _LARGE_ARRAYS_SHARE / 2**20) + 1
            raise InputError(
                f"{file.source.name}: indexing its {layout.size:,} letters takes {needed:,} MiB on one rank; "
                "give a larger --memory"
            )
        draft.write(offsets_of(layout)["contig_starts"], starts)
        draft.write(offsets_of(layout)["names"], names)
        backend.release_memory()
        whole_row = _write_rows(backend, draft, layout, plan, piece_bytes, pause)
        backend.release_memory()
        pause()
        _write_prefixes(backend, draft, layout, whole_row, room, piece_bytes)
        draft.finish(Header(layout, whole_row, len(names), empty_records, fingerprint))
    backend.release_memory()


def _write_rows(
    backend: Backend, draft: Draft, layout: Layout, plan: SortingPlan, piece_bytes: int, pause: Callable[[], None]
) -> int:
    bases = read_bases(backend, draft, layout.size, piece_bytes)
    writer = RowWriter(backend, draft, layout, bases, first_rows(backend, bases, layout.size), piece_bytes)
    for places in SuffixSorter(backend, bases, layout.size, plan, pause).blocks():
        writer.add(places)
    return writer.finish()


def _write_prefixes(
    backend: Backend, draft: Draft, layout: Layout, whole_row: int, room: int, piece_bytes: int
) -> None:
    loader = ArrayLoader(backend, draft.path, layout, piece_bytes)
    blocks = loader.on_device("blocks") if layout.array_bytes()["blocks"] <= room else loader.on_host("blocks")
    fields = backend.upload(layout.fields({"blocks": backend.address(blocks)}, whole_row, SAVED_SHIFT))
    launch, letters, step = backend.module(TABLES).launch, layout.prefix_letters, piece_bytes // 8
    # A table of shorter keys saves most steps, and the rest then read the blocks in order.
    known = min(max(letters - 2, 0), (step.bit_length() - 1) // 2)
    shorter = backend.empty([4**known], np.uint64)
    launch("find_prefixes", shorter.size, fields, shorter, 0, known, 0, shorter)
    for first in range(0, 4**letters, step):
        prefixes = backend.empty([min(step, 4**letters - first)], np.uint64)
        launch("find_prefixes", prefixes.size, fields, shorter, known, letters, first, prefixes)
        draft.write(offsets_of(layout)["prefixes"] + 8 * first, backend.download(prefixes))
