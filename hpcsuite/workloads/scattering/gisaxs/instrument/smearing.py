"""Gaussian means of a function that may vary much faster than the Gaussians do, such as a reflectivity.

The axis is divided into cells of one to two standard deviations, which neighbouring Gaussians share. Within a cell, a
Gaussian equals its polynomial through the cell's nodes. So the function is needed only through its integral against
each node's Lagrange polynomial: the node's mass. Masses are found by Gauss-Lobatto rules, with adaptive bisection.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import legendre

from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices

Curve: TypeAlias = Callable[[Floats], Floats]
"""Takes and gives a flat array. Neither has negative values."""

_REACH = 8  # standard deviations; total reflection that far off may still outweigh a weak reflectivity
_NODES = 16
_MAX_CELL_SIGMAS = 4  # the width of a cell over which a Gaussian is still its polynomial, to 1e-7
_TOLERANCE = 1e-5  # of a mean, for what one panel's polynomial leaves out
_NEGLIGIBLE = 1e-200  # smaller values may have lost digits to underflow
_MIN_RELATIVE_SIGMA = 1e-9  # a narrower Gaussian's cells would be lost in rounding
_MAX_BISECTIONS = 40
_PANELS_PER_CALL = 1024


class _Rule(NamedTuple):
    """The Gauss-Lobatto rule from 0 to 1. It has nodes at the ends, so no critical edge can hide between panels."""

    nodes: Floats
    weights: Floats
    to_series: Floats  # [term, node]: from values to the coefficients of their Legendre series
    from_halves: Floats  # [2 * node, node]: from the masses of both halves to those of the whole


@cache
def lobatto_rule() -> _Rule:
    highest = legendre.Legendre.basis(_NODES - 1)
    nodes = np.concatenate([[-1], highest.deriv().roots().real, [1]])
    weights = 1 / (_NODES * (_NODES - 1) * highest(nodes) ** 2)
    to_series = np.linalg.inv(legendre.legvander(nodes, _NODES - 1))
    halves = legendre.legvander(np.concatenate([nodes - 1, nodes + 1]) / 2, _NODES - 1)
    return _Rule((nodes + 1) / 2, weights, to_series, halves @ to_series)


def gaussian_means(curve: Curve, centres: Floats, sigmas: Floats | float) -> Floats:
    """The mean of the curve under each Gaussian. The curve counts as 0 below x = 0."""
    sigmas = np.broadcast_to(sigmas, centres.shape)
    is_sharp = sigmas <= _MIN_RELATIVE_SIGMA * centres + _NEGLIGIBLE
    means = np.empty(len(centres))
    if is_sharp.any():
        means[is_sharp] = curve(centres[is_sharp])
    if not is_sharp.all():
        means[~is_sharp] = _smeared(curve, centres[~is_sharp], sigmas[~is_sharp])
    return means


def shared_cells(
    centres: Floats, narrowest: Floats, widest: Floats, play: float, kinks: Sequence[float]
) -> tuple[Floats, Floats, Indices]:
    """Cells that do not overlap, for Gaussians whose sigmas lie between those two. None of them crosses a kink.

    A centre may move by `play`. Gives their starts and widths, and each Gaussian's first cell and end, [Gaussian, 2].
    """
    steps = 2 ** np.floor(np.log2(_MAX_CELL_SIGMAS * narrowest))
    reach = np.maximum(centres - _REACH * widest - play, 0), centres + _REACH * widest + play
    first, last = np.floor(reach[0] / steps), np.ceil(reach[1] / steps)
    numbers = np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])
    edges = np.unique(np.append(numbers * steps[:, None], kinks))
    spans = np.column_stack([np.searchsorted(edges, reach[0], "right") - 1, np.searchsorted(edges, reach[1])])
    opened, closed = (np.bincount(ends, minlength=len(edges)) for ends in spans.T)
    is_used = np.cumsum(opened - closed)[:-1] > 0
    return edges[:-1][is_used], np.diff(edges)[is_used], np.append(0, np.cumsum(is_used))[spans]


def _smeared(curve: Curve, centres: Floats, sigmas: Floats) -> Floats:
    rule = lobatto_rule()

    # 1. List each Gaussian's cells. Their widths are powers of 2, so a cell is known by its middle.
    steps = 2 ** np.ceil(np.log2(sigmas))
    first = np.maximum(np.floor((centres - _REACH * sigmas) / steps), 0)
    counts = (np.floor((centres + _REACH * sigmas) / steps) - first + 1).astype(np.intp)
    owners = np.repeat(np.arange(len(centres)), counts)
    numbers = first[owners] + np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    middles, examples, cells = np.unique((numbers + 0.5) * steps[owners], return_index=True, return_inverse=True)
    widths = steps[owners[examples]]
    starts = middles - widths / 2

    def densities() -> Iterator[tuple[slice, Floats]]:
        """The Gaussians at their cells' nodes, for some pairs of a Gaussian and a cell at a time."""
        for pairs in _batches(len(owners)):
            cell, sigma = cells[pairs, None], sigmas[owners[pairs], None]
            offsets = (starts[cell] - centres[owners[pairs], None] + widths[cell] * rule.nodes) / sigma
            yield pairs, np.exp(-(offsets**2) / 2) / (math.sqrt(2 * math.pi) * sigma)

    def means(masses: Floats) -> Floats:
        parts = [np.einsum("pn,pn->p", density, masses[cells[pairs]]) for pairs, density in densities()]
        return np.maximum(np.bincount(owners, np.concatenate(parts)), 0)

    # 2. From rough means, find the error that each cell may have. It is large far from every centre.
    values = _sampled(curve, starts, widths)
    rough = means(values * rule.weights * widths[:, None])
    gaps = np.maximum(np.abs(middles[cells] - centres[owners]) - widths[cells] / 2, 0) / sigmas[owners]
    allowed = np.full(len(middles), np.inf)
    np.minimum.at(allowed, cells, _TOLERANCE * (rough * sigmas)[owners] * np.exp(gaps**2 / 2))

    # 3. Refine the masses.
    return means(_masses(curve, starts, widths, values, allowed, _MAX_BISECTIONS))


def _masses(curve: Curve, starts: Floats, widths: Floats, values: Floats, allowed: Floats, bisections: int) -> Floats:
    """The masses of some panels, [panel, node], from the curve's `values` at their nodes."""
    rule = lobatto_rule()
    masses = values * rule.weights * widths[:, None]
    errors = (np.abs(values @ rule.to_series[-3:].T).sum(1) - _NEGLIGIBLE) * widths
    unresolved = np.flatnonzero(errors > np.maximum(allowed, _TOLERANCE * masses.sum(1)))
    for batch in _batches(len(unresolved) if bisections else 0):
        panels = unresolved[batch]
        half_starts = (starts[panels, None] + widths[panels, None] * [0, 0.5]).ravel()
        half_widths = np.repeat(widths[panels] / 2, 2)
        # The halves' errors have any sign, so they add in quadrature.
        half_allowed = np.repeat(allowed[panels] / math.sqrt(2), 2)
        half_values = _sampled(curve, half_starts, half_widths)
        halves = _masses(curve, half_starts, half_widths, half_values, half_allowed, bisections - 1)
        masses[panels] = halves.reshape(len(panels), -1) @ rule.from_halves
    return np.asarray(masses)


def _sampled(curve: Curve, starts: Floats, widths: Floats) -> Floats:
    points = starts[:, None] + widths[:, None] * lobatto_rule().nodes
    return np.concatenate([curve(points[batch].ravel()) for batch in _batches(len(points))]).reshape(points.shape)


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _PANELS_PER_CALL) for start in range(0, count, _PANELS_PER_CALL)]
