"""Copies rows on all the host's threads; see kernels/rows.cpp. No index is checked, and none may be negative."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.blocks import Integers
from hpcsuite.workloads.lcs.programs import ROWS

Rows: TypeAlias = NDArray[Any]


def as_numbers(rows: Rows) -> NDArray[np.int32]:
    """Rows of int32 fields as a plain array, whose last axis is the fields."""
    return np.ascontiguousarray(rows).view(np.int32).reshape(*rows.shape, rows.itemsize // 4)


def take(host: Backend, rows: Rows, indices: Integers) -> Rows:
    """Takes along the first axis."""
    taken = np.empty((len(indices), *rows.shape[1:]), rows.dtype)
    if taken.size:
        host.module(ROWS).launch(
            "take_rows", len(indices), rows=as_numbers(rows), indices=indices, width=_width(rows),
            taken=as_numbers(taken),
        )  # fmt: skip
    return taken


def put(host: Backend, rows: Rows, indices: Integers, values: Rows) -> None:
    """The indices are distinct."""
    host.module(ROWS).launch(
        "put_rows", len(indices), values=as_numbers(values), indices=indices, width=_width(rows),
        rows=rows.view(np.int32),
    )  # fmt: skip


def take_runs(host: Backend, rows: Rows, firsts: Integers, sizes: Integers) -> Rows:
    starts = starts_of(sizes)
    taken = np.empty(starts[-1], rows.dtype)
    host.module(ROWS).launch(
        "take_runs", len(firsts), rows=as_numbers(rows), firsts=firsts, starts=starts, width=_width(rows),
        taken=as_numbers(taken), grain=1024,
    )  # fmt: skip
    return taken


def pair_bounds(host: Backend, rows: Rows) -> Integers:
    """[pairs + 1]: where each pair's sites or anchors begin, and the last end."""
    is_first = np.ones(len(rows) + 1, np.uint8)
    host.module(ROWS).launch(
        "mark_pairs", len(rows), rows=as_numbers(rows), width=_width(rows), is_first=is_first, grain=1 << 15
    )
    return np.flatnonzero(is_first.view(bool))


def _width(rows: Rows) -> int:
    return math.prod(rows.shape[1:]) * rows.itemsize // 4
