"""Opens results, and gives them to Python programs."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.result.contents import FORMAT_VERSION, Annex
from hpcsuite.result.lookup import mappable
from hpcsuite.result.text import Texts, marks_text_column


@contextlib.contextmanager
def open_result(path: Path, newest_format: float = FORMAT_VERSION) -> Iterator[h5py.File]:
    with contextlib.ExitStack() as stack:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not an hpcsuite result: it is not a plain file")
        try:
            # Through a Python file, HDF5 takes no lock, which some parallel file systems refuse.
            stream = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        try:
            file = stack.enter_context(h5py.File(stream, "r"))
            version = file.attrs.get("format_version")
            ours = isinstance(version, np.integer) and "workload" in file.attrs
        except (OSError, RuntimeError, KeyError):
            raise InputError(f"{path}: not an hpcsuite result: it is not a whole HDF5 file") from None
        if not ours:
            raise InputError(f"{path}: not an hpcsuite result: it lacks the attributes format_version and workload")
        if version > newest_format:
            raise InputError(
                f"{path}: has format {version}, and this hpcsuite reads up to {FORMAT_VERSION}; upgrade it"
            )
        with mappable(file, stream):
            yield file


def contents_of(file: h5py.File) -> Annex:
    """Everything in the file, with the datasets not yet read."""
    contents = Annex(attributes={"": dict(file.attrs)})

    def visit(name: str, item: h5py.Group | h5py.Dataset) -> None:
        contents.attributes[name] = dict(item.attrs)
        if isinstance(item, h5py.Dataset):
            contents.datasets[name] = item.asstr() if h5py.check_string_dtype(item.dtype) else item

    file.visititems(visit)
    return contents


class Result(Mapping[str, NDArray[Any]]):
    """The arrays of a finished job by name: `result["F"]`, or by HDF5 path: `result["/run/compute_seconds"]`.

    Arrays in a file are read when they are asked for. A text column is one array of str.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # a Mapping's would read every array, and then fail

    def __init__(self, source: Path | Annex) -> None:
        self._source = source

    @cached_property
    def _contents(self) -> Annex:
        if isinstance(self._source, Annex):
            return self._source
        # The file stays open, so a later run to the same path does not change this result.
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        return contents_of(stack.enter_context(open_result(self._source)))

    @cached_property
    def _text_columns(self) -> set[str]:
        attributes, datasets = self._contents.attributes, self._contents.datasets
        return {path for path in attributes if marks_text_column(attributes[path]) and f"{path}/offsets" in datasets}

    @property
    def workload(self) -> str:
        return str(self._contents.attributes[""]["workload"])

    @property
    def job(self) -> dict[str, Any]:
        """The job as it was run, with its defaults filled in."""
        return dict(yaml.safe_load(self.attributes("/")["job"]))

    def attributes(self, name: str = "") -> dict[str, Any]:
        """Those of a dataset or group, by default the workload's."""
        return self._contents.attributes_of(self._path(name))

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise KeyError(f"{name!r} is not in this result, which has {', '.join(self)}")
        path, datasets = self._path(name), self._contents.datasets
        if path in self._text_columns:
            offsets = datasets[f"{path}/offsets"][...]
            return Texts(datasets[f"{path}/bytes"][offsets[0] : offsets[-1]], np.diff(offsets)).decoded()
        # A copy, as from a file, so that changing it does not change the result.
        return np.array(source) if isinstance(source := datasets[path], np.ndarray) else np.asarray(source[...])

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return self._path(name) in self._contents.datasets or self._path(name) in self._text_columns

    def __iter__(self) -> Iterator[str]:
        group = f"{self.workload}/"
        plain = {path for path in self._contents.datasets if path.rpartition("/")[0] not in self._text_columns}
        return iter(sorted(path.removeprefix(group) for path in plain | self._text_columns if path.startswith(group)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<hpcsuite.Result of {self.workload}: {', '.join(self)}>"

    def _path(self, name: str) -> str:
        if name.startswith("/") or name.startswith(f"{self.workload}/"):
            return name.strip("/")
        return f"{self.workload}/{name}".strip("/")
