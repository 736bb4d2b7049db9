"""hpcsuite import"""

import itertools
import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path

from hpcsuite.cli.export import MACHINE_FAULTS, whole_or_not_at_all
from hpcsuite.cli.file_kinds import holds_job
from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.job.limits import MAX_FILE_BYTES
from hpcsuite.job.wording import one_line
from hpcsuite.workloads.scattering.gisaxs.decks import import_deck

_STANDARD_OUTPUT = (Path("-"), Path("/dev/stdout"))


def execute(arguments: Namespace) -> None:
    deck, output = arguments.deck, arguments.output or _default_output(arguments.deck)
    imported = import_deck(deck, Path() if output in _STANDARD_OUTPUT else output.parent)
    told = list(imported.notices)
    if output in _STANDARD_OUTPUT:
        sys.stdout.buffer.write(imported.text.encode())
    else:
        try:
            told += _write(imported.text.encode(), output, deck)
        except OSError as error:
            kind = HpcsuiteError if error.errno in MACHINE_FAULTS else InputError
            raise kind(f"{output}: cannot be written: {error.strerror}") from None
    for line in told:
        print(one_line(line), file=sys.stderr)


def _default_output(deck: Path) -> Path:
    if not os.path.isfile(deck) or deck.parent in (Path("/dev"), Path("/dev/fd")):  # noqa: PTH113 (Path's may raise)
        return _STANDARD_OUTPUT[0]
    name = Path(deck.name.removesuffix(".gz"))
    return deck.parent / f"{name.stem}{'.job' if name.suffix.lower() in ('.yaml', '.yml') else ''}.yaml"


def _write(text: bytes, output: Path, deck: Path) -> list[str]:
    told = []
    if output.exists():
        if output.samefile(deck):
            raise InputError(f"{output}: is the deck itself. It will not be replaced; choose another")
        if (existing := _existing_job(output)) == text:
            return [f"{output} is up to date"]
        if existing:
            copies = (output.with_name(f"{output.name}.~{number}~") for number in itertools.count(1))
            kept = shutil.copy2(output, next(copy for copy in copies if not os.path.lexists(copy)))
            told.append(f"{output} held another job, which is now {kept}")
    with whole_or_not_at_all(Path(os.path.realpath(output))) as stream:
        stream.write(text)
    return [*told, f"wrote {output}"]


def _existing_job(output: Path) -> bytes:
    if output.is_file():
        with output.open("r+b") as file:  # a rename would take no notice of a file's being read-only
            content = file.read(MAX_FILE_BYTES)
        if not content or holds_job(content):
            return content
    raise InputError(f"{output}: exists and is not a job. It will not be replaced; choose another")
