"""The rows that the stages hand each other, and their order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.lcs.ranking import order_by, places_in_groups

Rows = NDArray[Any]

RECORD = np.dtype([("length", "i8"), ("name", "i8")])
"""`name` is its size in bytes."""


def hit_type(alignments: bool, evalues: bool = False) -> np.dtype[Any]:
    """For alignments, a hit also says where its two records lie, in the bytes of all the files end to end."""
    fields = [("query", "i8"), ("subject", "i8"), ("lcs_length", "i8"), ("score", "i8"), ("strand", "i1")]
    fields += [("query_bytes", "2i8"), ("subject_bytes", "2i8")] if alignments else []
    return np.dtype(fields + ([("evalue", "f8"), ("bit_score", "f8")] if evalues else []))


def first_of_each_query(hits: Rows, column: str, count: int) -> Rows:
    """Sorted by query, falling `column`, rising subject, and the forward strand first."""
    order = order_by(hits["query"], -hits[column], hits["subject"], -hits["strand"])
    return np.take(hits, order[places_in_groups(hits["query"][order]) < count])
