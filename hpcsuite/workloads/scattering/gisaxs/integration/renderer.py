"""Computes boxes of a model's images on one device, within its budget."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.errors import InputError
from hpcsuite.framework.tiling import Box, Tiling, ceil_div, even_size, shape_of, shrink_to_fit
from hpcsuite.messages import format_bytes
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba.model import Model
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import SLOT_BYTES, BlockState
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Frame
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import PADDING, Rays
from hpcsuite.workloads.scattering.gisaxs.integration.exposure import Exposure
from hpcsuite.workloads.scattering.gisaxs.integration.pixel_rules import AxisRule
from hpcsuite.workloads.scattering.gisaxs.integration.sampler import Sampler
from hpcsuite.workloads.scattering.gisaxs.integration.specular_spot import specular_spot
from hpcsuite.workloads.scattering.workspace import Workspace

Illumination: TypeAlias = tuple[Rays, Array, Array]

_RAY_BYTES = 8 * (5 + 1 + 1 + 7 + 1)  # the ray, the total, S, the means over variants, and the sums over columns
_GPU_PIXELS, _GPU_AMPLITUDE_BYTES = 1 << 20, 1 << 27  # a block that keeps a GPU busy
_THREAD_PIXELS, _THREAD_AMPLITUDE_BYTES = 1 << 13, 1 << 20  # these stay in a core's cache
_MAX_BLOCK_COST = {"gpu": 2e13, "cpu": 5e10}  # a second or so, for a GPU or a thread, so that a run can stop
_KEPT_PARTS = 16


def ray_bytes(model: Model) -> int:
    """The device memory for one ray, with the amplitude of one variant."""
    of_particles = max((section.ray_bytes for section in model.particles), default=0)
    of_roughness = model.roughness.profile.ray_bytes if model.roughness.profile else 0
    return _RAY_BYTES + SLOT_BYTES * model.optics.slot_count + 16 + of_particles + of_roughness


class Renderer:
    def __init__(
        self,
        sampler: Sampler,
        workspace: Workspace,
        check_stop: Callable[[], None],
        last: dict[Any, Illumination] | None,
    ) -> None:
        """`last` keeps the latest block's illumination, for the renderer of a model that differs in its particles."""
        model = self._model = sampler.model
        self._sampler = sampler
        self._workspace = workspace
        self._check_stop = check_stop
        self._last = last
        self._part = lru_cache(_KEPT_PARTS)(AxisRule.part)
        backend = workspace.backend
        capacity = workspace.working_bytes
        max_rays = capacity // 2 // ray_bytes(model) - PADDING
        halo_bytes = self._box_bytes((1, 1))
        if max_rays < 1 or halo_bytes > capacity // 2:
            cause = "the detector's resolution" if max_rays > 0 else f"the waves in {model.optics.slot_count:,} layers"
            needed = format_bytes(8 * max(halo_bytes, (PADDING + 1) * ray_bytes(model)) + 8)
            raise InputError(f"a rank needs a budget of {needed} for {cause}; give a larger --memory")
        on_gpu = backend.name == "gpu"
        in_time = max(backend.items_to_fill, int(_MAX_BLOCK_COST[backend.name] * backend.threads / model.cost))
        self._block_pixels = min(max_rays, in_time, _GPU_PIXELS if on_gpu else _THREAD_PIXELS * backend.threads)
        useful = _GPU_AMPLITUDE_BYTES if on_gpu else _THREAD_AMPLITUDE_BYTES * backend.threads
        self._amplitude_bytes = min(capacity // 4, useful)

    def boxes(self, tile: Box, itemsize: int) -> Iterator[Box]:
        """Divides a tile into boxes that are small enough for `image`."""
        largest = _row_blocks(shape_of(tile), self._workspace.tile_bytes // itemsize)
        return iter(Tiling(tile, shrink_to_fit(largest, self._box_bytes, self._workspace.working_bytes // 2)))

    def image(self, number: int, box: Box) -> Array:
        """A box of the frame with that number, as the detector records it."""
        model = self._model
        frame = model.scan[number]
        rows, columns = (range(s.start - edge, s.stop + edge) for s, edge in zip(box, model.response.halo, strict=True))
        ideal = self._workspace.backend.zeros([len(rows), len(columns)], np.float64)
        for exposure in self._sampler.exposures(frame, (rows, columns)):
            nodes = exposure.rows.nodes_of(rows), exposure.columns.nodes_of(columns)
            for block in Tiling(nodes, _row_blocks(shape_of(nodes), self._block_pixels)):
                self._check_stop()
                parts = self._part(exposure.rows, rows, block[0]), self._part(exposure.columns, columns, block[1])
                if all(part.pixels for part in parts):
                    start = flat_offset((parts[0].pixels, parts[1].pixels), (rows, columns))
                    self._add(frame, exposure, parts, len(columns), ideal.ravel()[start:])
        if model.pixels.detector.integrate:
            module = self._workspace.backend.module(programs.RAYS)
            module.launch("drop_negatives", ideal.size, image=ideal, grain=1 << 16)
        if model.pixels.detector.specular_spot and model.optics.reflects:
            self._add_specular_spot(frame, (rows, columns), ideal)
        return model.response.apply(self._workspace, ideal, number, (box[0].start, box[1].start))

    def _add(
        self, frame: Frame, exposure: Exposure, rules: tuple[AxisRule, AxisRule], stride: int, image: Array
    ) -> None:
        model = self._model
        workspace = self._workspace
        rows, columns = rules
        rays, factors, waves = self._illumination(frame, exposure, (rows.positions, columns.positions))
        material_slds, slot_slds = exposure.optics.slds(workspace, frame.wavelength_index, exposure.beamlet.wavelength)
        total = workspace.backend.zeros([rays.pitch], np.float64)
        solve = partial(exposure.optics.waves, workspace, frame.wavelength_index, exposure.beamlet.wavelength)
        waves_with = partial(solve, rays.sines)
        state = BlockState(workspace, model.double, rays, waves, waves_with, material_slds, self._check_stop)
        batch_size = max(1, self._amplitude_bytes // (rays.pitch * (16 if model.double else 8)))
        for section in model.particles:
            section.add(state, batch_size, total)
        light = exposure.optics, frame.wavelength_index, exposure.beamlet.wavelength
        graded = model.roughness.profile.waves(workspace, *light, rays.sines) if model.roughness.profile else None
        model.roughness.add(workspace, rays, waves, graded, slot_slds, total)

        backend = workspace.backend
        module = backend.module(programs.RAYS)
        counts = {"total": total, "factors": factors, "columns": len(columns.positions)}
        if not model.pixels.detector.integrate:
            module.launch("deposit", rays.count, **counts, stride=stride, image=image, grain=1 << 14)
            return
        size = len(rows.positions) * len(columns.pixels)
        sums = backend.zeros([size + PADDING], np.float64)
        module.launch("sum_columns", size, **counts, **self._terms(columns), sums=sums, grain=1 << 11)
        module.launch(
            "sum_rows", len(rows.pixels) * ceil_div(len(columns.pixels), backend.lanes(np.float64)), sums=sums,
            columns=len(columns.pixels), **self._terms(rows), stride=stride, image=image, grain=1 << 9,
        )  # fmt: skip

    def _add_specular_spot(self, frame: Frame, box: Box, ideal: Array) -> None:
        if found := specular_spot(self._model, frame, box):
            covered, counts = found
            backend = self._workspace.backend
            backend.module(programs.RAYS).launch(
                "deposit", counts.size, total=backend.upload(counts), factors=backend.upload(np.ones_like(counts)),
                columns=counts.shape[1], stride=len(box[1]), image=ideal.ravel()[flat_offset(covered, box) :],
            )  # fmt: skip

    def _terms(self, rule: AxisRule) -> dict[str, Any]:
        packed = self._workspace.cache.get(rule, lambda: self._workspace.backend.upload(rule.packed()))
        return {"rule": packed, "pixels": len(rule.pixels), "term_count": len(rule.nodes)}

    def _illumination(self, frame: Frame, exposure: Exposure, positions: tuple[Floats, Floats]) -> Illumination:
        """A block's rays, their factors from a cross-section to counts, and their waves."""
        pixels = self._model.pixels
        beamlet, optics, *_ = exposure

        def compute() -> Illumination:
            rays, factors = pixels.trace(self._workspace.backend, positions, frame, beamlet, optics.transmits)
            return rays, factors, optics.waves(self._workspace, frame.wavelength_index, beamlet.wavelength, rays.sines)

        if self._last is None:
            return compute()
        beam = frame, beamlet.wavelength, beamlet.photons, beamlet.direction.tobytes(), beamlet.polarization
        grid = pixels.detector, positions[0].tobytes(), positions[1].tobytes()
        key = grid, beam, optics.transmits, optics.layer_table(frame.wavelength_index).tobytes(), optics.combs
        if key not in self._last:
            self._last.clear()
            self._last[key] = compute()
        return self._last[key]

    def _box_bytes(self, shape: tuple[int, ...]) -> int:
        """A box has two float64 images with their halo."""
        return 16 * math.prod(side + 2 * edge for side, edge in zip(shape, self._model.response.halo, strict=True))


def flat_offset(inner: Box, outer: Box) -> int:
    """Where a box begins in the flattened image of one that holds it."""
    return (inner[0].start - outer[0].start) * len(outer[1]) + inner[1].start - outer[1].start


def _row_blocks(shape: tuple[int, ...], pixels: int) -> tuple[int, int]:
    """The shape of boxes with at most so many pixels: whole rows if they fit, and all of about one size."""
    rows, columns = shape
    return even_size(rows, max(1, pixels // columns)), even_size(columns, min(columns, pixels))
