"""A block of the grid as layers: each region covers a cube about q = 0, and replaces the one before within it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.result.contents import Shape
from hpcsuite.workloads.scattering import programs
from hpcsuite.workloads.scattering.amplitudes import Amplitudes, Points
from hpcsuite.workloads.scattering.formfactor.plan import Axes
from hpcsuite.workloads.scattering.workspace import Workspace
from hpcsuite.workloads.tiling import Box, Tiling, shape_of, shrink_to_fit, size_of

# The points, their axes and places, their sums and their amplitudes in both precisions.
DIRECT_BYTES_PER_POINT = 24 + 16 + 16 + 16 + 16


class Region(ABC):
    def __init__(self, workspace: Workspace, axes: Axes, half_width: float, double: bool) -> None:
        self.indices = [np.flatnonzero(np.abs(axis) < half_width) for axis in axes]
        self.axes = [axis[indices] for axis, indices in zip(axes, self.indices, strict=True)]
        self.workspace, self.backend = workspace, workspace.backend
        self.dtype = np.dtype(np.complex128 if double else np.complex64)
        self.grid_kernels = self.backend.module(programs.grid(double))

    def part_of(self, block: Box) -> Box:
        """The block's points that lie in this region, numbered along the region's own axes."""
        return tuple(
            range(*indices.searchsorted((side.start, side.stop)))
            for indices, side in zip(self.indices, block, strict=True)
        )

    @abstractmethod
    def largest_patch(self, shape: Shape) -> Shape:
        """How much of a part of this shape `values` can take at once."""

    @abstractmethod
    def values(self, patch: Box) -> Array: ...


class DirectRegion(Region):
    def __init__(
        self,
        workspace: Workspace,
        axes: Axes,
        half_width: float,
        double: bool,
        amplitudes: Amplitudes,
        finish: tuple[str, Sequence[float]],
    ) -> None:
        """`finish` is the kernel of grid.cu that turns amplitudes into values, with its settings."""
        super().__init__(workspace, axes, half_width, double)
        self._amplitudes, self._finish = amplitudes, finish

    def largest_patch(self, shape: Shape) -> Shape:
        return shrink_to_fit(shape, math.prod, self.workspace.working_bytes / 2 / DIRECT_BYTES_PER_POINT)

    def values(self, patch: Box) -> Array:
        shape, count = shape_of(patch), size_of(patch)
        axes = self.backend.upload(_end_to_end(self.axes, patch))
        listed = self.backend.empty([3, count], np.float64)
        self.grid_kernels.launch("list_points", count, axes, *shape, listed)
        amplitudes = self._amplitudes.at(self.workspace, Points(listed, axes, shape))
        values = self.backend.empty(shape, self.dtype)
        kernel, settings = self._finish
        self.grid_kernels.launch(kernel, count, listed, count, amplitudes, *settings, values)
        return values


def compose(regions: Sequence[Region], block: Box) -> Array:
    """The block's values, on the device. The first region covers every point."""
    parts = [region.part_of(block) for region in regions]
    bottom = max(number for number, part in enumerate(parts) if size_of(part) == size_of(block))
    values = None
    for region, part in zip(regions[bottom:], parts[bottom:], strict=True):
        if size_of(part) == 0:
            continue
        for patch in Tiling(part, region.largest_patch(shape_of(part))):
            if size_of(patch) == size_of(block):
                values = region.values(patch)
                continue
            if values is None:
                values = region.backend.empty(shape_of(block), region.dtype)
            places = region.backend.upload(_end_to_end(region.indices, patch, lambda axis: block[axis].start))
            sides = (*shape_of(patch), *shape_of(block)[1:])
            region.grid_kernels.launch("place_patch", size_of(patch), region.values(patch), places, *sides, values)
    return values


def _end_to_end(axes: Sequence[np.ndarray], box: Box, origin: Callable[[int], int] = lambda _: 0) -> np.ndarray:
    return np.concatenate([axes[axis][side.start : side.stop] - origin(axis) for axis, side in enumerate(box)])
