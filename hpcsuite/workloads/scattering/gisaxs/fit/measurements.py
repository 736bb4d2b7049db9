"""The images of a fit, read on demand, without the pixels that the job or the files leave out."""

import os
from bisect import bisect_right
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.io.arrays import StoredArray, open_images, open_mask
from hpcsuite.io.given_array import short_name
from hpcsuite.job import InputArray, SettingError
from hpcsuite.workloads.scattering.gisaxs.fit.gaps import find_gaps
from hpcsuite.workloads.scattering.gisaxs.fit.regions import Regions
from hpcsuite.workloads.scattering.gisaxs.fit.settings import MAX_IMAGES, DataFile, Fit, Rectangle
from hpcsuite.workloads.scattering.gisaxs.instrument.stored_image import StoredImage, place_of


class Reason(IntEnum):
    """Why a pixel is left out. The first that holds counts."""

    FITTED = 0
    EXCLUDED = 1  # by the job's masks and rectangles
    FILE_MASK = 2
    INVALID = 3
    SATURATED = 4
    OUTLIER = 5


class Measurement(NamedTuple):
    """Row 0 is at the bottom."""

    values: NDArray[Any]  # floats, with NaN where a pixel is left out
    reasons: NDArray[np.uint8]
    errors: NDArray[Any] | None


class Measurements:
    """It holds no open files, so it can be sent to other ranks. Rectangles in q or in angles need the `regions`."""

    def __init__(
        self, fit: Fit, shape: tuple[int, int], poni: str | None = None, regions: Regions | None = None
    ) -> None:
        self._regions = regions
        self._kinds = []
        self._fit = fit
        self._files = list(map(fit.file, range(len(fit.data))))
        self._shape = tuple(shape)
        self._starts = [0]  # the number of each file's first image, and the count of all
        self._first_of_kind = {"detector": poni} if poni else {}
        for image in self._files:
            with open_images(image.file, image.dataset) as file:
                self._admit(file)
                self._kinds.append(file.kind)
                self._starts.append(self._starts[-1] + file.count)
                if len(self) > MAX_IMAGES:
                    cause = f"brings the images to {len(self):,}, and the limit is {MAX_IMAGES:,}"
                    raise InputError(f"{image.file}: {cause}")
                file.check()
            self._check_rectangles(image.file, "exclude", *image.exclude)
            self._check_errors(image, file.count)
        first = self._files[0].file
        self._check_rectangles(first, "fit.exclude", *fit.exclude)
        self._check_rectangles(first, "fit.region", fit.region or Rectangle())
        for mask in dict.fromkeys(filter(None, [fit.mask, *(image.mask for image in self._files)])):
            self._masked(mask)
        if fit.flip and "detector" not in self._first_of_kind:
            raise InputError(f"{first}: fit.flip does not turn NumPy arrays or results; see fit.array_origin")
        self._check_origin()
        self._check_spans()

    def __len__(self) -> int:
        return self._starts[-1]

    def source(self, number: int) -> int:
        """The index of the item of `fit.data` that an image comes from."""
        if not 0 <= number < len(self):
            raise IndexError(number)
        return bisect_right(self._starts, number) - 1

    def label(self, number: int) -> str:
        source = self.source(number)
        start, end = self._starts[source : source + 2]
        name = os.fsencode(short_name(self._files[source].file)).decode(errors="backslashreplace")  # HDF5 holds UTF-8
        return f"{name}[{number - start}]" if end - start > 1 else name

    def starts_at_top(self, number: int) -> bool:
        """Whether an image's file has row 0 at the top."""
        return self._starts_at_top(self._kinds[self.source(number)])

    def read(self, number: int) -> Measurement:
        source = self.source(number)
        image = self._files[source]
        frame = number - self._starts[source]
        with open_images(image.file, image.dataset) as file:
            label = f"{file.place}: image {frame}" if file.count > 1 else file.place
            pixels = file.read(frame)
            self._check_shape(label, pixels.shape)
            notes = file.notes(frame, pixels)
        errors = None if notes.errors is None else self._bottom_up(file, notes.errors)
        if given := image.errors or self._fit.errors:
            with _open(given) as stored:
                errors = self._bottom_up(stored, stored.read(frame if stored.count > 1 else 0))

        is_excluded = ~self._covered(self._fit.region or Rectangle(), number)
        for rectangle in (*self._fit.exclude, *image.exclude):
            is_excluded |= self._covered(rectangle, number)
        for mask in filter(None, (self._fit.mask, image.mask)):
            is_excluded |= self._masked(mask)
        pixels = self._bottom_up(file, pixels)
        reasons = np.zeros(self._shape, np.uint8)
        reasons[pixels >= notes.saturation] = Reason.SATURATED
        reasons[find_gaps(pixels, self._fit.subtracted)] = Reason.INVALID
        reasons[self._bottom_up(file, np.broadcast_to(notes.is_bad, self._shape))] = Reason.FILE_MASK
        has_valid = not reasons.all()
        reasons[is_excluded] = Reason.EXCLUDED
        if reasons.all():
            why = "masks, exclude and region leave none" if has_valid else "all are negative, invalid or saturated"
            raise InputError(f"{label}: has no pixel to fit: {why}")
        values = pixels.astype(np.float32 if np.can_cast(pixels.dtype, np.float32) else np.float64, order="C")
        values[reasons != 0] = np.nan

        if errors is not None and self._uses_errors(values, errors, is_given=bool(given)):
            reasons[(reasons == 0) & ~(np.isfinite(errors) & (errors > 0))] = Reason.INVALID
            if reasons.all():
                raise InputError(f"{label}: has no pixel to fit: none has a positive error")
            values[reasons != 0] = np.nan
            return Measurement(values, reasons, errors)
        return Measurement(values, reasons, None)

    def _uses_errors(self, values: NDArray[Any], errors: NDArray[Any], is_given: bool) -> bool:
        """Errors that are just the roots of counts would bias a fit, and the Poisson cost knows them better."""
        if self._fit.cost is not None:
            return self._fit.cost == "chi_square"
        if not is_given and not (errors > 0).any():  # a writer's placeholder
            return False
        is_positive = values > 0
        ratios = errors[is_positive].astype(np.float64) ** 2 / values[is_positive]
        return bool((values < 0).any() or not np.allclose(ratios, ratios[:1], rtol=1e-3, atol=0))

    def _covered(self, rectangle: Rectangle, number: int) -> NDArray[np.bool_]:
        is_covered = np.zeros(self._shape, bool)
        (is_covered[::-1] if self.starts_at_top(number) else is_covered)[_slices(rectangle)] = True
        if rectangle.spans():
            assert self._regions
            is_covered &= self._regions.covered(rectangle, number, self._files[self.source(number)].beam)
        return is_covered

    def _masked(self, mask: InputArray | StoredImage) -> NDArray[np.bool_]:
        path, dataset = place_of(mask)
        with open_mask(path, dataset) as file:
            self._admit(file)
            if file.count > 1:
                raise InputError(f"{file.place}: has {file.count} images, but a mask is one")
            is_masked = self._bottom_up(file, file.read(0) != 0)
        if is_masked.all():
            raise InputError(f"{path}: masks every pixel; a mask is 0 where a pixel is kept")
        return is_masked

    def _bottom_up(self, file: StoredArray, stored: NDArray[Any]) -> NDArray[Any]:
        return stored[::-1] if self._starts_at_top(file.kind) else stored

    def _starts_at_top(self, kind: str) -> bool:
        return {"detector": not self._fit.flip, "array": self._fit.array_origin == "top", "result": False}[kind]

    def _admit(self, file: StoredArray) -> None:
        self._check_shape(file.place, file.shape[-2:])
        self._first_of_kind.setdefault(file.kind, file.place)

    def _check_origin(self) -> None:
        """An array that was saved from fabio or pyFAI has its rows the other way round than one from a result."""
        array, other = map(self._first_of_kind.get, ("array", "detector"))
        if array and other and self._fit.array_origin is None:
            same, opposite = ("bottom", "top") if self._fit.flip else ("top", "bottom")
            raise SettingError(
                "fit.array_origin",
                f"must say where row 0 of {array} is, since that NumPy array meets {other}: give {same} if its rows "
                f"are in the order of the detector's files, as fabio and pyFAI have them, or {opposite} if reversed",
            )

    def _check_spans(self) -> None:
        """A rectangle that misses all its images most likely has the wrong unit."""
        everything = range(len(self))
        rectangles = [("fit.region", self._fit.region or Rectangle(), everything)]
        rectangles += [(f"fit.exclude.{index}", each, everything) for index, each in enumerate(self._fit.exclude)]
        for source, image in enumerate(self._files):
            own = range(*self._starts[source : source + 2])
            rectangles += [(f"fit.data.{source}.exclude.{at}", each, own) for at, each in enumerate(image.exclude)]
        for key, rectangle, numbers in rectangles:
            if rectangle.spans() and not any(self._covered(rectangle, number).any() for number in numbers):
                assert self._regions
                raise self._regions.miss(key, rectangle, numbers[0], self._files[self.source(numbers[0])].beam)

    def _check_errors(self, image: DataFile, count: int) -> None:
        if given := image.errors or self._fit.errors:
            with _open(given) as file:
                self._admit(file)
                if file.count not in (1, count):
                    raise InputError(f"{file.place}: has errors for {file.count} images, but {image.file} has {count}")
                file.check()

    def _check_shape(self, label: str, shape: tuple[int, ...]) -> None:
        if shape != self._shape:
            found, wanted = (f"{sides[0]} rows and {sides[-1]} columns" for sides in (shape, self._shape))
            hint = "; transpose it, or swap the detector's rows and columns" if shape[::-1] == self._shape else ""
            raise InputError(f"{label}: has {found}, but the detector has {wanted}{hint}")

    def _check_rectangles(self, path: InputArray, key: str, *rectangles: Rectangle) -> None:
        for rectangle in rectangles:
            for name, span, size in zip(("row", "column"), _slices(rectangle), self._shape, strict=True):
                if (span.start or 0) >= size:
                    raise InputError(f"{path}: has the {name}s 0 to {size - 1}, but {key} begins at {span.start}")


def _open(image: InputArray | StoredImage) -> AbstractContextManager[StoredArray]:
    return open_images(*place_of(image))


def _slices(rectangle: Rectangle) -> tuple[slice, ...]:
    return tuple(slice(ends[0], ends[1] + 1) if ends else slice(None) for ends in (rectangle.rows, rectangle.columns))
