"""Bodies without repeats that fill the volume at each height as those of a 3D lattice do."""

from dataclasses import replace

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import Instances
from hpcsuite.workloads.scattering.gisaxs.sample.interface_cuts import height_range

_GRID_PHASE = 0.05  # q_z times the step of a grid of heights, which weakens a Bragg peak by 1e-3
_MIN_GRIDDED_SITES = 200_000
_ROUNDING = 1e-12  # of a convolution, relative to its maximum


def without_repeats(
    bodies: Instances, counts: Floats, lattice: Floats, max_q: float, limit: int
) -> tuple[Instances, Floats] | None:
    """One body of each kind at each height, and their counts. Gives none if they are more than the limit."""
    rises = lattice[:, 2]
    counts = counts * bodies.repeats[:, rises == 0].prod(1)
    bodies, counts = _merged(replace(bodies, repeats=np.where(rises == 0, 1, bodies.repeats)), counts)

    # The sites of a tilted lattice may all have different heights, and then a grid has fewer.
    step = _GRID_PHASE / max_q
    points = ((bodies.repeats - 1) @ np.abs(rises) / step + 8).sum()
    if points <= limit and bodies.repeats.prod(1).sum() > max(points, _MIN_GRIDDED_SITES):
        return _on_grid(bodies, counts, rises, step)

    for vector in np.flatnonzero(rises).tolist():
        sizes = bodies.repeats[:, vector].astype(np.intp)
        if sizes.sum() > limit:
            return None
        bodies, counts = bodies[np.arange(len(bodies)).repeat(sizes)], counts.repeat(sizes)
        bodies.centres[:, 2] += rises[vector] * joined_ranges(np.zeros_like(sizes), sizes)
        bodies.repeats[:, vector] = 1
        bodies, counts = _merged(bodies, counts)
    return bodies, counts


def as_films(bodies: Instances, counts: Floats, lattice: Floats) -> tuple[Instances, Floats]:
    """For each block of repeats, a box with its volume and its range of heights."""
    lows, highs = height_range(bodies, lattice)
    centres, axes = np.zeros_like(bodies.centres), np.tile(np.eye(3) / 2, (len(bodies), 1, 1))
    centres[:, 2], axes[:, 2, 2] = (lows + highs) / 2, (highs - lows) / 2
    boxes = replace(
        bodies, shape="box", geometry=None, centres=centres, axes=axes, parameters=np.zeros_like(bodies.parameters),
        repeats=np.ones_like(bodies.repeats),
    )  # fmt: skip
    return _merged(boxes, counts * bodies.repeats.prod(1) * bodies.volumes() / (highs - lows))


def _merged(bodies: Instances, counts: Floats) -> tuple[Instances, Floats]:
    """Counts together the bodies that differ only in their horizontal positions."""
    columns = bodies.centres[:, 2].round(9), bodies.axes.reshape(-1, 9), bodies.parameters, bodies.repeats
    _, firsts, groups = np.unique(np.column_stack(columns), axis=0, return_index=True, return_inverse=True)
    return bodies[firsts], np.bincount(groups.ravel(), counts).astype(float)


def _on_grid(bodies: Instances, counts: Floats, rises: Floats, step: float) -> tuple[Instances, Floats]:
    """Shares each site between the two nearest heights of a grid, and convolves the repeats along the vectors."""
    from scipy.signal import fftconvolve

    found = []
    for repeats in bodies.repeats:
        sites = np.ones(1)
        for rise, count in zip(np.abs(rises), repeats, strict=True):
            shares, cells = np.modf(np.arange(count) * rise / step)
            row = np.bincount(np.append(cells, cells + 1).astype(np.intp), np.append(1 - shares, shares))
            sites = fftconvolve(sites, row)
        points = np.flatnonzero(sites > _ROUNDING * sites.max())
        found.append((step * points + (repeats - 1) @ np.minimum(rises, 0), sites[points]))
    rows = np.arange(len(bodies)).repeat([len(heights) for heights, _ in found])
    heights, sites = np.concatenate(found, 1)
    copies = replace(bodies[rows], repeats=np.ones((len(rows), 3)))
    copies.centres[:, 2] += heights
    return copies, counts[rows] * sites
