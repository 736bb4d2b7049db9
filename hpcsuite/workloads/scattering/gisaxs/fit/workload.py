"""A gisaxs job with a `fit`, as the driver sees it. It ends as an ordinary simulation of the fitted job."""

import math
from dataclasses import replace
from typing import Any

from hpcsuite.backend import Program
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.workload import DoneUnits, ResourceEstimate, Resources, Stages, Workload
from hpcsuite.job import Job, SettingError
from hpcsuite.messages import counted
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.fit.optimizers import check_grid, grid_shape, population_size
from hpcsuite.workloads.scattering.gisaxs.fit.settings import FitSettings, GridScan, Local
from hpcsuite.workloads.scattering.gisaxs.migration import migrated_settings
from hpcsuite.workloads.scattering.gisaxs.plan import FitPlan, fit_plan

_BYTES_PER_PIXEL, _RESULT_BYTES_PER_PIXEL = 1000, 37
_RESULT_BYTES_PER_POINT = 48


class GisaxsFit(Workload[FitSettings, FitPlan]):
    name = "gisaxs"
    settings_type = FitSettings
    plan_type = FitPlan
    late_modules = ("hpcsuite.workloads.scattering.gisaxs.fit.course",)

    def migrated_settings(self, saved: dict[str, Any]) -> dict[str, Any] | None:
        """Release 0.1.0 saved the cost poisson whether the job gave it or not."""
        if "fit" in saved and saved["fit"]["cost"] == "poisson" and self.settings.fit.cost is None:
            saved = saved | {"fit": saved["fit"] | {"cost": None}}
        return migrated_settings(saved)

    def kept_stages(self, plan: FitPlan, done: DoneUnits) -> int:
        """That release had other rules. Its grid or its first generation holds, on the same pixels."""
        if self.settings.fit.series or not self.problem.is_read_plainly():
            return 0
        if not isinstance(self.settings.fit.search, GridScan | Local):
            return 2
        chunks = ((stage, chunk) for stage, units in done.items() for chunks in units.values() for chunk in chunks)
        return min(
            (stage for stage, chunk in chunks if isinstance(chunk.facts, dict)), default=max(done, default=0) + 1
        )

    def read_inputs(self, job: Job) -> list[str]:
        from hpcsuite.workloads.scattering.gisaxs.fit.course import simulation_of
        from hpcsuite.workloads.scattering.gisaxs.fit.objective import Problem

        try:
            self.problem = Problem(self.settings)
            check_grid(self.settings.fit.search, len(self.problem.parameters))
        except SettingError as error:
            raise job.error(error.key, error.cause) from None
        start = self.problem.ideal(self.problem.parameters.start, 0)
        plain, warnings = simulation_of(start, job)
        precise, _ = simulation_of(replace(start, precision="double"), job)
        self._programs = [*plain.output.programs(), *precise.output.programs(), *self.problem.batched_programs]
        self._programs += programs.costs(), programs.costs(start.precision == "double")
        self._programs += [programs.CURVES] if self.problem.curves else []
        self._topics = plain.describe(plain.plan(Resources(on_gpu=False)))
        return [*warnings, *(str(job.error(warning.key, warning.cause)) for warning in self.problem.warnings)]

    def plan(self, resources: Resources) -> FitPlan:
        return fit_plan(self.problem.work, self.problem.is_batched, resources)

    def describe(self, plan: FitPlan) -> dict[str, str]:
        fit = self.settings.fit
        counts = {"image": self.problem.image_count, "curve": len(self.problem.curves)}
        data = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        data = f"each of {len(self.problem):,} frames" if fit.series else data
        parameters = counted(len(self.problem.parameters), "parameter")
        return self._topics | {"fit": f"{parameters} to {data}, by {fit.search.type}"}

    def estimate(self, plan: FitPlan) -> ResourceEstimate:
        method = self.settings.fit.search
        count = len(self.problem.parameters)
        if isinstance(method, Local):
            units = "a local refinement"
        elif isinstance(method, GridScan):
            units = f"{math.prod(grid_shape(method, count)):,} models, then local refinements"
        else:
            units = f"generations of {population_size(method, count):,} models"
            units += f", at most {method.attempts * method.generations:,}, then local refinements"
        if sampling := self.settings.fit.sampling:
            units += f", and the posterior from at most {sampling.max_models:,} models"
        pixels = math.prod(self.problem.shape)
        points = [len(curve.points.q) for curve in self.problem.curves]
        result_bytes = _RESULT_BYTES_PER_PIXEL * pixels * len(self.problem.shown_images)
        result_bytes += _RESULT_BYTES_PER_POINT * sum(points)
        return ResourceEstimate(units, _BYTES_PER_PIXEL * max([pixels, *points]), result_bytes)

    def preload(self, plan: FitPlan) -> list[Program | str]:
        return [*self._programs, "numpy.ma"]  # which np.unique and np.median would load in the first stage

    def stages(self, plan: FitPlan, chunk_index: ChunkIndex) -> Stages:
        from hpcsuite.workloads.scattering.gisaxs.fit.course import stages_of

        return stages_of(self.problem, plan, chunk_index)
