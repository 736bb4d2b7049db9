"""A whole run: prepare, plan or resume, compute the stages, publish."""

import contextlib
import importlib
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import Any, NamedTuple, cast

from hpcsuite.backend import Program, machine
from hpcsuite.driver.background import in_background
from hpcsuite.driver.checkpoint.journal import CompletedUnits, UnitRecord
from hpcsuite.driver.checkpoint.store import FileStore
from hpcsuite.driver.mpi.communicator import Communicator
from hpcsuite.driver.mpi.index_broadcast import broadcast_index
from hpcsuite.driver.output.destination import Destination
from hpcsuite.driver.output.placement import HeldText, TextOffsets
from hpcsuite.driver.preparation import Preparation, Request, prepare
from hpcsuite.driver.progress import Reporter
from hpcsuite.driver.provenance import BusyTime, RankReport, StageTimings, provenance, step_attributes
from hpcsuite.driver.resources import release_device
from hpcsuite.driver.scheduler import RemoteStore, RpcChannel, RpcClient, RpcServer, Scheduler
from hpcsuite.driver.worker import RankContext, Worker, poll_seconds
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.stage import TILES_IN_FLIGHT, Stage, held_text_bytes, tile_bytes
from hpcsuite.framework.tables import derived_array_stage
from hpcsuite.framework.workload import AnyWorkload, DerivesArrays, Preloads
from hpcsuite.result.contents import Metadata

_USUAL_CHUNK_BYTES = 4 << 20  # sizes the transfer buffers of a workload that has no arrays
_HOST_MEMORY_PER_HELD_TEXT = 8  # a GPU's budget says nothing of its node's memory
_MEMORY_PER_STASHED_BYTE = 4


class Outcome(NamedTuple):
    result: Path | Metadata
    """The result's file or, if it has none, its contents."""
    incomplete: str | None
    """Why it covers only a part of its input, if it does."""


def run_job(
    comm: Communicator, request: Request, destination: Destination, reporter: Reporter, launched: float | None = None
) -> Outcome:
    """Collective. The start-up time counts from `launched`, if that is given."""
    start = time.perf_counter()
    if comm.rank != 0:
        reporter = Reporter()
    with contextlib.closing(destination), contextlib.ExitStack() as cleanup:
        # Check the job, read the inputs, and plan or resume (see checkpoint/resume.py).
        prepared = prepare(comm, request, reporter, destination.claim)
        workload = prepared.workload
        timer = prepared.activity_timer
        reporter.say(f"back end: {prepared.describe(comm.size)}")
        planning_start = time.perf_counter()
        plan = destination.open(comm, workload, prepared.plan, reporter)
        if comm.size == 1 and isinstance(destination.store, FileStore):
            destination.store.max_held_bytes = _max_stashed_in_memory(prepared)
        planning = comm.broadcast(timer.seconds["read"] + time.perf_counter() - planning_start)
        reporter.say_topics(workload.describe(plan) | destination.paths.text_attribute())
        if saved := len(destination.completed.records()):
            reporter.say(f"resuming: {saved:,} unit{'s are' if saved > 1 else ' is'} already done")
        with timer.timing("setup"):
            comm.collective(lambda: _preload(prepared, plan))
        startup = time.perf_counter() - (launched or start) - planning

        # Compute the stages, each planned from the chunks of those before it.
        chunk_index = ChunkIndex()
        timings = StageTimings(planning, is_root=comm.rank == 0)
        stages = cleanup.enter_context(contextlib.closing(_all_stages(workload, plan, chunk_index, destination)))
        number = units = 0
        while isinstance(stage := comm.collective(lambda: _next_stage(stages)), Stage):
            reporter.say_topics(stage.facts)
            for warning in stage.warnings:
                reporter.warning(warning)
            if stage.arrays:
                destination.add_arrays(comm, stage.arrays)
            # Chunks that every run makes anew must not void the saved units of later stages.
            completed = destination.completed if stage.checkpointed else CompletedUnits()
            busy = _run_stage(comm, prepared, destination, reporter, number, stage, completed)
            chunk_index.add(stage.name, comm.broadcast(completed.chunk_refs(number)))
            if stage.shares:
                stage.shares.index = broadcast_index(comm, stage.shares.index, cleanup)
            timings.end_stage(stage.name, stage.units, busy, completed.output_count(number))
            units += stage.units
            number += 1
        make_metadata = stage

        # Join the text output, and publish the result with a record of the run.
        comm.collective(destination.check_inputs)
        writing_before = timer.seconds["write"]
        if destination.write_text_output(comm, timer):
            timings.end_stage("joining", comm.size, BusyTime(timer.seconds["write"] - writing_before))
        reports = comm.gather(RankReport.of(prepared, timings))
        release_device(prepared.device)

        def publish() -> Outcome:
            run = provenance(
                prepared,
                comm.library,
                reports,
                units_planned=units,
                units_resumed=units - sum(report.columns["units_computed"] for report in reports),
                wall_seconds=time.perf_counter() - start,
                startup_seconds=startup,
                inputs=destination.inputs_record(),
            )
            attributes = step_attributes(prepared, reports) | destination.paths.text_attribute()
            metadata = make_metadata() | Metadata(attributes={workload.name: attributes} if attributes else {}) | run
            return Outcome(destination.publish(metadata), metadata.attributes[""].get("incomplete"))

        return comm.on_root(publish)


def _max_stashed_in_memory(prepared: Preparation) -> int:
    """A GPU takes text faster than a file can pass it on. On a CPU the budget is the host's, and has other uses."""
    on_gpu = prepared.device.backend.name == "gpu"
    return prepared.host_budget // _MEMORY_PER_STASHED_BYTE if on_gpu else 0


def _preload(prepared: Preparation, plan: Any) -> None:
    workload = prepared.workload
    wanted = workload.preload(plan) if isinstance(workload, Preloads) else ()
    largest = max((array.size_in_bytes for array in workload.arrays(plan).values()), default=_USUAL_CHUNK_BYTES)
    programs = [program for program in wanted if isinstance(program, Program)]
    prepared.device.backend.warm_up(programs, min(tile_bytes(prepared.budget), largest), TILES_IN_FLIGHT)
    for module in wanted:
        if isinstance(module, str):
            importlib.import_module(module)


def _all_stages(
    workload: AnyWorkload, plan: Any, chunk_index: ChunkIndex, destination: Destination
) -> Generator[Stage, None, Callable[[], Metadata]]:
    """Adds a stage that writes the workload's derived arrays. A result in memory computes those on demand instead."""
    returned = yield from workload.stages(plan, chunk_index)
    derived = workload.derived_arrays() if isinstance(workload, DerivesArrays) else {}
    if derived and destination.checkpointed:
        yield derived_array_stage(derived)
        derived = {}
    return lambda: (returned() if callable(returned) else returned) | Metadata(derived)


def _next_stage(stages: Generator[Stage, None, Callable[[], Metadata]]) -> Stage | Callable[[], Metadata]:
    try:
        return next(stages)
    except StopIteration as end:
        return cast(Callable[[], Metadata], end.value)


def _held_text(
    comm: Communicator, prepared: Preparation, destination: Destination, channel: RpcChannel
) -> HeldText | None:
    if not destination.shared_text:
        return None
    assert isinstance(destination.store, FileStore)
    host_share = machine.usable_memory() // (_HOST_MEMORY_PER_HELD_TEXT * comm.node_size)
    return HeldText(
        destination.store,
        destination.shared_text,
        limit=min(held_text_bytes(prepared.budget), host_share),
        poll_seconds=poll_seconds(comm.size),
        timer=prepared.activity_timer,
        exchange=lambda sizes: channel.call(Scheduler.place_text, comm.rank, sizes)(),
    )


def _run_stage(
    comm: Communicator, prepared: Preparation, destination: Destination, reporter: Reporter, number: int, stage: Stage,
    completed: CompletedUnits,
) -> BusyTime:  # fmt: skip
    """Collective. Every rank computes units on a thread, while its main thread serves the channel to the scheduler."""
    done = list(completed.stages[number])
    display = reporter if stage.shows_progress else Reporter()
    progress = display.progress(stage.name, stage.noun, stage.total, sum(map(stage.amount, done)))

    def on_completed(records: Sequence[UnitRecord]) -> None:
        if stage.checkpointed and not stage.arrays:
            destination.record(records)
        else:
            completed.add(records)
        progress.advance(sum(stage.amount(record.unit) for record in records))

    channel: RpcChannel = RpcClient(comm)
    if comm.rank == 0:
        assert destination.store is not None
        offsets = TextOffsets(completed, number) if destination.shared_text else None
        scheduler = Scheduler(stage.units, done, comm.size, destination.store, on_completed, offsets)
        channel = RpcServer(comm, scheduler)
    context = RankContext(prepared, destination.store or RemoteStore(channel), reporter, channel, comm.size)
    checkpointed = destination.checkpointed and not stage.arrays
    held_text = _held_text(comm, prepared, destination, channel)
    worker = Worker(number, stage, comm, context, channel, checkpointed, held_text)
    # With no file and no other rank, threads would have nothing to overlap, and would double a small job's time.
    needs_threads = comm.size > 1 or destination.checkpointed
    work = in_background(worker.run if needs_threads else worker.run_without_threads, needs_threads)
    with contextlib.closing(progress):
        try:
            channel.serve(work)
        except KeyboardInterrupt:
            context.cancelled.set()
            if comm.size == 1:
                wait([work])  # it must not write to files that are being closed
            raise

    def raise_any_error() -> None:
        destination.check_inputs()  # first, since a changed input explains whatever else went wrong
        if isinstance(channel, RpcServer) and channel.error:
            raise channel.error
        work.result()

    with context.cleanup:
        comm.collective(raise_any_error)
    return worker.busy
