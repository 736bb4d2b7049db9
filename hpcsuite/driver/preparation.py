"""From a request to a checked workload and a device on every rank: all that `check` does, and how `run` begins."""

import contextlib
import importlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import xxhash

from hpcsuite.driver import resources
from hpcsuite.driver.background import in_background
from hpcsuite.driver.mpi.communicator import Communicator
from hpcsuite.driver.output.paths import job_file
from hpcsuite.driver.pooling import Pool, join_pool
from hpcsuite.driver.progress import Reporter
from hpcsuite.errors import InputError
from hpcsuite.framework.timer import Timer
from hpcsuite.framework.workload import AnyWorkload, Resources
from hpcsuite.io.given_array import name_of
from hpcsuite.io.inputs import is_stream
from hpcsuite.job import JOB_FILE, Job, Spelling, input_files, load_job, parse_bytes, to_plain
from hpcsuite.job.paths import with_home, working_folder
from hpcsuite.messages import counted, format_bytes
from hpcsuite.workloads.registry import WORKLOADS, create_workload, import_workload


@dataclass(frozen=True)
class Request:
    """What a rank was asked to run, by the command line or by a Python call."""

    job: str | os.PathLike[str] | Mapping[str, Any]
    overrides: Sequence[str] | Mapping[str, Any] = ()
    backend: str = "auto"
    memory: int | str | None = None
    make_workload: Callable[[Job], AnyWorkload] | None = None
    """By default, the registry makes the workload that the job names."""
    output: Path | None = None
    """The path as it was given, which only serves to compare the ranks' requests."""
    spelling: Spelling = JOB_FILE

    def load(self) -> tuple[Job, AnyWorkload]:
        job = self.read()
        return job, self.workload_of(job)

    def read(self) -> Job:
        return load_job(self.job, self.overrides, self.spelling)

    def workload_of(self, job: Job) -> AnyWorkload:
        return (self.make_workload or create_workload)(job)


def memory_in_bytes(memory: int | str | None) -> int | None:
    try:
        return parse_bytes(memory) if isinstance(memory, str) else memory
    except ValueError as error:
        raise InputError(f"--memory: {error}") from None


@dataclass(frozen=True)
class Preparation:
    """What a rank has once it is ready to plan."""

    workload: AnyWorkload
    device: resources.Device
    budget: int
    host_budget: int
    pool: Pool
    activity_timer: Timer
    """It divides the rank's time into setup, read, compute and write."""
    step_timer: Timer
    """It times the steps that the workload names."""
    job_file: str
    """Only rank 0 knows it."""

    def plan(self) -> Any:
        cores = resources.thread_count(self.device.cores_on_node)
        on_gpu = self.device.backend.name == "gpu"
        return self.workload.plan(Resources(on_gpu, cores, self.budget, self.pool.ranks * self.budget))

    def describe(self, ranks: int) -> str:
        return f"{self.device}, {counted(ranks, 'rank')}, a budget of {format_bytes(self.budget)} per rank"


def prepare(
    comm: Communicator, request: Request, reporter: Reporter, before_reading: Callable[[Job, AnyWorkload], None]
) -> Preparation:
    """Collective. Quick checks come first, so that a typing error does not wait for a GPU to start."""
    if comm.size > 1:
        _refuse_different_requests(comm, request)
    timer = Timer()
    cores = resources.cores_on_node(comm)

    def read_job() -> Job:
        if request.backend not in resources.BACKENDS:
            raise InputError(f"the back end must be one of {', '.join(resources.BACKENDS)}, got {request.backend!r}")
        memory_in_bytes(request.memory)
        return request.read()

    def check_job() -> tuple[Job, AnyWorkload] | None:
        if job is None:
            if registered:
                import_workload(registered)
            return None
        workload = request.workload_of(job)
        before_reading(job, workload)
        return job, workload

    def start_device() -> resources.Device:
        with timer.timing("setup"):
            return resources.open_device(request.backend, resources.gpu_number(comm), cores)

    def read_inputs() -> AnyWorkload | None:
        if checked is None:
            for module in modules:
                importlib.import_module(module)
            return None
        job, workload = checked
        with timer.timing("read"):
            for warning in workload.read_inputs(job):
                reporter.warning(warning)
        return workload

    # Rank 0 checks the job while the others import its workload, which they will need to unpickle it.
    job = comm.collective(lambda: read_job() if comm.rank == 0 else None)
    registered = comm.on_root(lambda: job.workload(WORKLOADS) if job and not request.make_workload else None)
    checked = comm.collective(check_job)
    modules = comm.broadcast([type(checked[1]).__module__, *checked[1].late_modules] if checked else [])

    # Rank 0 reads the inputs while every rank starts its device.
    opened = in_background(start_device, is_worth_a_thread=not resources.has_idle_backend(request.backend))
    try:
        workload = cast(AnyWorkload, comm.broadcast(comm.collective(read_inputs)))
        device = comm.collective(opened.result)
    finally:
        wait([opened])  # a process that ends while CUDA starts may crash
    device.backend.bind_thread()  # if the run fails, this thread frees its memory
    resources.refuse_mixed_backends(comm, device)
    if device.warning:
        reporter.warning(device.warning)
    budget = resources.share_of_memory(comm, device, comm.on_root(lambda: memory_in_bytes(request.memory)))
    host_budget = resources.share_of_host(device, budget)
    pool = join_pool(comm, device.backend)
    name = job_file(checked[0]) if checked else ""
    return Preparation(workload, device, budget, host_budget, pool, timer, Timer(device.backend.wait), name)


def refuse_different_arguments(comm: Communicator, *arguments: object) -> None:
    """Collective. It suits a command that has no job, or whose job only rank 0 makes."""
    digests = comm.gather(_digest(arguments))

    def compare() -> None:
        for rank, digest in enumerate(digests):
            if digest != digests[0]:
                raise _different(rank, "file")

    comm.on_root(compare)


class _Passed(NamedTuple):
    """What a rank has passed, with digests of the job and overrides. It has None for what it has left to rank 0."""

    job: str | None
    overrides: str | None
    output: Path | None
    folder: Path


class _Loaded(NamedTuple):
    """Digests of the job as a rank has loaded it."""

    settings: str
    inputs: str


def _refuse_different_requests(comm: Communicator, request: Request) -> None:
    """Collective. A rank that had asked for another job would take rank 0's result for that of its job."""
    job, overrides = (_digest(value) if value else None for value in (request.job, request.overrides))
    all_passed = comm.gather(_Passed(job, overrides, request.output, working_folder()))
    if comm.broadcast(len(set(all_passed)) == 1):
        return

    # Requests that are put differently may still mean the same.
    def load() -> _Loaded | None:
        # Only rank 0 may read a pipe, and only rank 0 need see the files.
        if not request.job or (isinstance(request.job, str | os.PathLike) and is_stream(Path(request.job))):
            return None
        with contextlib.suppress(InputError):
            _, workload = request.load()
            settings = workload.settings
            return _Loaded(_digest([workload.name, to_plain(settings)]), _digest(input_files(settings)))
        return None

    all_loaded = comm.gather(comm.collective(load))

    def compare() -> None:
        for rank, passed in enumerate(all_passed):
            if not _is_same_job(
                passed, all_passed[0], all_loaded[rank], all_loaded[0], isinstance(request.job, Mapping)
            ):
                raise _different(rank, "job, or other overrides,")
            if not _is_same_output(passed, all_passed[0]):
                raise _different(rank, "output")

    comm.on_root(compare)


def _is_same_job(passed: _Passed, root: _Passed, loaded: _Loaded | None, wanted: _Loaded | None, is_dict: bool) -> bool:
    if passed.job is None:
        return passed.overrides in (None, root.overrides)
    has_same_words = (passed.job, passed.overrides) == (root.job, root.overrides)
    if loaded is None or wanted is None:
        return has_same_words
    # A launcher starts a rank in another folder if its node lacks rank 0's. That moves outputs, but finds no inputs.
    return loaded.inputs == wanted.inputs if has_same_words and is_dict else loaded == wanted


def _is_same_output(passed: _Passed, root: _Passed) -> bool:
    if passed.output == root.output or (passed.job is None and passed.output is None):
        return True
    if passed.output is None or root.output is None:
        return False
    return len({os.path.realpath(each.folder / with_home(each.output or "")) for each in (passed, root)}) == 1


def _different(rank: int, what: str) -> InputError:
    return InputError(
        f"rank {rank} was given another {what} than rank 0, but the ranks of a run share one job. "
        "For a job on each rank, pass comm=MPI.COMM_SELF to hpcsuite.run, or use a job array"
    )


def _digest(value: object) -> str:
    def plain(item: Any) -> object:
        if isinstance(item, Mapping):
            return dict(item)
        if type(item) is np.ndarray and item.ndim >= 2:
            return name_of(item)
        return item.tolist() if hasattr(item, "tolist") else str(item)

    try:
        text = json.dumps(value, default=plain, sort_keys=True)
    except (TypeError, ValueError, RecursionError):  # odd keys, or a loop, which loading will report
        text = repr(value)
    return xxhash.xxh3_128_hexdigest(text.encode(errors="replace"))
