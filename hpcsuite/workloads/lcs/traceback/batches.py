"""Cuts the pairs into batches that fit the budget, and each batch into tasks for the threads."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend.base import Backend, Module
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.scoring import Weights
from hpcsuite.workloads.lcs.traceback.alignments import Alignments, joined
from hpcsuite.workloads.lcs.traceback.programs import program_for, weight_arguments

_REPORT_NUMBERS = 11  # the members of Report in report.h
_BYTES_PER_PAIR = 8 * (_REPORT_NUMBERS + 8)  # its report and the arrays that place it
_WORKER_BYTES = 3 << 20  # the tables for small pieces
_WORKER_BYTES_PER_LETTER = 34  # four rows of 64-bit scores, the path and the carries
_CELLS_PER_TASK = 1 << 18
_CELLS_PER_PAIR = 1 << 10  # what the shortest pair costs


class _Sequences(NamedTuple):
    letters: NDArray[Any]
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    def part(self, begin: int, end: int) -> "_Sequences":
        return _Sequences(self.letters, self.starts[begin:end], self.lengths[begin:end])


def align(
    host: Backend,
    weights: Weights,
    query_letters: NDArray[Any],
    query_starts: NDArray[np.integer[Any]],
    query_lengths: NDArray[np.integer[Any]],
    subject_letters: NDArray[Any],
    subject_starts: NDArray[np.integer[Any]],
    subject_lengths: NDArray[np.integer[Any]],
    budget: int,
) -> Alignments:
    """Aligns query k with subject k. Letters are code points, both uint8 or both uint32.

    `budget` bounds the working memory, in bytes, as far as one pair on one thread allows. The result comes on top.
    """
    queries = _checked(query_letters, query_starts, query_lengths)
    subjects = _checked(subject_letters, subject_starts, subject_lengths)
    if len(queries.starts) != len(subjects.starts):
        raise ValueError("there must be as many queries as subjects")
    text_sizes = _most_text_bytes(queries, subjects)
    bounds = _group_bounds(text_sizes + _BYTES_PER_PAIR, max(budget // 2, 1))
    return joined(
        [
            _align_batch(host, weights, queries.part(begin, end), subjects.part(begin, end), budget // 2)
            for begin, end in pairwise(bounds.tolist())
        ]
    )


def _checked(letters: NDArray[Any], starts: NDArray[Any], lengths: NDArray[Any]) -> _Sequences:
    starts, lengths = np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(lengths, np.int64)
    if letters.dtype not in (np.uint8, np.uint32):
        raise TypeError(f"letters must be uint8 or uint32, got {letters.dtype}")
    if starts.shape != lengths.shape or np.any((starts < 0) | (lengths < 0) | (starts + lengths > len(letters))):
        raise ValueError("every sequence must have a start and a length, and lie within the letters")
    return _Sequences(np.ascontiguousarray(letters), starts, lengths)


def _most_text_bytes(queries: _Sequences, subjects: _Sequences) -> NDArray[np.int64]:
    """Room for the CIGAR and the subsequence."""
    shorter, both = np.minimum(queries.lengths, subjects.lengths), queries.lengths + subjects.lengths
    # A run takes at most 2 bytes a step. Gaps in the shorter sequence number at most one more than its letters.
    cigar = np.minimum(2 * both, 2 * shorter + 20 * (shorter + 1))
    return np.asarray(cigar + shorter * (2 if queries.letters.itemsize == 1 else 4))


def _group_bounds(costs: NDArray[Any], limit: int) -> NDArray[np.int64]:
    """Bounds of at least one group of consecutive items. A group exceeds the limit by less than its last item."""
    groups = (np.cumsum(costs) - costs) // limit
    return np.concatenate([[0], np.flatnonzero(np.diff(groups)) + 1, [len(costs)]])


def _align_batch(
    host: Backend, weights: Weights, queries: _Sequences, subjects: _Sequences, workers_budget: int
) -> Alignments:
    letters_in_pair = int((queries.lengths + subjects.lengths).max(initial=0))
    module = host.module(program_for(weights, queries.letters.itemsize, letters_in_pair))
    # A pair that is a task's worth by itself counts as no more, which keeps the sum small.
    cells = np.minimum(queries.lengths, _CELLS_PER_TASK) * subjects.lengths + _CELLS_PER_PAIR
    task_starts = _group_bounds(np.minimum(cells, _CELLS_PER_TASK), _CELLS_PER_TASK)
    task_count = len(task_starts) - 1
    affordable_workers = max(1, workers_budget // (_WORKER_BYTES + _WORKER_BYTES_PER_LETTER * letters_in_pair))

    text_starts = starts_of(_most_text_bytes(queries, subjects))
    texts = np.empty(text_starts[-1], np.uint8)
    reports = np.empty((len(queries.starts), _REPORT_NUMBERS), np.int64)
    next_task, out_of_memory = np.zeros(1, np.int64), np.zeros(1, np.int32)
    module.launch(
        "align_pairs",
        min(host.items_to_fill, task_count, affordable_workers),
        *(*queries, *subjects, *weight_arguments(weights)),
        *(task_starts, task_count, next_task, reports, texts, text_starts, out_of_memory),
        grain=1,
    )
    if out_of_memory[0]:
        raise MemoryError(f"aligning a pair of up to {letters_in_pair:,} letters")

    *numbers, cigar_sizes, subsequence_sizes = reports.T
    cigars = _packed(module, texts, text_starts, cigar_sizes)
    subsequences = _packed(module, texts, text_starts[:-1] + cigar_sizes, subsequence_sizes)
    columns: list[NDArray[Any]] = [*numbers, *cigars, *subsequences]
    return Alignments(*columns)


def _packed(
    module: Module, texts: NDArray[np.uint8], starts: NDArray[np.int64], sizes: NDArray[np.int64]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    packed_starts = starts_of(sizes)
    packed = np.empty(packed_starts[-1], np.uint8)
    module.launch("pack_texts", len(sizes), texts, starts, packed, packed_starts)
    return packed, packed_starts
