"""What `run` and `check` make of their common options."""

from argparse import Namespace
from pathlib import Path

from hpcsuite.driver.preparation import Request


def request_of(arguments: Namespace) -> Request:
    return Request(arguments.job, arguments.overrides, arguments.backend, arguments.memory)


def output_of(arguments: Namespace) -> Path:
    job: Path = arguments.job
    return arguments.output or job.parent / f"{job.stem}.h5"
