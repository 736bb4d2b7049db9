"""Computes the images of a batch of candidates with a fixed number of launches.

For a body whose sections are horizontal, the DWBA's amplitude is an integral over the height,

    A = (SLD - SLD of the host) * integral of psi_i(z) psi_f(z) F_section(q_x, q_y; z) dz,

in which the waves depend only on the exit angle. So they are found once for each run of rays along a row, and the work
for each ray is real arithmetic. No number of a candidate depends on the rest of its batch, or on the budget.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpcsuite.backend import Array, Program
from hpcsuite.framework.tiling import ceil_div, even_size, round_up
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, Mask, NotBatchedError
from hpcsuite.workloads.scattering.gisaxs.batched.bodies import bodies_of
from hpcsuite.workloads.scattering.gisaxs.batched.device_samples import DeviceSamples
from hpcsuite.workloads.scattering.gisaxs.batched.grids import Grid, Grids
from hpcsuite.workloads.scattering.gisaxs.batched.meshes import Meshes
from hpcsuite.workloads.scattering.gisaxs.batched.pieces import Samples, samples_of
from hpcsuite.workloads.scattering.gisaxs.batched.roughness import RoughInterfaces
from hpcsuite.workloads.scattering.gisaxs.batched.stacks import Materials
from hpcsuite.workloads.scattering.gisaxs.batched.variants import Reach
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import AXIS_NAMES, PADDING
from hpcsuite.workloads.scattering.gisaxs.integration.pixel_rules import AxisRule
from hpcsuite.workloads.scattering.workspace import Workspace

_DOUBTFUL_FILLING = 0.98, 1.03  # in between, the plain model decides whether the particles overfill a layer
_Q_MARGIN = 1.2  # for several numbers of the geometry that vary together
_DENSE_CRITICAL_Q = 0.8  # 1/nm: that of gold, for X-rays
_CPU_BLOCK_BYTES = 16 << 20
_GPU_BLOCK_BYTES = 2 << 30  # which also keeps the items of a launch within 32 bits


class Rendered(NamedTuple):
    is_valid: Mask  # whether the values make a sample
    is_left: Mask  # whether the plain model has to compute the image


class BatchedModel:
    """It raises NotBatchedError for a job that it does not cover. If it `is_exact`, it equals the plain model."""

    def __init__(self, start: Batch, ends: Batch, grids: Grids, meshes: Meshes) -> None:
        """`start` has the job's own values in its one row, and `ends` the least and the greatest in its two."""
        settings = start.settings
        self._grids = grids
        self._meshes = meshes
        self._is_averaged = bool(settings.structures) and (settings.averaging is None or bool(settings.averaging))
        self._max_in_plane = _Q_MARGIN * grids.max_wavenumber * grids.max_in_plane
        max_upward = math.hypot(grids.max_wavenumber * grids.max_upward, _DENSE_CRITICAL_Q)
        self._kind = list(AXIS_NAMES).index(settings.detector.type)
        self._materials = Materials(2 * math.pi / grids.fixed[0].wavenumbers, settings.beam.radiation)
        wavenumber = float(grids.fixed[0].wavenumbers[0])
        self._rough = RoughInterfaces(ends.under("layers"), self._materials, wavenumber, self._max_in_plane, max_upward)
        samples = self._samples(start, grids.fixed[0].wavenumbers, self._materials, double=False)
        self._formulas = [orders.formula for orders in samples.orders]
        self.is_exact = grids.is_exact and samples.is_exact and not self._rough

    @staticmethod
    def check(start: Batch, meshes: Meshes) -> None:
        """Refuses most jobs that are not covered, before the work of choosing their rays."""
        settings = start.settings
        if settings.transmission or getattr(settings.averaging, "slices", None):
            raise NotBatchedError
        for structure in meshes.settings.structures:
            for particle in structure.particles:
                bodies_of(particle)

    def programs(self, double: bool) -> list[Program]:
        sections = [programs.batched_sections(formula, double, bool(self._meshes)) for formula in self._formulas]
        sections += [programs.batched_projection(double)] if self._meshes else []
        return [programs.BATCHED_RAYS, programs.batched_profiles(double), *sections, *self._rough.programs()]

    def bytes_per_candidate(self) -> int:
        """Of its image, and its sums over the columns."""
        rows, columns, *_ = max(self._grids.fixed, key=lambda grid: len(grid.rows.positions))
        return 8 * len(columns.pixels) * (len(rows.pixels) + len(rows.positions))

    def render(
        self, job: Batch, double: bool, workspace: Workspace, images: Array, check_stop: Callable[[], None]
    ) -> Rendered:
        """Adds to `images`, float64 [candidate, rows, columns]."""
        grids, is_valid = self._grids.of(job)
        materials = self._materials
        if (grids[0].wavenumbers != self._grids.fixed[0].wavenumbers).any():
            materials = Materials(2 * math.pi / grids[0].wavenumbers, job.settings.beam.radiation)
        wavenumbers = job.full(grids[0].wavenumbers)
        samples = self._samples(job, wavenumbers, materials, double)
        is_valid = is_valid & samples.is_valid
        if not is_valid.any():
            return Rendered(is_valid, is_valid)
        sections = self._meshes.sections(samples.tabulated, len(samples.pieces))
        if sections.bytes(double) > workspace.batch_bytes:
            return self._in_halves(job, double, workspace, images, check_stop)
        meshes = sections.arguments(workspace, double, check_stop), bool(self._meshes)
        tables = DeviceSamples(samples, self._rough, job.under("layers"), wavenumbers, *meshes, double, workspace)
        fillings = tables.average(self._meshes.volumes(workspace)) if self._is_averaged else None
        for grid in grids:
            self._expose(tables, grid, workspace, images, check_stop, is_last=grid is grids[-1])
        if fillings is None:
            return Rendered(is_valid, is_valid & samples.is_left)
        fullest = workspace.backend.download(fillings).max(1)
        is_valid &= fullest <= _DOUBTFUL_FILLING[1]
        return Rendered(is_valid, is_valid & (samples.is_left | (fullest > _DOUBTFUL_FILLING[0])))

    def _in_halves(
        self, job: Batch, double: bool, workspace: Workspace, images: Array, check_stop: Callable[[], None]
    ) -> Rendered:
        """For a batch whose meshes' sections exceed the budget."""
        if job.count == 1:
            return Rendered(job.full(True), job.full(True))
        halves = [
            self.render(job.take(rows), double, workspace, images[rows[0] : rows[-1] + 1], check_stop)
            for rows in np.array_split(np.arange(job.count), 2)
        ]
        return Rendered(*np.hstack(halves))

    def _samples(self, job: Batch, wavenumbers: Floats, materials: Materials, double: bool) -> Samples:
        grids = self._grids
        reach = Reach(*(wavenumbers * each for each in (grids.max_in_plane, grids.max_upward, grids.max_along)))
        job = Batch(self._meshes.settings, job.columns, job.count)
        with np.errstate(all="ignore"):  # candidates that make no sample are computed too, and then dropped
            return samples_of(job, materials, wavenumbers, reach, self._max_in_plane, self._is_averaged, double)

    def _expose(
        self,
        tables: DeviceSamples,
        grid: Grid,
        workspace: Workspace,
        images: Array,
        check_stop: Callable[[], None],
        is_last: bool,
    ) -> None:
        """Adds one plane wave's counts, in blocks of rows that fit the budget."""
        backend = workspace.backend
        module = backend.module(programs.BATCHED_RAYS)
        count, pixel_rows, pixel_columns = images.shape
        rows, columns = len(grid.rows.positions), len(grid.columns.positions)
        level_bytes = tables.level_bytes
        ray_bytes = 8 * (2 * count + 3 * len(grid.geometries))
        row_bytes = level_bytes * ceil_div(columns, grid.run) + ray_bytes * (columns + PADDING)
        useful = _GPU_BLOCK_BYTES if backend.name == "gpu" else _CPU_BLOCK_BYTES + 2 * PADDING * level_bytes
        size = even_size(rows, max(1, (min(useful, workspace.working_bytes // 2) - PADDING * level_bytes) // row_bytes))
        is_direct = self._grids.has_one_ray_a_pixel
        sums = images.ravel() if is_direct else backend.empty([count * rows * pixel_columns + PADDING], np.float64)
        is_fixed = any(grid is fixed for fixed in self._grids.fixed)
        for first in range(0, rows, size):
            check_stop()
            block = range(first, min(first + size, rows))
            lit = self._rays(grid, is_fixed, block, workspace)
            if is_direct:
                tables.add_counts(grid, *lit, sums[first * columns :], rows * columns)
                continue
            counts = backend.zeros([count, len(block), columns], np.float64)
            tables.add_counts(grid, *lit, counts, len(block) * columns)
            module.launch(
                "sum_columns", count * len(block) * pixel_columns, counts=counts, rows=len(block), columns=columns,
                **_terms(grid.columns, workspace), stride=rows * pixel_columns, sums=sums[first * pixel_columns :],
            )  # fmt: skip
        if not is_direct:
            module.launch(
                "sum_rows", count * pixel_rows * ceil_div(pixel_columns, backend.lanes(np.float64)), sums=sums,
                rows=rows, columns=pixel_columns, **_terms(grid.rows, workspace), is_last=int(is_last), images=images,
                grain=512,
            )  # fmt: skip

    def _rays(self, grid: Grid, is_fixed: bool, block: range, workspace: Workspace) -> tuple[Array, Array]:
        """The rays of these rows, and the sines of their levels. Those of a fixed geometry are kept."""
        backend = workspace.backend
        module = backend.module(programs.BATCHED_RAYS)
        lanes = backend.lanes(np.float64)
        count, columns = len(grid.geometries), len(grid.columns.positions)

        def filled(kernel: str, name: str, shape: list[int], **arguments: int) -> Array:
            array = backend.empty([count, *shape], np.float64)
            module.launch(
                kernel, count * math.prod(shape[-2:]) // lanes, geometries=backend.upload(grid.geometries),
                stride=grid.geometries.shape[1], kind=self._kind, all_rows=len(grid.rows.positions), columns=columns,
                first_row=block.start, rows=len(block), **arguments, **{name: array}, grain=256,
            )  # fmt: skip
            return array

        def found(kernel: str, name: str, shape: list[int], **arguments: int) -> Array:
            if not is_fixed:
                return filled(kernel, name, shape, **arguments)
            return workspace.cache.get((grid.rows, block, name), lambda: filled(kernel, name, shape, **arguments))

        width, pitch = round_up(columns, PADDING), round_up(len(block) * ceil_div(columns, grid.run) + 1, PADDING)
        rays = found("trace", "rays", [3, len(block), width], width=width)
        return rays, found("find_levels", "sines", [pitch], run=grid.run, pitch=pitch)


def _terms(rule: AxisRule, workspace: Workspace) -> dict[str, Any]:
    packed = workspace.cache.get(rule, lambda: workspace.backend.upload(rule.packed()))
    return {"rule": packed, "pixels": len(rule.pixels), "term_count": len(rule.nodes)}
