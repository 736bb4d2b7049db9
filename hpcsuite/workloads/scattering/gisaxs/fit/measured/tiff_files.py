"""TIFF files. tifffile knows more of their compressions than fabio does."""

from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.fit.measured.image_file import ImageFile
from hpcsuite.workloads.scattering.gisaxs.voxel_files.tiff_files import check_page, logged_faults


def open_tiff(place: str, stream: IO[bytes], resources: ExitStack) -> ImageFile:
    faults = logged_faults(resources)
    file: Any = resources.enter_context(tifffile.TiffFile(stream, name="image.tif"))
    pages = [page for page in file.pages if not page.is_reduced] or list(file.pages)
    if faults or not pages:
        raise InputError(f"{place}: is truncated or damaged: {faults[0] if faults else 'it has no pages'}")
    for number, page in enumerate(pages):
        check_page(f"{place}: page {number}" if len(pages) > 1 else place, page, pages[0], file.filehandle.size)
    if (promised := (file.imagej_metadata or {}).get("images", 1)) > len(pages):
        raise InputError(f"{place}: has pages for only {len(pages)} of its {promised} images; save it as HDF5")
    sides = pages[0].imagelength, pages[0].imagewidth

    def read(number: int) -> NDArray[Any]:
        return np.reshape(pages[number].asarray(maxworkers=1), sides)

    return ImageFile(place, (len(pages), *sides), pages[0].dtype, read, starts_at_top=True)
