"""Scores by dynamic programming, for any weights, in the narrowest cells that cannot overflow."""

from dataclasses import dataclass, replace

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.blocks import Alphabet, Block, Integers
from hpcsuite.workloads.lcs.engine.programs import DP_ROWS, GPU_BLOCK, DynamicVariant, Recurrence
from hpcsuite.workloads.lcs.engine.workspace import Workspace
from hpcsuite.workloads.lcs.scoring import Weights
from hpcsuite.workloads.tiling import divide_up

_WARPS = GPU_BLOCK // 32
_MOST_SHARED_BYTES = 64 << 10
_ROWS_FOR_ONE_THREAD = 48


@dataclass(frozen=True)
class Rules:
    """As kernels/dynamic.h has them. Global scores have the gap's extension taken out of every step."""

    recurrence: Recurrence
    open: int
    extend: int
    free_top: bool
    free_left: bool
    match: int
    mismatch: int
    table: Integers | None

    @classmethod
    def of(cls, weights: Weights, alphabet: Alphabet) -> "Rules":
        taken_out = weights.gap_extend if weights.mode == "global" else 0
        extend = weights.gap_extend - taken_out
        # Two gaps are as good as any worse substitution.
        worst = 2 * (weights.gap_open + extend)
        table = None
        if weights.matrix:
            symbols = np.insert(alphabet.symbols, 0, 0)
            table = np.maximum(weights.table(symbols, symbols) - 2 * taken_out, worst)
        match, mismatch = (max(score - 2 * taken_out, worst) for score in (weights.match, weights.mismatch))
        is_linear = weights.mode == "global" and weights.gap_open == 0
        recurrence: Recurrence = "LOCAL" if weights.mode == "local" else "LINEAR" if is_linear else "AFFINE"
        free_top, free_left = weights.mode != "global", weights.mode in ("semiglobal", "local")
        return cls(recurrence, weights.gap_open, extend, free_top, free_left, match, mismatch, table)

    def transposed(self) -> "Rules":
        table = None if self.table is None else self.table.T
        return replace(self, free_top=self.free_left, free_left=self.free_top, table=table)

    def gains(self) -> tuple[int, int]:
        """The lowest and the highest."""
        scores = np.array([self.match, self.mismatch]) if self.table is None else self.table
        return int(scores.min()), int(scores.max())

    def bias(self, rows: Integers, columns: int) -> Integers:
        """Enough to keep every cell, and every sum on the way to one, from being negative."""
        if self.recurrence == "LOCAL":
            deepest = np.zeros_like(rows)
        elif self.free_top or self.free_left:
            to_border = np.minimum(rows if self.free_top else columns, columns if self.free_left else rows)
            deepest = self.open + self.extend * np.broadcast_to(to_border, rows.shape)
        else:
            deepest = np.full_like(rows, 2 * self.open)
        return -deepest - min(self.open + 2 * self.extend, self.gains()[0])

    def cell_bits(self, rows: Integers, columns: int) -> Integers:
        largest = self.bias(rows, columns) + max(self.gains()[1], 0) * np.minimum(rows, columns)
        return np.where(largest < 2**16, 16, np.where(largest < 2**31, 32, 64))


@dataclass(frozen=True)
class _Work:
    """Pairs of patterns and texts: each job is one pattern with a run of the pairs, whose texts rise."""

    rules: Rules
    patterns: Block
    texts: Block
    jobs: Integers
    """[3, job]: the pattern, the first pair and the number of pairs."""
    listed: Integers | None
    """Each pair's text. With none, a pair's number is its text."""
    device_listed: Array
    strides: tuple[int, int]
    scores: Array

    def longest_texts(self) -> Integers:
        firsts: Integers = self.jobs[1] if self.listed is None else self.listed[self.jobs[1]]
        return self.texts.lengths[firsts]

    def with_jobs(self, jobs: Integers) -> "_Work":
        return replace(self, jobs=jobs[:, jobs[2] > 0])

    def split_at(self, text: int) -> tuple["_Work", "_Work"]:
        pattern, first, count = self.jobs
        if self.listed is None:
            before = np.clip(text - first, 0, count)
        else:
            so_far = starts_of(self.listed < text)
            before = so_far[first + count] - so_far[first]
        long, short = np.stack([pattern, first, before]), np.stack([pattern, first + before, count - before])
        return self.with_jobs(long), self.with_jobs(short)


class Dynamic:
    def __init__(self, workspace: Workspace, weights: Weights, alphabet: Alphabet) -> None:
        self._workspace, self._backend = workspace, workspace.backend
        self._rules = Rules.of(weights, alphabet)
        self.per_letter = weights.gap_extend if weights.mode == "global" else 0
        """What each letter of a pair adds to its entry to give the score."""

    def score_all(self, queries: Block, subjects: Block) -> Array:
        """Entries [query, subject], int32 or int64."""
        rules, patterns, texts, strides = self._rules, queries, subjects, (len(subjects), 1)
        if len(subjects) < 32 and len(queries) > 2 * len(subjects):  # lanes and warps are filled with texts
            rules, patterns, texts, strides = rules.transposed(), subjects, queries, (1, len(subjects))
        scores = self._scores(rules, patterns, texts, [len(queries), len(subjects)])
        jobs = np.stack(np.broadcast_arrays(np.arange(len(patterns)), 0, len(texts)))
        work = _Work(rules, patterns, texts, jobs, None, texts.device_lengths, strides, scores)
        self._run(work, patterns.letters * texts.letters)
        return scores

    def score_pairs(self, queries: Block, subjects: Block, query: Integers, subject: Integers) -> Integers:
        """The scores of the listed pairs, which are sorted by query and then by subject."""
        if len(query) == 0:
            return query
        firsts = np.flatnonzero(np.diff(query, prepend=-1))
        jobs = np.stack([query[firsts], firsts, np.diff(firsts, append=len(query))])
        scores = self._scores(self._rules, queries, subjects, [len(query)])
        listed = self._backend.upload(subject.astype(np.int32))
        rows, columns = queries.lengths[query], subjects.lengths[subject]
        work = _Work(self._rules, queries, subjects, jobs, subject, listed, (0, 0), scores)
        self._run(work, float(rows.astype(float) @ columns))
        return np.asarray(self._backend.download(scores) + self.per_letter * (rows + columns))

    def _scores(self, rules: Rules, patterns: Block, texts: Block, shape: list[int]) -> Array:
        is_wide = rules.cell_bits(patterns.lengths[:1], int(texts.lengths[0]))[0] == 64
        return self._backend.empty(shape, np.int64 if is_wide else np.int32)

    def _run(self, work: _Work, cells: float) -> None:
        """Launches the jobs in classes of one cell width and one number of threads."""
        rows, longest = work.patterns.lengths[work.jobs[0]], work.longest_texts()
        bits, groups = work.rules.cell_bits(rows, int(longest.max())), np.zeros_like(rows)
        if self._workspace.on_gpu:
            # A whole warp takes a pair that would otherwise outlast all the rest.
            is_long = (rows > 16 * DP_ROWS) & (rows * longest * (self._backend.items_to_fill / 8) > cells)
            is_long |= 8 * 4 * _WARPS * longest > self._workspace.scratch_bytes
            groups = np.where(is_long, 32, np.where(rows <= _ROWS_FOR_ONE_THREAD, 1, 8))
            groups[(groups == 1) & (16 * GPU_BLOCK * longest > self._workspace.scratch_bytes)] = 8
        classes = groups * 100 + bits
        for kind in np.flatnonzero(np.bincount(classes))[::-1].tolist():
            self._launch(work.with_jobs(work.jobs[:, classes == kind]), *divmod(kind, 100))

    def _launch(self, work: _Work, group: int, bits: int) -> None:
        backend, rules, alphabet = self._backend, work.rules, work.patterns.alphabet
        longest, shared = int(work.longest_texts().max()), alphabet.size * group * DP_ROWS * _WARPS
        low, high = rules.gains()
        staged = 0 < shared <= _MOST_SHARED_BYTES and min(low, rules.open + rules.extend) >= -128 and high <= 127
        if group and not staged:
            bits, shared = max(bits, 32), 0
        per_item = 32 // group * (2 if bits == 16 else 1) if group else backend.lanes(f"u{bits // 8}")
        first_items = starts_of(-(-work.jobs[2] // per_item))
        items = int(first_items[-1])
        scratch: tuple[Array, ...] = ()
        if group:
            per_block = (longest + 1) * (GPU_BLOCK // group) * max(4, bits // 8) * (1 + (rules.recurrence != "LINEAR"))
            wanted = min(divide_up(items, _WARPS), backend.items_to_fill // GPU_BLOCK // 2)
            blocks = max(1, min(wanted, self._workspace.scratch_bytes // per_block))
            long, short = (
                work.split_at(int(np.count_nonzero(work.texts.lengths > longest // 4)))
                if blocks < wanted
                else (work, None)
            )
            if short and short.jobs.size and long.jobs.size:  # a few long texts must not starve the others of threads
                self._launch(long, group, bits)
                self._launch(short, group, bits)
                return
            scratch = (backend.zeros([1], np.uint64), backend.empty([blocks * per_block], np.uint8), longest)

        bias = rules.bias(work.patterns.lengths[work.jobs[0, :1]], longest)[0]
        head = [
            rules.open,
            rules.extend,
            bias,
            rules.free_top,
            rules.free_left,
            rules.match,
            rules.mismatch,
            alphabet.size,
        ]
        settings = np.concatenate(
            [head, [] if rules.table is None else rules.table.ravel()], dtype=np.int64, casting="unsafe"
        )
        wide_scores = work.scores.dtype == np.int64
        variant = DynamicVariant(
            rules.recurrence, rules.table is not None, bits, wide_scores, alphabet.is_wide, group, staged
        )
        backend.module(variant.program()).launch(
            "score_pairs",
            blocks * GPU_BLOCK if group else items,
            *(work.patterns.codes, work.patterns.device_starts, work.patterns.device_lengths),
            *(work.texts.codes, work.texts.device_starts, work.texts.device_lengths),
            *(
                backend.upload(settings),
                backend.upload(np.vstack([first_items[:-1], work.jobs])),
                work.jobs.shape[1],
                items,
            ),
            *(work.device_listed, *work.strides, work.scores, *scratch),
            grain=1,
            shared=shared,
        )
