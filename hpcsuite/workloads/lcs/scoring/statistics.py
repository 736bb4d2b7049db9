"""Bit scores and e-values of local alignments, by the statistics of Karlin and Altschul (1990).

A hit's raw score becomes an adjusted one in composition.py, which is never higher and needs no database. The methods
here are cheap, and take either: with the raw score, they give the lowest e-value that the hit can have.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpcsuite.job import JOB_FILE, Spelling
from hpcsuite.messages import either
from hpcsuite.workloads.lcs.residues import AMINO_ACIDS, BASES
from hpcsuite.workloads.lcs.scoring.matrix import named_matrix
from hpcsuite.workloads.lcs.scoring.normal import standard_normal
from hpcsuite.workloads.lcs.scoring.weights import Weights

Floats = NDArray[np.float64]

_AMINO_ACIDS = np.array([ord(letter) for letter in AMINO_ACIDS[:20]], np.uint32)
_BASES = np.array([ord(letter) for letter in BASES[:4]], np.uint32)
_MOSTLY_EVEN_SCORES = {(2, -3), (2, -5), (2, -7), (3, -4)}  # BLAST's parameters for these hold at even scores
_MAX_LETTERS = 1e16
_LEAST_EFFECTIVE_SHARE = 0.25


@dataclass(frozen=True)
class Statistics(ABC):
    lambda_: float
    kappa: float

    def bit_scores(self, scores: ArrayLike) -> Floats:
        return (self.lambda_ * np.asarray(scores, np.float64) - math.log(self.kappa)) / math.log(2)

    @abstractmethod
    def evalues(
        self, scores: ArrayLike, query_lengths: ArrayLike, subject_lengths: ArrayLike, letters: int, sequences: int
    ) -> Floats:
        """The e-values of hits in a database of this size. The three arrays have a value for each hit."""

    @abstractmethod
    def min_scores(self, evalue: float, query_lengths: ArrayLike, letters: int) -> NDArray[np.int64]:
        """No lower raw score has an e-value this small, with any subject, in any database of at least these letters."""

    def _per_cell(self, scores: Floats) -> Floats:
        with np.errstate(under="ignore"):
            return self.kappa * np.exp(-self.lambda_ * scores)


@dataclass(frozen=True)
class ProteinStatistics(Statistics):
    """With the finite-size correction of Park, Sheetlin, Ma, Madden and Spouge (2012).

    The residues that an alignment of score S spans in the two sequences are normally distributed. Their mean, variance
    and covariance are linear in S, and each field has the slope and the intercept.
    """

    mean: tuple[float, float]
    variance: tuple[float, float]
    covariance: tuple[float, float]
    best_pair: int
    """The matrix's highest score."""

    def evalues(
        self, scores: ArrayLike, query_lengths: ArrayLike, subject_lengths: ArrayLike, letters: int, sequences: int
    ) -> Floats:
        scores = np.asarray(scores, np.float64)
        subject_lengths = np.maximum(subject_lengths, 1.0)
        query_room, fits_query = self._room(scores, query_lengths)
        subject_room, fits_subject = self._room(scores, subject_lengths)
        with np.errstate(under="ignore"):
            area = query_room * subject_room + self._spread(self.covariance, scores) * fits_query * fits_subject
            return np.asarray(area * (max(letters, 1) / subject_lengths) * self._per_cell(scores))

    def min_scores(self, evalue: float, query_lengths: ArrayLike, letters: int) -> NDArray[np.int64]:
        lengths, rows = np.unique(query_lengths, return_inverse=True)
        # The e-value is least for a subject that is a little longer than the score needs, or else for an endless one.
        stretches = np.append(1.4 ** np.arange(12), 1e9)

        def is_too_low(scores: NDArray[np.int64]) -> NDArray[np.bool_]:
            subject_lengths = np.outer(np.maximum(scores / self.best_pair, 1), stretches)
            return np.asarray(
                self.evalues(scores[:, None], lengths[:, None], subject_lengths, letters, 1).min(1) > evalue
            )

        # An adjusted score may be a fraction, and the stretches are only a sample.
        return _last_true(is_too_low, np.full(len(lengths), 1 << 13))[rows]

    def _room(self, scores: Floats, lengths: ArrayLike) -> tuple[Floats, Floats]:
        """The expected number of places where such an alignment can start, and the probability that it fits at all."""
        slope, intercept = self.mean
        spare = np.asarray(lengths, np.float64) - (slope * scores + intercept)
        deviation = np.sqrt(self._spread(self.variance, scores))
        with np.errstate(under="ignore"):
            density, fits = standard_normal(spare / deviation)
            return np.maximum(spare * fits + deviation * density, 0), fits

    def _spread(self, line: tuple[float, float], scores: Floats) -> Floats:
        slope, intercept = line
        return np.maximum(2 * slope / self.lambda_, slope * scores + intercept)


@dataclass(frozen=True)
class NucleotideStatistics(Statistics):
    """With the length adjustment of Altschul and Gish (1996): an alignment of score S spans alpha S + beta bases."""

    alpha: float
    beta: float
    step: int
    """Scores count as the multiple of this below them."""

    def evalues(
        self, scores: ArrayLike, query_lengths: ArrayLike, subject_lengths: ArrayLike, letters: int, sequences: int
    ) -> Floats:
        # An empty sequence would have no search space, and so the best of all e-values.
        lengths, rows = np.unique(np.maximum(query_lengths, 1.0), return_inverse=True)
        spaces = self._search_spaces(lengths, max(letters, 1.0), float(sequences))
        return spaces[rows] * self._per_cell(np.asarray(scores, np.float64) // self.step * self.step)

    def min_scores(self, evalue: float, query_lengths: ArrayLike, letters: int) -> NDArray[np.int64]:
        lengths = np.maximum(query_lengths, 1.0)
        effective = lengths - np.maximum(self._span(lengths * _MAX_LETTERS), 0)
        spaces = np.maximum(effective * _LEAST_EFFECTIVE_SHARE, np.minimum(lengths, 1 / self.kappa)) * max(letters, 1)
        scores = (np.log(self.kappa * spaces) - math.log(evalue)) / self.lambda_
        return np.asarray(np.maximum(scores, 0)).astype(np.int64)

    def _search_spaces(self, lengths: Floats, letters: float, sequences: float) -> Floats:
        def space(adjustments: NDArray[np.int64]) -> Floats:
            return (lengths - adjustments) * (letters - sequences * adjustments)

        def is_allowed(adjustments: NDArray[np.int64]) -> NDArray[np.bool_]:
            left = np.maximum(space(adjustments), 1)
            return (adjustments <= self._span(left)) & (self.kappa * left >= np.maximum(lengths, letters))

        adjustments = _last_true(is_allowed, np.minimum(lengths, 1 << 12).astype(np.int64))
        # Without a floor, adding tiny sequences would shrink the database, and no part of it would bound the e-values.
        return np.maximum(space(adjustments), (lengths - adjustments) * letters * _LEAST_EFFECTIVE_SHARE)

    def _span(self, spaces: Floats) -> Floats:
        """The length of an alignment whose e-value is 1."""
        return self.alpha / self.lambda_ * np.log(self.kappa * spaces) + self.beta


def _last_true(holds: Callable[[NDArray[np.int64]], NDArray[np.bool_]], ends: NDArray[np.int64]) -> NDArray[np.int64]:
    """Bisects for the largest numbers below `ends` for which a condition holds, or 0."""
    lows = np.zeros_like(ends)
    while (ends - lows > 1).any():
        middles = (lows + ends) // 2
        held = holds(middles)
        lows = np.where(held, middles, lows)
        ends = np.where(held, ends, middles)
    return lows


def statistics_of(weights: Weights) -> Statistics | None:
    """Returns None unless the mode is local and BLAST has parameters for these scores and gaps."""
    if weights.mode != "local":
        return None
    if name := _matrix_name(weights):
        return _of_matrices()[name].get((weights.gap_open, weights.gap_extend))
    match, mismatch, factor = _base_scores(weights)
    gap_open, gap_extend = weights.gap_open / factor, weights.gap_extend / factor
    for (opening, extension, or_costlier), found in _of_bases().get((match, mismatch), {}).items():
        is_costlier = gap_open <= opening and gap_extend <= extension
        if (gap_open, gap_extend) == (opening, extension) or (or_costlier and is_costlier):
            return replace(found, lambda_=found.lambda_ / factor, alpha=found.alpha / factor, step=found.step * factor)
    return None


def supported_gaps(weights: Weights, spell: Spelling = JOB_FILE, has_modes: bool = True) -> str:
    """Returns a clause for a message, which says what would give these weights statistics."""
    local = f"{spell('mode')} local" if has_modes else "proteins"
    keys = f"({spell('gap_open')}, {spell('gap_extend')})"
    condition = f"{local} and {keys}" if has_modes else keys
    if name := _matrix_name(weights):
        gaps = either(f"({opening}, {extension})" for opening, extension in _of_matrices()[name])
        return f"with this matrix, e-values are known for {condition} of {gaps}"
    if weights.matrix == named_matrix("BLOSUM80"):
        return "this BLOSUM80 is in thirds of a bit, and e-values are known only for BLAST's; give its file as matrix"
    match, mismatch, factor = _base_scores(weights)
    if (match, mismatch) in _of_bases():
        gaps = either(
            f"({opening * factor:g}, {extension * factor:g}){' and lower' * or_costlier}"
            for opening, extension, or_costlier in _of_bases()[match, mismatch]
            if (extension * factor).is_integer()
        )
        return f"with these scores, e-values of DNA are known for {condition} of {gaps}"
    names = either(name for name in _of_matrices() if not name.startswith("BLOSUM80"))
    pairs = either(map(str, _of_bases()))
    return (
        f"e-values are known for {local} with the matrix {names}, and for DNA with "
        f"({spell('match')}, {spell('mismatch')}) of {pairs}, at the gap costs that BLAST supports"
    )


def _matrix_name(weights: Weights) -> str | None:
    """Editions of a matrix differ in B, J, Z and X, on which the statistics do not depend."""
    if weights.matrix is None:
        return None
    scores = weights.table(_AMINO_ACIDS, _AMINO_ACIDS)
    for name in _of_matrices():
        if np.array_equal(named_matrix(name).table(_AMINO_ACIDS, _AMINO_ACIDS), scores):
            return name
    return None


def _base_scores(weights: Weights) -> tuple[int, int, int]:
    """The match and the mismatch in lowest terms, and their common factor. Zeros if the bases have other scores too."""
    scores = weights.table(_BASES, _BASES)
    match, mismatch = int(scores[0, 0]), int(scores[0, 1])
    factor = math.gcd(match, mismatch)
    if factor == 0 or not np.array_equal(scores, np.where(np.eye(4), match, mismatch)):
        return 0, 0, 1
    return match // factor, mismatch // factor, factor


def _rows_of(file: str) -> list[list[str]]:
    lines = Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines()
    return [line.split() for line in lines if not line.startswith("#")]


@cache
def _of_matrices() -> dict[str, dict[tuple[int, int], ProteinStatistics]]:
    """BLAST's parameters, by the name of the matrix and then by (gap_open, gap_extend)."""
    table: dict[str, dict[tuple[int, int], ProteinStatistics]] = {}
    for name, *cells in _rows_of("karlin_altschul.txt"):
        if name not in table:
            table[name] = {}
            gapless_a, gapless_alpha = map(float, cells)
            best_pair = int(np.max(named_matrix(name).rows))
            continue
        gaps = int(cells[0]), int(cells[1])
        lambda_, kappa, a, alpha, sigma = map(float, cells[2:])
        # Below twice the cost of a gap, alignments are as long as gapless ones.
        mean, variance, covariance = (
            (slope, 2 * sum(gaps) * (slope - gapless))
            for slope, gapless in ((a, gapless_a), (alpha, gapless_alpha), (sigma, gapless_alpha))
        )
        table[name][gaps] = ProteinStatistics(lambda_, kappa, mean, variance, covariance, best_pair)
    return table


@cache
def _of_bases() -> dict[tuple[int, int], dict[tuple[float, float, bool], NucleotideStatistics]]:
    """BLAST's parameters, by (match, mismatch) and then by (gap_open, gap_extend, whether costlier gaps count too)."""
    table: dict[tuple[int, int], dict[tuple[float, float, bool], NucleotideStatistics]] = {}
    for row in _rows_of("karlin_altschul_dna.txt"):
        scores = int(row[0]), int(row[1])
        gap_open, gap_extend, lambda_, kappa, alpha, beta = map(float, row[2:8])
        statistics = NucleotideStatistics(lambda_, kappa, alpha, beta, 2 if scores in _MOSTLY_EVEN_SCORES else 1)
        table.setdefault(scores, {})[gap_open, gap_extend, row[-1] == "+"] = statistics
    return table
