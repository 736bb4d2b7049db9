"""hpcsuite show"""

import textwrap
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from hpcsuite.job import format_bytes
from hpcsuite.result.reader import open_result

_LONGEST_JOB_LINES = 60


def execute(arguments: Namespace) -> None:
    with open_result(arguments.result) as file:
        print(f"{arguments.result}: {file.attrs['workload']}, {format_bytes(arguments.result.stat().st_size)}")
        job = str(file.attrs.get("job", "")).splitlines()
        for line in (*_lines(file), "job:", *(f"  {line}" for line in job[:_LONGEST_JOB_LINES])):
            print(line)
        if len(job) > _LONGEST_JOB_LINES:
            print(f"  ... and {len(job) - _LONGEST_JOB_LINES:,} more lines")


def _lines(group: h5py.Group) -> Iterator[str]:
    indent = "" if group.name == "/" else "  "
    for name, value in group.attrs.items():
        if name != "job":
            yield f"{indent}{name}: {_brief(value)}"
    for name, item in group.items():
        if isinstance(item, h5py.Dataset):
            yield f"{indent}{name}: {_summary(item)}"
    for item in group.values():
        if isinstance(item, h5py.Group):
            yield f"{item.name}"
            yield from _lines(item)


def _summary(dataset: h5py.Dataset) -> str:
    if h5py.check_string_dtype(dataset.dtype):
        return _brief(", ".join(dict.fromkeys(dataset.asstr()[:10_000])))
    text = f"{dataset.dtype} {list(dataset.shape)}"
    if dataset.ndim == 1 and 0 < dataset.size <= 1 << 24 and dataset.dtype.kind in "fiu":
        values = dataset[...]
        low, high = values.min(), values.max()
        text += f", {low:.6g}" + (f" to {high:.6g}" if high > low else "")
    units = dataset.attrs.get("units", "1")
    return text if units == "1" else f"{text} {units}"


def _brief(value: Any) -> str:
    plain = value.tolist() if isinstance(value, np.ndarray) else value
    return textwrap.shorten(f"{plain:.6g}" if isinstance(plain, float) else str(plain), 160)
