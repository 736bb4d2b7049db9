"""The samples of a batch as tables: its bodies cut at the interfaces, with the rules that sum them over the height."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, Mask, NotBatchedError, table_of
from hpcsuite.workloads.scattering.gisaxs.batched.bodies import Body, Outline, Section
from hpcsuite.workloads.scattering.gisaxs.batched.orders import Orders, orders_of
from hpcsuite.workloads.scattering.gisaxs.batched.stacks import Materials, Stacks
from hpcsuite.workloads.scattering.gisaxs.batched.variants import MAX_POINTS, Reach, Variants, variants_of
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices

# The rows of a table: a Piece of kernels/batched/pieces.h, and then what its Layout follows from.
_BASE, _TOP, _LENGTHS, _WIDTHS, _SINES, _TURN, _CONTRAST, _DENSITY = 0, 1, 2, 4, 6, 8, 10, 14
_SECTION, _OUTLINE, _SIDES, _CANDIDATE, _STRUCTURE, _VARIANT, _IS_OUTER = range(16, 23)
_PIECE_FIELDS = 16
_SLICES = 32
_PANEL_PHASE = 40  # of half a panel, which MAX_POINTS resolve
_MAX_PHASE, _MAX_TABULATED_PHASE = 4000, 200
_SPARE_POINTS = {False: (2.0, 2.5), True: (4.4, 4.0)}  # by `double`: for each cube root of the phase, and in any case


class TabulatedPieces(NamedTuple):
    """The pieces of meshes and voxel volumes."""

    numbers: Indices  # among all pieces
    shapes: Floats
    ends: Floats  # [piece, 2]: the lowest and the highest p_z of the unit shape
    phases: Floats  # [piece, 3]: the largest q times the whole body's half-sizes
    rules: NDArray[np.int32]  # [piece, points or panels]


class Samples(NamedTuple):
    """Pieces are sorted by candidate, structure and variant. A candidate that is not valid has none."""

    stacks: Stacks
    orders: list[Orders]
    pieces: Floats  # [piece, field]
    layouts: NDArray[np.int32]  # [piece, field]
    starts: NDArray[np.int32]  # [candidate * structure + 1]
    row_pieces: NDArray[np.int32]  # [row of the profiles]
    is_valid: Mask
    is_left: Mask  # to the plain model: it is too large for the rules, or may make no sample
    is_exact: bool  # whether they equal the plain model's to rounding
    tabulated: TabulatedPieces


def samples_of(
    job: Batch,
    materials: Materials,
    wavenumbers: Floats,
    reach: Reach,
    max_in_plane: float,
    is_averaged: bool,
    double: bool,
) -> Samples:
    """`reach` is that outside the sample, and `max_in_plane` bounds it for any values."""
    stacks = Stacks.of(job.under("layers"), materials)
    is_valid = stacks.is_valid(wavenumbers)
    is_left = job.full(False)
    orders: list[Orders] = []
    tables: list[Floats] = []
    is_exact = not is_averaged
    for number in range(len(job.settings.structures)):
        structure = job.under("structures", number)
        orders.append(orders_of(structure, max_in_plane))
        particles = [structure.under("particles", index) for index in range(len(structure.settings.particles))]
        own_reach = reach._replace(in_plane=reach.in_plane * (1 + np.minimum(orders[-1].kappa, 2)))
        mixture = [variants_of(particle, own_reach) for particle in particles]
        tables += _tables(number, particles, mixture, orders[-1], materials)
        is_valid &= reduce(np.logical_and, (variants.is_valid for variants in mixture), orders[-1].is_valid)
        is_valid &= reduce(np.logical_or, (particle.values.weight for particle in particles), False)
        is_left = reduce(np.logical_or, (variants.is_doubtful for variants in mixture), is_left)
        is_exact &= all(variants.is_exact for variants in mixture)
        bodies = [body for variants in mixture for body in variants.bodies]
        is_exact &= all(body.outline < Outline.LYING and body.section != Section.TABULATED for body in bodies)

    table = _merged(tables)
    owners = table[_CANDIDATE].astype(np.intp)
    is_valid[owners[np.isnan(table[_CONTRAST])]] = False
    is_kept = is_valid[owners] & (table[_DENSITY] > 0)
    if not is_kept.all():
        table, owners = table.compress(is_kept, axis=1), owners[is_kept]
    table, owners = _cut(table, owners, stacks)

    # In a layer each of the two waves has at most the hypotenuse of its kz outside and the critical one.
    densest = abs(stacks.susceptibilities - stacks.susceptibilities[:, :1]).max(1)[owners]
    if is_averaged:
        densest = densest + np.hypot(table[_CONTRAST], table[_CONTRAST + 1]) / 2
    upward = np.sqrt((reach.upward**2)[owners] + (4 * wavenumbers**2)[owners] * densest) * 1.05
    phases = _phases(table, reach.in_plane[owners], upward)
    is_left[owners[phases > _MAX_PHASE]] = True
    numbers, of_bodies = _tabulated(table, reach)
    is_left[owners[numbers[of_bodies.max(1) > _MAX_TABULATED_PHASE]]] = True
    if is_left.any():
        kept = np.flatnonzero(~is_left[owners])
        table, owners, phases = table.take(kept, axis=1), owners[kept], phases[kept]
        numbers, of_bodies = _tabulated(table, reach)
    if is_averaged:
        lows, highs = np.full(job.count, np.inf), np.full(job.count, -np.inf)
        np.minimum.at(lows, owners, table[_BASE])
        np.maximum.at(highs, owners, table[_TOP])
        lows, highs = np.where(lows < highs, [lows, highs], 0)
        stacks = stacks.sliced(lows, highs, _SLICES)
    layouts, row_pieces = _layouts(table, phases, double)
    groups = owners * len(orders) + table[_STRUCTURE].astype(np.intp)
    starts = groups.searchsorted(np.arange(job.count * len(orders) + 1)).astype(np.int32)
    pieces = table[:_PIECE_FIELDS].T
    ends = pieces[numbers, _SINES : _SINES + 2]
    tabulated = TabulatedPieces(numbers, table[_SIDES, numbers], ends, of_bodies, layouts[numbers, 3:5])
    return Samples(stacks, orders, pieces, layouts, starts, row_pieces, is_valid, is_left, is_exact, tabulated)


def _tables(
    structure: int, particles: list[Batch], mixture: list[Variants], order: Orders, materials: Materials
) -> Iterator[Floats]:
    """[field, variant] for each body. The contrast of an outermost one still lacks its layer."""
    count = particles[0].count
    shares = np.array([particle.full(particle.values.weight) for particle in particles])
    shares /= np.maximum(shares.sum(0), 1e-300)
    all_weights = [each.weights * share[each.owners] for each, share in zip(mixture, shares, strict=True)]
    radii, mean_radius = [np.zeros(1)] * len(mixture), np.zeros(count)
    if has_kappa := isinstance(order.kappa, np.ndarray) or order.kappa:
        radii = [_radius(variants.bodies) for variants in mixture]
        for variants, weights, radius in zip(mixture, all_weights, radii, strict=True):
            mean_radius += np.bincount(variants.owners, weights * radius, count)
    first_variant = 0
    for particle, variants, weights, radius in zip(particles, mixture, all_weights, radii, strict=True):
        owners = variants.owners
        shifts = particle.full(order.kappa)[owners] * (radius - mean_radius[owners]) if has_kappa else 0.0
        densities = order.densities[owners] * weights
        numbers = first_variant + np.arange(len(owners))
        first_variant += len(owners)
        for body in variants.bodies:
            contrast = materials.of(particle.under(*body.material))
            if body.host:
                contrast = contrast - materials.of(particle.under(*body.host))
            yield table_of(
                len(owners), *body.heights, *body.half_lengths, *body.half_widths, *body.sines, np.cos(body.turn),
                np.sin(body.turn), contrast.real[owners], contrast.imag[owners], weights, shifts, densities,
                0.0 if body.host else densities, body.section, body.outline, body.sides, owners, structure, numbers,
                not body.host,
            ).T  # fmt: skip


def _merged(tables: list[Floats]) -> Floats:
    """Sorted by candidate, structure and variant, as each table is by itself."""
    if len(tables) == 1:
        return tables[0]
    table = np.hstack([np.empty((_IS_OUTER + 1, 0)), *tables])
    return table.take(np.lexsort(table[[_VARIANT, _STRUCTURE, _CANDIDATE]]), axis=1)


def _radius(bodies: list[Body]) -> Floats:
    """A quarter of the sum of the widths along x and y, by which `kappa` moves the neighbours."""
    body = bodies[0]
    if body.section != Section.ELLIPSE and (body.section == Section.POLYGON or body.outline != Outline.PRISM):
        raise NotBatchedError
    widest = np.sqrt(1 - np.clip(0, *body.sines) ** 2)
    x, y = np.maximum(*body.half_lengths) * widest, np.maximum(*body.half_widths) * widest
    cosine, sine = abs(np.cos(body.turn)), abs(np.sin(body.turn))
    joined = np.hypot if body.section == Section.ELLIPSE else np.add
    return np.asarray((joined(x * cosine, y * sine) + joined(x * sine, y * cosine)) / 2)


def _cut(table: Floats, owners: Indices, stacks: Stacks) -> tuple[Floats, Indices]:
    """Gives each body a piece in every layer that it reaches into."""
    interfaces = stacks.heights.T.take(owners, axis=1)
    slack = 1e-12 * (table[_TOP] - table[_BASE])
    layers = (interfaces >= table[_TOP] - slack).sum(0)
    counts = (interfaces > table[_BASE] + slack).sum(0) - layers + 1
    if (counts != 1).any():
        table, owners, layers = table.repeat(counts, 1), owners.repeat(counts), joined_ranges(layers, counts)
        bounds = np.pad(stacks.heights, ((0, 0), (1, 1)), constant_values=(np.inf, -np.inf))
        ends = np.clip([bounds[owners, layers + 1], bounds[owners, layers]], table[_BASE], table[_TOP])
        shares = (ends - table[_BASE]) / (table[_TOP] - table[_BASE])
        is_cut = (counts > 1).repeat(counts)  # the others must not change by rounding, whatever their batch
        for first in (_BASE, _LENGTHS, _WIDTHS, _SINES):
            cut = table[first] + (table[first + 1] - table[first]) * shares
            np.copyto(table[first : first + 2], cut, where=is_cut)
    hosts = stacks.susceptibilities[owners, layers] * table[_IS_OUTER]
    table[_CONTRAST] -= hosts.real
    table[_CONTRAST + 1] -= hosts.imag
    return table, owners


def _phases(table: Floats, in_plane: Floats, upward: Floats) -> Floats:
    """By how much a piece's integrand may turn from its middle to an end."""
    rises = upward * (table[_TOP] - table[_BASE]) / 2
    if (table[_OUTLINE] == Outline.PRISM.value).all():
        return np.asarray(rises)
    tapers = np.sqrt((table[_LENGTHS + 1] - table[_LENGTHS]) ** 2 + (table[_WIDTHS + 1] - table[_WIDTHS]) ** 2) / 2
    is_ridge = table[_OUTLINE] >= Outline.LYING
    radii = np.maximum(table[_LENGTHS] * ~is_ridge, table[_WIDTHS])
    tapers += radii * np.sqrt(abs(table[_SINES + 1] - table[_SINES]) / 2)
    # A tabulated piece's nodes interpolate its waves, which takes twice as many as to integrate them.
    phases = np.where(table[_SECTION] == Section.TABULATED, 2 * rises, rises + in_plane * tapers)
    return np.asarray(np.where(is_ridge, math.pi / 2 * (phases + 2), phases))


def _tabulated(table: Floats, reach: Reach) -> tuple[Indices, Floats]:
    """The `numbers` and `phases` of TabulatedPieces."""
    numbers = np.flatnonzero(table[_SECTION] == Section.TABULATED.value)
    if not len(numbers):
        return numbers, np.empty((0, 3))
    table = table[:, numbers]
    in_plane, upward, along = (each[table[_CANDIDATE].astype(np.intp)] for each in reach)
    turns = abs(table[_TURN : _TURN + 2])
    level = np.minimum(along * turns + in_plane * turns[::-1], in_plane) * table[[_LENGTHS, _WIDTHS]]
    half_heights = (table[_TOP] - table[_BASE]) / np.maximum(table[_SINES + 1] - table[_SINES], 1e-300)
    return numbers, np.vstack([level, upward * half_heights]).T


def _layouts(table: Floats, phases: Floats, double: bool) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Also gives the piece of each row of the profiles. Neighbours at the same heights share their rows."""
    per_root, spare = _SPARE_POINTS[double]
    panels = 1 + np.floor(phases / _PANEL_PHASE)
    points = np.minimum(np.floor(phases / panels / 2 + per_root * np.cbrt(phases / panels) + spare), MAX_POINTS)
    is_new = np.ones(len(phases), bool)
    is_new[1:] = _changes(table[_BASE], table[_TOP], table[_OUTLINE], table[_CANDIDATE], points, panels)
    rows = np.where(table[_OUTLINE] == Outline.PRISM.value, 1, points * panels).astype(np.intp)
    closes = np.ones(len(phases), bool)
    closes[:-1] = _changes(*table[_CANDIDATE : _VARIANT + 1])
    layouts = np.empty((len(phases), 8), np.int32)
    new_rows = rows * is_new
    fields = *table[_SECTION : _SIDES + 1], points, panels, np.cumsum(new_rows) - rows, table[_CANDIDATE], closes
    for column, field in zip(layouts.T, fields, strict=True):
        column[:] = field
    return layouts, np.arange(len(phases), dtype=np.int32).repeat(new_rows)


def _changes(*keys: Floats) -> Mask:
    """Whether each piece differs from the next in any of these."""
    return np.asarray(reduce(np.logical_or, (key[1:] != key[:-1] for key in keys)))
