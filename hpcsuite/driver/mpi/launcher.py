"""What the launcher (mpiexec or srun) tells this process without MPI, by environment variables and by signals.

This module imports nothing heavy, since SIGUSR1 kills the process until it is caught.
"""

import contextlib
import math
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

from hpcsuite.errors import HpcsuiteError, InputError

LAUNCHED = time.perf_counter()
"""The command line imports this module before any large one."""

# Not SLURM_NTASKS: serial commands in a batch script see that too.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
_LAUNCHERS = ("hydra", "mpiexec", "mpirun", "orte", "prte")
# A rank's number on its node, and the ranks there. An mpiexec inside a SLURM job leaves SLURM's variables wrong.
_MPIEXEC_LOCALS = {
    "OMPI_COMM_WORLD_LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALRANKID": "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_RANK": "MV2_COMM_WORLD_LOCAL_SIZE",
}
_CRAY_LOCALS = {"PALS_LOCAL_RANKID": "PALS_LOCAL_SIZE", "PMI_LOCAL_RANK": "PMI_LOCAL_SIZE"}
_POOL_START = re.compile(r"from multiprocessing\.(spawn|forkserver) import")
_IMPORTING_PROCESS = os.getpid()

_stop_requests: list[float] = []


class NoMpiError(HpcsuiteError):
    """Other ranks may have a library, and would wait for this one inside MPI's start."""


class WrongLauncherError(InputError):
    """Every process takes itself for rank 0 of 1."""


class LocalRank(NamedTuple):
    """A rank among those of its node."""

    rank: int
    size: int
    variable: str
    """The environment variable that gives the rank."""


class _Status(NamedTuple):
    has_ended: bool
    parent: int
    group: int
    has_terminal: bool
    start_time: int


def catch_stop_requests() -> None:
    """SIGUSR1 then asks the run to save its work and stop."""
    signal.signal(signal.SIGUSR1, lambda *_: _stop_requests.append(time.monotonic()))


def seconds_since_stop_request() -> float:
    return time.monotonic() - _stop_requests[0] if _stop_requests else -math.inf


def _first_set(*names: str) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), None)


def stated_size() -> int | None:
    """Returns the number of processes that were launched."""
    return None if _inherits_step_variables() else _first_set(*_SIZE_VARIABLES)


def stated_rank() -> int:
    return _first_set(*_RANK_VARIABLES, *(["SLURM_PROCID"] if "SLURM_STEP_NUM_TASKS" in os.environ else [])) or 0


def may_have_other_ranks() -> bool:
    if _inherits_step_variables():
        return False
    size = stated_size()
    return _first_set(*_RANK_VARIABLES) is not None if size is None else size > 1


def is_pool_worker() -> bool:
    """Whether a Python program forked or spawned this process. It has a rank's variables, and is no rank."""
    pools = sys.modules.get("multiprocessing")
    if os.getpid() != _IMPORTING_PROCESS or (pools and pools.parent_process()):
        return True
    return any(map(_POOL_START.search, sys.orig_argv))  # while a spawned one still imports the main module


def local_rank() -> LocalRank | None:
    """Counts all the ranks that were launched on this node. MPI tells this only if every one of them asks."""
    for rank_variable, size_variable in (_MPIEXEC_LOCALS | _CRAY_LOCALS).items():
        if (rank := _first_set(rank_variable)) is not None and (size := _first_set(size_variable)) is not None:
            return None if _inherits_step_variables() else LocalRank(rank, size, rank_variable)
    rank = _first_set("SLURM_LOCALID")
    node = _first_set("SLURM_NODEID") or 0
    if rank is None or _inherits_step_variables():
        return None
    for size, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")):
        node -= int(nodes or 1)  # 4(x2),3 stands for 4,4,3
        if node < 0:
            return LocalRank(rank, int(size), "SLURM_LOCALID")
    return None


def cores_of_launcher(local: LocalRank) -> int:
    """Counts the cores for all ranks of this node: those of the nearest ancestor that is no part of a rank."""
    process = os.getppid()
    with contextlib.suppress(OSError):
        while f"\0{local.variable}=".encode() in b"\0" + Path(f"/proc/{process}/environ").read_bytes():
            process = _status(process).parent
    with contextlib.suppress(OSError):
        cores = len(os.sched_getaffinity(process))
        return min(cores, _first_set("SLURM_CPUS_ON_NODE") or cores)
    return 0


def _inherits_step_variables() -> bool:
    """Whether this was typed into, or submitted from, the shell of `srun --pty`, whose other tasks have ended."""
    if "SLURM_PTY_PORT" not in os.environ or _first_set("SLURM_PROCID") or _first_set(*_MPIEXEC_LOCALS) is not None:
        return False
    if (task := _first_set("SLURM_TASK_PID")) is None:
        return True
    # An srun in that shell passes the variable on, but gives its tasks no terminal.
    # And a shell, unlike a script, starts each command in a new process group.
    with contextlib.suppress(OSError):
        shell = _status(task)
        is_batch_script = b"/slurm_script\0" in Path(f"/proc/{task}/cmdline").read_bytes()
        return is_batch_script or (shell.has_terminal and shell.group != os.getpgrp())
    with contextlib.suppress(OSError):  # a container may hide the task
        return _status(os.getpid()).has_terminal
    return False


def _status(process: int) -> _Status:
    """Reads /proc/PID/stat, whose fields proc(5) lists."""
    fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    return _Status(fields[0] in b"ZX", int(fields[1]), int(fields[2]), int(fields[4]) != 0, int(fields[19]))


def start_time_of(pid: int) -> int | None:
    """Returns None unless the process is running."""
    with contextlib.suppress(OSError, IndexError):
        status = _status(pid)
        return None if status.has_ended else status.start_time
    return None


def stderr_is_terminal() -> bool:
    """A launcher pipes its ranks' output, so then it is the launcher's stream that counts."""
    terminal = bool(sys.stderr and sys.stderr.isatty())
    process = os.getppid()
    with contextlib.suppress(OSError):
        piped = str(Path("/proc/self/fd/2").readlink()).startswith("pipe:")
        while piped and Path(f"/proc/{process}/comm").read_text().startswith(_LAUNCHERS):
            terminal = str(Path(f"/proc/{process}/fd/2").readlink()).startswith(("/dev/pts/", "/dev/tty"))
            process = _status(process).parent
    return terminal


def number_from_environment(name: str, maximum: int) -> int | None:
    text = os.environ.get(name)
    if text and not (text.isdecimal() and 1 <= int(text) <= maximum):
        raise InputError(f"{name} must be a whole number from 1 to {maximum}, got {text!r}")
    return int(text) if text else None
