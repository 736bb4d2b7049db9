"""The formfactor workload, as the driver sees it."""

import math
from typing import Any

import numpy as np

from hpcsuite.backend import Program
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.stage import TILES_IN_FLIGHT
from hpcsuite.framework.workload import ResourceEstimate, Resources, Stages, Workload
from hpcsuite.job import Job
from hpcsuite.messages import sides_of
from hpcsuite.result.contents import ArraySpec, DerivedArray, Metadata
from hpcsuite.workloads.scattering.formfactor import programs
from hpcsuite.workloads.scattering.formfactor.plan import TOLERANCE, Plan, make_plan
from hpcsuite.workloads.scattering.formfactor.regions import DIRECT_BYTES_PER_POINT
from hpcsuite.workloads.scattering.formfactor.settings import Settings
from hpcsuite.workloads.scattering.formfactor.stages import RESULT, GridStages, nodes_name
from hpcsuite.workloads.scattering.ranges import derived_axes, max_modulus, stored_axes
from hpcsuite.workloads.scattering.shapes import settings as shapes
from hpcsuite.workloads.scattering.shapes.amplitudes import amplitude_methods
from hpcsuite.workloads.scattering.shapes.bodies import AnalyticBody, Polyhedron, make_body

_MAX_PHASE = 1e11  # double precision still holds such a phase to 1e-5
_MAX_STACK_PHASE = 1e6  # the cost of a sum over sections grows with it
_MAX_CENTROID_PHASE = 2  # across a triangle; beyond it, the centroid rule gets a warning


class FormFactor(Workload[Settings, Plan]):
    name = "formfactor"
    settings_type = Settings
    plan_type = Plan

    def migrated_settings(self, saved: dict[str, Any]) -> dict[str, Any] | None:
        """A mesh that needs a repair may be another solid than in 0.1.0, which counted overlaps twice."""
        return None if self._is_repaired else saved

    def read_inputs(self, job: Job) -> list[str]:
        settings = self.settings
        self._axes = settings.q.axes()
        self._named_axes = {f"{self.name}/q{name}": axis for name, axis in zip("xyz", self._axes, strict=True)}
        self._shape = tuple(map(len, self._axes))
        self._double = settings.precision == "double"
        self._dtype = "complex128" if self._double else "complex64"
        self._body, warnings = make_body(settings.shape, settings.rotations, settings.shift, settings.rule == "exact")
        self._is_repaired = bool(warnings)
        max_q = max_modulus(self._axes)
        distance = self._body.radius + float(np.linalg.norm(self._body.centre))
        limit = _MAX_PHASE
        if isinstance(self._body, AnalyticBody) and max_q * self._body.stack_radius > _MAX_STACK_PHASE:
            distance = self._body.stack_radius
            limit = _MAX_STACK_PHASE
        if max_q * distance > limit:
            found = f"reaches {max_q:.3g} 1/nm and the shape {distance:.3g} nm"
            raise job.error("q", f"{found}; their product may be {limit:.0e} at most")
        self._methods = amplitude_methods(self._body, self._double, max_q)
        if settings.rule == "centroid" and not isinstance(settings.shape, shapes.Mesh):
            warnings.append(f"rule: centroid applies to meshes; the {settings.shape.type} is computed exactly")
        elif isinstance(self._body, Polyhedron) and not self._body.exact:
            edge = math.sqrt(self._body.area / self._body.clusters.triangle_count * 4 / math.sqrt(3))  # if equilateral
            if max_q * edge > _MAX_CENTROID_PHASE:
                warnings.append(
                    f"rule: centroid is far from the exact F beyond q = {_MAX_CENTROID_PHASE / edge:.2g} 1/nm, "
                    f"since the triangles are about {edge:.2g} nm across"
                )
        return warnings

    def plan(self, resources: Resources) -> Plan:
        cores = 0 if resources.on_gpu else resources.cores
        _, direct = self._methods[0]
        return make_plan(self._body, self._axes, direct.cost, self.settings.method, self.settings.precision, cores)

    def describe(self, plan: Plan) -> dict[str, str]:
        body = self._body
        shape = self.settings.shape
        details = ""
        if isinstance(shape, shapes.Mesh) and isinstance(body, Polyhedron):
            details = f" of {body.clusters.triangle_count:,} triangles, {self.settings.rule} rule"
        method = plan.method
        if plan.levels:
            method += f" from {sides_of(plan.levels[0].nodes)} nodes"
        if len(plan.levels) > 1:
            method += f", and {sum(math.prod(level.nodes) for level in plan.levels[1:]):,} more around q = 0"
        return {
            "shape": f"{shape.type}{details}, volume {body.volume:.6g} nm^3",
            "grid": f"{sides_of(self._shape)} points, {self.settings.precision} precision",
            "method": method,
        }

    def estimate(self, plan: Plan) -> ResourceEstimate:
        itemsize = np.dtype(self._dtype).itemsize
        mesh = int(1.5 * self._body.clusters.fields.nbytes) if isinstance(self._body, Polyhedron) else 0
        nodes = sum(2 * itemsize * math.prod(level.nodes) for level in plan.levels)
        direct_tiles = [level.tile for level in plan.levels] or [plan.tile]
        working = DIRECT_BYTES_PER_POINT * max(map(math.prod, direct_tiles))
        return ResourceEstimate(
            units=", then ".join(f"{stage.name}: {stage.units:,}" for stage in self.stages(plan, ChunkIndex())),
            memory=mesh + nodes + working + (TILES_IN_FLIGHT + 1) * itemsize * math.prod(plan.tile),
            output=itemsize * math.prod(self._shape) + 8 * sum(self._shape),
        )

    def arrays(self, plan: Plan) -> dict[str, ArraySpec]:
        arrays = {RESULT: ArraySpec(self._shape, self._dtype)}
        for number, level in enumerate(plan.levels):
            arrays[nodes_name(number)] = ArraySpec(level.nodes, self._dtype, scratch=True)
        return arrays

    def derived_arrays(self) -> dict[str, DerivedArray]:
        return derived_axes(self._named_axes)

    def preload(self, plan: Plan) -> list[Program]:
        needed = [program for _, method in self._methods for program in method.programs()]
        needed.append(programs.grid(self._double))
        if plan.levels:
            needed.append(programs.interpolation(self._double))
        return needed

    def stages(self, plan: Plan, chunk_index: ChunkIndex) -> Stages:
        stages = GridStages(self._body, self._methods, self._axes, self._double, plan)
        if plan.levels:
            yield stages.coarse()
        yield stages.fine()

        facts = {"method": plan.method, "rule": "exact", "volume": self._body.volume}
        if isinstance(self.settings.shape, shapes.Mesh) and isinstance(self._body, Polyhedron):
            facts |= {"rule": self.settings.rule, "triangles": self._body.clusters.triangle_count}
        if plan.levels:
            facts["nodes"] = np.array([level.nodes for level in plan.levels])
            facts["tolerance"] = TOLERANCE[self.settings.precision]
        units = {RESULT: {"units": "nm^3"}} | {name: {"units": "1/nm"} for name in self._named_axes}
        return Metadata(stored_axes(self._named_axes), {self.name: facts, **units})


create = FormFactor
