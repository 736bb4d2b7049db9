"""The bytes of an HDF5 file other than its large arrays, built in memory.

The h5py wheel is serial, and survives neither a kill nor a full disk. So it never writes to the disk: it lays the
file out here, the ranks write the arrays at the offsets that it chose, and the header goes in last.
"""

import io
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from hpcsuite.result.contents import ArraySpec, Metadata

_PAGE = 4096


class Header(io.RawIOBase):
    """A sparse file: the writes in their order, and a length."""

    def __init__(self, writes: list[tuple[int, bytes]], length: int) -> None:
        self.writes = writes
        self.length = length
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.length}[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self.length = self._position if size is None else size
        return self.length

    def write(self, buffer: Any) -> int:
        data = bytes(buffer)
        self.writes.append((self._position, data))
        self._position += len(data)
        self.length = max(self.length, self._position)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start = self._position
        found = bytearray(len(buffer))
        stop = start + len(found)
        for offset, data in self.writes:
            if offset < stop and start < offset + len(data):
                low, high = max(start, offset), min(stop, offset + len(data))
                found[low - start : high - start] = data[low - offset : high - offset]
        memoryview(buffer).cast("B")[:] = found
        self._position += len(found)
        return len(found)


def lay_out(arrays: Mapping[str, ArraySpec], earlier: Header | None = None) -> tuple[Header, dict[str, int]]:
    """A header that allocates the arrays, after those of `earlier`, and the offset of each."""
    header = Header(list(earlier.writes), earlier.length) if earlier else Header([], 0)
    offsets = {}
    with h5py.File(header, "r+" if earlier else "w", alignment_threshold=_PAGE, alignment_interval=_PAGE) as file:
        for name, array in arrays.items():
            early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            dataset = file.create_dataset(name, array.shape, array.dtype, dcpl=early, fill_time="never")
            offsets[name] = dataset.id.get_offset() or 0  # an empty array has none
    return header, offsets


def completed(header: Header, metadata: Metadata) -> Header:
    whole = Header(list(header.writes), header.length)
    with h5py.File(whole, "r+") as file:
        for name, values in metadata.datasets.items():
            file.create_dataset(name, data=values, dtype=h5py.string_dtype() if values.dtype == object else None)
        for name in metadata.attributes:
            item = file[f"/{name}"] if f"/{name}" in file else file.create_group(name)
            item.attrs.update({key: _storable(value) for key, value in metadata.attributes_of(name).items()})
    return whole


def _storable(value: Any) -> Any:
    """A file's name need not be UTF-8. h5py gives such bytes back as the same str."""
    if isinstance(value, str):
        return np.array(value.encode(errors="surrogateescape"), h5py.string_dtype())
    return value
