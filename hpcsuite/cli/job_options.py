"""What `run` and `check` make of their common options."""

from argparse import Namespace
from pathlib import Path

from hpcsuite.cli.file_kinds import check_hdf5_name, default_result
from hpcsuite.driver.preparation import Request


def request_of(arguments: Namespace) -> Request:
    return Request(arguments.job, arguments.overrides, arguments.backend, arguments.memory)


def output_of(arguments: Namespace) -> Path:
    check_hdf5_name(arguments.output)
    return arguments.output or default_result(arguments.job)
