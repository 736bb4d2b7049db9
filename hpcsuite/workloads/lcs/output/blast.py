"""BLAST's -outfmt 6: qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue bitscore."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.result import numerals
from hpcsuite.result.lookup import Lookup
from hpcsuite.result.table import row_blocks, write_rows
from hpcsuite.result.text import TextColumn

_NEEDED = (
    *("query", "subject", "matches", "alignment_length", "mismatches", "gap_opens"),
    *("query_start", "query_end", "subject_start", "subject_end", "evalue", "bit_score"),
)


def write_blast(group: h5py.Group, stream: BinaryIO) -> None:
    _refuse_missing_columns(group)
    hits = group["hits"]
    sources = {name: Lookup(hits[name]) for name in (*_NEEDED, *(["strand"] if "strand" in hits else []))}
    query_names, subject_names = TextColumn(group["queries/name"]), TextColumn(group["subjects/name"])
    for start, stop in row_blocks(len(hits["query"])):
        block = {name: source.between(start, stop) for name, source in sources.items()}
        # An empty alignment has no first letter to count from, and BLAST would not report it.
        if not (aligned := block["alignment_length"] > 0).all():
            block = {name: values[aligned] for name, values in block.items()}
        names = [query_names.take(block["query"]), subject_names.take(block["subject"])]
        if group.attrs["format"] != "lines":
            names = [name.first_words() for name in names]
        write_rows(stream, [*names, *_numbers(block)])


def _numbers(block: Mapping[str, NDArray[Any]]) -> list[numerals.Numerals]:
    length = block["alignment_length"]
    first, last, minus = block["subject_start"] + 1, block["subject_end"], block.get("strand", 1) < 0
    return [
        numerals.fixed(100 * block["matches"] / length, 3),
        *map(numerals.integers, (length, block["mismatches"], block["gap_opens"])),
        *map(numerals.integers, (block["query_start"] + 1, block["query_end"])),
        *map(numerals.integers, (np.where(minus, last, first), np.where(minus, first, last))),
        numerals.scientific(block["evalue"], 2),
        numerals.fixed(block["bit_score"], 1),
    ]


def _refuse_missing_columns(group: h5py.Group) -> None:
    remedies = {}
    if "alignment_length" not in group["hits"]:
        remedies["alignments"] = "alignments: true"
    if "evalue" not in group["hits"]:
        # Karlin-Altschul statistics hold for nothing else, and a made-up e-value would pass or fail users' filters.
        remedies["e-values"] = "scoring.matrix with scoring.mode: local and gap costs that BLAST has statistics for"
    if remedies:
        raise InputError(
            f"the blast table needs {' and '.join(remedies)}, which this search did not make; "
            f"set {', and '.join(remedies.values())}, or take the tsv table"
        )
