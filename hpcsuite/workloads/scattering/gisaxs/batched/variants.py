"""The variants of a particle in every candidate of a batch. How many a candidate has depends on its values alone."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hpcsuite.job.keys import split_key
from hpcsuite.job.places import Steps
from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, Mask, NotBatchedError, Numbers
from hpcsuite.workloads.scattering.gisaxs.batched.bodies import Body, bodies_of
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices
from hpcsuite.workloads.scattering.gisaxs.sample.distributions import (
    EVEN_SPAN,
    Gaussian,
    Listed,
    LogNormal,
    Schulz,
    Uniform,
)
from hpcsuite.workloads.scattering.gisaxs.sample.polydispersity import MAX_DROPPED_WEIGHT
from hpcsuite.workloads.scattering.shapes.settings import MIN_LENGTH

MAX_POINTS = 48
"""Of a Gauss-Legendre rule, and of the samples of one distribution that the job does not count."""

_MAX_VARIANTS = 2000
_MAX_OPEN = 2  # distributions of one particle whose samples the job does not count
_OPEN_SPAN = 4.0  # standard deviations
_ALIASING_MARGIN = 5.0
_DOUBTFUL = 1e-4, 3e-2  # between these weights of a tail without a shape, the plain model decides
_NUDGE = 1e-4
_NEWTON_STEPS = 4


class Reach(NamedTuple):
    """For each candidate, the radians by which an amplitude may turn when a point of the particle moves by 1 nm."""

    in_plane: Floats
    upward: Floats
    along: Floats  # the part of `in_plane` along x


class Variants(NamedTuple):
    owners: Indices  # [variant], ascending: its candidate
    weights: Floats  # [variant]: those of a candidate add up to 1
    bodies: list[Body]
    is_valid: Mask  # [candidate]
    is_doubtful: Mask  # [candidate]: whether that depends on the samples, which the plain model chooses otherwise
    is_exact: bool  # whether these are the plain model's variants


class _Samples(NamedTuple):
    counts: Indices  # [candidate]
    values: Floats  # of one candidate after the other
    weights: Floats
    is_valid: Numbers = True  # [candidate]


@cache
def gauss_rules() -> Floats:
    """[node, position or weight] on (0, 1). The rule with n points begins at n (n - 1) / 2."""
    # Newton's method for all rules at once, from Tricomi's estimate. NumPy takes ten times as long, one by one.
    sizes = np.arange(1, MAX_POINTS + 1)
    points, numbers = sizes.repeat(sizes), joined_ranges(0 * sizes, sizes)
    x = -(1 - (points - 1) / (8 * points**3)) * np.cos(math.pi * (numbers + 0.75) / (points + 0.5))
    for _ in range(_NEWTON_STEPS):
        polynomials = np.polynomial.legendre.legvander(x, MAX_POINTS)
        value, lower = polynomials[np.arange(len(x)), [points, points - 1]]
        slope = points * (lower - x * value) / (1 - x**2)
        x -= value / slope
    return np.column_stack([(x + 1) / 2, 1 / ((1 - x**2) * slope**2)])


def variants_of(particle: Batch, reach: Reach) -> Variants:
    distributions = particle.values.distributions
    counts = [len(each.values) if isinstance(each, Listed) else each.samples for each in distributions.values()]
    if counts.count(None) > _MAX_OPEN or math.prod(filter(None, counts)) > _MAX_VARIANTS:
        raise NotBatchedError

    # 1. Combine the samples of all distributions.
    owners, weights = np.arange(particle.count), np.ones(particle.count)
    is_valid = np.ones(particle.count, bool)
    changes: dict[Steps, Floats] = {}
    for key in distributions:
        steps = _steps_of(key)
        if steps[-1] == "angle" and None in counts:
            raise NotBatchedError
        samples = _samples_of(particle, key, steps, reach)
        is_valid &= samples.is_valid
        if not changes:
            owners, weights, changes = owners.repeat(samples.counts), samples.weights, {steps: samples.values}
            continue
        copies = samples.counts[owners]
        picks = joined_ranges((np.cumsum(samples.counts) - samples.counts)[owners], copies)
        changes = {place: column.repeat(copies) for place, column in changes.items()} | {steps: samples.values[picks]}
        owners, weights = owners.repeat(copies), weights.repeat(copies) * samples.weights[picks]

    # 2. Leave out the far tails in which cores stick out, and those of the chosen samples in which there is no shape.
    bodies = bodies_of(particle.take(owners, changes).values)
    totals = np.bincount(owners, weights, particle.count)
    is_exact = None not in counts
    if all(body.exists is True and body.fits is True for body in bodies):
        is_valid &= totals > 0
        shares = weights / np.maximum(totals, 1e-300)[owners]
        return Variants(owners, shares, bodies, is_valid, particle.full(False), is_exact)
    exists, fits = weights > -1, weights > -1
    for body in bodies:
        exists, fits = exists & body.exists, fits & body.fits
    missing, dropped = (np.bincount(owners, weights * ~each, particle.count) / totals for each in (exists, fits))
    is_valid &= (missing == 0) & (dropped <= MAX_DROPPED_WEIGHT) if is_exact else missing + dropped <= _DOUBTFUL[1]
    is_doubtful = (missing + dropped > _DOUBTFUL[0]) & (not is_exact)
    weights = weights * (exists & fits)
    weights /= np.maximum(np.bincount(owners, weights, particle.count), 1e-300)[owners]
    return Variants(owners, weights, bodies, is_valid, is_doubtful, is_exact)


@cache
def _steps_of(key: str) -> Steps:
    """The plain model has checked the key."""
    return tuple(int(part) if part.isdigit() else part for part in split_key(key))


def _samples_of(particle: Batch, key: str, steps: Steps, reach: Reach) -> _Samples:
    distribution = particle.values.distributions[key]
    is_size = steps[-1] not in ("z", "angle")
    if isinstance(distribution, Listed):
        given = distribution.weights or [1.0] * len(distribution.values)
        values, weights = (np.transpose([*map(particle.full, each)]).ravel() for each in (distribution.values, given))
        samples = _Samples(particle.full(len(distribution.values)), values, weights)
    elif isinstance(distribution, Uniform):
        low, high = particle.full(distribution.min), particle.full(distribution.max)
        counts = particle.full(distribution.samples or 0)
        if not distribution.samples:
            counts = _gauss_counts(_rate(particle, steps, high, reach) * (high - low))
        owners, shares, weights = _nodes(counts, is_gauss=not distribution.samples)
        samples = _Samples(counts, low[owners] + (high - low)[owners] * shares, weights, high >= low)
    else:
        samples = _peaked(particle, distribution, steps, reach, is_size)
    if not is_size:
        return samples
    is_small = samples.values < MIN_LENGTH
    if not is_small.any():
        return samples
    is_wrong = is_small & (samples.weights > 0)
    wrong_counts = np.add.reduceat(is_wrong, np.cumsum(samples.counts) - samples.counts)
    values = np.maximum(samples.values, MIN_LENGTH)
    return samples._replace(values=values, is_valid=samples.is_valid & (wrong_counts == 0))


def _peaked(particle: Batch, distribution: Any, steps: Steps, reach: Reach, is_size: bool) -> _Samples:
    """As `Peaked.around`, in steps of one standard deviation."""
    centre = particle.full(particle.under(*steps).values)
    sigma = particle.full(np.maximum(distribution.sigma, 1e-14))
    is_gaussian, is_schulz = isinstance(distribution, Gaussian), isinstance(distribution, Schulz)
    is_valid = is_gaussian | ((centre > 0) & (isinstance(distribution, LogNormal) | (sigma <= centre)))
    centre = centre if is_gaussian else np.maximum(centre, 1e-100)
    growth = 0 * sigma if is_gaussian else np.minimum(sigma / centre, 1) if is_schulz else sigma

    def step_of(value: Numbers) -> Floats:
        return np.asarray(
            (value - centre) / sigma if is_gaussian else np.log(np.maximum(value / centre, 1e-200)) / growth
        )

    def values_at(rows: Indices | slice, steps: Numbers) -> Floats:
        shifted = centre[rows] + sigma[rows] * steps if is_gaussian else centre[rows] * np.exp(growth[rows] * steps)
        return np.asarray(shifted)

    # 1. Find the range. A size's upper tail counts with its sixth power, as it does at q = 0.
    count = distribution.samples
    span = (EVEN_SPAN if count else _OPEN_SPAN) if distribution.span is None else distribution.span
    low, high = particle.full(-span), particle.full(span)
    if not count and distribution.span is None and is_size:
        low, high = low - 3 * growth * is_schulz, high + (2 if is_schulz else 5) * growth
    if not count and is_gaussian and is_size:
        low = np.maximum(low, step_of(2 * MIN_LENGTH))
    low = low if distribution.min is None else np.maximum(low, step_of(distribution.min))
    high = high if distribution.max is None else np.minimum(high, step_of(distribution.max))
    is_valid = is_valid & (low < high)
    high = np.maximum(low, high)

    # 2. Sample it: evenly, unless an open distribution is cut off.
    if count:
        counts = particle.full(count)
        owners = np.arange(particle.count).repeat(count)
        nodes = _even_nodes(low, high, count) if count > 1 else np.clip(0, low, high)
        weights = np.ones(len(nodes))
        weights[::count] /= 1 + (low > -span)
        weights[count - 1 :: count] /= 1 + (high < span)
    else:
        upper = values_at(slice(None), np.clip(1.5 + 3 * growth, low, high))
        phase = _rate(particle, steps, upper, reach) * (sigma if is_gaussian else growth * upper)
        is_cut = any(limit is not None for limit in (distribution.min, distribution.max, distribution.span))
        phase = (phase + _ALIASING_MARGIN) * (high - low)
        counts = _gauss_counts(phase) if is_cut else np.clip(phase / (2 * math.pi) + 1, 1, MAX_POINTS).astype(np.intp)
        owners, shares, weights = _nodes(counts, is_gauss=is_cut)
        nodes = low[owners] + (high - low)[owners] * shares
    exponents = growth[owners] * nodes
    weights *= np.exp((exponents - np.expm1(exponents)) / growth[owners] ** 2 if is_schulz else -(nodes**2) / 2)
    values = values_at(owners, nodes)
    return _Samples(counts, values, weights * (values >= MIN_LENGTH if is_gaussian and is_size else 1), is_valid)


def _even_nodes(low: Floats, high: Floats, count: int) -> Floats:
    return np.asarray(low[:, None] + (high - low)[:, None] * (np.arange(count) / (count - 1))).ravel()


def _gauss_counts(phases: Floats) -> Indices:
    return np.asarray(np.clip(phases / 4 + 7, 1, MAX_POINTS), np.intp)


def _nodes(counts: Indices, is_gauss: bool) -> tuple[Indices, Floats, Floats]:
    """Each node's candidate, its place on (0, 1), and its weight: by Gauss-Legendre, or else at midpoints."""
    owners = np.arange(len(counts)).repeat(counts)
    if is_gauss:
        shares, weights = gauss_rules()[joined_ranges(counts * (counts - 1) // 2, counts)].T
        return owners, shares, weights
    return owners, (joined_ranges(0 * counts, counts) + 0.5) / counts[owners], np.ones(len(owners))


def _rate(particle: Batch, steps: Steps, values: Floats, reach: Reach) -> Floats:
    """The radians by which the intensity may turn when the number changes by 1 from these values."""
    rows = np.arange(particle.count)
    before, after = (bodies_of(particle.take(rows, {steps: values + nudge}).values) for nudge in (0, _NUDGE))

    def moves(*fields: str) -> Iterator[Floats]:
        for old, new in zip(before, after, strict=True):
            for field in fields:
                yield from (
                    particle.full(abs(a - b)) for a, b in zip(getattr(old, field), getattr(new, field), strict=True)
                )

    sideways, upward = np.max([*moves("half_lengths", "half_widths")], 0), np.max([*moves("heights")], 0)
    return np.asarray(np.hypot(2 * reach.in_plane * sideways, reach.upward * upward) / _NUDGE)
