"""Scores by dynamic programming, for any weights: Needleman-Wunsch (1970), Smith-Waterman (1981) and Gotoh (1982).

A pattern's residues are the rows of the table, and a text's are its columns. Queries or subjects may take either role.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.blocks import Alphabet, Integers, SequenceBlock, Workspace
from hpcsuite.workloads.lcs.engine.local_scan import MAX_ALPHABET, LocalScan
from hpcsuite.workloads.lcs.programs import (
    DP_ROWS,
    GPU_BLOCK,
    INTER_SEQUENCE,
    STRIPED,
    WARP_SIZE,
    DpVariant,
    Recurrence,
)
from hpcsuite.workloads.lcs.scoring.weights import Weights

_WARPS = GPU_BLOCK // WARP_SIZE
_MAX_SHARED_BYTES = 63 << 10
_MAX_ROWS_FOR_ONE_THREAD = 48
_MIN_ROWS_FOR_A_WARP = 16 * DP_ROWS  # with fewer, over half of the warp's threads would hold padding
_MIN_ROWS_FOR_A_BLOCK = 64 * DP_ROWS


@dataclass(frozen=True)
class _Parameters:
    """The weights as kernels/dynamic.h takes them. In global mode, every residue's gap extension is subtracted."""

    recurrence: Recurrence
    open: int
    extend: int
    free_top: bool
    free_left: bool
    match: int
    mismatch: int
    table: Integers | None

    @classmethod
    def of(cls, weights: Weights, alphabet: Alphabet) -> "_Parameters":
        subtracted = weights.gap_extend if weights.mode == "global" else 0
        extend = weights.gap_extend - subtracted
        # Two gaps are as good as any worse substitution.
        worst = 2 * (weights.gap_open + extend)
        table = None
        if weights.matrix:
            symbols = np.insert(alphabet.symbols, 0, 0)
            table = np.maximum(weights.table(symbols, symbols) - 2 * subtracted, worst)
        match, mismatch = (max(score - 2 * subtracted, worst) for score in (weights.match, weights.mismatch))
        recurrence: Recurrence = "LOCAL" if weights.mode == "local" else "AFFINE"
        if weights.mode == "global" and weights.gap_open == 0:
            recurrence = "LINEAR"
        free_left = weights.mode in ("semiglobal", "local")
        return cls(recurrence, weights.gap_open, extend, weights.mode != "global", free_left, match, mismatch, table)

    def transposed(self) -> "_Parameters":
        table = None if self.table is None else self.table.T
        return replace(self, free_top=self.free_left, free_left=self.free_top, table=table)

    def as_array(self, bias: int, alphabet_size: int) -> Integers:
        head = [self.open, self.extend, bias, self.free_top, self.free_left, self.match, self.mismatch, alphabet_size]
        return np.append(np.array(head, np.int64), np.empty(0, np.int64) if self.table is None else self.table)

    def full_table(self, alphabet_size: int) -> Integers:
        """The substitution scores [pattern code, text code], with or without a matrix."""
        if self.table is None:
            return np.where(np.eye(alphabet_size, dtype=bool), self.match, self.mismatch)
        return self.table

    def score_range(self) -> tuple[int, int]:
        """The lowest and the highest substitution score."""
        scores = np.array([self.match, self.mismatch]) if self.table is None else self.table
        return int(scores.min()), int(scores.max())

    def bias(self, rows: Integers, columns: int) -> Integers:
        """The amount that is added to every cell, so that no cell and no intermediate sum is negative."""
        if self.recurrence == "LOCAL":
            lowest = np.zeros_like(rows)
        elif self.free_top or self.free_left:
            to_border = np.minimum(rows if self.free_top else columns, columns if self.free_left else rows)
            lowest = self.open + self.extend * np.broadcast_to(to_border, rows.shape)
        else:
            lowest = np.full_like(rows, 2 * self.open)
        # The striped kernel may open two gaps from the lowest cell, and extend one, before it corrects the value.
        return -lowest - min(2 * self.open + 3 * self.extend, self.score_range()[0])

    def cell_bits(self, rows: Integers, columns: int) -> Integers:
        """The narrowest cells, of 16, 32 or 64 bits, that cannot overflow."""
        largest = self.bias(rows, columns) + max(self.score_range()[1], 0) * np.minimum(rows, columns)
        return np.where(largest < 2**16, 16, np.where(largest < 2**31, 32, 64))


@dataclass(frozen=True)
class _PairList:
    """Pairs to be scored, in jobs. A job is one pattern with consecutive pairs, whose text numbers ascend."""

    parameters: _Parameters
    patterns: SequenceBlock
    texts: SequenceBlock
    jobs: Integers
    """[3, job]: the pattern, the first pair and the number of pairs."""
    pair_texts: Integers | None
    """Each pair's text. If None, a pair's number is its text, and `scores` is a matrix with these `strides`."""
    device_pair_texts: Array
    strides: tuple[int, int]
    scores: Array

    def longest_texts(self) -> Integers:
        firsts: Integers = self.jobs[1] if self.pair_texts is None else self.pair_texts[self.jobs[1]]
        return self.texts.lengths[firsts]

    def with_jobs(self, jobs: Integers) -> "_PairList":
        return replace(self, jobs=jobs[:, jobs[2] > 0])

    def split_at(self, text: int) -> tuple["_PairList", "_PairList"]:
        """Returns the pairs of the texts before this one, which are the longer ones, and the other pairs."""
        pattern, first, count = self.jobs
        if self.pair_texts is None:
            before = np.clip(text - first, 0, count)
        else:
            so_far = starts_of(self.pair_texts < text)
            before = so_far[first + count] - so_far[first]
        long = self.with_jobs(np.stack([pattern, first, before]))
        return long, self.with_jobs(np.stack([pattern, first + before, count - before]))


class DpScorer:
    def __init__(self, workspace: Workspace, weights: Weights, alphabet: Alphabet) -> None:
        self._workspace = workspace
        self._backend = workspace.backend
        self._parameters = _Parameters.of(weights, alphabet)
        self.per_residue = weights.gap_extend if weights.mode == "global" else 0
        """A pair's score is the kernel's result plus this for each of its residues."""

    def score_all(self, queries: SequenceBlock, subjects: SequenceBlock) -> Array:
        """Returns the kernel's results [query, subject], as int32 or int64."""
        # Lanes and warps are filled with texts, so a few subjects become the patterns, if their cells fit.
        fits = self._workspace.on_gpu or self._fits_inter_sequence(subjects.lengths[0])
        swaps = len(subjects) < WARP_SIZE and len(queries) > 2 * len(subjects) and fits
        parameters = self._parameters.transposed() if swaps else self._parameters
        patterns, texts = (subjects, queries) if swaps else (queries, subjects)
        strides = (1, len(subjects)) if swaps else (len(subjects), 1)
        scores = self._allocate_scores(parameters, patterns, texts, [len(queries), len(subjects)])
        counts = np.full(len(patterns), len(texts))
        size = patterns.alphabet.size
        is_local_on_gpu = self._workspace.on_gpu and parameters.recurrence == "LOCAL"
        if is_local_on_gpu and size <= MAX_ALPHABET and scores.dtype == np.int32:
            scan = LocalScan(self._workspace, parameters.full_table(size), parameters.open, parameters.extend)
            counts = scan.score(patterns, texts, scores, strides)
        if counts.any():
            jobs = np.stack(np.broadcast_arrays(np.arange(len(patterns)), 0, counts))[:, counts > 0]
            pairs = _PairList(parameters, patterns, texts, jobs, None, texts.device_lengths, strides, scores)
            self._run(pairs, float(patterns.lengths.astype(float) @ starts_of(texts.lengths)[counts]))
        return scores

    def score_pairs(
        self, queries: SequenceBlock, subjects: SequenceBlock, query: Integers, subject: Integers
    ) -> Integers:
        """Returns the scores of the listed pairs, which are sorted by query and then by subject."""
        if len(query) == 0:
            return query
        firsts = np.flatnonzero(np.diff(query, prepend=-1))
        jobs = np.stack([query[firsts], firsts, np.diff(firsts, append=len(query))])
        scores = self._allocate_scores(self._parameters, queries, subjects, [len(query)])
        on_device = self._backend.upload(subject.astype(np.int32))
        rows, columns = queries.lengths[query], subjects.lengths[subject]
        pairs = _PairList(self._parameters, queries, subjects, jobs, subject, on_device, (0, 0), scores)
        self._run(pairs, float(rows.astype(float) @ columns))
        return np.asarray(self._backend.download(scores) + self.per_residue * (rows + columns))

    def _allocate_scores(
        self, parameters: _Parameters, patterns: SequenceBlock, texts: SequenceBlock, shape: list[int]
    ) -> Array:
        is_wide = parameters.cell_bits(patterns.lengths[:1], int(texts.lengths[0]))[0] == 64
        return self._backend.empty(shape, np.int64 if is_wide else np.int32)

    def _run(self, pairs: _PairList, cells: float) -> None:
        """Makes one launch for the jobs of each cell width and each `DpVariant.group`."""
        on_gpu = self._workspace.on_gpu
        rows = pairs.patterns.lengths[pairs.jobs[0]]
        longest = pairs.longest_texts()
        bits = pairs.parameters.cell_bits(rows, int(longest.max()))
        groups = self._gpu_groups(rows, longest, cells) if on_gpu else self._cpu_groups(pairs, rows, bits)
        launch = self._launch_on_gpu if on_gpu else self._launch_on_cpu
        for group in (GPU_BLOCK, WARP_SIZE, 8, 1) if on_gpu else (STRIPED, INTER_SEQUENCE):
            for width in (64, 32, 16):
                chosen = (groups == group) & (bits == width)
                if chosen.any():
                    launch(pairs.with_jobs(pairs.jobs[:, chosen]), group, width)

    def _gpu_groups(self, rows: Integers, longest: Integers, cells: float) -> Integers:
        def borders_fit(group: int) -> NDArray[np.bool_]:
            return longest * (8 * GPU_BLOCK // group) <= self._workspace.scratch_bytes

        # A warp or a whole block takes a pair that would otherwise outlast all the rest.
        is_long = (rows > _MIN_ROWS_FOR_A_WARP) & (rows * longest * (self._backend.items_to_fill / 8) > cells)
        large = np.where(is_long & (rows > _MIN_ROWS_FOR_A_BLOCK), GPU_BLOCK, WARP_SIZE)
        small = np.where((rows <= _MAX_ROWS_FOR_ONE_THREAD) & borders_fit(1), 1, 8)
        return np.where(is_long | ~borders_fit(8), large, small)

    def _cpu_groups(self, pairs: _PairList, rows: Integers, bits: Integers) -> Integers:
        """The striped kernel takes long patterns whose pairs would leave half of the lanes empty."""
        lanes = self._backend.lanes(np.uint8) * 8 // bits
        vectors = pairs.patterns.alphabet.size + 2
        per_thread = self._workspace.scratch_bytes / self._backend.threads
        profile_fits = (vectors <= 2 * lanes) | (vectors * rows * bits / 8 <= per_thread)
        is_better = ((2 * pairs.jobs[2] <= lanes) & (rows >= 8 * lanes)) | ~self._fits_inter_sequence(rows)
        return np.where(profile_fits & is_better, STRIPED, INTER_SEQUENCE)

    def _fits_inter_sequence(self, rows: Integers) -> NDArray[np.bool_]:
        return rows * 2 * self._backend.lanes(np.uint8) * self._backend.threads <= self._workspace.scratch_bytes

    def _launch_on_cpu(self, pairs: _PairList, group: int, bits: int) -> None:
        pairs_per_item = 1 if group == STRIPED else self._backend.lanes(f"u{bits // 8}")
        first_items = starts_of(-(-pairs.jobs[2] // pairs_per_item))
        self._launch(pairs, group, bits, first_items, threads=int(first_items[-1]))

    def _launch_on_gpu(self, pairs: _PairList, group: int, bits: int) -> None:
        backend = self._backend
        parameters = pairs.parameters
        longest = int(pairs.longest_texts().max())

        # 16-bit cells need the query profile in shared memory, with each score in a byte.
        profile_bytes = pairs.patterns.alphabet.size * min(group, WARP_SIZE) * DP_ROWS * _WARPS
        low, high = parameters.score_range()
        if profile_bytes > _MAX_SHARED_BYTES or min(low, parameters.open + parameters.extend) < -128 or high > 127:
            profile_bytes = 0
            bits = max(bits, 32)
        pairs_per_item = ceil_div(WARP_SIZE, group) * (2 if bits == 16 else 1)
        first_items = starts_of(-(-pairs.jobs[2] // pairs_per_item))

        # Each group of threads keeps a row of the table between passes, which limits the number of blocks.
        border_bytes = max(4, bits // 8) * (1 if parameters.recurrence == "LINEAR" else 2)
        per_block = (longest + 1) * (GPU_BLOCK // min(group, WARP_SIZE)) * border_bytes
        items_per_block = 1 if group == GPU_BLOCK else _WARPS
        wanted = min(ceil_div(int(first_items[-1]), items_per_block), backend.items_to_fill // GPU_BLOCK // 2)
        blocks = max(1, min(wanted, self._workspace.scratch_bytes // per_block))
        if blocks < wanted:  # a few long texts must not starve the others of threads
            halves = pairs.split_at(int(np.count_nonzero(pairs.texts.lengths > longest // 4)))
            if all(half.jobs.size for half in halves):
                for half in halves:
                    self._launch_on_gpu(half, group, bits)
                return
        self._launch(
            pairs, group, bits, first_items, blocks * GPU_BLOCK, profile_bytes, next_item=backend.zeros([1], np.uint64),
            borders=backend.empty([blocks * per_block], np.uint8), longest=longest,
        )  # fmt: skip

    def _launch(
        self, pairs: _PairList, group: int, bits: int, first_items: Integers, threads: int, shared: int = 0,
        **gpu_arguments: Array,
    ) -> None:  # fmt: skip
        upload = self._backend.upload
        parameters = pairs.parameters
        alphabet = pairs.patterns.alphabet
        bias = parameters.bias(pairs.patterns.lengths[pairs.jobs[0, :1]], int(pairs.longest_texts().max()))[0]
        has_matrix = parameters.table is not None
        wide_scores = pairs.scores.dtype == np.int64
        variant = DpVariant(parameters.recurrence, has_matrix, bits, wide_scores, alphabet.is_wide, group, shared > 0)
        self._backend.module(variant.program()).launch(
            "score_pairs", threads, **pairs.patterns.arguments("pattern"), **pairs.texts.arguments("text"),
            parameters=upload(parameters.as_array(int(bias), alphabet.size)),
            jobs=upload(np.vstack([first_items[:-1], pairs.jobs])), job_count=pairs.jobs.shape[1],
            item_count=int(first_items[-1]), pair_texts=pairs.device_pair_texts, pattern_stride=pairs.strides[0],
            text_stride=pairs.strides[1], scores=pairs.scores, **gpu_arguments, grain=1, shared=shared,
        )  # fmt: skip
