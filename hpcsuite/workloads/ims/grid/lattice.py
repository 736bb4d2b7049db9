"""Finds a lattice, which is evenly spaced cells with most of them empty, among the levels of an axis."""

from dataclasses import dataclass

import numpy as np

from hpcsuite.workloads.ims.axes import MAX_KNOTS, Floats, extrapolate

# The first four are in cells.
_SNAP = 0.1  # a level this close to a cell lies on it, as in gridding.cpp
_GAP_TOLERANCE = 0.15  # a gap this close to a whole number of steps fits
_MAX_SMALL_GAP = 4.5  # a rough step still counts the cells in a gap up to this long
_KNOT_TOLERANCE = 0.02  # knots are added until no cell is off by more
_MIN_FITTING_FRACTION = 0.85  # of the gaps or the levels
_MAX_UNEVENNESS = 0.25  # of the step between two knots, relative to the overall step
_MIN_GAPS = 8  # fewer may fit a step by chance
_MAX_CHECKED = 1 << 16  # levels


@dataclass(frozen=True)
class Step:
    size: float
    misfit: float  # the mean distance of the small gaps from whole numbers of steps
    single_fraction: float  # of the gaps that are one step long, which in profile data is most of them
    multiple_fraction: float  # of the small gaps that are longer


def step_of(gaps: Floats, min_gaps: int = _MIN_GAPS) -> Step | None:
    """Returns the largest step of which the small gaps are whole multiples."""
    if len(gaps) < min_gaps:
        return None
    for guess in np.quantile(gaps, [0.5, 0.2, 0.05, 0.01, 0.002, 0], method="lower"):
        size = float(gaps[np.abs(gaps / guess - 1) < 0.25].mean())
        small = gaps[gaps < _MAX_SMALL_GAP * size] / size
        whole = np.maximum(np.rint(small), 1)
        fits = np.abs(small - whole) < _GAP_TOLERANCE
        if len(small) >= min_gaps and fits.mean() >= _MIN_FITTING_FRACTION:
            size *= small[fits].sum() / whole[fits].sum()
            singles = (fits & (whole == 1)).sum()
            return Step(size, float(np.abs(small - whole).mean()), singles / len(gaps), 1 - singles / fits.sum())
    return None


def lattice_of(levels: Floats, step: float) -> tuple[Floats, Floats] | None:
    """Returns the cells, from 0, and the levels of knots that put the sorted levels on whole cells, if any do."""
    # Cluster the levels that belong to one cell.
    positions = (levels - levels[0]) / step
    firsts = np.append(0, np.flatnonzero(np.diff(positions) > 0.4) + 1)
    sizes = np.diff(firsts, append=len(positions))
    is_tight = positions[firsts + sizes - 1] - positions[firsts] < 0.5
    if is_tight.sum() < 2 or sizes[is_tight].sum() < _MIN_FITTING_FRACTION * len(positions):
        return None
    # Number the clusters' cells, and fit knots to them.
    centres = (np.add.reduceat(positions, firsts) / sizes)[is_tight]
    cells, noise = _whole_cells(centres)
    knot_cells, knot_positions = _knots(*_local_means(cells, centres), max(_KNOT_TOLERANCE, min(3 * noise, _SNAP)))
    # Check the fit. With enough knots, even two lattices laid over each other would pass as one.
    lengths = np.diff(knot_cells)
    if lengths[np.abs(np.diff(knot_positions) / lengths - 1) > _MAX_UNEVENNESS].sum() > 0.02 * lengths.sum():
        return None
    found = extrapolate(positions[:: 1 + len(positions) // _MAX_CHECKED], knot_positions, knot_cells)
    if (np.abs(found - np.rint(found)) <= _SNAP).mean() < _MIN_FITTING_FRACTION:
        return None
    return knot_cells, levels[0] + step * knot_positions


def _whole_cells(centres: Floats) -> tuple[Floats, float]:
    """Returns the cell of each centre, and the noise of the centres in cells."""
    gaps = np.diff(centres)
    along = (centres[1:] - gaps / 2 - centres.mean()) / np.ptp(centres)
    both_terms = np.array([gaps, gaps * along])
    counted = gaps
    noise = 0.0
    # Short gaps give the step, and its change along the axis, well enough to count the cells in longer ones.
    for max_gap in (_MAX_SMALL_GAP, 32, 256, 4096):
        whole = np.maximum(np.rint(counted), 1)
        sure = (gaps < max_gap) & (np.abs(counted - whole) < 0.25)
        if sure.any():
            # The normal equations are well conditioned, and einsum does not wait for the threads of BLAS to start.
            terms = both_terms if np.count_nonzero(sure) >= 4 * _MIN_GAPS else both_terms[:1]
            weighted = terms * sure
            equations = np.einsum("in,jn", weighted, terms), np.einsum("in,n", weighted, whole)
            counted = np.einsum("in,i", terms, np.linalg.lstsq(*equations, rcond=None)[0])
            noise = noise or float(np.median(np.abs(counted - whole)[sure]))
    return np.append(0, np.cumsum(np.maximum(np.rint(counted), 1))), noise


def _local_means(cells: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """Averages groups of up to 64 close neighbours, to reduce their noise."""
    size = int(np.clip(len(cells) // 128, 1, 64))
    is_first = (np.arange(len(cells)) % size == 0) | (np.diff(cells, prepend=0) > 64)
    groups = np.cumsum(is_first) - 1
    return np.bincount(groups, cells) / np.bincount(groups), np.bincount(groups, centres) / np.bincount(groups)


def _knots(cells: Floats, positions: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Makes a knot of the worst point until all fit, much as in the algorithm of Douglas and Peucker (1973)."""
    chosen = np.zeros(len(cells), bool)
    chosen[[0, -1]] = True
    for _ in range(MAX_KNOTS - 2):
        errors = np.abs(np.interp(positions, positions[chosen], cells[chosen]) - cells)
        if errors.max() <= tolerance:
            break
        chosen[errors.argmax()] = True
    return cells[chosen], positions[chosen]
