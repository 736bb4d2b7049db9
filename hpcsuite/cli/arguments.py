"""The commands and their options. This imports little, so that --help is instant."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from hpcsuite.errors import InputError
from hpcsuite.version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    # No abbreviations: a later option could make one ambiguous, and break the script that used it.
    parser = _Parser(prog="hpcsuite", description="Scientific workloads for GPU clusters.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"hpcsuite {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_job_options(command("run", "run a job, alone or under mpiexec or srun"))
    _add_job_options(command("check", "check a job, and print its plan, memory and output size"))

    show = command("show", "print what a result holds")
    show.add_argument("result", type=Path, metavar="RESULT.h5")

    plot = command("plot", "draw a result")
    plot.add_argument("result", type=Path, metavar="RESULT.h5")
    plot.add_argument("-o", "--output", type=Path, metavar="PICTURE.png", help="default: beside the result")

    command("info", "print the MPI library, GPUs and compiler found, and what to fix")

    example = command("example", "copy a ready job and its data, or list the examples")
    example.add_argument("name", nargs="?", metavar="NAME")
    example.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="default: this one")
    return parser.parse_args(words)


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.yaml")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.h5", help="default: JOB.h5, beside the job")
    parser.add_argument(
        "--backend", choices=("auto", "gpu", "cpu"), default="auto", help="default: a GPU if there is one"
    )
    parser.add_argument("--memory", metavar="SIZE", help="the budget of one GPU, or of one node on CPUs, such as 2G")
    parser.add_argument(
        "--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE", help="change a key: q.y.points=64"
    )
    parser.add_argument("--single-writer", action="store_true", help="only rank 0 opens the output")
