"""The result's tables of alignments and variants, and its summary."""

from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import numpy as np

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef, row_offsets
from hpcsuite.framework.stage import Context, Stage
from hpcsuite.framework.tables import Column, Columns, TableWriter
from hpcsuite.messages import counted
from hpcsuite.workloads.mem.output.alignment_text import AlignmentFormatter
from hpcsuite.workloads.mem.output.pieces import blocks_of
from hpcsuite.workloads.mem.output.selection import RANKED, SIDES, STORED_FIELDS, Rows, identity_of
from hpcsuite.workloads.mem.output.variants import VariantFinder
from hpcsuite.workloads.mem.plan import MemoryBudget, Plan
from hpcsuite.workloads.mem.stages import selection
from hpcsuite.workloads.mem.stages.selection import BatchCompute

_CIGARS, _VARIANTS = "CIGARs", "variants"
_BYTES_PER_PIECE = 1024  # of a chunk, which has a row for each mismatch
_MAX_CPU_PIECES = 1 << 11  # keeps the temporary arrays in the cache
_COUNTS = ("query", "reference", "operation_count")
_ALIGNMENT_COLUMNS = {name: Column("int64", "1" if name in _COUNTS else "letters") for name in STORED_FIELDS} | {
    "strand": Column("int8", "1"),
    "flag": Column("int16", "1"),
    "mapq": Column("int8", "1"),
    "identity": Column("float64", "1"),
    "one_to_one": Column("bool", "1"),
}
_VARIANT_COLUMNS = {
    "reference": Column("int32", "1"),
    "query": Column("int32", "1"),
    "strand": Column("int8", "1"),
    "reference_start": Column("int64", "letters"),
    "query_start": Column("int64", "letters"),
    "shift": Column("int64", "letters"),
    "anchor": Column("uint8", ""),
}
_ALLELES = ("reference_allele", "query_allele")
_VARIANT = np.dtype(
    [*((name, column.dtype) for name, column in _VARIANT_COLUMNS.items()), *((a, "u4") for a in _ALLELES)]
)
_VARIANT_COUNTS = ("snps", "insertions", "deletions", "indel_bases")


def table_stages(plan: Plan, chunk_index: ChunkIndex, writer: TableWriter) -> Generator[Stage, None, dict[str, Any]]:
    """Adds the tables to the `writer`, and returns the summary."""
    yield selection.ranking_stage(plan, chunk_index)
    yield selection.choosing_stage(chunk_index)
    yield selection.batch_stage(_CIGARS, selection.ranked_batches(chunk_index), partial(_spell_cigars, chunk_index))
    yield selection.batch_stage(_VARIANTS, selection.chosen_batches(chunk_index), partial(_find_variants, chunk_index))
    _add_alignments(writer, chunk_index)
    _add_variants(writer, chunk_index)
    variants = chunk_index.find(_VARIANTS, "rows")
    counts = {name: sum(chunk_ref.notes[name] for chunk_ref in variants) for name in _VARIANT_COUNTS}
    return selection.summary_of(chunk_index) | counts


def summary_in_words(summary: dict[str, Any]) -> dict[str, str]:
    identity = f", with {summary['identity']:.2%} identity" if summary["one_to_one"] else ""
    variants = [("snps", "SNP"), ("insertions", "insertion"), ("deletions", "deletion")]
    on_reference, on_queries = summary["reference_coverage"], summary["query_coverage"]
    return {
        "alignments": f"{summary['alignments']:,}; {summary['one_to_one']:,} one-to-one{identity}",
        "aligned": f"{on_reference:.2%} of the reference, {on_queries:.2%} of the queries",
        "variants": ", ".join(counted(summary[key], noun) for key, noun in variants),
    }


def _spell_cigars(chunk_index: ChunkIndex, context: Context) -> BatchCompute:
    records = selection.stored_records(context, chunk_index)
    formatter = AlignmentFormatter(context.backend, "cigar", *records, MemoryBudget.of(context).chunk_bytes)
    take_operations = selection.operations_taker(context, chunk_index)

    def spell(rows: Rows) -> Iterator[Chunk]:
        sizes = np.zeros(len(rows), np.int64)
        yield from (Chunk("text", text) for text in formatter.text(rows, take_operations, sizes))
        yield Chunk("sizes", sizes, {"bytes": int(sizes.sum())})

    return spell


def _find_variants(chunk_index: ChunkIndex, context: Context) -> BatchCompute:
    overlaps = [selection.overlaps(context, chunk_index, side) for side in SIDES]
    finder = VariantFinder(*selection.stored_records(context, chunk_index), *overlaps)
    take_operations = selection.operations_taker(context, chunk_index)
    max_pieces = min(MemoryBudget.of(context).chunk_bytes // _BYTES_PER_PIECE, _MAX_CPU_PIECES)

    def find(rows: Rows) -> Iterator[Chunk]:
        for block in blocks_of(context.host(), rows, take_operations, max_pieces):
            variants = finder.find(block)
            columns = variants.columns | {name: allele.lengths for name, allele in variants.alleles.items()}
            if not len(columns["strand"]):
                continue
            table = np.empty(len(columns["strand"]), _VARIANT)
            for name, column in columns.items():
                table[name] = column
            sizes = {name: len(allele.bytes) for name, allele in variants.alleles.items()}
            yield Chunk("rows", table, variants.counts() | sizes)
            yield from (Chunk(name, allele.bytes) for name, allele in variants.alleles.items() if len(allele.bytes))

    return find


def _no_rows(context: Context) -> list[Columns]:
    return []


def _add_alignments(writer: TableWriter, chunk_index: ChunkIndex) -> None:
    def read(batch: ChunkRef, first_row: int, sizes: ChunkRef, context: Context) -> Iterator[Columns]:
        rows = context.fetch(batch, RANKED)
        yield {name: np.ascontiguousarray(rows[name]) for name in STORED_FIELDS} | {
            "identity": identity_of(rows),
            "one_to_one": selection.chosen_flags(context, chunk_index).read(first_row, len(rows)),
            "cigar": context.fetch(sizes, np.int64),
        }

    table = writer.add_table("mem/alignments", _ALIGNMENT_COLUMNS, ["cigar"])
    writer.add_unit(0, table.add_rows(0, _no_rows, cigar=0))
    batches = selection.ranked_batches(chunk_index)
    for unit, (batch, first_row) in enumerate(zip(batches, row_offsets(batches), strict=False)):
        (sizes,) = chunk_index.find(_CIGARS, "sizes", [unit])
        rows = table.add_rows(batch.rows, partial(read, batch, first_row, sizes), cigar=sizes.notes["bytes"])
        texts = [table.add_text("cigar", text) for text in chunk_index.find(_CIGARS, "text", [unit])]
        writer.add_unit(batch.size + sizes.notes["bytes"], rows, *texts)


def _add_variants(writer: TableWriter, chunk_index: ChunkIndex) -> None:
    def read(chunk_ref: ChunkRef, context: Context) -> Iterator[Columns]:
        rows = context.fetch(chunk_ref, _VARIANT)
        yield {name: np.ascontiguousarray(rows[name]) for name in (*_VARIANT_COLUMNS, *_ALLELES)}

    table = writer.add_table("mem/variants", _VARIANT_COLUMNS, _ALLELES)
    writer.add_unit(0, table.add_rows(0, _no_rows, **dict.fromkeys(_ALLELES, 0)))
    for unit in range(len(selection.chosen_batches(chunk_index))):
        chunk_refs = chunk_index.find(_VARIANTS, "rows", [unit])
        blocks = [
            table.add_rows(
                chunk_ref.rows, partial(read, chunk_ref), **{name: chunk_ref.notes[name] for name in _ALLELES}
            )
            for chunk_ref in chunk_refs
        ]
        blocks += [
            table.add_text(name, text) for name in _ALLELES for text in chunk_index.find(_VARIANTS, name, [unit])
        ]
        writer.add_unit(sum(chunk_ref.size for chunk_ref in chunk_refs), *blocks)
