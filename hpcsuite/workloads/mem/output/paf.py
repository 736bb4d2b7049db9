"""PAF's 12 columns, and the CIGAR."""

from typing import BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.lookup import Lookup
from hpcsuite.result.numerals import Numerals, integers
from hpcsuite.result.table import row_blocks
from hpcsuite.result.text import TextColumn
from hpcsuite.workloads.mem.output.lines import affordable_slices, as_texts, constant, joined
from hpcsuite.workloads.mem.output.matches import MatchTable


def write_paf(group: h5py.Group, stream: BinaryIO) -> None:
    table = MatchTable(group)
    query_names, reference_names = TextColumn(group["queries/name"]), TextColumn(group["references/name"])
    query_lengths, reference_lengths = Lookup(group["queries/length"]), Lookup(group["references/length"])
    for start, stop in row_blocks(len(table)):
        chunk = table.between(start, stop)
        queries, references = query_names.take(chunk.query), reference_names.take(chunk.reference)
        for rows in affordable_slices(queries.lengths + references.lengths):
            matches = chunk[rows]
            tab, length = constant("\t", len(matches)), integers(matches.length)
            strand = np.where(matches.strand < 0, np.uint8(ord("-")), np.uint8(ord("+")))
            on_query = _place(query_lengths.take(matches.query), matches.query_start, matches.length)
            on_reference = _place(reference_lengths.take(matches.reference), matches.reference_start, matches.length)
            tag = [constant("\t255\tcg:Z:", len(matches)), length, constant("M\n", len(matches))]
            parts = [
                queries[rows].read(),
                as_texts(*on_query, strand, tab),
                references[rows].read(),
                as_texts(*on_reference, length, tab, length, *tag),
            ]
            stream.write(joined(parts).bytes.data)


def _place(record_length: NDArray[np.int64], start: NDArray[np.int64], length: NDArray[np.int64]) -> list[Numerals]:
    tab = constant("\t", start.size)
    return [tab, integers(record_length), tab, integers(start), tab, integers(start + length), tab]
