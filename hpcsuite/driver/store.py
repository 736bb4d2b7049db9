"""Where pieces go: into files at fixed offsets, or into memory."""

import contextlib
import errno
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import HpcsuiteError
from hpcsuite.result.contents import ArraySpec, Shape
from hpcsuite.workloads.contract import Piece


class Store(ABC):
    @abstractmethod
    def write(self, piece: Piece) -> None: ...

    @abstractmethod
    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]: ...

    def flush(self) -> None:  # noqa: B027
        """Makes what this rank wrote visible on every node, and safe from a power cut."""


class MemoryStore(Store):
    def __init__(self, arrays: Mapping[str, ArraySpec]) -> None:
        self.arrays = {name: np.empty(array.shape, array.dtype) for name, array in arrays.items()}

    def write(self, piece: Piece) -> None:
        self.read(piece.array, piece.start, piece.values.shape)[...] = piece.values

    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]:
        return self.arrays[array][tuple(slice(at, at + length) for at, length in zip(start, shape, strict=True))]


@dataclass(frozen=True)
class Extent:
    """An array in C order, somewhere in a file."""

    file: Path
    offset: int
    array: ArraySpec

    def runs(self, start: Shape, values: NDArray[Any]) -> Iterator[tuple[int, memoryview]]:
        """The contiguous stretches of a box, as file offsets and views of `values`."""
        full = self.array.shape
        inside = all(0 <= at <= side - length for at, length, side in zip(start, values.shape, full, strict=True))
        if not inside or values.dtype != self.array.dtype:
            raise ValueError(f"{values.shape} {values.dtype} values at {start} do not fit {self.array}")
        strides = [math.prod(full[axis + 1 :]) * values.itemsize for axis in range(len(full))]
        last_cut = max((axis for axis, side in enumerate(full) if values.shape[axis] != side), default=0)
        offsets = np.array([self.offset + sum(at * stride for at, stride in zip(start, strides, strict=True))])
        for axis in range(last_cut):
            offsets = np.add.outer(offsets, np.arange(values.shape[axis]) * strides[axis]).ravel()
        rows = np.ascontiguousarray(values).reshape(len(offsets), -1).view(np.uint8)
        return zip(offsets.tolist(), (row.data for row in rows), strict=True)


@contextlib.contextmanager
def reporting_disk_errors(output: Path, verb: str = "written") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause += "; once there is room, the same command goes on"
        raise HpcsuiteError(f"{output}: cannot be {verb}: {cause}") from None


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    done = os.pwrite(descriptor, data, offset)
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)


class FileStore(Store):
    def __init__(self, extents: Mapping[str, Extent], output: Path) -> None:
        self._extents = extents
        self._output = output
        self._descriptors = {file: os.open(file, os.O_RDWR) for file in {extent.file for extent in extents.values()}}
        self._written: set[int] = set()

    def write(self, piece: Piece) -> None:
        extent = self._extents[piece.array]
        descriptor = self._descriptors[extent.file]
        self._written.add(descriptor)
        with reporting_disk_errors(self._output):
            for offset, run in extent.runs(piece.start, piece.values):
                write_at(descriptor, run, offset)

    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]:
        extent = self._extents[array]
        values = np.empty(shape, extent.array.dtype)
        with reporting_disk_errors(self._output, "read back"):
            for offset, run in extent.runs(start, values):
                if os.preadv(self._descriptors[extent.file], [run], offset) != len(run):
                    raise OSError(f"{extent.file} was cut short during the run")
        return values

    def flush(self) -> None:
        with reporting_disk_errors(self._output):
            while self._written:
                os.fsync(self._written.pop())

    def close(self) -> None:
        for descriptor in self._descriptors.values():
            os.close(descriptor)
