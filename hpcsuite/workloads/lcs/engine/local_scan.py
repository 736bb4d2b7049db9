"""Local scores of whole blocks on a GPU, by the kernel that takes two patterns at once: which pairs, and the launch."""

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.blocks import Integers, SequenceBlock, Workspace
from hpcsuite.workloads.lcs.programs import GPU_BLOCK, SCAN_GROUP, SCAN_MARGIN, local_scan

MAX_ALPHABET = 47
"""The profile of more codes would not fit the shared memory."""
_MAX_CELL = 2**15 - 1
_TEXTS_PER_ITEM = GPU_BLOCK // SCAN_GROUP
_MIN_MEAN_ROWS = 48  # shorter patterns are faster with one thread each
_QUICK_PAIR_CELLS = 1 << 18  # a pair that never holds up a launch


class LocalScan:
    """`table` holds the substitution scores [pattern code, text code]."""

    def __init__(self, workspace: Workspace, table: Integers, gap_open: int, gap_extend: int) -> None:
        self._backend = workspace.backend
        self._table = table
        self._program = local_scan(gap_open, gap_extend)
        self._scores_fit = min(table.min(), gap_open + 2 * gap_extend) >= -_MAX_CELL and table.max() <= _MAX_CELL
        self._blocks = self._backend.items_to_fill // GPU_BLOCK // 3  # the kernel's registers leave room for no more
        self._max_columns = workspace.scratch_bytes // (8 * _TEXTS_PER_ITEM * self._blocks) - 2 * SCAN_MARGIN

    def score(self, patterns: SequenceBlock, texts: SequenceBlock, scores: Array, strides: tuple[int, int]) -> Integers:
        """Fills in the int32 `scores`, but for each pattern's first texts. Returns the numbers of those."""
        if not self._scores_fit or len(patterns) < 2 or patterns.residues < _MIN_MEAN_ROWS * len(patterns):
            return np.full(len(patterns), len(texts))
        first_texts = np.searchsorted(-texts.lengths, -self._longest_texts(patterns, texts))
        if first_texts.min() < len(texts):
            self._launch(patterns, texts, first_texts, scores, strides)
        return np.repeat(first_texts, 2)[: len(patterns)]

    def _longest_texts(self, patterns: SequenceBlock, texts: SequenceBlock) -> Integers:
        """For each two patterns, the longest text whose item neither overflows nor outlasts all the others."""
        rows = np.maximum(patterns.lengths[::2], 1)
        pairs_at_once = 2 * _TEXTS_PER_ITEM * self._blocks
        max_cells = max(_QUICK_PAIR_CELLS, patterns.residues * texts.residues // pairs_at_once)
        columns = np.minimum(max_cells // rows, self._max_columns)
        max_matches = _MAX_CELL // max(1, self._table.max())
        return np.asarray(np.where(rows <= max_matches, columns, np.minimum(columns, max_matches)))

    def _launch(
        self, patterns: SequenceBlock, texts: SequenceBlock, first_texts: Integers, scores: Array,
        strides: tuple[int, int],
    ) -> None:  # fmt: skip
        backend = self._backend
        first_items = starts_of(-((first_texts - len(texts)) // _TEXTS_PER_ITEM))
        blocks = min(self._blocks, int(first_items[-1]))
        longest = int(texts.lengths[first_texts.min()])
        padded = np.pad(self._table.T, (0, 1)).astype(np.int16).view(np.uint16)
        module = backend.module(self._program)
        module.launch(
            "scan", blocks * GPU_BLOCK, **patterns.arguments("pattern"), pattern_count=len(patterns),
            **texts.arguments("text"), text_count=len(texts), table=backend.upload(padded), padding=len(self._table),
            first_items=backend.upload(first_items), first_texts=backend.upload(first_texts),
            job_count=len(first_texts), next_item=backend.zeros([1], np.uint64),
            borders=backend.empty([blocks, longest + 2 * SCAN_MARGIN, _TEXTS_PER_ITEM], np.uint64), longest=longest,
            pattern_stride=strides[0], text_stride=strides[1], scores=scores,
            shared=4 * len(padded) * module.size("ROWS") * SCAN_GROUP,
        )  # fmt: skip
