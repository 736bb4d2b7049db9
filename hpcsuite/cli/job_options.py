"""What `run` and `check` make of their common options."""

from argparse import Namespace
from pathlib import Path

from hpcsuite.cli.file_kinds import FOLDERS_OF_STREAMS, check_hdf5_name, default_result
from hpcsuite.driver.preparation import Request
from hpcsuite.errors import InputError


def request_of(arguments: Namespace) -> Request:
    return Request(arguments.job, arguments.overrides, arguments.backend, arguments.memory)


def output_of(arguments: Namespace) -> Path:
    check_hdf5_name(arguments.output)
    if arguments.output is None and arguments.job.parent in FOLDERS_OF_STREAMS:
        raise InputError(f"{arguments.job}: is a pipe, so the result cannot be named after it; give -o")
    return arguments.output or default_result(arguments.job)
