"""What the launcher says about this process, before MPI is asked."""

import contextlib
import os
import sys
import time
from pathlib import Path

from hpcsuite.errors import HpcsuiteError, InputError

LAUNCHED = time.perf_counter()
"""The command line imports this module before any large one."""

# Not SLURM_NTASKS: serial commands in a batch script see that too.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
_LAUNCHERS = ("hydra", "mpiexec", "mpirun", "orte", "prte")


class NoMpiError(HpcsuiteError):
    """Other ranks may have a library, and would wait for this one inside MPI's start."""


class WrongLauncherError(InputError):
    """Every process takes itself for rank 0 of 1."""


def _first_set(names: tuple[str, ...]) -> tuple[str, int] | None:
    return next(((name, int(os.environ[name])) for name in names if os.environ.get(name, "").isdecimal()), None)


def stated_size() -> tuple[str, int] | None:
    """The variable that gives the number of processes, and that number."""
    return _first_set(_SIZES)


def stated_rank() -> int:
    found = _first_set((*_RANKS, "SLURM_PROCID") if "SLURM_STEP_NUM_TASKS" in os.environ else _RANKS)
    return found[1] if found else 0


def may_have_company() -> bool:
    size = stated_size()
    return size[1] > 1 if size else _first_set(_RANKS) is not None


def errors_reach_a_terminal() -> bool:
    """A launcher pipes its ranks' output, so then it is the launcher's own that counts."""
    terminal, process = bool(sys.stderr and sys.stderr.isatty()), os.getppid()
    with contextlib.suppress(OSError):
        piped = str(Path("/proc/self/fd/2").readlink()).startswith("pipe:")
        while piped and Path(f"/proc/{process}/comm").read_text().startswith(_LAUNCHERS):
            terminal = str(Path(f"/proc/{process}/fd/2").readlink()).startswith(("/dev/pts/", "/dev/tty"))
            process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    return terminal


def number_from_environment(name: str, most: int) -> int | None:
    text = os.environ.get(name)
    if text and not (text.isdecimal() and 1 <= int(text) <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most}, got {text!r}")
    return int(text) if text else None
