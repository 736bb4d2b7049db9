"""Tells the kinds of file apart that a user may give for one another."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import h5py

from hpcsuite.driver.checkpoint import folder_for
from hpcsuite.errors import InputError
from hpcsuite.job import decode_text
from hpcsuite.result.contents import HDF5_SIGNATURE
from hpcsuite.result.reader import open_result

TELLING_BYTES = 1 << 16
"""How much of a file's beginning is read to tell its kind."""
_EXPORT_SUFFIXES = (".csv", ".tsv", ".txt", ".paf", ".tif", ".tiff", ".edf")
PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
ALIGNMENT_SUFFIXES = (".sam", ".bam")
FOLDERS_OF_STREAMS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))

_JOB_KEY = re.compile(r"""(?m)^[ {]*+["']?workload["']? *:""")
_ADVICE_BY_SUFFIX = {
    **dict.fromkeys(_EXPORT_SUFFIXES, "hpcsuite export then writes it in other formats"),
    **dict.fromkeys(PICTURE_SUFFIXES, "hpcsuite plot then draws it"),
    **dict.fromkeys(ALIGNMENT_SUFFIXES, "a map job names its SAM or BAM file with the key alignments"),
}


def holds_job(content: bytes) -> bool:
    return not content.startswith(HDF5_SIGNATURE) and bool(_JOB_KEY.search(decode_text(content)))


def default_result(job: Path) -> Path:
    return job.parent / f"{job.stem}.h5"


def check_hdf5_name(output: Path | None, advice: str | None = None) -> None:
    """Refuses a name that promises another format. `advice` replaces that for the name's suffix."""
    if output is None or not (output == Path("-") or output.suffix.lower() in _ADVICE_BY_SUFFIX):
        return
    advice = advice or _ADVICE_BY_SUFFIX.get(output.suffix.lower(), "it cannot go to the standard output")
    raise InputError(f"-o {output}: the output is an HDF5 file, so end its name in .h5; {advice}")


@contextlib.contextmanager
def named_result(path: Path) -> Iterator[h5py.File]:
    """Opens the result that a command was given, or says what was given in its place."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open_result(path))
        except InputError as error:
            cause = _mix_up(path)
            raise (InputError(f"{path}: {cause}") if cause else error) from None
        yield file


def _mix_up(path: Path) -> str | None:
    from hpcsuite.workloads.ims.storage.raw_file import is_raw  # slow to import, and seldom needed

    with contextlib.suppress(OSError, InputError):
        if not path.exists() and folder_for(path).is_dir():
            return "its run has not finished; if that has stopped, the same command goes on from the finished work"
        if is_raw(path):
            return "not an hpcsuite result, but a raw file; give it as the input of an ims job"
        if path.is_file() and holds_job(_beginning_of(path)):
            run = shlex.join(["hpcsuite", "run", str(path)])
            return f"not an hpcsuite result, but a job; {run} writes {default_result(path)}"
    return None


def _beginning_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(TELLING_BYTES)
