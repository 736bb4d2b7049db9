"""Reads the command line, runs the command, and turns a failure into one message and an exit code."""

import contextlib
import importlib
import os
import signal
import sys
import time
from typing import NoReturn

from hpcsuite.cli.arguments import parse_arguments
from hpcsuite.driver import launcher
from hpcsuite.driver.signals import catch_stop_requests
from hpcsuite.errors import HpcsuiteError, out_of_memory

_GRACE_SECONDS = 0.5


def main() -> NoReturn:
    catch_stop_requests()
    signal.signal(signal.SIGINT, _stop_at_once)
    # Nothing here needs NumPy's BLAS, which would start a thread on every core for every rank.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        arguments = parse_arguments(sys.argv[1:])
        importlib.import_module(f"hpcsuite.cli.{arguments.command}").execute(arguments)
        sys.stdout.flush()
    except MemoryError as error:
        _fail(out_of_memory(error))
    except HpcsuiteError as error:
        _fail(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # Python's handlers end before the process does
    sys.exit(0)


def _fail(error: HpcsuiteError) -> NoReturn:
    """Every rank has the same error."""
    if launcher.stated_rank() == 0:
        print(f"hpcsuite: {error}", file=sys.stderr, flush=True)
    else:
        time.sleep(_GRACE_SECONDS)  # some launchers end all ranks when one fails, and rank 0 must speak first
    sys.exit(error.exit_code)


def _stop_at_once(*_: object) -> NoReturn:
    # The checkpoint is always ready for a kill, so there is nothing to tidy.
    if launcher.stated_rank() == 0:
        os.write(sys.stderr.fileno(), b"\nhpcsuite: interrupted; the same command goes on from the finished work\n")
    os._exit(128 + signal.SIGINT)
