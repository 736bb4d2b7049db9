"""Which part of its band and its bin each point of a cut was measured on. A reduction finds it, and a fit uses it."""

import base64
import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats

if TYPE_CHECKING:
    import h5py

STRIPS = 16
FULL = 255
_RECORD = np.dtype([("position", "<f4"), ("spread", "<f4"), ("strips", "u1", STRIPS)])
_MAX_POINTS = 1 << 15
_SAME_POINT = 0.1  # of its spread


class Coverage(NamedTuple):
    """The strips run along the cut, and divide `width` evenly. That has the band's middle, and room for its pixels."""

    positions: Floats
    spreads: Floats  # the standard deviation of the position over the area of a point's pixels
    strips: NDArray[np.uint8]  # [point, strip]: the weight of its pixels there, which is FULL at most
    width: float

    def at(self, positions: Floats) -> "Coverage | None":
        """For some of the points, in any order. None if there are others among them."""
        nearest = np.searchsorted((self.positions[1:] + self.positions[:-1]) / 2, positions)
        if (abs(self.positions[nearest] - positions) > _SAME_POINT * self.spreads[nearest]).any():
            return None
        return Coverage(positions, self.spreads[nearest], self.strips[nearest], self.width)

    def to_text(self) -> str:
        records = np.empty(len(self.positions), _RECORD)
        records["position"], records["spread"], records["strips"] = self.positions, self.spreads, self.strips
        return f"{self.width:.10g} {base64.b64encode(zlib.compress(records.tobytes(), 1)).decode()}"

    @classmethod
    def of_text(cls, text: str) -> "Coverage | None":
        """None if it is damaged. A spreadsheet may have added quotes and empty cells."""
        try:
            width, packed = text.strip('",; \t').split()
            data = zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_POINTS * _RECORD.itemsize)
            records = np.frombuffer(data, _RECORD)
            positions, spreads = (records[name].astype(np.float64) for name in ("position", "spread"))
            coverage = cls(positions, spreads, records["strips"], float(width))
        except (ValueError, zlib.error):
            return None
        return coverage if len(records) and coverage.width > 0 and coverage.strips.any(axis=1).all() else None


def stored_coverage(cut: "h5py.Group", frame: int) -> Coverage | None:
    """Of the bins that have pixels, in a reduction's result. Sectors and rings have none."""
    if "coverage" not in cut:
        return None
    positions, spreads, strips = (cut[name][frame] for name in ("centroid", "spread", "coverage"))
    kept = np.isfinite(positions)
    if not kept.any():
        return None
    width = float(cut["coverage"].attrs["width"])
    return Coverage(positions[kept].astype(np.float64), spreads[kept].astype(np.float64), strips[kept], width)
