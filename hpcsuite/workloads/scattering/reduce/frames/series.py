"""The files of a job: its frames in their order, and the images that correct them."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.io.arrays import StoredArray, open_images, open_mask
from hpcsuite.io.given_array import GivenArray
from hpcsuite.io.hdf5 import linked_files
from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.stored_image import place_of
from hpcsuite.workloads.scattering.reduce.frames.decoding import Cbf
from hpcsuite.workloads.scattering.reduce.frames.entries import dataset_numbers, header_number
from hpcsuite.workloads.scattering.reduce.settings import Settings

MAX_FRAMES = 1_000_000
CORRECTIONS = ("mask", "dark", "flat")


class Series:
    """It holds no pixels and no open files, so it can be sent to other ranks."""

    def __init__(self, settings: Settings, shape: tuple[int, int]) -> None:
        self.settings = settings
        self.shape = shape
        self.files = _without_linked(settings.frames if isinstance(settings.frames, tuple) else (settings.frames,))
        self.starts = [0]  # the number of each file's first frame, and the count of all
        self.has_integers = True
        self.dark_count = 1
        self._kinds: list[str] = []
        self._is_hdf5: list[bool] = []
        self._first_of_kind = {"detector": poni} if (poni := settings.detector.calibration_file) else {}
        for path in self.files:
            self._add(path)
        for key in CORRECTIONS:
            if getattr(settings, key) is not None:
                with self._open_correction(key) as file:
                    self._admit(file.place, file.shape, file.kind)
                    if key == "mask" and file.count > 1:
                        raise InputError(f"{file.place}: has {file.count} images, but a mask is one")
                    if key == "dark":
                        self.dark_count = file.count
        self._check_origin()
        self.starts_at_top = self._has_top_first(self._kinds[0])
        """Whether row 0 is at the top in the first file. All pixels are brought into its order."""

    def __len__(self) -> int:
        return self.starts[-1]

    def locate(self, frame: int) -> tuple[int, int]:
        """The index of a frame's file, and its number within that."""
        index = bisect_right(self.starts, frame) - 1
        return index, frame - self.starts[index]

    def label(self, frame: int) -> str:
        index, number = self.locate(frame)
        name = os.fsencode(self.files[index].name).decode(errors="backslashreplace")  # HDF5 holds UTF-8
        return f"{name}[{number}]" if self.starts[index + 1] - self.starts[index] > 1 else name

    def cbf(self, path: Path | GivenArray) -> Cbf | None:
        return Cbf.of(path) if isinstance(path, Path) and self.settings.dataset is None else None

    def oriented(self, kind: str, image: NDArray[Any]) -> NDArray[Any]:
        return image if self._has_top_first(kind) == self.starts_at_top else image[::-1]

    def correction(self, key: str) -> NDArray[np.float32] | None:
        """The mean of the images of a mask, a dark or a flat field, with NaN where their file marks a pixel."""
        if getattr(self.settings, key) is None:
            return None
        total = np.zeros(self.shape)
        with self._open_correction(key) as file:
            for number, image in enumerate(file.frames(range(file.count), 2)):
                total += image
                if key != "mask":
                    notes = file.notes(number, image)
                    total[notes.is_bad | (image >= min(notes.saturation, gap_mark(image.dtype)))] = np.nan
            return self.oriented(file.kind, total / file.count).astype(np.float32, order="C")

    def entry(self, names: Sequence[str]) -> Floats:
        """For each frame, the number that its file has under the first of these names."""
        numbers: list[float] = []
        for index, path in enumerate(self.files):
            count = self.starts[index + 1] - self.starts[index]
            if self._is_hdf5[index] and isinstance(path, Path):
                numbers.extend(dataset_numbers(path, names, count))
            elif cbf := self.cbf(path):
                numbers.append(header_number(str(path), cbf.header, names))
            else:
                with open_images(path, self.settings.dataset) as file:
                    headers = (file.notes(number, np.empty(0)).header for number in range(count))
                    numbers.extend(header_number(file.place, header, names) for header in headers)
        return np.array(numbers)

    def _add(self, path: Path | GivenArray) -> None:
        if cbf := self.cbf(path):
            self._admit(str(path), cbf.shape, "detector")
            count, kind, is_hdf5 = 1, "detector", False
        else:
            with open_images(path, self.settings.dataset) as file:
                self._admit(file.place, file.shape, file.kind)
                file.check()
                dtypes = [file.dtype, *(dataset.dtype for dataset in file.datasets)]
                self.has_integers &= all(dtype.kind in "iu" and dtype.itemsize <= 4 for dtype in dtypes)
                count, kind, is_hdf5 = file.count, file.kind, file.is_hdf5
        self.starts.append(len(self) + count)
        self._kinds.append(kind)
        self._is_hdf5.append(is_hdf5)
        if len(self) > MAX_FRAMES:
            raise InputError(f"{path}: brings the frames to {len(self):,}, and the limit is {MAX_FRAMES:,}")

    def _open_correction(self, key: str) -> AbstractContextManager[StoredArray]:
        opener = open_mask if key == "mask" else open_images
        return opener(*place_of(getattr(self.settings, key)))

    def _has_top_first(self, kind: str) -> bool:
        return {"detector": not self.settings.flip, "array": self.settings.array_origin == "top", "result": False}[kind]

    def _admit(self, label: str, shape: tuple[int, ...], kind: str) -> None:
        if shape[-2:] != self.shape:
            found, wanted = (f"{sides[-2]} rows and {sides[-1]} columns" for sides in (shape, self.shape))
            raise InputError(f"{label}: has {found}, but the detector has {wanted}")
        self._first_of_kind.setdefault(kind, label)

    def _check_origin(self) -> None:
        array, other = map(self._first_of_kind.get, ("array", "detector"))
        if self.settings.flip and not other:
            raise SettingError("flip", lambda spell: f"does not turn NumPy arrays; see {spell('array_origin')}")
        if array and self.settings.array_origin is None:
            same, opposite = ("bottom", "top") if self.settings.flip else ("top", "bottom")
            raise SettingError(
                "array_origin",
                f"must say where row 0 of {array} is: give {same} if its rows are in the order of the detector's "
                f"files, as fabio and pyFAI have them, or {opposite} if reversed",
            )


def gap_mark(dtype: np.dtype[Any]) -> float:
    """The value by which an Eiger marks a pixel as missing."""
    return float(np.iinfo(dtype).max) if dtype.kind == "u" else np.inf


def _without_linked(files: Sequence[Path | GivenArray]) -> list[Path | GivenArray]:
    """A pattern that matches a master file matches its data files too, whose frames must not count twice."""
    linked = {os.path.realpath(other) for path in files if isinstance(path, Path) for other in linked_files(path)}
    if not linked:
        return list(files)
    return [path for path in files if not (isinstance(path, Path) and os.path.realpath(path) in linked)] or list(files)
