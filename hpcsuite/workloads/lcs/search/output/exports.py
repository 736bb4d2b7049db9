"""The hits as BLAST's table, as a table with a header, or as pairwise alignments."""

from collections.abc import Sequence
from functools import partial
from typing import BinaryIO

import h5py

from hpcsuite.framework.outputs import Export
from hpcsuite.result.table import row_blocks, write_header, write_rows
from hpcsuite.workloads.lcs.search.output.columns import (
    ALIGNED_SEQUENCES,
    COLUMNS,
    STANDARD,
    SYNONYMS,
    Hits,
    column_names,
)
from hpcsuite.workloads.lcs.search.output.pairwise import write_pairwise


def _write_table(names: Sequence[str], header: bool, group: h5py.Group, stream: BinaryIO) -> None:
    if header:
        write_header(stream, names)
    for start, stop in row_blocks(len(group["hits/query"])):
        hits = Hits(group, start, stop)
        write_rows(stream, [COLUMNS[SYNONYMS.get(name, name)](hits) for name in names])


def _lacks_sequences(group: h5py.Group) -> str | None:
    if "query_sequence" in group["hits"]:
        return None
    return "has no aligned sequences, since its job says aligned_sequences: false"


def _table(names: Sequence[str], header: bool, suffixes: tuple[str, ...] = ()) -> Export:
    return Export(
        partial(_write_table, names, header),
        suffixes,
        objection=lambda group: _lacks_sequences(group) if ALIGNED_SEQUENCES.intersection(names) else None,
        with_columns=lambda text: _table(column_names(text), header),
    )


EXPORTS = {
    "blast": _table(STANDARD, header=False, suffixes=(".m8",)),
    "tsv": _table([name for name in COLUMNS if name not in ALIGNED_SEQUENCES], header=True),
    "pairwise": Export(write_pairwise, objection=_lacks_sequences),
}
