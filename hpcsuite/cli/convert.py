"""hpcsuite convert"""

import time
from argparse import Namespace
from pathlib import Path

from hpcsuite.cli.file_kinds import check_hdf5_name
from hpcsuite.driver.checkpoint import check_output
from hpcsuite.driver.destination import FileDestination
from hpcsuite.driver.preparation import Request
from hpcsuite.driver.progress import ConsoleReporter, format_duration
from hpcsuite.driver.run import run_job
from hpcsuite.driver.team import join_team
from hpcsuite.errors import InputError
from hpcsuite.job import SettingError
from hpcsuite.job.paths import find_input_file
from hpcsuite.result.contents import Annex
from hpcsuite.workloads.ims.storage.convert import Convert
from hpcsuite.workloads.ims.storage.raw_file import FORMAT_VERSION, is_raw

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


class RawDestination(FileDestination):
    """A raw file does not pass for a result, so that neither ever replaces the other."""

    def _check_output(self, output: Path) -> None:
        check_output(output, _check_raw)

    def publish(self, annex: Annex) -> Path:
        root = {key: value for key, value in annex.attributes[""].items() if key not in ("workload", "job")}
        return super().publish(
            Annex(annex.datasets, annex.attributes | {"": root | {"format_version": FORMAT_VERSION}})
        )


def _check_raw(path: Path) -> None:
    if not is_raw(path):
        raise InputError(f"{path}: not a raw file")


def execute(arguments: Namespace) -> None:
    check_hdf5_name(arguments.output, "convert writes no other format")
    start, reporter = time.perf_counter(), ConsoleReporter()
    with join_team() as team:
        source, output = team.on_root(lambda: _paths(arguments.input, arguments.output))
        request = Request({"workload": Convert.name, "input": source}, (), "cpu", arguments.memory, Convert)
        run_job(team, request, RawDestination(output, arguments.single_writer), reporter)
        if team.rank == 0:
            reporter.say(f"wrote {output} after {format_duration(time.perf_counter() - start)}")


def _paths(name: str, output: Path | None) -> tuple[Path, Path]:
    try:
        source = find_input_file("/dev/stdin" if name == "-" else name, Path.cwd(), may_be_folder=True)
    except SettingError as error:
        raise InputError(f"INPUT {error.cause}") from None
    if is_raw(source):
        raise InputError(f"{name}: is a raw file already")
    if output is None:
        if name == "-" or not (source.is_file() or source.is_dir()):
            raise InputError(f"{name}: is a pipe, so the output needs a name; give -o")
        unpacked = source.with_suffix("") if source.suffix.lower() in _COMPRESSED else source
        output = unpacked.parent / f"{unpacked.stem}.raw.h5"
    return source, output
