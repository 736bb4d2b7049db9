"""Gathers each alignment's operations from where the earlier steps stored them; see kernels/assemble.cpp."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.framework.inputs import JoinedChunks
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.alignment.layout import words_of
from hpcsuite.workloads.mem.alignment.programs import ASSEMBLE
from hpcsuite.workloads.mem.alignment.records import OPERATION

_MAX_SKIPPED = 1024  # operations between two segments that are read rather than skipped


def assemble(
    host: Backend, rows: NDArray[np.void], segments: NDArray[np.void], stored: NDArray[np.uint32]
) -> tuple[NDArray[np.void], NDArray[np.uint32]]:
    """Returns the rows with their counts, and their operations. The segments' alignments are consecutive numbers."""
    rows = rows.copy()
    arguments: dict[str, Any] = {
        "rows": words_of(rows),
        "segments": words_of(segments),
        "first_segments": np.searchsorted(segments["alignment"], segments["alignment"][0] + np.arange(len(rows) + 1)),
        "stored": stored,
    }
    launch = host.module(ASSEMBLE).launch
    nothing: dict[str, Any] = {"operation_starts": np.empty(0, np.int64), "operations": np.empty(0, OPERATION)}
    launch("merge_segments", len(rows), **arguments, writes=0, **nothing, grain=1)
    starts = starts_of(rows["operation_count"])
    operations = np.empty(starts[-1], OPERATION)
    launch("merge_segments", len(rows), **arguments, writes=1, operation_starts=starts, operations=operations, grain=1)
    return rows, operations


def read_stretches(segments: NDArray[np.void], stored: JoinedChunks) -> NDArray[np.uint32]:
    """Reads the stretches that hold the segments, and makes their starts point into those."""
    order = np.flatnonzero(segments["start"] >= 0)
    order = order[np.argsort(segments["start"][order])]
    starts = segments["start"][order]
    ends = np.maximum.accumulate(starts + segments["count"][order])
    opens = np.ones(len(order), np.bool_)
    opens[1:] = starts[1:] > ends[:-1] + _MAX_SKIPPED
    firsts = starts[opens]
    places = starts_of(ends[np.roll(opens, -1)] - firsts)
    segments["start"][order] = starts + (places[:-1] - firsts)[np.cumsum(opens) - 1]
    operations = np.empty(places[-1], OPERATION)
    for first, place, end in zip(firsts.tolist(), places, places[1:], strict=False):
        stored.read_into(first * OPERATION.itemsize, operations[place:end].view(np.uint8))
    return operations
