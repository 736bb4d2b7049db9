"""Every column of the hits, under a header line."""

from typing import BinaryIO

import h5py

from hpcsuite.result import numerals
from hpcsuite.result.lookup import Lookup
from hpcsuite.result.table import Cells, row_blocks, write_header, write_rows
from hpcsuite.result.text import TextColumn

_RECORD_COLUMNS = ("query", "subject", "query_name", "subject_name", "query_length", "subject_length")
_OPTIONAL_NUMBERS = (
    *("strand", "evalue", "bit_score"),
    *("query_start", "query_end", "subject_start", "subject_end"),
    *("matches", "mismatches", "gap_opens", "alignment_length"),
)
_OPTIONAL_TEXTS = ("cigar", "subsequence")


def write_tsv(group: h5py.Group, stream: BinaryIO) -> None:
    hits = group["hits"]
    records = [group["queries"], group["subjects"]]
    indices = [Lookup(hits["query"]), Lookup(hits["subject"])]
    names = [TextColumn(each["name"]) for each in records]
    lengths = [Lookup(each["length"]) for each in records]
    present = ["lcs_length", "score", *(name for name in _OPTIONAL_NUMBERS if name in hits)]
    numbers = {name: Lookup(hits[name]) for name in present}
    texts = {name: TextColumn(hits[name]) for name in _OPTIONAL_TEXTS if name in hits}

    write_header(stream, [*_RECORD_COLUMNS, *numbers, *texts])
    for start, stop in row_blocks(len(hits["query"])):
        pair = [column.between(start, stop) for column in indices]
        columns: list[Cells] = [
            *map(numerals.integers, pair),
            *map(TextColumn.take, names, pair),
            *map(numerals.integers, map(Lookup.take, lengths, pair)),
            *(_spelt(name, column, start, stop) for name, column in numbers.items()),
            *(column.between(start, stop) for column in texts.values()),
        ]
        write_rows(stream, columns)


def _spelt(name: str, column: Lookup, start: int, stop: int) -> numerals.Numerals:
    values = column.between(start, stop)
    if name == "evalue":
        return numerals.scientific(values, 5)
    return numerals.fixed(values, 3) if name == "bit_score" else numerals.integers(values)
