"""hpcsuite generate"""

import errno
import os
import re
import shutil
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from hpcsuite.backend import machine
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.driver import launcher
from hpcsuite.driver.progress import format_duration
from hpcsuite.driver.resources import thread_count
from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.job import format_bytes
from hpcsuite.result.temporary import removed_afterwards
from hpcsuite.workloads.ims.generator import Design, draw_ions, write_run, write_truth

_SIZE = re.compile(r"(\d{1,18})x(\d{1,18})(?:x(\d{1,18}))?", re.IGNORECASE)
_LIMITS = {"frames": (16, 100_000), "m/z cells": (64, 1_000_000), "drift cells": (16, 2000)}
_MOST_IONS, _LEAST_CELLS_PER_ION = 20_000_000, 100
_LEAST_BYTES_PER_POINT = 4
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def execute(arguments: Namespace) -> None:
    start, design, output = time.perf_counter(), _design(arguments), arguments.output
    if output.suffix.lower() not in (".h5", ".mzml"):
        raise InputError(f"{output}: the name tells no format; end it in .h5 or .mzML")
    if launcher.stated_rank() != 0:
        return
    truth = output.with_name(f"{output.name}.truth.csv")
    try:
        _refuse_to_replace(output, truth)
        points = _write(design, output, truth)
    except OSError as error:
        kind = HpcsuiteError if error.errno in _MACHINE_FAULTS else InputError
        raise kind(f"{output}: cannot be written: {os.strerror(error.errno) if error.errno else error}") from None
    print(
        f"wrote {output} ({points:,} points, {design.ion_count:,} ions) and {truth} "
        f"after {format_duration(time.perf_counter() - start)}",
        file=sys.stderr,
    )


def _design(arguments: Namespace) -> Design:
    if not (size := _SIZE.fullmatch(arguments.size.replace(" ", ""))):
        raise InputError(f"--size must be like 300x10000x200, or 300x10000 for no mobility, got {arguments.size!r}")
    for (axis, (least, most)), cells in zip(_LIMITS.items(), size.groups(), strict=True):
        if cells and not least <= int(cells) <= most:
            raise InputError(f"--size must have {least} to {most:,} {axis}, got {int(cells):,}")
    if not 0 <= arguments.seed < 1 << 64:
        raise InputError(f"--seed must be from 0 to 2^64 - 1, got {arguments.seed}")
    frames, masses, drifts = map(int, size.groups("0"))
    design = Design(frames=frames, masses=masses, drifts=drifts, ions=arguments.ions, seed=arguments.seed)
    most_ions = min(_MOST_IONS, design.cells // _LEAST_CELLS_PER_ION)
    if not 0 <= design.ion_count <= most_ions:
        raise InputError(f"--ions must be from 0 to {most_ions:,} at this size, not {design.ion_count:,}")
    return design


def _refuse_to_replace(output: Path, truth: Path) -> None:
    """A measured run has no truth beside it, and cannot be made again."""
    if output.exists() and not (output.is_file() and truth.is_file()):
        raise InputError(f"{output}: exists and is not a generated run. It will not be replaced; choose another")


def _write(design: Design, output: Path, truth: Path) -> int:
    target = Path(os.path.realpath(output))  # a link to the output stays a link
    least, free = int(design.cells * design.strays) * _LEAST_BYTES_PER_POINT, shutil.disk_usage(target.parent).free
    if least > free:
        raise InputError(f"{output}: would take over {format_bytes(least)}, and the disk has {format_bytes(free)} free")
    folder = Path(tempfile.mkdtemp(prefix=".hpcsuite-", dir=target.parent))
    with removed_afterwards(folder):
        ions, host = draw_ions(design), CpuBackend(thread_count([machine.allowed_cores()]))
        points = write_run(host, folder / output.name, design, ions)
        write_truth(folder / truth.name, design, ions)
        shutil.move(folder / truth.name, truth)
        (folder / output.name).replace(target)
    return points
