"""The stages that follow the mapping if the output is sorted: they mark duplicates, merge the runs, and index."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.chunks import TEXT_OUTPUT, Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.outputs import Companion
from hpcsuite.framework.prefetch import ReadAhead
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tiling import ceil_div, split_evenly
from hpcsuite.io.bgzf import BGZF_EOF
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.outputs import real_path
from hpcsuite.io.source import Bytes
from hpcsuite.messages import one_line
from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.map.plan import Plan, SortBudget
from hpcsuite.workloads.map.read_groups import ONE_LIBRARY, Libraries
from hpcsuite.workloads.map.sorting import bam_index
from hpcsuite.workloads.map.sorting.duplicates import at_ends_of_tiles, count_optical, marks_of
from hpcsuite.workloads.map.sorting.merge import GROUPS, Merger
from hpcsuite.workloads.map.sorting.metrics import DuplicateCounts, picard_text
from hpcsuite.workloads.map.sorting.partition import Part, RunReader
from hpcsuite.workloads.map.sorting.records import SortedRecords
from hpcsuite.workloads.map.sorting.rows import COPIES, RECORD_ROWS, SIGNATURES, Layout, Rows
from hpcsuite.workloads.map.sorting.runs import RUN, Run, run_of_marks

_MARKING_STAGE, MERGING_STAGE = "marking", "merging"
_SPLITTERS, _CUTS, _BAI, _CSI, _METRICS = "splitters", "cuts", "bai", "csi", "duplicate metrics"  # kinds of chunk
_COPIES, _OPTICAL = "copies", "optical duplicates"  # the second is a stage too
CRAI = "crai"  # a kind of chunk too
_MAX_CUTTING_UNITS = 256  # every part fetches from each of them
_ROWS_PER_CUTTING_UNIT = 1 << 22


def companions_of(bam: Path) -> list[Companion]:
    """The files that describe a BAM file, with the kinds of chunk that make them. Other programs write the rest."""
    ours = {".bai": _BAI, ".csi": _CSI, ".duplicate_metrics.txt": _METRICS}
    companions: dict[Path, str | None] = {Path(f"{bam}{suffix}"): kind for suffix, kind in ours.items()}
    for name in (bam, real_path(bam)):
        for suffix in (".bai", ".csi"):
            companions.setdefault(Path(f"{name}{suffix}"), None)
            companions.setdefault(name.with_suffix(suffix), None)
    return [Companion(path, kind) for path, kind in companions.items()]


def companions_of_cram(cram: Path) -> list[Companion]:
    """Likewise. Picard may index a CRAM file with a .bai, but out.bai belongs to out.bam."""
    companions: dict[Path, str | None] = {Path(f"{cram}.crai"): CRAI, Path(f"{cram}.duplicate_metrics.txt"): _METRICS}
    for name in (cram, real_path(cram)):
        for path in (Path(f"{name}.crai"), Path(f"{name}.bai"), name.with_suffix(".crai")):
            companions.setdefault(path, None)
    return [Companion(path, kind) for path, kind in companions.items()]


@dataclass(frozen=True, kw_only=True)
class SortedFile:
    name: str
    header: Callable[[int], Iterable[Bytes]]
    """Yields it uncompressed, in windows of the given size."""
    contigs: int
    longest_contig: Callable[[], int]
    marks_duplicates: bool
    libraries: Libraries = ONE_LIBRARY
    record_kind: str = TEXT_OUTPUT
    """With another kind of chunk, a later stage makes the file and its index."""


def sorting_stages(
    plan: Plan, chunk_index: ChunkIndex, run_refs: Sequence[ChunkRef], file: SortedFile
) -> Generator[Stage, None, Metadata]:
    """`run_refs` are the chunks of the mapping's `RunWriter`."""
    runs = list(map(Run.of_records, run_refs))
    if file.marks_duplicates:
        signatures = _Division(1, SIGNATURES, list(map(Run.of_signatures, run_refs)), plan, chunk_index)
        yield from signatures.stages()
        yield _marking_stage(signatures)
        runs += map(Run.of_records, chunk_index.find(_MARKING_STAGE, RUN))
    optical = yield from _optical_stages(plan, chunk_index, file)
    records = _Division(2, RECORD_ROWS, runs, plan, chunk_index)
    yield from records.stages()
    yield _merging_stage(records, file)
    group_refs = chunk_index.find(MERGING_STAGE, GROUPS)
    totals = np.sum([chunk_ref.facts for chunk_ref in group_refs], axis=0).reshape(len(file.libraries.names), -1)
    totals[:, DuplicateCounts._fields.index("optical_duplicates")] = 2 * optical
    counts = {name: DuplicateCounts(*row) for name, row in zip(file.libraries.names, totals.tolist(), strict=True)}
    yield _quiet_stage("finishing", 1, lambda context, _: _companion_chunks(context, file, group_refs, counts))
    return DuplicateCounts(*totals.sum(axis=0).tolist()).metadata() if file.marks_duplicates else Metadata()


class _Division:
    """Divides runs into parts, which are the units of a later stage. It depends on the runs and the plan alone."""

    def __init__(self, number: int, layout: Layout, runs: list[Run], plan: Plan, chunk_index: ChunkIndex) -> None:
        self._sampling, self._cutting = f"sampling {number}", f"cutting {number}"
        self._layout = layout
        self._runs = runs
        self._chunk_index = chunk_index
        self._whole = Part.whole(layout, runs)
        self.parts = plan.sorted_parts(self._whole.memory(layout))

    def stages(self, move_splitters: Callable[[Rows], Rows] = lambda splitters: splitters) -> Iterator[Stage]:
        units = min(len(self._runs), _MAX_CUTTING_UNITS, ceil_div(self._whole.rows, _ROWS_PER_CUTTING_UNIT))
        shares = split_evenly(len(self._runs), max(1, units))

        def sample(context: Context, _: int) -> Iterator[Chunk]:
            splitters = self.reader(context).splitters(self._whole, self.parts, np.random.default_rng(0))
            yield Chunk(_SPLITTERS, move_splitters(splitters).reshape(-1))

        def cut(context: Context, unit: int) -> Iterator[Chunk]:
            runs = self._runs[shares[unit].start : shares[unit].stop]
            splitters = self._splitters(context, 0, self.parts - 1)
            reader = RunReader(context, self._layout, runs, SortBudget(context.host_budget).block)
            yield Chunk(_CUTS, reader.cuts(Part.whole(self._layout, runs), splitters).reshape(-1))

        yield _quiet_stage(self._sampling, 1, sample)
        yield _quiet_stage(self._cutting, len(shares), cut)

    def reader(self, context: Context) -> RunReader:
        return RunReader(context, self._layout, self._runs, SortBudget(context.host_budget).block)

    def part(self, context: Context, number: int) -> Part:
        bounds = []
        for chunk_ref in self._chunk_index.find(self._cutting, _CUTS):
            words = chunk_ref.rows // (self.parts + 1)
            pair = context.fetch(chunk_ref, np.int64, number * words, (number + 2) * words)
            bounds.append(pair.reshape(2, words // 2, 2))
        starts, stops = np.concatenate(bounds, axis=1)
        return Part(starts, stops, self._splitters(context, max(0, number - 1), number))

    def _splitters(self, context: Context, first: int, stop: int) -> Rows:
        (chunk_ref,) = self._chunk_index.find(self._sampling, _SPLITTERS)
        width = self._layout.width
        return context.fetch(chunk_ref, np.uint64, first * width, stop * width).reshape(-1, width)


def _marking_stage(signatures: _Division) -> Stage:
    def start(context: Context) -> Compute:
        reader = signatures.reader(context)

        def load(unit: int) -> Iterator[tuple[Rows, Rows]]:
            for block in reader.blocks(signatures.part(context, unit)):
                yield reader.load(block)[0], block.before

        read_ahead = ReadAhead(context, load, signatures.parts)

        def mark(unit: int) -> Iterator[Chunk]:
            for marks, copies in starmap(partial(marks_of, context.host()), read_ahead.items(unit)):
                if len(marks):
                    yield run_of_marks(marks)
                if len(copies):
                    yield Chunk(_COPIES, copies.reshape(-1).view(np.uint8), {"copies": len(copies)})

        return mark

    return Stage(_MARKING_STAGE, signatures.parts, start, "parts", lambda _: 1, signatures.parts, in_flight=2)


def _optical_stages(plan: Plan, chunk_index: ChunkIndex, file: SortedFile) -> Generator[Stage, None, NDArray[np.int64]]:
    """Sorts the pairs that have copies by their places on the flow cell. Returns each library's optical duplicates."""
    libraries = len(file.libraries.names)
    chunk_refs = chunk_index.find(_MARKING_STAGE, _COPIES) if file.marks_duplicates else []
    runs = [Run(chunk_ref, chunk_ref.notes["copies"]) for chunk_ref in chunk_refs]
    if not runs:
        return np.zeros(libraries, np.int64)
    copies = _Division(3, COPIES, runs, plan, chunk_index)

    def count(context: Context, unit: int) -> Iterator[Chunk]:
        reader = copies.reader(context)
        blocks = (reader.load(block)[0] for block in reader.blocks(copies.part(context, unit)))
        pairs = count_optical(context.host(), blocks, file.contigs, libraries)
        yield Chunk(_OPTICAL, pairs, facts=pairs.tolist())

    yield from copies.stages(at_ends_of_tiles)
    yield _quiet_stage(_OPTICAL, copies.parts, count)
    return np.array(np.sum([chunk_ref.facts for chunk_ref in chunk_index.find(_OPTICAL, _OPTICAL)], axis=0), np.int64)


def _merging_stage(records: _Division, file: SortedFile) -> Stage:
    def start(context: Context) -> Compute:
        reader = records.reader(context)
        merger = Merger(context, file.libraries, file.record_kind)
        scratch = BufferPool()

        def load(unit: int) -> Iterator[SortedRecords]:
            for block in reader.blocks(records.part(context, unit)):
                yield SortedRecords(context.host(), *reader.load(block), scratch)

        read_ahead = ReadAhead(context, load, records.parts)

        def merge(unit: int) -> Iterator[Chunk]:
            yield from merger.chunks(file.header(merger.window_bytes) if unit == 0 else (), read_ahead.items(unit))
            if unit == records.parts - 1:
                yield Chunk(file.record_kind, np.frombuffer(BGZF_EOF, np.uint8))

        return merge

    return Stage(MERGING_STAGE, records.parts, start, "parts", lambda _: 1, records.parts)


def _companion_chunks(
    context: Context, file: SortedFile, group_refs: Sequence[ChunkRef], counts: dict[str, DuplicateCounts]
) -> Iterator[Chunk]:
    if file.record_kind == TEXT_OUTPUT:
        yield _index_chunk(context, file, group_refs)
    if file.marks_duplicates:
        yield Chunk(_METRICS, np.frombuffer(picard_text(one_line(file.name), counts).encode(), np.uint8))


def _index_chunk(context: Context, file: SortedFile, group_refs: Sequence[ChunkRef]) -> Chunk:
    groups = []
    offset = 0
    for chunk_ref in group_refs:
        groups.append(bam_index.moved(context.fetch(chunk_ref, np.int64).reshape(-1, bam_index.GROUP_WORDS), offset))
        offset += chunk_ref.notes["text_bytes"]
    is_csi = file.longest_contig() > bam_index.MAX_BAI_CONTIG
    index = bam_index.index_file(context.host(), np.concatenate(groups), file.contigs, is_csi)
    return Chunk(_CSI if is_csi else _BAI, index)


def _quiet_stage(name: str, units: int, compute: Callable[[Context, int], Iterator[Chunk]]) -> Stage:
    return Stage(
        name, units, lambda context: partial(compute, context), "steps", lambda _: 1, units, shows_progress=False
    )
