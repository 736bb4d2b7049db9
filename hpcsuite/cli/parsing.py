"""Finds the command that the words name and parses its arguments, or answers with help. It imports nothing heavy."""

import contextlib
import shlex
import sys
from argparse import ArgumentParser, HelpFormatter, Namespace
from collections.abc import Iterable, Iterator, Sequence
from typing import NoReturn

from hpcsuite.cli.shared_commands import JOB_COMMANDS, MACHINE_COMMANDS
from hpcsuite.driver.mpi import launcher
from hpcsuite.errors import InputError
from hpcsuite.framework.commands import Command, examples_text
from hpcsuite.io.suffixes import YAML
from hpcsuite.messages import nearest_hint, quoted
from hpcsuite.version import __version__
from hpcsuite.workloads.registry import WORKLOADS, part_of, workloads_by_field

SHARED_COMMANDS = {command.name: command for command in (*JOB_COMMANDS, *MACHINE_COMMANDS)}
_HELP_WORDS = ("-h", "--help", "help")
_IN_PLACE_OF = {
    **dict.fromkeys(("blast", "blastp", "blastn", "blastx", "tblastn"), "search"),
    **dict.fromkeys(("delta-filter", "show-coords", "show-snps"), "export"),
    "bwa": "map",
    "dnadiff": "nucmer",
    "mummerplot": "plot",
}
_FIRST_STEPS = ("hpcsuite example gisaxs", "hpcsuite run gisaxs.yaml", "hpcsuite plot gisaxs.h5")


def workload_commands(workloads: Iterable[str] = WORKLOADS) -> dict[str, Command]:
    lists = (part_of(workload, "commands", "COMMANDS") or () for workload in workloads)
    return {command.name: command for commands in lists for command in commands}


def command_named(name: str) -> Command | None:
    return SHARED_COMMANDS.get(name) or workload_commands().get(name)


def parse_arguments(words: Sequence[str]) -> Namespace:
    name, *rest = words or [""]
    if name in _HELP_WORDS and rest and command_named(rest[0]):
        name, rest = rest[0], ["--help"]
    with contextlib.redirect_stdout(None) if launcher.stated_rank() else contextlib.nullcontext():  # help comes once
        command = command_named(name) or _answer_without_command(name, words)
        arguments = command.parse(rest) if command.parse else _parse(command, rest)
    arguments.command = name
    return arguments


class _Parser(ArgumentParser):
    def __init__(self, command: Command) -> None:
        # No abbreviations: a later option could make one ambiguous, and break the script that used it.
        super().__init__(
            prog=f"hpcsuite {command.name}",
            description=f"{command.summary[0].upper()}{command.summary[1:]}.",
            formatter_class=lambda prog: HelpFormatter(prog, max_help_position=28),
            allow_abbrev=False,
        )
        self._examples = command.examples
        command.add_arguments(self)

    def format_help(self) -> str:
        return super().format_help() + examples_text(self._examples)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parse(command: Command, words: list[str]) -> Namespace:
    parser = _Parser(command)
    if command.replaces_job_file and len(words) == 1 and words[0].endswith(YAML):
        raise InputError(f"{command.name} takes no job file; to run a job: hpcsuite run {shlex.quote(words[0])}")
    parse = parser.parse_known_intermixed_args if command.replaces_job_file else parser.parse_known_args
    arguments, unknown = parse(words)
    if unknown:
        flag = next((word.partition("=")[0] for word in unknown if word.startswith("-") and len(word) > 2), "")
        long_flags = [known for known in parser._option_string_actions if len(known) > 2]
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{_flag_hint(flag, long_flags)}")
    return arguments


def _flag_hint(flag: str, known: Sequence[str]) -> str:
    """Compares the names alone, since the dashes would make any two short flags look alike."""
    by_name = {each.lstrip("-"): each for each in known}
    hint = nearest_hint(flag.lstrip("-"), by_name)
    return next((f"; did you mean {each}?" for name, each in by_name.items() if hint.endswith(f" {name}?")), "")


def _answer_without_command(first: str, words: Sequence[str]) -> NoReturn:
    if not words:
        if launcher.stated_rank() == 0:
            print("\n".join(_overview()), end="", file=sys.stderr)
        sys.exit(InputError.exit_code)
    if first in (*_HELP_WORDS, "--version"):
        print(f"hpcsuite {__version__}\n" if first == "--version" else "\n".join(_overview()), end="", flush=True)
        sys.exit(0)
    if first.endswith(YAML):
        raise InputError(f"{first} is no command; to run a job: hpcsuite run {shlex.join(words)}")
    if first in WORKLOADS:
        names = [name for name, command in workload_commands([first]).items() if command.replaces_job_file]
        ways = ", or hpcsuite ".join(["run JOB.yaml", *names])
        raise InputError(f"{first} is a workload; use hpcsuite {ways} (see hpcsuite example {first})")
    if first.startswith("-"):
        raise InputError(f"the COMMAND must come first, before {quoted(first)} (see hpcsuite --help)")
    hint = nearest_hint(_IN_PLACE_OF.get(first, first), [*SHARED_COMMANDS, *workload_commands()])
    raise InputError(f"there is no command {quoted(first)}{hint} (see hpcsuite --help)")


def _overview() -> Iterator[str]:
    def section(title: str, commands: Iterable[Command]) -> Iterator[str]:
        yield f"\n  {title}"
        yield from (f"    {command.name:<9} {command.summary}" for command in commands)

    yield "usage: hpcsuite COMMAND ...\n"
    yield "Scientific workloads on GPUs or CPUs, from a laptop to a cluster."
    yield "Every workload runs from a job file, and some also have commands of their own."
    yield from section("Jobs and results", JOB_COMMANDS)
    for field, workloads in workloads_by_field().items():
        yield from section(f"{field} (jobs: {', '.join(workloads)})", workload_commands(workloads).values())
    yield from section("Machines and clusters", MACHINE_COMMANDS)
    yield "\nhpcsuite COMMAND --help gives a command's options, with examples."
    yield "hpcsuite --version prints the version."
    yield examples_text(_FIRST_STEPS)
