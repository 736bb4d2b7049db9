"""Finished results: how commands open and compare them, and the commands `hpcsuite show` and `hpcsuite export`."""

import contextlib
import filecmp
import json
import math
import os
import shlex
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, cast

import h5py
import numpy as np
import yaml
from isal import igzip

from hpcsuite.driver.checkpoint.folder import folder_for
from hpcsuite.driver.output.paths import default_result, output_files
from hpcsuite.errors import InputError
from hpcsuite.framework.commands import TextFormat
from hpcsuite.framework.outputs import Export, Role, head_of, holds_job
from hpcsuite.framework.workload import AnyWorkload
from hpcsuite.io.bgzf import bgzf_writer
from hpcsuite.io.hdf5 import HDF5_SIGNATURE
from hpcsuite.io.inputs import is_recorded, is_stream
from hpcsuite.io.outputs import check_output, not_replaced, open_output, real_path, unwritable
from hpcsuite.io.suffixes import COMPRESSED, SEQUENCE_OUTPUTS, TABLES, promised_format
from hpcsuite.messages import either, format_bytes, one_line
from hpcsuite.result.comparison import differences
from hpcsuite.result.reader import open_result
from hpcsuite.result.text import TextColumn, marks_text_column
from hpcsuite.workloads.registry import WORKLOADS, part_of

_MAX_DIFFERENCES = 5
_MAX_JOB_LINES = 60
_MAX_STRINGS = 10_000
_MAX_VALUES_FOR_RANGE = 1 << 24  # a longer dataset is not read
_TEXTS_SHOWN = 3
_TEXT_BYTES_SHOWN = 30


@contextlib.contextmanager
def named_result(path: Path) -> Iterator[h5py.File]:
    """Opens the result that a command was given, or says what was given instead."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open_result(path))
        except InputError as error:
            cause = _what_else(path)
            raise (InputError(f"{path}: {cause}") if cause else error) from None
        if reason := file.attrs.get("incomplete"):
            print(one_line(f"warning: {path} is incomplete: {reason}"), file=sys.stderr)
        yield file


def is_other_file(path: Path) -> bool:
    """Whether it is a file, and neither a result nor anything else of hpcsuite's."""
    with contextlib.suppress(InputError), open_result(path, newest_format=math.inf):
        return False
    return os.path.isfile(path) and not _what_else(path)  # noqa: PTH113 (Path's raises for a folder that is shut)


def _what_else(path: Path) -> str | None:
    with contextlib.suppress(OSError, InputError):
        if not path.exists() and folder_for(path).is_dir():
            return "its run has not finished; if that has stopped, the same command goes on from the finished work"
        for describe in filter(None, (part_of(name, "commands", "describe_file") for name in WORKLOADS)):
            if description := describe(path):
                return f"not an hpcsuite result, but {description}"
        if path.is_file() and holds_job(head_of(path)):
            run = shlex.join(["hpcsuite", "run", str(path)])
            return f"not an hpcsuite result, but a job; {run} writes {default_result(path)}"
        if path.is_file() and (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix in SEQUENCE_OUTPUTS:
            return "not an hpcsuite result; a job file makes one, with hpcsuite run"
    return None


def workload_of(path: Path, result: h5py.File) -> str:
    name: str = result.attrs["workload"]
    if name not in WORKLOADS:
        raise InputError(f"{path}: this hpcsuite has no workload {name}; upgrade it")
    return name


def _text_format_of(workload: str) -> TextFormat | None:
    return part_of(workload, "commands", "TEXT_FORMAT") if workload in WORKLOADS else None


def text_beside(workload: AnyWorkload, result: Path) -> list[str]:
    """Returns overrides that put a run's text output beside its result, so that it replaces no other run's."""
    files = [file for file in output_files(workload) if file.role is Role.TEXT]
    suffixes = {file.key: file.path.suffix.lower() if file.path else file.default_suffix for file in files}
    return [f"{key}={json.dumps(str(result.with_suffix(end)), ensure_ascii=False)}" for key, end in suffixes.items()]


def disagreement(first: Path, second: Path) -> str:
    """Says how the answers in two results of one workload differ. It is empty if they do not."""
    with open_result(first) as ours, open_result(second) as theirs:
        try:
            found = list(differences(ours, theirs))
        except OSError as error:
            raise InputError(f"{first} or {second}: the result is damaged: {error}") from None
        workload = ours.attrs["workload"]
        if text := _text_format_of(workload):
            one = _find_text(first, Path(ours[workload].attrs[text.key]))
            other = _find_text(second, Path(theirs[workload].attrs[text.key]))
            if one == other:
                raise InputError(f"{one}: both {first} and {second} wrote it; give each run other `{text.key}`")
            if not text.have_same_content(one, other):
                found.append(f"the records of {one} are not those of {other}")
    return "; ".join(found[:_MAX_DIFFERENCES])


def _find_text(result: Path, recorded: Path) -> Path:
    """A result that has moved has taken its text output along."""
    return recorded if recorded.exists() else result.with_name(recorded.name)


def show(arguments: Namespace) -> None:
    with named_result(arguments.result) as file:
        print(f"{arguments.result}: {file.attrs['workload']}, {format_bytes(arguments.result.stat().st_size)}")
        job = str(file.attrs.get("job", "")).splitlines()
        for line in (*_lines(file), "job:", *(f"  {line}" for line in job[:_MAX_JOB_LINES])):
            print(line)
        if len(job) > _MAX_JOB_LINES:
            print(f"  ... and {len(job) - _MAX_JOB_LINES:,} more lines")


def _lines(group: h5py.Group) -> Iterator[str]:
    indent = "" if group.name == "/" else "  "
    for name, value in group.attrs.items():
        if name != "job":
            yield f"{indent}{name}: {_brief(value)}"
    for name, item in group.items():
        if isinstance(item, h5py.Dataset):
            yield f"{indent}{name}: {_summary(item)}"
        elif marks_text_column(item.attrs):
            yield f"{indent}{name}: {_text_summary(item)}"
    for item in group.values():
        if isinstance(item, h5py.Group) and not marks_text_column(item.attrs):
            yield f"{item.name}"
            yield from _lines(item)


def _summary(dataset: h5py.Dataset) -> str:
    if h5py.check_string_dtype(dataset.dtype):
        return _brief(", ".join(dict.fromkeys(dataset.asstr()[:_MAX_STRINGS])))
    text = f"{dataset.dtype} {list(dataset.shape)}"
    if dataset.ndim <= 1 and 0 < dataset.size <= _MAX_VALUES_FOR_RANGE and dataset.dtype.kind in "fiu":
        values = np.atleast_1d(dataset[...])
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)  # these pass over NaN
        form = ".6g" if dataset.dtype.kind == "f" else "d"
        text += f", {low:{form}}" + (f" to {high:{form}}" if high > low else "")
    units = dataset.attrs.get("units", "1")
    return text if units in ("1", "") else f"{text} {units}"


def _text_summary(group: h5py.Group) -> str:
    try:
        column = TextColumn(group)
        first = column.between(0, min(len(column), _TEXTS_SHOWN))
    except LookupError:
        return "text, damaged"
    beginnings = replace(first, lengths=np.minimum(first.lengths, _TEXT_BYTES_SHOWN)).read().decoded()
    shown = [
        f"'{one_line(text)}{'...' if length > _TEXT_BYTES_SHOWN else ''}'"
        for text, length in zip(beginnings, first.lengths, strict=True)
    ]
    return ", ".join([f"text [{len(column)}]", *shown, *(["..."] if len(column) > _TEXTS_SHOWN else [])])


def _brief(value: Any) -> str:
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return textwrap.shorten(f"{plain:.6g}" if isinstance(plain, float) else str(plain), 160)


def export(arguments: Namespace) -> None:
    output = None if arguments.output == Path("-") else arguments.output
    with named_result(arguments.result) as file:
        write_export(arguments.result, file, arguments.format, output, arguments.columns)
    if output and not is_stream(output):
        print(f"wrote {output}", file=sys.stderr)


def write_export(
    result: Path, file: h5py.File, format_name: str | None, output: Path | None = None, columns: str | None = None
) -> None:
    """With no `output`, it writes to the standard output."""
    group_name = file.attrs["workload"]
    formats = _formats(result, file, format_name)
    try:
        if output and not is_stream(output) and check_output(output):
            _check_replaceable(output, file)
        write = _chosen_format(formats, format_name, file[group_name], output)
        if columns is not None:
            if write.with_columns is None:
                raise InputError("--columns is for the tables of search results")
            write = write.with_columns(columns)
        if objection := write.objection(file[group_name]):
            raise InputError(f"{result}: {objection}")
        with open_output(output) as stream:
            if write.is_binary and stream.isatty():
                raise InputError("an image is not written to a terminal; name a file with -o, or redirect it")
            with _compressed(stream, write) if _is_gzip(output) else contextlib.nullcontext(stream) as target:
                write(file[group_name], target)
    except BrokenPipeError:
        pass  # the reader has seen all that it wants
    except (LookupError, OSError) as error:
        if not isinstance(error, OSError) or error.errno is None:  # HDF5's errors have no number
            raise InputError(f"{result}: the result is damaged: {error}") from None
        raise unwritable(output or "the standard output", error) from None


def _formats(result: Path, file: h5py.File, format_name: str | None) -> Mapping[str, Export]:
    workload = workload_of(result, file)
    writers: Mapping[str, Export] | None = part_of(workload, "output.exports", "EXPORTS")
    if not writers:
        text = _text_format_of(workload)
        if text and workload in file and (path := file[workload].attrs.get(text.key)):
            raise InputError(f"{result}: holds only statistics; the run wrote its {text.key} to {path}")
        raise InputError(f"{result}: {workload} results have no table to export; read them with hpcsuite.load or h5py")
    if format_name is not None and format_name not in writers:
        raise InputError(f"--format must be {either(writers)} for {workload} results, got {format_name!r}")
    return writers


def _chosen_format(formats: Mapping[str, Export], name: str | None, group: h5py.Group, output: Path | None) -> Export:
    """Returns the format of --format or of the output's suffix, or else the first that suits the result."""
    inner = Path(output.stem) if output and _is_gzip(output) else output or Path()
    suffix = inner.suffix.lower()
    by_suffix = {known: each for key, each in reversed(list(formats.items())) for known in (*each.suffixes, f".{key}")}
    if suffix in by_suffix and name is None:
        return by_suffix[suffix]
    suitable = {key: each for key, each in formats.items() if not each.objection(group)} or formats
    chosen = formats[name] if name else next(iter(suitable.values()))
    names = either(suitable)
    if suffix and chosen.is_binary and name is None:
        known = either(known for each in suitable.values() for known in each.suffixes)
        raise InputError(f"{output}: the name tells no format; end it in {known}, or give --format {names}")
    # Much text goes by the names of tables, so there --format decides.
    is_table_name = suffix in TABLES and not chosen.is_binary
    is_insisted_on = name is not None and (suffix in (*chosen.suffixes, f".{name}") or is_table_name)
    if promised_format(inner) and not is_insisted_on:
        if suffix in by_suffix:
            raise InputError(f"{output}: the name promises another format than {name}")
        advice = f"choose another name, or give --format {names}" if suffix in TABLES else f"it has {names}"
        raise InputError(f"{output}: this result has no {suffix} format; {advice}")
    return chosen


def _is_gzip(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".gz"


def _compressed(stream: BinaryIO, chosen: Export) -> contextlib.AbstractContextManager[BinaryIO]:
    if chosen.is_indexable:
        return bgzf_writer(stream)
    return cast(BinaryIO, igzip.IGzipFile("", "wb", fileobj=stream, mtime=0))  # type: ignore[no-untyped-call]


def _check_replaceable(output: Path, result: h5py.File) -> None:
    content = head_of(output)
    if content.startswith(HDF5_SIGNATURE):
        raise not_replaced(output, "is a result or another HDF5 file")
    if holds_job(content):
        raise not_replaced(output, "is a job")
    if "run" in result and is_recorded(output, result["run"].attrs.get("inputs", "[]")):
        raise not_replaced(output, "is an input of this job")
    job = str(result.attrs.get("job", ""))
    with contextlib.suppress(yaml.YAMLError):
        if any(_may_be_input(output, path) for path in _paths_in(yaml.safe_load(job)) if not is_stream(path)):
            raise not_replaced(output, "is an input of this job")


def _may_be_input(output: Path, recorded: Path) -> bool:
    """The folder may have been moved or copied, so a file of an input's name counts unless it differs."""
    has_its_name = recorded.name in (output.name, real_path(output).name)
    try:
        return output.samefile(recorded) or (has_its_name and filecmp.cmp(output, recorded))
    except OSError:
        return has_its_name


def _paths_in(value: Any) -> Iterator[Path]:
    """A result's job has absolute paths."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item)
    elif isinstance(value, str) and value.startswith("/"):
        yield Path(value)
