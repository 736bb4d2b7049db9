"""What the filter asks of a hit at each step, for any scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.lcs.residues import AMINO_ACIDS
from hpcsuite.workloads.lcs.scoring.composition import BACKGROUND, gapless_lambda
from hpcsuite.workloads.lcs.scoring.statistics import statistics_of
from hpcsuite.workloads.lcs.scoring.weights import Weights
from hpcsuite.workloads.lcs.search.seeding.programs import LETTERS

IsReported: TypeAlias = Callable[[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]], NDArray[np.bool_]]
"""Whether alignments with these scores, of queries and subjects of these lengths, are good enough to be reported."""

LENGTH_CLASSES = np.unique(np.rint(2 ** np.arange(0, 31, 0.25)).astype(np.int64))
"""A sequence counts as long as the last of these that it reaches."""


class Limits(NamedTuple):
    queries: NDArray[np.int32]
    """A `QueryLimits` of sequences.h for each query."""
    bands: NDArray[np.int32]
    """The score that a band must reach, by the query's `band_row` and the subject's class of length."""


class _Nats(NamedTuple):
    """Gapless scores times their lambda, so that they suit every scoring."""

    window: float
    drop: float
    trigger: float


_PROTEIN_NATS = _Nats(window=10.5, drop=6.4, trigger=12.4)  # 33, 20 and 39 with BLOSUM62
_BASE_NATS = _Nats(window=0.0, drop=14.0, trigger=16.5)  # 22 and 26 with (2, -3)
_SIMILAR_WORDS = 1.3e-3  # the most that pairs of random words may be similar; a score of 12 with BLOSUM62
_PAIR_EVALUE = 5e-4
# Only the surroundings of an anchor are aligned in longer sequences, so a false one costs no more there.
_LONGEST_QUERY, _LONGEST_SUBJECT = 1 << 13, 1 << 15
_TRIGGER_SHARE = 0.5  # of a short query's score against itself
_MAX_SCORE, _MAX_THRESHOLD = 100, 250  # the kernels add in bytes
_LEAST_LAMBDA = 0.1


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Scores are in the filter's units, of which `scale` make one of the user's. It is 1 unless those are large."""

    proteins: bool
    scale: float
    raw_table: NDArray[np.int32]
    table: NDArray[np.int8]
    gap_open: int
    gap_extend: int
    """Both are costs here, and the first includes the gap's first residue."""
    word: int
    window: int
    drop: int
    trigger: int
    lambda_: float
    kappa: float

    def limits(self, lengths: NDArray[np.int64], self_scores: NDArray[np.int64], is_reported: IsReported) -> Limits:
        classes, rows = np.unique(np.searchsorted(LENGTH_CLASSES, lengths.clip(1), "right") - 1, return_inverse=True)
        query, subject = (each.ravel() for each in np.meshgrid(LENGTH_CLASSES[classes], LENGTH_CLASSES, indexing="ij"))
        cells = np.minimum(query, _LONGEST_QUERY) * np.minimum(subject, _LONGEST_SUBJECT)
        high = (
            np.rint(np.log(self.kappa * cells / _PAIR_EVALUE) / self.lambda_).astype(np.int64).clip(1, _MAX_THRESHOLD)
        )

        # In a small database a lower score may count. Bisection finds the least that does.
        low = np.zeros_like(high)
        while (is_open := high - low > 1).any():
            middle = (low + high + 1) // 2
            counts = is_reported(middle / self.scale, query, subject)
            low, high = np.where(counts | ~is_open, low, middle), np.where(counts, middle, high)
        bands = high.reshape(len(classes), len(LENGTH_CLASSES))

        # The steps before the band have one threshold for all subjects, which suits the long ones.
        trigger = np.minimum(_TRIGGER_SHARE * self_scores, bands[:, -1][rows]).clip(1, self.trigger)
        window, drop = np.minimum(trigger, max(self.window, 1)), np.minimum(trigger, self.drop)
        return Limits(np.stack([window, drop, trigger, rows], 1).astype(np.int32), bands.astype(np.int32))


@cache
def thresholds_of(weights: Weights, alphabet: str) -> Thresholds:
    proteins = alphabet == AMINO_ACIDS
    frequencies = BACKGROUND if proteins else np.full(4, 0.25)
    plain = slice(len(frequencies))
    chances = np.outer(frequencies, frequencies)
    letters = np.array([ord(letter) for letter in alphabet], np.uint32)
    raw = weights.table(letters, letters)
    if not proteins and weights.matrix is None:
        raw[-1, -1] = weights.mismatch  # N is no match
    gapless = gapless_lambda(raw[plain, plain], chances)
    scale = 1.0 if gapless >= _LEAST_LAMBDA else gapless / (2 * _LEAST_LAMBDA)
    table = np.clip(np.rint(raw * scale), -_MAX_SCORE, _MAX_SCORE).astype(np.int8)
    statistics = statistics_of(weights)
    lambda_, kappa = (statistics.lambda_, statistics.kappa) if statistics else (gapless, 0.1)
    window, drop, trigger = (round(nats * scale / gapless) for nats in (_PROTEIN_NATS if proteins else _BASE_NATS))
    return Thresholds(
        proteins=proteins,
        scale=scale,
        raw_table=np.pad(raw, (0, LETTERS - len(raw))).astype(np.int32),
        table=np.pad(table, (0, LETTERS - len(raw)), constant_values=-128),
        gap_open=min(round(-(weights.gap_open + weights.gap_extend) * scale), _MAX_SCORE),
        gap_extend=min(round(-weights.gap_extend * scale), _MAX_SCORE),
        word=_word_threshold(table[plain, plain], chances) if proteins else 0,
        window=window,
        drop=drop,
        trigger=trigger,
        lambda_=lambda_ / scale,
        kappa=kappa,
    )


def _word_threshold(scores: NDArray[np.int8], chances: NDArray[np.float64]) -> int:
    lowest = int(scores.min())
    single = np.bincount(scores.ravel().astype(np.int64) - lowest, chances.ravel())
    at_least = np.convolve(np.convolve(single, single), single)[::-1].cumsum()
    return 3 * lowest + int(np.count_nonzero(at_least > _SIMILAR_WORDS))
