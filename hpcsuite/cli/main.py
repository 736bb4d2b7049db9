"""Runs the command, and turns a failure into one message and an exit code.

This module imports little, so that --help is instant.
"""

import contextlib
import ctypes
import errno
import gc
import os
import signal
import sys
import time
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from hpcsuite.cli.parsing import SHARED_COMMANDS, parse_arguments, workload_commands
from hpcsuite.driver.mpi import launcher
from hpcsuite.errors import HpcsuiteError, InputError, out_of_memory
from hpcsuite.framework.commands import Command
from hpcsuite.io import temporary

_GRACE_SECONDS = 0.5


def main() -> NoReturn:
    launcher.catch_stop_requests()
    signal.signal(signal.SIGINT, _stop_at_once)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as SIGHUP is under nohup
            signal.signal(number, _tidy_and_die)
    # Nothing here needs NumPy's BLAS, which would start a thread on every core for every rank.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _keep_freed_memory()
    gc.set_threshold(10_000)  # at the default, the imports spend a tenth of their time in the collector
    if sys.stderr is None:  # closed by the caller; messages would otherwise go to the standard output
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        arguments = parse_arguments(sys.argv[1:])
        signal.signal(signal.SIGINT, partial(_stop_at_once, has_checkpoint=_command_of(arguments).resumes(arguments)))
        execute(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except MemoryError as error:
        _fail(out_of_memory(error))
    except HpcsuiteError as error:
        _fail(error)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC) or error.filename:
            _fail(_system_error(error))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.ENOSPC:
            _fail(HpcsuiteError(f"standard output cannot be written: {error.strerror}"))
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # Python's handlers end before the process does
    sys.exit(0)


def execute(arguments: Namespace) -> None:
    _command_of(arguments).execute(arguments, _runner_for(arguments))


def _command_of(arguments: Namespace) -> Command:
    return SHARED_COMMANDS.get(arguments.command) or workload_commands()[arguments.command]


def _runner_for(arguments: Namespace) -> Any:
    """The shared commands need none, and some of them are spared its heavy imports."""
    if arguments.command in SHARED_COMMANDS:
        return None
    from hpcsuite.cli.runner import ConsoleRunner

    return ConsoleRunner(arguments)


def _keep_freed_memory() -> None:
    """Stops glibc from handing each of NumPy's temporaries back to the system, which costs the next one page faults."""
    trim_threshold, mmap_threshold = -1, -3  # the numbers of M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 64 << 20)


def _fail(error: HpcsuiteError) -> NoReturn:
    """As a rule every rank has the same error, and rank 0 tells it."""
    rank = launcher.stated_rank()
    alone = isinstance(error, launcher.NoMpiError) and launcher.may_have_other_ranks()
    # A launcher that states no size leaves rank 0 unaware that it is the wrong one.
    only_others_know = isinstance(error, launcher.WrongLauncherError) and not launcher.stated_size()
    if rank != 0:
        time.sleep(_GRACE_SECONDS * (4 if alone else 1))  # a launcher may end all ranks when one fails
    if rank == 0 or alone or only_others_know:
        where = f"rank {rank} on {os.uname().nodename}: " if rank else ""
        print(f"hpcsuite: {where}{error}", file=sys.stderr, flush=True)
    if alone:
        time.sleep(_GRACE_SECONDS / 2)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)  # only a death by signal makes every launcher end the other ranks
    sys.exit(error.exit_code)


def _system_error(error: OSError) -> HpcsuiteError:
    """Explains a refusal that no command expects, such as that of a file system that has gone away."""
    try:
        Path.cwd()
    except OSError:
        return InputError("the working directory no longer exists; change to another")
    if error.errno is None:
        raise error
    return HpcsuiteError(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror))


def _tidy_and_die(number: int, _: object) -> None:
    # The checkpoint is always ready for a kill, so only temporary folders are left to tidy.
    if not temporary.remove_all():
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    os._exit(128 + number)


def _stop_at_once(*_: object, has_checkpoint: bool = False) -> NoReturn:
    temporary.remove_all()
    if launcher.stated_rank() == 0:
        outlook = "; the same command goes on from the finished work" if has_checkpoint else ""
        os.write(sys.stderr.fileno(), f"\nhpcsuite: interrupted{outlook}\n".encode())
    os._exit(128 + signal.SIGINT)
