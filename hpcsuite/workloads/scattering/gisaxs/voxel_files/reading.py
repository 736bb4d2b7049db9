"""Opens voxel files by their content, and turns every failure into one message."""

import gzip
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.job.wording import one_line
from hpcsuite.workloads.scattering.gisaxs.voxel_files.fractions import material_fractions
from hpcsuite.workloads.scattering.gisaxs.voxel_files.numpy_files import open_npy, open_npz
from hpcsuite.workloads.scattering.gisaxs.voxel_files.settings import Voxels
from hpcsuite.workloads.scattering.gisaxs.voxel_files.stack import Stack, in_words, volume_shape

_SIGNATURES = {
    "npy": (b"\x93NUMPY",),
    "npz": (b"PK\x03\x04", b"PK\x05\x06"),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "gzip": (b"\x1f\x8b",),
    "pickle": (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
}
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, 512, 1024, 2048, 4096)  # a block of the writer's own may come first


def read_voxels(shape: Voxels) -> NDArray[Any]:
    """The fraction of each voxel that is material, [z, y, x]: uint8 if all are 0 or 1, else float32."""
    files = shape.files()
    if len(files) > 1:
        return material_fractions(_stack_of_files(files, shape.dataset), shape.threshold, shape.label)
    with _opened(files[0], shape.dataset) as stack:
        return material_fractions(stack, shape.threshold, shape.label)


def _stack_of_files(files: Sequence[Path], dataset: str | None) -> Stack:
    first = _only_slice(files[0], dataset)

    def planes() -> Iterator[NDArray[Any]]:
        yield first
        for path in files[1:]:
            plane = _only_slice(path, dataset)
            if plane.shape != first.shape:
                raise InputError(
                    f"{path}: has {in_words(plane.shape)} pixels, but {files[0].name} has {in_words(first.shape)}"
                )
            yield plane

    place = f"{files[0]} to {files[-1].name}"
    return Stack(place, volume_shape(place, (len(files), *first.shape), first.dtype), planes())


def _only_slice(path: Path, dataset: str | None) -> NDArray[Any]:
    with _opened(path, dataset) as stack:
        if stack.shape[0] > 1:
            raise InputError(f"{stack.place}: has {stack.shape[0]} slices, but each file of a list must have one")
        planes = list(stack.planes)
        return np.hstack(planes) if stack.transposed else planes[0]


@contextmanager
def _opened(path: Path, dataset: str | None) -> Iterator[Stack]:
    try:
        with ExitStack() as resources:
            yield _open(path, dataset, resources)
    except (HpcsuiteError, MemoryError):
        raise
    except Exception as error:  # each library and each codec has errors of its own
        if isinstance(error, OSError) and error.errno and error.filename:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        raise InputError(f"{path}: is truncated or damaged: {one_line(str(error)) or type(error).__name__}") from None


def _open(path: Path, dataset: str | None, resources: ExitStack) -> Stack:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a regular file")
    stream: IO[bytes] = resources.enter_context(path.open("rb"))
    kind = _kind_of(stream)
    is_packed = kind == "gzip"
    if is_packed:
        stream = cast(IO[bytes], resources.enter_context(gzip.GzipFile(fileobj=stream)))
        kind = _kind_of(stream)
        if kind in ("npz", "TIFF", "HDF5"):  # these jump about in the file
            stream = _unpacked(path, stream, resources)
    if dataset is not None and kind in ("npy", "TIFF"):
        raise InputError(f"{path}: is in the {kind} format, which has no datasets; leave dataset out")
    match kind:
        case "npy":
            return open_npy(str(path), stream)
        case "npz":
            return open_npz(str(path), stream, dataset, resources)
        case "TIFF":
            from hpcsuite.workloads.scattering.gisaxs.voxel_files.tiff_files import open_tiff

            return open_tiff(str(path), stream, resources)
        case "HDF5":
            from hpcsuite.workloads.scattering.gisaxs.voxel_files.hdf5_files import open_hdf5

            return open_hdf5(str(path), stream if is_packed else path, dataset, resources)
        case "pickle":
            raise InputError(f"{path}: is a Python pickle, which is never loaded; save the array with numpy.save")
        case "empty":
            raise InputError(f"{path}: the file is empty")
    raise InputError(f"{path}: is not a NumPy (.npy, .npz), HDF5 or TIFF file")


def _kind_of(stream: IO[bytes]) -> str:
    head = stream.read(_HDF5_OFFSETS[-1] + len(_HDF5_SIGNATURE))
    stream.seek(0)
    for kind, signatures in _SIGNATURES.items():
        if head.startswith(signatures):
            return kind
    if any(head.startswith(_HDF5_SIGNATURE, offset) for offset in _HDF5_OFFSETS):
        return "HDF5"
    return "unknown" if head else "empty"


def _unpacked(path: Path, packed: IO[bytes], resources: ExitStack) -> IO[bytes]:
    try:
        plain = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(packed, plain)
        plain.seek(0)
    except OSError as error:
        if error.errno is None:  # gzip's own errors have no number
            raise
        raise HpcsuiteError(f"{path}: cannot be unpacked: {error.strerror}. Set TMPDIR to a folder with room") from None
    return plain
