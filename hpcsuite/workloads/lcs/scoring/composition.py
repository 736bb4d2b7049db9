"""Composition-based statistics: the scores of hits once the matrix is adjusted to the residues around them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend, Program
from hpcsuite.numerics import ceil_div
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.residues import AMINO_ACIDS, MASKED, Residues
from hpcsuite.workloads.lcs.scoring.low_complexity import Seg, seg
from hpcsuite.workloads.lcs.scoring.weights import Weights

_FLANK = 200  # the residues to either side of a site that count towards the composition
_MARGIN = 4  # the diagonals by which an alignment may move under the adjusted matrix
_SUBJECT_SEG = Seg(window=10, trigger=1.8, extension=2.1)  # as in blastp
_ENTROPY_FACTOR = 1.1  # blastp aims at 0.44 nats, where BLOSUM62 has 0.40
_BYTES_PER_SITE = 400
_ADJUSTMENT_WORDS = 42
_WARP_SIZE = 32
# Robinson and Robinson (1991), per 100,000 residues. BLAST's parameters hold for this composition.
BACKGROUND = 1e-5 * np.array([
    7805, 5129, 4487, 5364, 1925, 4264, 6295, 7377, 2199, 5142,
    9019, 5744, 2243, 3856, 5203, 7120, 5841, 1330, 3216, 6441,
])  # fmt: skip

_PROGRAM = Program(Path(__file__).parent / "kernels" / "composition.cu").define(
    MASKED=MASKED, LETTERS=len(AMINO_ACIDS), FLANK=_FLANK, PSEUDOCOUNTS=20, COPY_LENGTH=50, COPY_PERCENT=90,
    ADJUSTMENT_WORDS=_ADJUSTMENT_WORDS, WARP_SIZE=_WARP_SIZE,
)  # fmt: skip


def programs() -> list[Program]:
    return [_PROGRAM]


def adjusted_scores(
    backend: Backend, weights: Weights, queries: Residues, subjects: Residues, sites: NDArray[Any], budget: int
) -> NDArray[np.float64]:
    """Returns the score of each `SITE` row, given on the host, for the statistics. It is at most the raw score.

    It depends on the site and its two sequences alone, and ignores their masks. For DNA it is the raw score.
    """
    scores: NDArray[np.float64] = sites["score"].astype(np.float64)
    if queries.alphabet != AMINO_ACIDS:
        return scores
    sites = _widened(sites)
    widths = sites["high_diagonal"].astype(np.int64) - sites["low_diagonal"] + 3
    sizes = _BYTES_PER_SITE + 12 * widths + 3 * (sites["subject_end"] - sites["subject_start"] + 2 * _FLANK)
    for rows in portions(widths * (sites["query_end"] - sites["query_start"]), sizes, budget):
        scores[rows] = np.minimum(
            scores[rows], _rescored(backend, weights, queries, subjects, sites.take(rows), widths[rows])
        )
    return scores


def portions(costs: NDArray[np.int64], sizes: NDArray[np.int64], budget: int) -> Iterator[NDArray[np.intp]]:
    """Yields the rows in groups of about `budget` bytes, the costliest first, so that neighbours take equally long."""
    order = np.argsort(-costs)
    groups = starts_of(sizes[order])[:-1] // max(budget // 2, 1)
    yield from filter(len, np.split(order, np.flatnonzero(np.diff(groups)) + 1))


def _widened(sites: NDArray[Any]) -> NDArray[Any]:
    wide = sites.copy()
    ends = [sites[f"subject_{end}"] - sites[f"query_{end}"] for end in ("start", "end")]
    wide["low_diagonal"] = np.minimum(sites["low_diagonal"], np.minimum(*ends)) - _MARGIN
    wide["high_diagonal"] = np.maximum(sites["high_diagonal"], np.maximum(*ends)) + _MARGIN
    return wide


def _rescored(
    backend: Backend, weights: Weights, queries: Residues, subjects: Residues, sites: NDArray[Any],
    widths: NDArray[np.int64],
) -> NDArray[np.float32]:  # fmt: skip
    contexts = _masked_contexts(backend, subjects, sites)
    matrix, lambda_, entropy = _gapless(weights)
    launch = backend.module(_PROGRAM).launch
    common = {
        "sites": backend.upload(sites.view(np.int32)),
        "query_codes": queries.codes,
        "query_starts": queries.device_starts,
        "contexts": contexts.codes,
        "context_starts": contexts.device_starts,
        "matrix": backend.upload(matrix),
        "adjustments": backend.empty([len(sites), _ADJUSTMENT_WORDS], np.uint32),
    }
    launch(
        "fit_adjustments", len(sites), **common, background=backend.upload(BACKGROUND.astype(np.float32)),
        gapless_lambda=lambda_, entropy=_ENTROPY_FACTOR * entropy, grain=16,
    )  # fmt: skip
    cell_starts = starts_of(widths)
    scores = backend.empty([len(sites)], np.float32)
    launch(
        "rescore_sites", len(sites) * (_WARP_SIZE if backend.name == "gpu" else 1), **common,
        gap_open=weights.gap_open, gap_extend=weights.gap_extend, cell_starts=backend.upload(cell_starts),
        cells=backend.empty([int(cell_starts[-1]), 3], np.float32), scores=scores, grain=4,
    )  # fmt: skip
    return backend.download(scores)


def _masked_contexts(backend: Backend, subjects: Residues, sites: NDArray[Any]) -> Residues:
    """Each site's part of its subject with the flanks, masked by SEG."""
    firsts = subjects.starts[sites["subject"]]
    sources = firsts + np.maximum(sites["subject_start"] - _FLANK, 0)
    ends = np.minimum(firsts + sites["subject_end"] + _FLANK, subjects.starts[sites["subject"] + 1])
    starts = starts_of(ends - sources)
    size = int(starts[-1])
    contexts = Residues(backend.empty([size], np.uint8), backend.upload(starts), starts, subjects.alphabet)
    tile = 32 if backend.name == "gpu" else 4096
    backend.module(_PROGRAM).launch(
        "gather_contexts", ceil_div(size, tile), codes=subjects.codes, sources=backend.upload(sources),
        starts=contexts.device_starts, count=len(sites), size=size, tile=tile, contexts=contexts.codes, grain=16,
    )  # fmt: skip
    return replace(contexts, codes=seg(backend, contexts, _SUBJECT_SEG))


def gapless_lambda(scores: NDArray[np.int64], chances: NDArray[np.float64]) -> float:
    """The positive root of sum(p exp(lambda s)) = 1, by Newton's method from above, where the sum is convex."""
    if scores.max() <= 0 or (chances * scores).sum() >= 0:
        raise ValueError("local alignments need a positive score, and a negative mean score for unrelated residues")
    root = -math.log(chances.min()) / int(scores.max())
    for _ in range(60):
        terms = chances * np.exp(root * scores)
        root -= float((terms.sum() - 1) / (terms * scores).sum())
    return root


class _Gapless(NamedTuple):
    matrix: NDArray[np.int32]
    lambda_: float
    entropy: float
    """The relative entropy, in nats for each aligned pair."""


@cache
def _gapless(weights: Weights) -> _Gapless:
    symbols = np.array([ord(letter) for letter in AMINO_ACIDS], np.uint32)
    matrix = weights.table(symbols, symbols)
    scores = matrix[: len(BACKGROUND), : len(BACKGROUND)]
    chance = np.outer(BACKGROUND, BACKGROUND)
    lambda_ = gapless_lambda(scores, chance)
    targets = chance * np.exp(lambda_ * scores)
    return _Gapless(matrix.astype(np.int32), lambda_, lambda_ * float((targets * scores).sum()))
