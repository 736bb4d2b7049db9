"""All the stages of a fit: the search, the residuals, and an ordinary simulation of the fitted job."""

import math
from dataclasses import replace

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.tables import derived_array_stage
from hpcsuite.framework.workload import Resources, Stages
from hpcsuite.job import Job, load_job, to_plain
from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.scattering.gisaxs.fit.curve_results import curve_metadata, curve_stage
from hpcsuite.workloads.scattering.gisaxs.fit.evaluator import COST
from hpcsuite.workloads.scattering.gisaxs.fit.objective import Problem
from hpcsuite.workloads.scattering.gisaxs.fit.posterior import report
from hpcsuite.workloads.scattering.gisaxs.fit.solution import metadata_of, summary_of, warnings_of
from hpcsuite.workloads.scattering.gisaxs.fit.stages import FitStages
from hpcsuite.workloads.scattering.gisaxs.plan import FitPlan
from hpcsuite.workloads.scattering.gisaxs.settings import Settings
from hpcsuite.workloads.scattering.gisaxs.simulation import GisaxsSimulation


def stages_of(problem: Problem, plan: FitPlan, chunk_index: ChunkIndex) -> Stages:
    stages = FitStages(problem, plan, chunk_index)
    try:
        solutions = yield from stages.solutions()
        shown = solutions[problem.shown]
        if not math.isfinite(shown.cost):
            label = problem.label(problem.shown)
            raise InputError(f"{label}: no values that were tried give a finite cost; check the parameters' ranges")
        warnings = [
            *report.warnings_of(problem, stages.posteriors),
            *warnings_of(problem, solutions, stages.errors),
        ]
        facts = summary_of(problem, solutions) | report.summary_of(problem, stages.posteriors)
        writing = [stages.residuals(shown)] if problem.image_count else []
        writing += [curve_stage(problem, solutions)] if problem.curves else []
        yield replace(writing[0], facts=facts, warnings=warnings)
        yield from writing[1:]
    finally:
        stages.close()
    fitted = problem.fitted(shown.values, problem.shown, *shown.outcomes[0, :COST].tolist())
    best, _ = simulation_of(fitted)
    best_plan = best.plan(Resources(on_gpu=True))
    yield replace(best.stage(best_plan), arrays=best.arrays(best_plan), shows_progress=False)
    yield replace(derived_array_stage(best.derived_arrays()), shows_progress=False)
    curves = curve_metadata(problem) if problem.curves else Metadata()
    sampled = report.metadata_of(problem, stages.posteriors)
    return lambda: best.metadata() | curves | sampled | metadata_of(problem, solutions, fitted, warnings)


def simulation_of(settings: Settings, job: Job | None = None) -> tuple[GisaxsSimulation, list[str]]:
    """The simulation of these settings, and its warnings, which point into `job`."""
    plain_job = load_job(to_plain(settings))
    simulation = GisaxsSimulation(plain_job)
    return simulation, simulation.read_inputs(job or plain_job)
