"""The samples of a batch on the device, and the counts that they send along a block of rays."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch
from hpcsuite.workloads.scattering.gisaxs.batched.grids import Grid
from hpcsuite.workloads.scattering.gisaxs.batched.orders import Orders
from hpcsuite.workloads.scattering.gisaxs.batched.pieces import Samples
from hpcsuite.workloads.scattering.gisaxs.batched.roughness import RoughInterfaces
from hpcsuite.workloads.scattering.gisaxs.batched.variants import gauss_rules
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba.graded_waves import EDGE_BYTES, graded_waves
from hpcsuite.workloads.scattering.gisaxs.dwba.height_spectra import FIRST_LOG_Q, LOG_Q_STEP
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import SLOT_BYTES
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import Rays
from hpcsuite.workloads.scattering.workspace import Workspace

_INVERSE, _TABLE = 1, 2  # the sources of S in kernels/batched/sections.cu


class DeviceSamples:
    def __init__(
        self,
        samples: Samples,
        rough: RoughInterfaces,
        layers: Batch,
        wavenumbers: Floats,
        sections: dict[str, Array],
        has_meshes: bool,
        double: bool,
        workspace: Workspace,
    ) -> None:
        """`sections` are those of the meshes, from batched/meshes.py."""
        self._sections = sections
        self._has_meshes = has_meshes
        self._samples = samples
        self._rough = rough
        self._double = double
        self._real = np.float64 if double else np.float32
        self._workspace = workspace
        self._backend = workspace.backend
        upload = self._backend.upload
        layer_table, heights, counts = samples.stacks.tables()
        self._count, self._room = heights.shape
        self._layers = upload(layer_table)
        self._wavenumbers = upload(wavenumbers)
        self._stacks = {"heights": upload(heights), "counts": upload(counts), "room": self._room}
        self._pieces = {"pieces": upload(samples.pieces.astype(self._real, "C")), "layouts": upload(samples.layouts)}
        self._structures = {"starts": upload(samples.starts), "structures": len(samples.orders)}
        self._row_pieces = upload(samples.row_pieces)
        strengths = (wavenumbers**2 / (4 * math.pi)) ** 2  # from a contrast in n^2 to one in SLD, squared
        orders = (np.column_stack([each.densities * strengths, each.fields]) for each in samples.orders)
        self._orders = [upload(np.ascontiguousarray(each)) for each in orders]
        self.level_bytes = SLOT_BYTES * heights.size + 16 * len(samples.row_pieces)
        if rough:
            self._members, self._kinds = map(upload, rough.tables(layers, samples.stacks, layer_table[..., 2]))
            self._order_rows = len(self._kinds[0]) * len(rough.blocks) * programs.ORDERS_PER_BLOCK
            self.level_bytes += 8 * self._count * self._order_rows
        if rough.node_count:
            self._edges = rough.edges(samples.stacks)
            self._nodes = upload(self._edges.nodes)
            self.level_bytes += EDGE_BYTES * self._count * self._edges.per_stack

    def average(self, volumes: Array) -> Array:
        """Adds the particles to their slices. Gives the share of each that they fill, [candidate, layer]."""
        fillings = self._backend.zeros([self._count, self._room], np.float64)
        self._backend.module(programs.batched_profiles(self._double)).launch(
            "average_layers", fillings.size, **self._pieces, **self._stacks, **self._structures,
            volumes=volumes, layers=self._layers, fillings=fillings, grain=64,
        )  # fmt: skip
        return fillings

    def add_counts(self, grid: Grid, rays: Array, sines: Array, counts: Array, stride: int) -> None:
        """Adds to each candidate's counts along these rays. They lie `stride` apart."""
        backend = self._backend
        geometries, _, rows, width = rays.shape
        pitch = sines.shape[1]
        waves = backend.empty([self._count, self._room, 6, pitch], np.float64)
        backend.module(programs.batched_profiles(self._double)).launch(
            "find_waves", self._count * pitch // backend.lanes(np.float64), layers=self._layers,
            counts=self._stacks["counts"], room=self._room, wavenumbers=self._wavenumbers, sines=sines,
            stride=pitch * (geometries > 1), pitch=pitch, waves=waves, grain=64,
        )  # fmt: skip
        block = {
            "pitch": pitch, "rays": rays, "ray_stride": 3 * rows * width * (geometries > 1), "rows": rows,
            "width": width, "run": grid.run, "columns": len(grid.columns.positions), "counts": counts,
            "count_stride": stride,
        }  # fmt: skip
        if len(self._row_pieces):
            self._add_particles(waves, self._count * rows * width, block)
        if self._rough:
            self._add_roughness(waves, sines, self._count * rows * width, block)

    def _add_particles(self, waves: Array, ray_count: int, block: dict[str, Any]) -> None:
        backend = self._backend
        real, pitch = self._real, block["pitch"]
        rules = self._workspace.cache.get(("rules", real), lambda: backend.upload(gauss_rules().astype(real, "C")))
        profiles = backend.empty([len(self._row_pieces), 2, pitch], real)
        backend.module(programs.batched_profiles(self._double)).launch(
            "find_profiles", len(profiles) * pitch // backend.lanes(real), **self._pieces, **self._stacks,
            row_pieces=self._row_pieces, rules=rules, waves=waves, pitch=pitch, profiles=profiles, grain=256,
        )  # fmt: skip
        for number, (orders, fields) in enumerate(zip(self._samples.orders, self._orders, strict=True)):
            # `fields` stands in for a table that the kernel will not read.
            powders = self._powders(orders, block["rays"]) if orders.powders else fields
            backend.module(programs.batched_sections(orders.formula, self._double, self._has_meshes)).launch(
                "add_structure", ray_count // backend.lanes(real), **self._pieces, **self._structures, **block,
                structure=number, rules=rules, profiles=profiles, orders=fields, order_stride=fields.shape[1],
                approximation=int(orders.approximation), powders=powders,
                source=_TABLE if orders.powders else _INVERSE * (orders.formula == "hard_discs"),
                powder_stride=powders.shape[1] * (len(powders) > 1), **self._sections, grain=128,
            )  # fmt: skip

    def _powders(self, orders: Orders, rays: Array) -> Array:
        """S from each distinct order's own table in |Q|, [1 or candidate, ray]."""
        size = math.prod(rays.shape[2:])
        values = self._backend.empty([max(len(rays), len(orders.powders)), size], np.float64)
        for number in range(len(values)):
            own = Rays(size, size, q=rays[number % len(rays)], sines=None)
            orders.powders[number % len(orders.powders)].at(self._workspace, own, values[number])
        return values

    @cached_property
    def _steps(self) -> Array:
        """Of the mean profiles, once the particles are averaged in."""
        return self._edges.steps(self._backend, self._layers, self._stacks["heights"], self._stacks["counts"])

    def _graded(self, waves: Array, sines: Array) -> dict[str, Any]:
        """The kernel's arguments for the waves of the mean profiles, or arrays that stand in for them."""
        backend, rough = self._backend, self._rough
        if not rough.node_count:
            return {"values": waves, "edge_count": 0, "nodes": self._stacks["counts"], "weights": waves}
        return {
            "values": graded_waves(backend, self._steps, self._wavenumbers, sines, transmits=False),
            "edge_count": self._edges.per_stack,
            "nodes": self._nodes,
            "weights": self._workspace.cache.get((rough, "weights"), lambda: backend.upload(rough.weights)),
        }

    def _add_roughness(self, waves: Array, sines: Array, ray_count: int, block: dict[str, Any]) -> None:
        backend = self._backend
        module = backend.module(programs.batched_roughness(bool(self._rough.node_count)))
        rough, cache, pitch, lanes = self._rough, self._workspace.cache, block["pitch"], backend.lanes(np.float64)
        kind_count = self._kinds.shape[1]
        strengths = backend.empty([self._count, self._order_rows, pitch], np.float64)
        shared = {"kinds": self._kinds, "kind_count": kind_count, "block_count": len(rough.blocks)}
        module.launch(
            "sum_pairs", self._count * kind_count * pitch // lanes, **shared, members=self._members,
            member_count=len(rough), blocks=cache.get((rough, "blocks"), lambda: backend.upload(rough.blocks)),
            layers=self._layers, room=self._room, wavenumbers=self._wavenumbers, waves=waves, pitch=pitch,
            **self._graded(waves, sines), node_count=rough.node_count, strengths=strengths, grain=32,
        )  # fmt: skip
        module.launch(
            "add_roughness", ray_count // lanes, **shared, **block, strengths=strengths,
            spectra=cache.get((rough, "spectra"), lambda: backend.upload(rough.spectra)),
            spectrum_columns=rough.spectra.shape[2], first_log_q=FIRST_LOG_Q, log_q_step=LOG_Q_STEP, grain=128,
        )  # fmt: skip
