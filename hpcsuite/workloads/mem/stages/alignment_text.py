"""The stages that write what `hpcsuite nucmer` was asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import TEXT_OUTPUT, Chunk, ChunkIndex
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.workloads.mem.matcher.stored import SequenceReader, StoredSequences
from hpcsuite.workloads.mem.output import delta_paths, names
from hpcsuite.workloads.mem.output.alignment_text import AlignmentFormatter, sam_header
from hpcsuite.workloads.mem.output.coords import coords_for_people
from hpcsuite.workloads.mem.output.delta_paths import NamedFile
from hpcsuite.workloads.mem.output.records import StoredRecords
from hpcsuite.workloads.mem.output.selection import RANKED, SIDES
from hpcsuite.workloads.mem.plan import MemoryBudget, Plan
from hpcsuite.workloads.mem.settings import NucmerSettings
from hpcsuite.workloads.mem.stages import selection
from hpcsuite.workloads.mem.stages.selection import BatchCompute
from hpcsuite.workloads.mem.stages.sequences import stored_queries, stored_reference

COORDS = "coords"
"""The kind of the chunks of that file. Those of a copy have the name of its side."""
_COPIED_BY_A_UNIT = 64 << 20
_COPY_SHRINKAGE = 8  # short records grow by their names


def header_stage(
    settings: NucmerSettings, files: Sequence[NamedFile], command_line: str, chunk_index: ChunkIndex
) -> Stage:
    """It also checks the names, so it comes before the search."""

    def write(context: Context) -> Iterator[Chunk]:
        if not stored_queries(chunk_index).size:
            raise InputError(f"{settings.queries[0]}: holds no sequences")
        references, queries = selection.stored_records(context, chunk_index)
        query_files = str(settings.queries[0]) if len(settings.queries) == 1 else "the queries"
        for records, source in ((references, settings.reference), (queries, query_files)):
            if fault := names.fault_in(records, settings.format, is_reference=records is references):
                raise InputError(f"{source}: {fault}")
            if repeat := names.repeat_in(records):
                context.warning(f"{source}: {repeat}, so the output does not tell them apart")
        if settings.format == "delta":
            yield from _chunks(TEXT_OUTPUT, [delta_paths.header_of(files)])
        elif settings.format != "paf":
            yield from _chunks(TEXT_OUTPUT, sam_header(references, command_line))

    return _single("header", write)


def text_stages(
    settings: NucmerSettings, files: Sequence[NamedFile], plan: Plan, chunk_index: ChunkIndex
) -> Iterator[Stage]:
    def start(context: Context) -> BatchCompute:
        records = selection.stored_records(context, chunk_index)
        formatter = AlignmentFormatter(context.backend, settings.format, *records, MemoryBudget.of(context).chunk_bytes)
        take_operations = selection.operations_taker(context, chunk_index)
        return lambda rows: (Chunk(TEXT_OUTPUT, text) for text in formatter.text(rows, take_operations))

    def write_coords(context: Context) -> Iterator[Chunk]:
        rows = selection.JoinedRows(context, selection.ranked_batches(chunk_index), RANKED).read()
        yield from _chunks(COORDS, [delta_paths.header_of(files)])
        yield from _chunks(COORDS, coords_for_people(rows, *selection.stored_records(context, chunk_index)))

    yield selection.ranking_stage(plan, chunk_index)
    yield selection.batch_stage(
        "formatting", selection.ranked_batches(chunk_index), start, selection.chunks_per_unit(plan)
    )
    if settings.coords:
        yield _single(COORDS, write_coords)
    for side, file, stored in zip(SIDES, files, (stored_reference, stored_queries), strict=True):
        if file.copy:
            yield _copying_stage(side, stored(chunk_index))


def _single(name: str, work: Callable[[Context], Iterator[Chunk]]) -> Stage:
    return Stage(name, 1, lambda context: lambda _: work(context), "files", lambda _: 1, 1, shows_progress=False)


def _chunks(kind: str, texts: Iterable[bytes]) -> Iterator[Chunk]:
    return (Chunk(kind, np.frombuffer(text, np.uint8)) for text in texts if text)


def _copying_stage(side: str, sequences: StoredSequences) -> Stage:
    parts = even_ranges(sequences.size, _COPIED_BY_A_UNIT)

    def copy(records: StoredRecords, step: int, unit: int) -> Iterator[Chunk]:
        for start in parts[unit][::step]:
            yield Chunk(side, records.fasta(start, min(start + step, parts[unit].stop)))

    def start(context: Context) -> Compute:
        step = MemoryBudget.of(context).chunk_bytes // _COPY_SHRINKAGE
        return partial(copy, StoredRecords(SequenceReader(context, sequences), step), step)

    return Stage(f"copying the {side}", len(parts), start, "bases", lambda unit: len(parts[unit]), sequences.size)
