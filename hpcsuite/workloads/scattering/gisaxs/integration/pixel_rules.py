"""The rays that sample the pixels along one axis of the detector, and how each pixel adds them up.

An image is W_rows . I . W_columns^T, where I has the intensities on the grid of both axes' nodes, and the W are banded.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices, check_limit
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import STENCIL_RADIUS
from hpcsuite.workloads.scattering.gisaxs.quadrature import (
    FLAT_PHASE,
    MAX_NODES,
    PhasesOf,
    Rule,
    adaptive_rule,
)

# The mean over a pixel of the polynomial through five centres.
_STENCIL = np.array([-17, 308, 5178, 308, -17]) / 5760
MAX_STENCIL_PHASE = 0.8
_BAND = 16  # pixels
_TABLE_POINTS = 8193


@dataclass(frozen=True, eq=False)
class AxisRule:
    """Pixel p covers the positions from p to p + 1. Its terms are those from `starts[p - first]` to the next start."""

    first: int
    positions: Floats  # [node], ascending
    starts: Indices
    nodes: Indices  # [term], ascending within a pixel
    weights: Floats  # [term]

    @classmethod
    def centres(cls, pixels: range) -> "AxisRule":
        numbers = np.arange(len(pixels) + 1)
        return cls(
            pixels.start,
            np.arange(pixels.start + 0.5, pixels.stop, dtype=float),
            numbers,
            numbers[:-1],
            np.ones(len(pixels)),
        )

    def nodes_of(self, pixels: range) -> range:
        nodes = self.nodes[self.starts[pixels.start - self.first] : self.starts[pixels.stop - self.first]]
        return range(nodes.min(), nodes.max() + 1)

    def part(self, pixels: range, nodes: range) -> "AxisRule":
        """The terms of those pixels that take those nodes, which it counts from 0. It drops pixels at either end."""
        if pixels == self.pixels and nodes == range(len(self.positions)):
            return self
        starts = self.starts[pixels.start - self.first : pixels.stop - self.first + 1]
        reached = np.flatnonzero((self.nodes[starts[:-1]] < nodes.stop) & (self.nodes[starts[1:] - 1] >= nodes.start))
        first, last = reached[[0, -1]].tolist() if len(reached) else (0, -1)
        starts = starts[first : last + 2]
        terms = slice(starts[0], starts[-1])
        kept = (self.nodes[terms] >= nodes.start) & (self.nodes[terms] < nodes.stop)
        return AxisRule(
            pixels.start + first, self.positions[nodes.start : nodes.stop],
            np.append(0, np.cumsum(kept))[starts - starts[0]], self.nodes[terms][kept] - nodes.start,
            self.weights[terms][kept],
        )  # fmt: skip

    def packed(self) -> Floats:
        """The Terms of kernels/rays.h, in one upload."""
        indices = np.concatenate([self.starts, self.nodes, [0] * ((len(self.starts) + len(self.nodes)) % 2)])
        return np.append(self.weights, indices.astype(np.int32).view(np.float64))

    @property
    def pixels(self) -> range:
        return range(self.first, self.first + len(self.starts) - 1)


def integrating_rule(
    pixels: range, phases_of: PhasesOf, has_stencil: bool, in_bands: bool, breaks: Floats | None = None
) -> AxisRule:
    """A smooth run of pixels needs only their centres. Any other pixel has Gauss-Legendre nodes of its own.

    The latter are divided at the `breaks`, which are positions where the integrand has a kink.
    """
    margin = STENCIL_RADIUS if has_stencil else 0
    edges = np.arange(pixels.start - margin, pixels.stop + margin, dtype=float)
    all_phases = _banded_phases(edges, phases_of) if in_bands else phases_of(edges, np.ones(len(edges)))
    inner = slice(margin, len(edges) - margin)
    edges, phases = edges[inner], all_phases[inner]
    is_smooth = np.zeros(len(pixels), bool)
    if has_stencil:
        nearby = np.lib.stride_tricks.sliding_window_view(all_phases, len(_STENCIL)).max(1)
        is_smooth = (nearby < MAX_STENCIL_PHASE) & (phases >= FLAT_PHASE)
    smooth, others = np.flatnonzero(is_smooth), np.flatnonzero(~is_smooth)
    if breaks is None or not len(others):
        own, own_counts = adaptive_rule(edges[others], np.ones(len(others)), phases[others], phases_of)
    else:
        own, own_counts = _broken_rule(edges[others], breaks, phases_of)

    counts = np.full(len(pixels), len(_STENCIL))
    counts[others] = own_counts
    starts = np.append(0, np.cumsum(counts))
    positions, weights = np.empty((2, starts[-1]))
    terms = starts[smooth, None] + np.arange(len(_STENCIL))
    positions[terms], weights[terms] = edges[smooth, None] + 0.5 + np.arange(len(_STENCIL)) - STENCIL_RADIUS, _STENCIL
    terms = joined_ranges(starts[others], own_counts)
    positions[terms], weights[terms] = own
    distinct, nodes = np.unique(positions, return_inverse=True)
    return AxisRule(pixels.start, distinct, starts, nodes, weights)


def _broken_rule(edges: Floats, breaks: Floats, phases_of: PhasesOf) -> tuple[Rule, Indices]:
    """Like `adaptive_rule` for the pixels that start at these edges, but no panel reaches across a break."""
    starts = np.union1d(edges, breaks[np.isin(np.floor(breaks), edges)])
    owners = np.floor(starts)
    widths = np.minimum(np.append(starts[1:], np.inf), owners + 1) - starts
    rule, counts = adaptive_rule(starts, widths, phases_of(starts, widths), phases_of)
    return rule, np.bincount(edges.searchsorted(owners), counts).astype(np.intp)


def _banded_phases(edges: Floats, phases_of: PhasesOf) -> Floats:
    """A band of smooth pixels shares one estimate."""
    numbers = (edges // _BAND).astype(np.intp)
    starts = _BAND * np.arange(numbers[0], numbers[-1] + 1.0)
    phases = (phases_of(starts, np.full(len(starts), float(_BAND))) / _BAND)[numbers - numbers[0]]
    sharp = np.flatnonzero(phases > 0.9 * MAX_STENCIL_PHASE)
    if len(sharp):
        phases[sharp] = phases_of(edges[sharp], np.ones(len(sharp)))
    return np.asarray(phases)


def blurring_rules(pixels: range, fine: Rule, shift: float, deviations: Floats, span: float) -> list[AxisRule]:
    """For a divergence that all but shifts the image along this axis, by `shift` pixels per standard deviation.

    There is a rule for the beamlet at each of the `deviations`. What is left after the shift is interpolated between
    those beamlets, so each image is convolved with the Gaussian times its Lagrange polynomial.
    """
    steps = np.linspace(-span, span, _TABLE_POINTS)
    rules = []
    for number, deviation in enumerate(deviations):
        others = np.delete(deviations, number)[:, None]
        kernel = np.exp(-(steps**2) / 2) * ((steps - others) / (deviation - others)).prod(0)
        below = np.append(0, np.cumsum(kernel[1:] + kernel[:-1])) * (steps[1] - steps[0]) / math.sqrt(8 * math.pi)

        # The nodes move with the beamlet, so that all beamlets sample the same q.
        edges = np.arange(pixels.start, pixels.stop, dtype=float)
        firsts = fine.nodes.searchsorted(edges - span * abs(shift)).clip(max=len(fine.nodes) - 1)
        counts = np.maximum(fine.nodes.searchsorted(edges + 1 + span * abs(shift)) - firsts, 1)
        check_limit("", counts.sum(), 4 * MAX_NODES, "needs {} terms along one axis")
        nodes = joined_ranges(firsts, counts)
        distances = edges.repeat(counts) - fine.nodes[nodes]
        shares = np.interp((distances + 1) / shift, steps, below) - np.interp(distances / shift, steps, below)
        weights = fine.weights[nodes] * shares * math.copysign(1, shift)
        starts = np.append(0, np.cumsum(counts))
        rules.append(AxisRule(pixels.start, fine.nodes + shift * deviation, starts, nodes, weights))
    return rules
