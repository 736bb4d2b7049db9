""".npy and .npz files, a plane at a time."""

import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.voxel_files.stack import Stack, choose_array, volume_shape

_LONGEST_HEADER = 10_000


def open_npy(place: str, stream: IO[bytes]) -> Stack:
    stored_shape, transposed, dtype = npy_header(stream)
    shape = volume_shape(place, stored_shape, dtype)
    return Stack(place, shape, _planes(place, stream, shape[::-1] if transposed else shape, dtype), transposed)


def open_npz(place: str, stream: IO[bytes], dataset: str | None, resources: ExitStack) -> Stack:
    archive = resources.enter_context(zipfile.ZipFile(stream))
    name = choose_array(place, npz_shapes(place, archive), dataset)
    return open_npy(f"{place}: dataset {name}", resources.enter_context(archive.open(f"{name}.npy")))


def npz_shapes(place: str, archive: zipfile.ZipFile) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for member in archive.namelist():
        if member.endswith(".npy") and not member.startswith("__MACOSX/"):
            with archive.open(member) as array:
                shapes[member.removesuffix(".npy")] = npy_header(array)[0]
    if not shapes:
        raise InputError(f"{place}: is a zip archive without NumPy arrays; unpack it")
    return shapes


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    formats: Any = np.lib.format
    is_first_version = formats.read_magic(stream) == (1, 0)
    # NumPy reads a header of up to 4 GiB before it finds it too long.
    length = stream.read(2 if is_first_version else 4)
    if (size := int.from_bytes(length, "little")) > _LONGEST_HEADER:
        raise ValueError(f"its header claims {size:,} bytes")
    read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    shape, transposed, dtype = read(io.BytesIO(length + stream.read(size)))
    return shape, transposed, dtype


def _planes(place: str, stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    size = math.prod(shape[1:]) * dtype.itemsize
    for index in range(shape[0]):
        data = stream.read(size)
        if len(data) < size:
            raise InputError(f"{place}: is truncated: it has {index * size + len(data)} of {shape[0] * size} bytes")
        yield np.frombuffer(data, dtype).reshape(shape[1:])
    if stream.read(1):  # reaching the end also makes gzip and zip check their sums
        raise InputError(f"{place}: has more data after its first array; save the volume as one array")
