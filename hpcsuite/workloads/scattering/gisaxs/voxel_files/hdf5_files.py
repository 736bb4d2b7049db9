"""Datasets of HDF5 files, a few slices at a time."""

import contextlib
import importlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import h5py
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.voxel_files.stack import (
    Stack,
    choose_array,
    spare_leading_axes,
    volume_shape,
)

_LARGEST_SLAB = 128 << 20


def open_hdf5(place: str, source: Path | IO[bytes], dataset: str | None, resources: ExitStack) -> Stack:
    file = resources.enter_context(h5py.File(source, "r"))
    # A name that is given may lead through links, which a search does not follow.
    is_found = dataset and isinstance(file.get(dataset), h5py.Dataset)
    array = file[dataset if is_found else choose_array(place, _shapes(file), dataset)]
    place = f"{place}: dataset {dataset or array.name}"
    shape = volume_shape(place, array.shape or (), array.dtype)
    load_filters(array)
    return Stack(place, shape, _planes(array, shape))


def _shapes(file: h5py.File) -> dict[str, tuple[int, ...]]:
    shapes = {}

    def note(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            shapes[f"/{name}"] = item.shape or ()

    file.visititems(note)
    return shapes


def load_filters(array: h5py.Dataset) -> None:
    """Beamlines pack with bitshuffle, LZ4 and Blosc. Their plugins come with fabio."""
    storage = array.id.get_create_plist()
    filters = [storage.get_filter(index)[0] for index in range(storage.get_nfilters())]
    if array.is_virtual or not all(map(h5py.h5z.filter_avail, filters)):
        with contextlib.suppress(ImportError):
            importlib.import_module("hdf5plugin")


def _planes(array: h5py.Dataset, shape: tuple[int, int, int]) -> Iterator[NDArray[Any]]:
    if array.ndim == 2:
        yield array[...]
        return
    z_axis = spare_leading_axes(array.shape)
    # A chunk is unpacked whole, so its slices are read together.
    fitting = max(1, _LARGEST_SLAB // (shape[1] * shape[2] * array.dtype.itemsize))
    depth = min(array.chunks[z_axis] if array.chunks else 1, fitting)
    for start in range(0, shape[0], depth):
        yield from array[(0,) * z_axis + (slice(start, start + depth),)].reshape(-1, *shape[1:])
