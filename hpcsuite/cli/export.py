"""hpcsuite export"""

import contextlib
import errno
import os
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, cast

import h5py
import yaml
from isal import igzip

from hpcsuite.cli.file_kinds import (
    ALIGNMENT_SUFFIXES,
    FOLDERS_OF_STREAMS,
    PICTURE_SUFFIXES,
    TELLING_BYTES,
    holds_job,
    named_result,
)
from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.job.wording import either
from hpcsuite.result.contents import HDF5_SIGNATURE
from hpcsuite.result.temporary import removed_afterwards
from hpcsuite.workloads.exports import Export
from hpcsuite.workloads.registry import WORKLOADS, workload_class

# No text is written under a name that promises another format, unless --format asks for it.
_TELLING_SUFFIXES = (
    *(".csv", ".tsv", ".paf", ".tif", ".tiff", ".edf", ".h5", ".hdf5", *ALIGNMENT_SUFFIXES, *PICTURE_SUFFIXES),
    *(".xls", ".xlsx", ".json", ".parquet", ".npy", ".npz", ".mzml", ".mgf", ".delta", ".bz2", ".xz", ".zst", ".zip"),
)
MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def execute(arguments: Namespace) -> None:
    output = None if arguments.output == Path("-") else arguments.output
    export(arguments.result, arguments.format, output)
    if output and output.is_file() and output.parent not in FOLDERS_OF_STREAMS:
        print(f"wrote {output}", file=sys.stderr)


def export(result: Path, format_name: str | None, output: Path | None = None) -> None:
    """With no `output`, to the standard output."""
    with named_result(result) as file:
        name = file.attrs["workload"]
        formats = _formats(result, file, format_name)
        try:
            write = formats[format_name] if format_name else _implied_format(formats, file[name], output)
            if objection := write.objection(file[name]):
                raise InputError(f"{result}: {objection}")
            with _opened(output, str(file.attrs.get("job", ""))) as stream:
                if write.is_binary and stream.isatty():
                    raise InputError("an image is not written to a terminal; name a file with -o, or redirect it")
                with _packed(stream) if _is_gzip(output) else contextlib.nullcontext(stream) as target:
                    write(file[name], target)
        except BrokenPipeError:
            pass  # the reader has seen all that it wants
        except (LookupError, OSError) as error:
            if not isinstance(error, OSError) or error.errno is None:  # HDF5's own errors have no number
                raise InputError(f"{result}: the result is damaged: {error}") from None
            kind = HpcsuiteError if error.errno in MACHINE_FAULTS else InputError
            raise kind(f"{output or 'the standard output'}: cannot be written: {error.strerror}") from None


def _formats(result: Path, file: h5py.File, format_name: str | None) -> Mapping[str, Export]:
    workload = file.attrs["workload"]
    if workload not in WORKLOADS:
        raise InputError(f"{result}: this hpcsuite has no workload {workload}; upgrade it")
    writers = workload_class(workload).exports()
    if not writers:
        if workload in file and (alignments := file[workload].attrs.get("alignments")):
            raise InputError(f"{result}: holds only statistics; the run wrote its alignments to {alignments}")
        raise InputError(f"{result}: {workload} results have no table to export; read them with hpcsuite.load or h5py")
    if format_name is not None and format_name not in writers:
        raise InputError(f"--format must be {either(writers)} for {workload} results, got {format_name!r}")
    return writers


def _implied_format(formats: Mapping[str, Export], group: h5py.Group, output: Path | None) -> Export:
    """That of the output's suffix, or else the first that suits the result."""
    suffix = Path(output.stem if _is_gzip(output) else output).suffix.lower() if output else ""
    for name, each in formats.items():
        if suffix in (*each.suffixes, f".{name}"):
            return each
    suitable = {name: each for name, each in formats.items() if not each.objection(group)} or formats
    first, names = next(iter(suitable.values())), either(suitable)
    if suffix and first.is_binary:
        suffixes = either(known for each in suitable.values() for known in each.suffixes)
        raise InputError(f"{output}: the name tells no format; end it in {suffixes}, or give --format {names}")
    if suffix in _TELLING_SUFFIXES:
        raise InputError(f"{output}: this result has no {suffix} format; choose another name, or give --format {names}")
    return first


def _is_gzip(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".gz"


def _packed(stream: BinaryIO) -> BinaryIO:
    return cast(BinaryIO, igzip.IGzipFile("", "wb", fileobj=stream, mtime=0))  # type: ignore[no-untyped-call]


def _opened(output: Path | None, job: str) -> contextlib.AbstractContextManager[BinaryIO]:
    if output is None:
        # A buffer of its own: with PYTHONUNBUFFERED, sys.stdout's would let a write end halfway.
        return os.fdopen(sys.stdout.fileno(), "wb", closefd=False)
    if output.is_file():
        _refuse_to_replace(output, job)
    if output.exists() and (not output.is_file() or output.parent in FOLDERS_OF_STREAMS):
        return output.open("ab")
    return whole_or_not_at_all(Path(os.path.realpath(output)))  # a link to the output stays a link


@contextlib.contextmanager
def whole_or_not_at_all(output: Path) -> Iterator[BinaryIO]:
    folder = Path(tempfile.mkdtemp(prefix=".hpcsuite-", dir=output.parent))
    with removed_afterwards(folder):
        draft = folder / output.name
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(OSError):
            shutil.copymode(output, draft)
        draft.replace(output)


def _refuse_to_replace(output: Path, job: str) -> None:
    with output.open("r+b") as existing:  # a rename would take no notice of a file's being read-only
        content = existing.read(TELLING_BYTES)
    if content.startswith(HDF5_SIGNATURE):
        raise InputError(f"{output}: is a result or another HDF5 file. It will not be replaced; choose another")
    if output.parent not in FOLDERS_OF_STREAMS and holds_job(content):
        raise InputError(f"{output}: is a job. It will not be replaced; choose another")
    with contextlib.suppress(yaml.YAMLError):
        for path in _paths_in(yaml.safe_load(job)):
            with contextlib.suppress(OSError):
                if path.parent not in FOLDERS_OF_STREAMS and output.samefile(path):
                    raise InputError(f"{output}: is an input of this job. It will not be replaced; choose another")


def _paths_in(value: Any) -> Iterator[Path]:
    """A result's job has absolute paths."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item)
    elif isinstance(value, str) and value.startswith("/"):
        yield Path(value)
