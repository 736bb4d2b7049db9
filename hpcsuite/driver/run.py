"""A whole run: prepare, plan or resume, compute the stages, publish."""

import contextlib
import time
from concurrent.futures import wait
from pathlib import Path

from hpcsuite.driver.background import in_background
from hpcsuite.driver.coordinator import Coordinator
from hpcsuite.driver.destination import Destination
from hpcsuite.driver.journal import Entry, Receipt
from hpcsuite.driver.link import Link, RemoteLink, RemoteStore, RootLink
from hpcsuite.driver.preparation import Preparation, Request, prepare
from hpcsuite.driver.progress import Reporter
from hpcsuite.driver.provenance import provenance, rank_record
from hpcsuite.driver.team import Team
from hpcsuite.driver.worker import Worker
from hpcsuite.result.contents import Annex
from hpcsuite.workloads.contract import PIECES_IN_FLIGHT, Stage, piece_bytes


def run_job(team: Team, request: Request, destination: Destination, reporter: Reporter) -> Path | Annex:
    """Collective. Every rank gets the result's path, or with no file its contents."""
    start = time.perf_counter()
    if team.rank != 0:
        reporter = Reporter()
    with contextlib.closing(destination):
        prepared = prepare(team, request, reporter, destination.claim)
        workload = prepared.workload
        reporter.say(f"back end: {prepared.describe(team.size)}")
        plan = destination.open(team, workload, prepared.budget, reporter)
        for topic, text in workload.describe(plan).items():
            reporter.say(f"{topic}: {text}")
        stages = workload.stages(plan)
        units, resumed = sum(stage.units for stage in stages), len(destination.finished)
        if resumed:
            reporter.say(f"resuming: {resumed:,} of {units:,} units are already done")
        piece = min(piece_bytes(prepared.budget), max(array.size_in_bytes for array in workload.arrays(plan).values()))
        with prepared.tally.timing("setup"):
            team.together(lambda: prepared.backend.warm_up(workload.programs(plan), piece, PIECES_IN_FLIGHT))

        for number, stage in enumerate(stages):
            _run_stage(team, prepared, destination, reporter, number, stage)
        records = team.gather(rank_record(prepared))
        prepared.backend.free_memory()

        def publish() -> Path | Annex:
            seconds = time.perf_counter() - start
            run = provenance(team, prepared, records, units_planned=units, units_resumed=resumed, wall_seconds=seconds)
            return destination.publish(workload.annex(plan) | run)

        return team.on_root(publish)


def _run_stage(
    team: Team, prepared: Preparation, destination: Destination, reporter: Reporter, number: int, stage: Stage
) -> None:
    def record(unit: int, receipts: list[Receipt]) -> None:
        destination.record(Entry(number, unit, receipts))

    finished = [unit for in_stage, unit in destination.finished if in_stage == number]
    progress = reporter.progress(stage.name, stage.noun, stage.total, sum(map(stage.amount, finished)))
    link: Link = RemoteLink(team)
    if team.rank == 0:
        assert destination.store is not None
        link = RootLink(team, Coordinator(stage, finished, team.size, destination.store, record, progress))
    store = destination.store or RemoteStore(link)
    worker = Worker(
        stage, team.rank, prepared.backend, prepared.budget, store, link, prepared.tally, destination.checkpointed
    )
    work = in_background(worker.run)
    with contextlib.closing(progress):
        try:
            link.serve(work)
        except KeyboardInterrupt:
            worker.cancelled.set()
            if team.size == 1:
                wait([work])  # it must not write to files that are being closed
            raise

    def outcome() -> None:
        if link.error:
            raise link.error
        work.result()

    team.together(outcome)
