"""The alignments and variants of a result as text: delta, PAF, SAM, the table of show-coords, and VCF."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np
import yaml
from numpy.typing import NDArray

from hpcsuite.backend import machine
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.framework.outputs import Export
from hpcsuite.messages import one_line
from hpcsuite.result.lookup import Lookup
from hpcsuite.result.numerals import integers
from hpcsuite.result.ragged import fitting_runs, joined_ranges
from hpcsuite.result.table import row_blocks
from hpcsuite.result.text import TextColumn, Texts
from hpcsuite.sequences.records import starts_of
from hpcsuite.version import __version__
from hpcsuite.workloads.mem.alignment.records import CODE_BITS, CODES, OPERATION
from hpcsuite.workloads.mem.output import delta_paths, names
from hpcsuite.workloads.mem.output.alignment_text import AlignmentFormatter, sam_header
from hpcsuite.workloads.mem.output.coords import coords_for_programs
from hpcsuite.workloads.mem.output.lines import joined, lines_of
from hpcsuite.workloads.mem.output.records import ResultRecords, in_batches
from hpcsuite.workloads.mem.output.selection import RANKED, STORED_FIELDS, Integers, Rows, starts_run

_TEXT_BYTES = 4 << 20
_CIGAR_BYTES = 1 << 20
_MAX_DIGITS = 9
_CODE_OF = np.zeros(256, OPERATION)
_CODE_OF[list(map(ord, CODES))] = list(CODES.values())
_VCF_LETTERS = np.full(256, ord("N"), np.uint8)
_VCF_LETTERS[list(b"ACGT")] = list(b"ACGT")
_VCF_HEADER = """\
##INFO=<ID=QNAME,Number=1,Type=String,Description="Query record">
##INFO=<ID=QSTART,Number=1,Type=Integer,Description="Lowest position of the allele on the query's forward strand">
##INFO=<ID=QSTRAND,Number=1,Type=String,Description="Query strand">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tquery
"""
_RESERVED_IN_INFO = list(b"%:;=,")
_HEX_DIGITS = np.frombuffer(b"0123456789ABCDEF", np.uint8)


def _records(group: h5py.Group) -> tuple[ResultRecords, ResultRecords]:
    return ResultRecords(group["references"]), ResultRecords(group["queries"])


def _row_blocks(group: h5py.Group, only_one_to_one: bool) -> Iterator[tuple[Integers, Rows]]:
    """Yields the numbers and the rows of the alignments."""
    table = group["alignments"]
    last = np.full(1, -1, RANKED)  # of no pair
    for start, stop in row_blocks(len(table["query"])):
        rows = np.zeros(stop - start, RANKED)
        for name in STORED_FIELDS:
            rows[name] = table[name][start:stop]
        chosen = np.flatnonzero(table["one_to_one"][start:stop] | (not only_one_to_one))
        rows = np.concatenate([last, rows[chosen]])
        rows["opens_pair"] = starts_run(rows["query"], rows["reference"])
        last = rows[-1:]
        yield start + chosen, rows[1:]


def _operations_of(cigars: NDArray[np.uint8]) -> NDArray[np.uint32]:
    ends = np.flatnonzero(cigars > ord("9"))
    digits = np.diff(ends, prepend=-1) - 1
    lengths = np.zeros(len(ends), OPERATION)
    for place in range(min(digits.max(initial=0), _MAX_DIGITS)):
        longer = np.flatnonzero(digits > place)
        lengths[longer] += (cigars[ends[longer] - 1 - place] - ord("0")) * OPERATION.type(10**place)
    lengths <<= CODE_BITS
    return lengths | _CODE_OF[cigars[ends]]


def _take(operations: NDArray[np.uint32], starts: Integers, lengths: Integers) -> NDArray[np.uint32]:
    return operations[joined_ranges(starts, lengths)]


def _write_alignments(group: h5py.Group, stream: BinaryIO, format: str, only_one_to_one: bool = False) -> None:
    host = CpuBackend(len(machine.allowed_cores()))
    formatter = AlignmentFormatter(host, format, *_records(group), _TEXT_BYTES)
    column = TextColumn(group["alignments/cigar"])
    for numbers, block in _row_blocks(group, only_one_to_one):
        cigars = column.take(numbers)
        for run in fitting_runs(cigars.lengths, _CIGAR_BYTES):
            rows = block[run.start : run.stop]
            operations = _operations_of(cigars[run.start : run.stop].read().bytes)
            starts = starts_of(rows["operation_count"])
            if starts[-1] != len(operations):
                raise IndexError("its CIGARs do not fit its alignments")
            rows["first_operation"] = starts[:-1]
            stream.writelines(text.data for text in formatter.text(rows, partial(_take, operations)))


def _write_delta(group: h5py.Group, stream: BinaryIO, only_one_to_one: bool = False) -> None:
    job = yaml.safe_load(group.file.attrs["job"])
    paths = delta_paths.of_inputs(Path(job["reference"]), list(map(Path, job["queries"])))
    for warning in delta_paths.warnings_of(paths):
        print(one_line(f"warning: {warning}"), file=sys.stderr)
    stream.write(delta_paths.header_of(paths))
    _write_alignments(group, stream, "delta", only_one_to_one)


def _write_sam(group: h5py.Group, stream: BinaryIO) -> None:
    stream.writelines(sam_header(_records(group)[0], "hpcsuite export"))
    _write_alignments(group, stream, "sam_short")


def _write_coords(group: h5py.Group, stream: BinaryIO, only_one_to_one: bool = False) -> None:
    rows = np.concatenate([np.empty(0, RANKED), *(rows for _, rows in _row_blocks(group, only_one_to_one))])
    stream.writelines(coords_for_programs(rows, *_records(group)))


def _write_vcf(group: h5py.Group, stream: BinaryIO) -> None:
    references, queries = _records(group)
    stream.write(f"##fileformat=VCFv4.3\n##source=hpcsuite {__version__}\n".encode())
    for numbers in in_batches(references):
        lengths = integers(references.lengths(numbers))
        stream.write(lines_of("##contig=<ID=", references.names(numbers), ",length=", lengths, ">\n"))
    stream.write(_VCF_HEADER.encode())

    table = group["variants"]
    columns = {name: Lookup(item) for name, item in table.items() if isinstance(item, h5py.Dataset)}
    alleles = TextColumn(table["reference_allele"]), TextColumn(table["query_allele"])
    for start, stop in row_blocks(len(alleles[0])):
        rows = {name: column.between(start, stop).astype(np.int64) for name, column in columns.items()}
        lost, gained = (_rotated(allele.between(start, stop).read(), rows["shift"]) for allele in alleles)
        rows["reference_start"] -= rows["shift"]
        rows["query_start"] -= rows["shift"] * rows["strand"]
        # An indel has the base before it in both alleles, or the base after it at the start of a record.
        is_indel = lost.lengths != gained.lengths
        is_before = is_indel & (rows["reference_start"] > 0)
        before, after = (
            Texts(rows["anchor"][has].astype(np.uint8), has.astype(np.int64))
            for has in (is_before, is_indel & ~is_before)
        )
        ref, alt = (joined([before, allele, after]) for allele in (lost, gained))
        strands = np.where(rows["strand"] > 0, np.uint8(ord("+")), np.uint8(ord("-")))[None]
        stream.write(
            lines_of(
                references.names(rows["reference"]), "\t", integers(rows["reference_start"] + 1 - is_before), "\t.\t",
                Texts(_VCF_LETTERS[ref.bytes], ref.lengths), "\t", Texts(_VCF_LETTERS[alt.bytes], alt.lengths),
                "\t.\tPASS\tQNAME=", _percent_encoded(queries.names(rows["query"])),
                ";QSTART=", integers(rows["query_start"] + 1), ";QSTRAND=", strands, "\tGT\t1\n",
            )
        )  # fmt: skip


def _rotated(alleles: Texts, shifts: Integers) -> Texts:
    """An indel that moves left by one base takes its last base as its first."""
    lengths = alleles.lengths
    within = joined_ranges(-shifts, lengths) % np.repeat(lengths, lengths)
    return Texts(alleles.bytes[np.repeat(starts_of(lengths)[:-1], lengths) + within], lengths)


def _percent_encoded(texts: Texts) -> Texts:
    is_reserved = np.isin(texts.bytes, _RESERVED_IN_INFO)
    if not is_reserved.any():
        return texts
    places = starts_of(1 + 2 * is_reserved)
    content = np.repeat(texts.bytes, 1 + 2 * is_reserved)
    escapes, reserved = places[:-1][is_reserved], texts.bytes[is_reserved]
    content[escapes] = ord("%")
    content[escapes + 1] = _HEX_DIGITS[reserved >> 4]
    content[escapes + 2] = _HEX_DIGITS[reserved & 15]
    return Texts(content, np.diff(places[starts_of(texts.lengths)]))


def _objection(format: str, group: h5py.Group) -> str | None:
    if "alignments" not in group:
        return "holds only exact matches; a job with align: true finds alignments"
    for role, records in zip(("reference", "queries"), _records(group), strict=True):
        if fault := names.fault_in(records, format, is_reference=role == "reference"):
            return f"has an unfit name in its {role}: {fault}"
    return None


write_paf = partial(_write_alignments, format="paf")
EXPORTS = {
    "delta": Export(_write_delta, objection=partial(_objection, "delta")),
    "1delta": Export(partial(_write_delta, only_one_to_one=True), objection=partial(_objection, "delta")),
    "coords": Export(_write_coords, objection=partial(_objection, "coords")),
    "1coords": Export(partial(_write_coords, only_one_to_one=True), objection=partial(_objection, "coords")),
    "sam": Export(_write_sam, objection=partial(_objection, "sam")),
    "vcf": Export(_write_vcf, objection=partial(_objection, "vcf"), is_indexable=True),
}
