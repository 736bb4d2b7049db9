"""The plot's maps of counts. A pixel is 2^shift cells and starts at a multiple of that, so maps can be coarsened."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcsuite.backend import Array, Backend
from hpcsuite.framework.chunks import Chunk
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.workloads.ims.axes import STRIP
from hpcsuite.workloads.ims.detection.blocks import Box
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.programs import MAPS

TIME_MZ, MZ_DRIFT = "time_mz", "mz_drift"  # the maps, and the kinds of their chunks
MAX_PIXELS = (512, 1024, 128)  # along time, m/z and drift
_NOTES = ("0 shift", "0 first", "0 count", "1 shift", "1 first", "1 count")  # the `Pixels` of both sides of a chunk
_GPU_PARTIAL_SUMS = 32768  # enough items to keep a GPU busy
_CPU_PIXELS_PER_ITEM = 64  # along m/z; an item searches each of its rows once


class Pixels(NamedTuple):
    """The pixels of a map along one axis."""

    shift: int
    first: int
    size: int

    @classmethod
    def over(cls, cells: range, shift: int) -> "Pixels":
        return cls(shift, cells.start >> shift, ((cells.stop - 1) >> shift) - (cells.start >> shift) + 1)


def pixels_of(parameters: StreamParameters) -> list[Pixels]:
    """Returns the pixels of a whole stream along time, m/z and drift."""
    sides = parameters.time_axis.bins, parameters.stream.masses, parameters.stream.drifts
    shifts = [(ceil_div(len(side), limit) - 1).bit_length() for side, limit in zip(sides, MAX_PIXELS, strict=True)]
    return list(map(Pixels.over, sides, shifts))


class UnitMaps:
    """Sums the boxes of a unit on the device. Both maps lie in one array, which is downloaded once."""

    def __init__(self, backend: Backend, parameters: StreamParameters, time_bins: range, strips: range) -> None:
        self._backend = backend
        time, mz, drift = pixels_of(parameters)
        self._time, self._mz = Pixels.over(time_bins, time.shift), Pixels.over(_masses(strips), mz.shift)
        self._drift = drift if parameters.stream.drift else None
        self._mz_drift_offset = self._time.size * self._mz.size
        mz_drift_size = self._mz.size * drift.size if self._drift else 0
        self._sums = backend.zeros([self._mz_drift_offset + mz_drift_size], np.float32)

    def add(self, box: Box, points: Array, starts: Array) -> None:
        """`points` (as uint64) and `starts` are the `Window` of the box with its halo, on the device."""
        backend, kernels = self._backend, self._backend.module(MAPS)
        owned = _masses(box.strips)
        time, mz = Pixels.over(box.time_bins, self._time.shift), Pixels.over(owned, self._mz.shift)
        first_mass, first_column = box.all_strips.start * STRIP, mz.first - self._mz.first
        width = 1 if backend.name == "gpu" else _CPU_PIXELS_PER_ITEM
        bands = ceil_div(mz.size, width)
        sum_pixels = partial(
            kernels.launch, "sum_pixels", words=points, starts=starts, first_row=box.first_owned_row,
            owned_rows=len(box.time_bins), first_mass=first_mass, first_owned=owned.start - first_mass,
            owned_stop=owned.stop - first_mass, pixel_origin=(mz.first << mz.shift) - first_mass, mass_shift=mz.shift,
            columns=mz.size, width=width, grain=1,
        )  # fmt: skip
        sum_pixels(
            time.size * bands, rows=1 << time.shift, rows_before=box.time_bins.start - (time.first << time.shift),
            drift_shift=0, first_drift_pixel=0, drift_pixels=1, stride=self._mz.size, sums=self._sums,
            offset=(time.first - self._time.first) * self._mz.size + first_column,
        )  # fmt: skip
        if drift := self._drift:
            # The rows are shared among just enough items to fill the device, each with sums of its own. These take
            # less memory than the points, or than a plane.
            items = _GPU_PARTIAL_SUMS if backend.name == "gpu" else backend.items_to_fill
            size = mz.size * drift.size
            max_groups = ceil_div(min(box.cells, len(points)), size)
            rows = ceil_div(len(box.time_bins), min(ceil_div(items, bands), max_groups))
            groups = ceil_div(len(box.time_bins), rows)
            parts = backend.zeros([groups * size], np.float32)
            sum_pixels(
                groups * bands, rows=rows, rows_before=0, drift_shift=drift.shift, first_drift_pixel=drift.first,
                drift_pixels=drift.size, offset=0, stride=size, sums=parts,
            )  # fmt: skip
            offset = self._mz_drift_offset + first_column * drift.size
            kernels.launch("add_parts", size, parts=parts, groups=groups, stride=size, offset=offset, sums=self._sums)

    def chunks(self) -> Iterator[Chunk]:
        time_mz, mz_drift = np.split(self._backend.download(self._sums), [self._mz_drift_offset])
        yield Chunk(TIME_MZ, time_mz, dict(zip(_NOTES, (*self._time, *self._mz), strict=True)))
        if self._drift:
            yield Chunk(MZ_DRIFT, mz_drift, dict(zip(_NOTES, (*self._mz, *self._drift), strict=True)))


def _masses(strips: range) -> range:
    return range(strips.start * STRIP, strips.stop * STRIP)


def pixels_in(notes: dict[str, int]) -> tuple[Pixels, Pixels]:
    """Returns the pixels of the rows and of the columns of a map's chunk."""
    values = [notes[key] for key in _NOTES]
    return Pixels(*values[:3]), Pixels(*values[3:])
