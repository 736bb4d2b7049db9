"""The records of peaks. A 3D peak has a time, an m/z and an intensity, and a 4D peak also has a drift."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.chunks import ChunkRef
from hpcsuite.framework.stage import Context
from hpcsuite.workloads.ims.spectra import Channel

PEAKS_3D, PEAKS_4D = "peaks3d", "peaks4d"  # the result's tables, and the kinds of their chunks
FEATURES = "features"  # a third table, which linking adds
AXIS_MEASURES = ("apex", "fwhm", "start", "stop", "rise", "fall", "snr")  # `rise` and `fall` are the inflections
SHAPE_COLUMNS = [f"{axis}_{measure}" for axis in ("time", "mz") for measure in AXIS_MEASURES[1:]]
WIDTH_COLUMNS = ["time_fwhm", "mz_fwhm", "drift_fwhm"]


def _detected_row(*axes: str) -> np.dtype[np.void]:
    measures = [(f"{axis}_{measure}", "f4") for axis in axes for measure in AXIS_MEASURES]
    return np.dtype([*((f"{axis}_cell", "i4") for axis in axes), ("intensity", "f4"), ("area", "f4"), *measures])


def _linked_row(**names_by_type: list[str]) -> np.dtype[np.void]:
    return np.dtype([(name, dtype) for dtype, names in names_by_type.items() for name in names])


DETECTED_ROWS = {PEAKS_3D: _detected_row("time", "mz"), PEAKS_4D: _detected_row("time", "mz", "drift")}
"""Positions are in cells, from the peak's own cell. A chunk is sorted by the cells, which no two rows share."""

LINKED_ROWS = {
    PEAKS_3D: _linked_row(
        f8=["time", "mz"],
        f4=["intensity", "area", "integral", *SHAPE_COLUMNS],
        i4=["envelope", "feature"],
        u1=["charge", "projected", "cut"],
    ),
    PEAKS_4D: _linked_row(
        f8=["time", "mz", "drift"],
        f4=["intensity", "area", "integral", *WIDTH_COLUMNS],
        i4=["parent", "envelope", "feature"],
        u1=["charge", "cut"],
    ),
    FEATURES: _linked_row(
        f8=["time", "mz", "drift", "mass"],
        f4=["intensity", "abundance", "time_start", "time_stop", *WIDTH_COLUMNS],
        i4=["peak", "group"],
        u1=["charge", "isotopes", "adduct", "cut"],
    ),
}
"""These are in physical units. A chunk holds one whole column after another, the widest first so that all align."""


@dataclass(frozen=True)
class DetectedRange:
    """The detected peaks of some time bins of a stream, in a chunk for each box that has any."""

    stream: int
    time_bins: range
    chunk_refs: dict[str, list[ChunkRef]]  # by table


@dataclass(frozen=True)
class LinkedBlock:
    """The linked peaks of some time bins, and the features whose highest peaks are among them.

    Columns that name a row count from the block's first row of that table, and may point into the blocks around it.
    `envelope` needs a charge and `group` a decided adduct. With mobility, the 3D peaks have no `feature`.
    """

    stream: int
    channel: Channel
    chunk_refs: dict[str, ChunkRef]  # by table

    def rows(self, table: str) -> int:
        return self.chunk_refs[table].size // LINKED_ROWS[table].itemsize

    def read(self, context: Context, table: str, rows: range) -> dict[str, NDArray[Any]]:
        chunk_ref = self.chunk_refs[table]
        whole = context.fetch(chunk_ref, np.uint8) if len(rows) == self.rows(table) else None
        columns = {}
        for name, (dtype, offset, *_) in (LINKED_ROWS[table].fields or {}).items():
            start, stop = (self.rows(table) * offset + row * dtype.itemsize for row in (rows.start, rows.stop))
            content = context.fetch(chunk_ref, np.uint8, start, stop) if whole is None else whole[start:stop]
            columns[name] = content.view(dtype)
        return columns

    def read_column(self, context: Context, table: str, name: str, rows: range) -> NDArray[Any]:
        fields = LINKED_ROWS[table].fields
        assert fields
        dtype, offset, *_ = fields[name]
        start, stop = (self.rows(table) * offset + row * dtype.itemsize for row in (rows.start, rows.stop))
        return context.fetch(self.chunk_refs[table], np.uint8, start, stop).view(dtype)
