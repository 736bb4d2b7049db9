"""Chooses slices for which the waves are those of the continuous profile of the averaged particles.

A slice of thickness h, across which k^2 n^2 changes by D, misplaces a first moment of D h^2 / 12, and the waves change
by about that. Moving a little material between neighbours restores the moment, which leaves (q h)^2 / 20 of the error.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices
from hpcsuite.workloads.scattering.gisaxs.sample.filling import Filling
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Stack

_MAX_SLICES = 3200  # before the counts are rounded up
_MAX_PILED_SLICES = 1_000_000
_PILED_PHASE = 12  # times the tolerance's fourth root: the q h that resolves a pile's Bragg peaks, however tall it is
_RESIDUE = 1 / 20
_COUNTS_PER_OCTAVE = 3  # few counts, so that they rarely change in a fit
_SPARE_SLICES = 2
_GRADATION = 0.4  # how much thicker a slice may be than its neighbour
_SKIN = 1e-3  # of a slice


def graded_slices(
    filling: Filling, strengths: NDArray[np.complex128], max_q: float, tolerance: float
) -> tuple[Stack, Floats]:
    """The stack with the slices, and each layer's fractions of the materials.

    `strengths` is k^2 (n^2 - 1), [wavelength, material]. `tolerance` is the relative error that the waves may have.
    """
    stack = filling.stack
    edges, segments = _edges(filling, strengths, max_q, tolerance)

    # A rough interface reflects and scatters by the step in n^2 at its very height, so it gets a skin on either side.
    thicknesses = np.diff(edges)
    is_rough = np.isin(edges, stack.heights[stack.roughness > 0])
    is_graded = np.bincount(segments)[segments] > 1
    above, below = is_rough[:-1] & is_graded, is_rough[1:] & is_graded
    skins = (edges[:-1] + _SKIN * thicknesses)[above], (edges[1:] - _SKIN * thicknesses)[below]
    old_edges, edges = edges, np.unique(np.concatenate([edges, *skins]))
    segments = segments[old_edges.searchsorted(edges[:-1], "right") - 1]
    segments[np.isin(edges[:-1], skins[1]) | np.isin(edges[1:], skins[0])] = -1

    sliced = stack.with_interfaces_at(np.setdiff1d(edges, stack.heights))
    fractions = np.zeros((len(sliced), strengths.shape[1]))
    fractions[sliced.layers_at((edges[:-1] + edges[1:]) / 2)] = _with_true_moments(filling, edges, segments)
    return sliced, fractions


def _edges(
    filling: Filling, strengths: NDArray[np.complex128], max_q: float, tolerance: float
) -> tuple[Floats, Indices]:
    """The ascending edges of the slices, and the segment that each slice lies in."""
    heights, starts, steps = filling.grid
    cells = np.diff(heights)
    profile = filling.on_grid @ strengths.T
    changes = np.pad(np.abs(np.diff(profile, axis=0)).max(1), 1)  # at each edge of a cell

    # 1. Join the segments whose steps are too small to matter anywhere.
    is_kept = np.isinf(steps) | (changes[starts] * (heights[-1] - heights[0]) ** 2 > tolerance)
    changes[starts[~is_kept]] = 0
    starts = starts[is_kept]
    changes[starts] = 0
    slopes = changes[:-1] + changes[1:]
    slopes /= cells * np.maximum(1, 2 - np.bincount(np.append(starts[:-1], starts[1:] - 1)))

    # 2. Count the slices by the lesser of the two errors. They are thin where the profile is steep.
    plain = (np.cbrt(slopes) @ cells) ** 1.5 / math.sqrt(12 * tolerance)
    corrected = (slopes**0.2 @ cells) ** 1.25 * (_RESIDUE * max_q**2 / (12 * tolerance)) ** 0.25
    weights = (slopes + 1e-12 * slopes.max() + 1e-100) ** 0.25
    sizes = (weights @ cells) / weights / max(min(plain, corrected + _SPARE_SLICES), 1e-9)

    # 3. They thicken gradually, lest one span both a steep and a flat stretch.
    reach = _GRADATION * (heights[:-1] + heights[1:]) / 2
    sizes = np.minimum.accumulate(sizes - reach) + reach
    sizes = np.minimum.accumulate((sizes + reach)[::-1])[::-1] - reach
    marks = np.append(0, np.cumsum(cells / sizes))
    total = min(marks[-1], max(_MAX_SLICES, filling.piled_height * max_q / (_PILED_PHASE * tolerance**0.25)))
    filling.check_resolved(total > _MAX_PILED_SLICES)
    shares = np.diff(marks[starts]) * (total / marks[-1])
    rungs = np.ceil(_COUNTS_PER_OCTAVE * np.log2(np.maximum(shares, 1)))
    counts = np.maximum(2, np.ceil(2 ** (rungs / _COUNTS_PER_OCTAVE)))  # a slice needs a neighbour to correct it
    variations = np.add.reduceat(slopes * cells, starts[:-1])
    counts[variations * np.diff(heights[starts]) ** 2 < tolerance / len(counts)] = 1

    firsts = np.append(0, np.cumsum(counts)).astype(np.intp)
    edges = np.interp(np.interp(np.arange(firsts[-1] + 1), firsts, marks[starts]), marks, heights)
    edges[firsts] = heights[starts]
    return edges, np.arange(len(counts)).repeat(np.diff(firsts))


def _with_true_moments(filling: Filling, edges: Floats, segments: Indices) -> Floats:
    """The slices' mean fractions, with what must pass between neighbours in a segment to keep its moments."""
    thicknesses = np.diff(edges)
    points = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), edges)
    halves = filling.fractions(points)
    lower, upper = halves[::2], halves[1::2]
    missing = (upper - lower) * thicknesses[:, None] ** 2 / 6

    # Material that crosses an edge makes a dipole. Each slice shares its own between two edges, so that it stays put.
    is_inner = np.pad((segments[:-1] == segments[1:]) & (segments[1:] >= 0), (1, 2))
    positions = edges + np.pad(np.diff(thicknesses) / 3, 1)
    rows = np.flatnonzero(is_inner[:-2] | is_inner[1:-1])
    first = np.where(is_inner[rows], rows, rows + 1)
    second = np.where(is_inner[first + 1], first + 1, np.where(is_inner[first - 1], first - 1, first))
    distances = np.where(second == first, np.inf, positions[second] - positions[first])
    shares = ((points[1::2][rows] - positions[first]) / distances)[:, None]
    dipoles = np.zeros((len(edges), halves.shape[1]))
    np.add.at(dipoles, first, missing[rows] * (1 - shares))
    np.add.at(dipoles, second, missing[rows] * shares)
    dipoles[1:-1] /= (thicknesses[:-1] + thicknesses[1:])[:, None] / 2
    return np.asarray((lower + upper) / 2 - np.diff(dipoles, axis=0) / thicknesses[:, None])
