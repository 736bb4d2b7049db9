"""Opens a file of images by its content."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.fit.measured.image_file import ImageFile
from hpcsuite.workloads.scattering.gisaxs.fit.measured.numpy_files import open_npy, open_npz
from hpcsuite.workloads.scattering.gisaxs.fit.measured.text_files import holds_text, open_text
from hpcsuite.workloads.scattering.gisaxs.voxel_files.opening import open_content, reading


@contextmanager
def opened(path: Path, dataset: str | None = None) -> Iterator[ImageFile]:
    with reading(path) as resources:
        yield _open(path, dataset, resources)


def _open(path: Path, dataset: str | None, resources: ExitStack) -> ImageFile:
    stream, kind, is_packed = open_content(path, resources)
    if dataset is not None and kind not in ("npz", "HDF5"):
        raise InputError(f"{path}: is not an HDF5 or .npz file, so it has no datasets; leave dataset out")
    match kind:
        case "npy":
            return open_npy(str(path), stream)
        case "npz":
            return open_npz(str(path), stream, dataset, resources)
        case "TIFF":
            from hpcsuite.workloads.scattering.gisaxs.fit.measured.tiff_files import open_tiff

            return open_tiff(str(path), stream, resources)
        case "HDF5":
            from hpcsuite.workloads.scattering.gisaxs.fit.measured.hdf5_files import open_hdf5

            return open_hdf5(str(path), stream if is_packed else path, dataset, resources)
    if holds_text(stream):
        return open_text(str(path), stream)
    from hpcsuite.workloads.scattering.gisaxs.fit.measured.fabio_files import open_with_fabio

    return open_with_fabio(path, resources)
