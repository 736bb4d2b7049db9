"""Divides layers into sublayers: to average the particles into them, or to keep evanescent waves in range."""

from collections.abc import Sequence

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats, check_limit, under_key
from hpcsuite.workloads.scattering.gisaxs.sample.displacements import reach_of
from hpcsuite.workloads.scattering.gisaxs.sample.interface_cuts import height_range, overlaps
from hpcsuite.workloads.scattering.gisaxs.sample.layers import MAX_LAYERS, Stack
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Population

MAX_SINGLE_DECAY, _MAX_DECAY = 25, 250
"""By how many factors of e the waves may decay across a fragment before their squares overflow, in each precision."""


def add_sublayers(
    stack: Stack, populations: Sequence[Population], min_count: int, attenuation: Floats
) -> tuple[Stack, float]:
    """Divides the heights that particles span in each layer. Also returns the largest decay across a fragment.

    `attenuation` bounds the imaginary part of q_z in each material, in 1/nm.
    """
    # 1. Find the range of heights that particles span in each layer, and the tallest fragment there.
    lows, highs = np.full(len(stack), np.inf), np.full(len(stack), -np.inf)
    tallest = np.zeros(len(stack))
    for population in populations:
        reach = reach_of(population) if min_count else 0  # slices hold the displaced sites too
        for bodies in population.bodies:
            low, high = height_range(bodies, population.lattice)
            with under_key(population.key):
                _, layers, low, high = overlaps(stack, low - reach, high + reach)
            np.minimum.at(lows, layers, low)
            np.maximum.at(highs, layers, high)
            np.maximum.at(tallest, layers, high - low)

    # 2. Count the sublayers that each needs.
    rates = attenuation[stack.materials]
    spans = np.maximum(highs - lows, 0)
    needed = np.where(tallest * rates > _MAX_DECAY, np.ceil(spans * rates / _MAX_DECAY), 0)
    counts = np.maximum(np.where(spans > 0, min_count, 0), needed)
    if not counts.any():
        return stack, float((tallest * rates).max())
    check_limit("structures", counts.sum() + len(stack), MAX_LAYERS, "need the layers cut into {} slices")

    # 3. Space the new interfaces evenly, and leave out those that exist already.
    tops, bottoms = stack.bounds
    heights = []
    for layer in np.flatnonzero(counts).tolist():
        edges = np.linspace(lows[layer], highs[layer], int(counts[layer]) + 1)
        slack = 1e-9 * spans[layer]
        heights.append(edges[(edges > bottoms[layer] + slack) & (edges < tops[layer] - slack)])
    thickest = np.minimum(tallest, spans / np.maximum(counts, 1))
    return stack.with_interfaces_at(np.concatenate(heights)), float((thickest * rates).max())
