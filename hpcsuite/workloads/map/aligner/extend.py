"""Extend: turns candidates into alignments, by cheap filters first and by Smith-Waterman for what those leave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcsuite.backend import Array, Program
from hpcsuite.backend.primitives import inclusive_scan, last_of
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.aligner.batch import STATES, Batch, Candidates, runs_within


class Bands(NamedTuple):
    """The programs that align the candidates of consecutive states."""

    first_state: int
    programs: Sequence[Program]


_NARROW, _WIDE, _WIDE_FOR_LONG_READS = programs.SMITH_WATERMAN
_SHORT_READ_BANDS = Bands(STATES.index("narrow band"), [_NARROW, _WIDE])
_LONG_READ_BANDS = Bands(STATES.index("narrow band"), [_NARROW, _WIDE_FOR_LONG_READS])
LONG_GAP_BAND = Bands(STATES.index("long gap"), [programs.LONG_GAPS])

_FILTERED_QUOTA, _ALIGNED_QUOTA = 128, 24  # a read's candidates; the last are more than its table holds
_TASKS_IN_LANES = 128  # several vectors of them; see kernels/band_in_lanes.h
_BYTES_PER_TRACE_WORD = 5  # with its share of the raw CIGARs
_TRACE_WORDS_PER_THREAD = 1 << 20  # on a CPU, where more would leave the cache


def filter_candidates(batch: Batch, candidates: Candidates, with_quotas: bool) -> None:
    """Aligns or drops what it can by ungapped extension, the k-mer filter and Myers's edit distance."""
    module = batch.module
    count = candidates.count
    arguments = {**batch.sequences, "candidates": candidates.table, "min_edits": batch.min_edits}
    with batch.timer.timing("kmer_filter"):
        launch = module(programs.FILTERS).launch
        launch(
            "extend_ungapped", count, **arguments, extensions=candidates.extensions, with_quotas=with_quotas, grain=512
        )
        if with_quotas:
            _apply_quota(batch, candidates, _FILTERED_QUOTA)
        launch("filter_by_kmers", count, **arguments, grain=512)
    with batch.timer.timing("myers"):
        launch = module(programs.MYERS).launch
        launch("count_edits", count, **arguments, grain=256)
        if with_quotas:
            _apply_quota(batch, candidates, _ALIGNED_QUOTA)
        if batch.has_long_reads:
            chains = batch.sequences | candidates.hits
            items = programs.warp_size(batch.backend) * len(candidates.active)
            launch("drop_suboptimal", items, **chains, **candidates.slots, grain=64)
            module(programs.BREAKS).launch("widen_chains", count, **chains, candidates=candidates.table, grain=256)


def _apply_quota(batch: Batch, candidates: Candidates, quota: int) -> None:
    launch = batch.module(programs.QUOTAS).launch
    counts = batch.backend.zeros([len(candidates.active), programs.QUOTA_PARTS, programs.QUOTA_RANKS], np.int32)
    arguments = {
        "starts": batch.starts,
        "keys": candidates.hits["keys"],
        "min_edits": batch.min_edits,
        "counts": counts,
    }
    arguments |= {"candidates": candidates.table, "extensions": candidates.extensions}
    launch("count_ranks", candidates.count, **arguments)
    launch("apply_quota", candidates.count, **arguments, salts=batch.salts, quota=quota)


def extend_candidates(
    batch: Batch, candidates: Candidates, trace_bytes: int, bands: Bands | None = None, are_rescued: bool = False
) -> None:
    """Runs Smith-Waterman on those that need it, and adds all alignments to their reads' tables."""
    backend = batch.backend
    bands = bands or (_LONG_READ_BANDS if batch.has_long_reads else _SHORT_READ_BANDS)
    with batch.timer.timing("smith_waterman"):
        marks = backend.empty([len(bands.programs), candidates.count], np.uint32)
        batch.module(programs.FILTERS).launch(
            "classify", candidates.count, starts=batch.starts, min_edits=batch.min_edits, candidates=candidates.table,
            count=candidates.count, first_state=bands.first_state, bands=len(marks), marks=marks,
            state_counts=batch.state_counts,
        )  # fmt: skip
        inclusive_scan(backend, marks.ravel())
        done = 0
        for program, band_marks in zip(bands.programs, marks, strict=True):
            tasks = last_of(backend, band_marks) - done
            if tasks:
                _smith_waterman(batch, candidates, program, band_marks, done, tasks, trace_bytes)
            done += tasks
    with batch.timer.timing("choosing"):
        batch.module(programs.TABLES).launch(
            "keep_best", len(candidates.active), **candidates.slots, extensions=candidates.extensions,
            packed=batch.packed, starts=batch.starts, salts=batch.salts, are_rescued=are_rescued,
            alignments=batch.alignments, outcomes=batch.outcomes, grain=256,
        )  # fmt: skip


def _smith_waterman(
    batch: Batch, candidates: Candidates, program: Program, marks: Array, before: int, tasks: int, trace_bytes: int
) -> None:
    """Aligns the marked candidates in one width of band. kernels/traceback.h gives the layouts."""
    backend = batch.backend
    launch = batch.module(program).launch
    max_words = trace_bytes // _BYTES_PER_TRACE_WORD
    if backend.name != "gpu":
        max_words = min(max_words, _TRACE_WORDS_PER_THREAD * backend.threads)

    # List the tasks, and cut them into runs whose traces fit.
    task_candidates = backend.empty([tasks], np.int32)
    ends = backend.empty([2 * tasks], np.int64)
    task_list = {"candidates": candidates.table, "task_candidates": task_candidates, "ends": ends, "tasks": tasks}
    launch("list_tasks", len(marks), **task_list, starts=batch.starts, marks=marks, marks_before=before)
    inclusive_scan(backend, ends)
    trace_words = last_of(backend, ends[:tasks])
    runs = list(runs_within(backend, ends[:tasks], trace_words, max_words))
    traces = backend.empty([max(size for _, size in runs)], np.uint32)

    cigars_start = trace_words
    for run, _ in runs:
        cigars_end = last_of(backend, ends[: tasks + run.stop])
        raw_cigars = backend.empty([cigars_end - cigars_start], np.uint32)
        launch(
            "extend_gapped", len(run), **batch.sequences, **candidates.hits, **task_list, first_task=run.start,
            traces=traces, cigar_shift=trace_words - cigars_start, raw_cigars=raw_cigars,
            extensions=candidates.extensions, grain=4 if batch.has_long_reads else _TASKS_IN_LANES,
        )  # fmt: skip
        _compact_cigars(batch, task_candidates[run.start : run.stop], raw_cigars, candidates.extensions)
        del raw_cigars
        cigars_start = cigars_end


def _compact_cigars(batch: Batch, task_candidates: Array, raw_cigars: Array, extensions: Array) -> None:
    launch = batch.backend.module(programs.CIGARS).launch
    tasks = {"task_candidates": task_candidates, "extensions": extensions}
    ends = batch.backend.empty([len(task_candidates)], np.int64)
    launch("count_operations", len(ends), **tasks, counts=ends)
    inclusive_scan(batch.backend, ends)
    offset = batch.reserve_cigars(last_of(batch.backend, ends))
    launch("compact_cigars", len(ends), **tasks, ends=ends, raw_cigars=raw_cigars, offset=offset, cigars=batch.cigars)
