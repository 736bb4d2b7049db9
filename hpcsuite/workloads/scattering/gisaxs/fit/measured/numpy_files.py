""".npy and .npz files."""

import math
import zipfile
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.fit.measured.image_file import ImageFile
from hpcsuite.workloads.scattering.gisaxs.voxel_files.numpy_files import npy_header, npz_shapes
from hpcsuite.workloads.scattering.gisaxs.voxel_files.stack import choose_array


def open_npy(place: str, stream: IO[bytes]) -> ImageFile:
    shape, is_fortran, dtype = npy_header(stream)
    start = stream.tell()

    def next_block(sides: tuple[int, ...]) -> NDArray[Any]:
        size = math.prod(sides) * dtype.itemsize
        if len(data := stream.read(size)) < size:
            raise InputError(f"{place}: is truncated: its pixels lie past the end of the file")
        return np.frombuffer(data, dtype).reshape(sides, order="F" if is_fortran else "C")

    def read(number: int) -> NDArray[Any]:
        if is_fortran:  # each column of all the images lies together
            stream.seek(start)
            index = np.unravel_index(number, shape[:-2])
            return np.column_stack([next_block(shape[:-1])[index].copy() for _ in range(shape[-1])])
        stream.seek(start + number * shape[-2] * shape[-1] * dtype.itemsize)
        return next_block(shape[-2:])

    return ImageFile(place, shape, dtype, read, starts_at_top=False)


def open_npz(place: str, stream: IO[bytes], dataset: str | None, resources: ExitStack) -> ImageFile:
    archive = resources.enter_context(zipfile.ZipFile(stream))
    name = choose_array(place, npz_shapes(place, archive), dataset)
    return open_npy(f"{place}: dataset {name}", resources.enter_context(archive.open(f"{name}.npy")))
