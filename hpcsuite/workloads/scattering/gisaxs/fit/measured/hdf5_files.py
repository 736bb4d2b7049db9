"""HDF5 files: NeXus, hpcsuite's own results, and plain ones."""

from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs import stored
from hpcsuite.workloads.scattering.gisaxs.fit.measured.image_file import ImageFile
from hpcsuite.workloads.scattering.gisaxs.voxel_files.hdf5_files import load_filters
from hpcsuite.workloads.scattering.gisaxs.voxel_files.stack import choose_array

_RESULT_IMAGES = "/gisaxs/intensity"
_MOST_DEFAULTS = 8  # they may lead in a circle


def open_hdf5(place: str, source: Path | IO[bytes], dataset: str | None, resources: ExitStack) -> ImageFile:
    file = resources.enter_context(h5py.File(source, "r"))
    is_result = "workload" in file.attrs and "gisaxs" in file
    if is_result and dataset is None and _RESULT_IMAGES not in file:
        raise InputError(f"{place}: holds a reflectivity curve, not an image")
    name = dataset or (_RESULT_IMAGES if is_result else _default_signal(file))
    if name is None or not isinstance(file.get(name), h5py.Dataset):
        name = choose_array(place, _shapes(place, file), dataset)
    array = file[name]
    load_filters(array)

    def read(number: int) -> NDArray[Any]:
        return np.asarray(array[np.unravel_index(number, array.shape[:-2])])

    return ImageFile(f"{place}: dataset {name}", array.shape or (), array.dtype, read, starts_at_top=not is_result)


def _default_signal(file: h5py.File) -> str | None:
    """By NeXus's chain of `default` attributes, if that ends in images."""
    path = "/"
    for _ in range(_MOST_DEFAULTS):
        item = file.get(path)
        if not isinstance(item, h5py.Group):
            return path if item is not None and item.ndim >= 2 else None
        entries = [name for name in item if _nexus_class(item.get(name)) in ("NXentry", "NXdata")]
        step = item.attrs.get("signal", item.attrs.get("default", entries[0] if len(entries) == 1 else None))
        if step is None:
            break
        name = _text(step)
        path = name if name.startswith("/") else f"{path.rstrip('/')}/{name}"
    return None


def _nexus_class(item: Any) -> str:
    return _text(item.attrs.get("NX_class", "")) if isinstance(item, h5py.Group) else ""


def _text(attribute: Any) -> str:
    return stored.text(np.ravel(attribute)[0])


def _shapes(place: str, file: h5py.File) -> dict[str, tuple[int, ...]]:
    """Of each dataset once. Links count, since an Eiger's master file has nothing else of its images."""
    names: dict[h5py.Dataset, str] = {}
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda name, link: links.append((f"/{name}", link)))
    for name, link in links:
        item = file.get(name)
        if item is None and isinstance(link, h5py.ExternalLink):
            raise InputError(f"{place}: {name} is a link into {link.filename}, which cannot be read")
        if isinstance(item, h5py.Dataset):
            names.setdefault(item, name)
    return {name: item.shape or () for item, name in names.items()}
