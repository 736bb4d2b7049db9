"""The table that takes a frame's pixels to the bins of a view, and its use on the device."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.numerics import ceil_div
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Beam
from hpcsuite.workloads.scattering.reduce import programs
from hpcsuite.workloads.scattering.reduce.coverage import BandPixels
from hpcsuite.workloads.scattering.reduce.geometry import Geometry
from hpcsuite.workloads.scattering.reduce.settings import COORDINATES, Settings
from hpcsuite.workloads.scattering.reduce.views import View

_ROW_GRAIN = 8
_ENTRIES_PER_TASK = 1 << 15


class Batch(NamedTuple):
    """Frames on the device, as kernels/binning.cu takes them."""

    frames: Array
    variances: Array
    limits: Array
    scales: Array
    gains: Array


@dataclass(frozen=True)
class Pixels:
    """What holds for every frame. A pixel that is left out has the weight 0."""

    geometry: Geometry
    weights: NDArray[np.float32]
    dark: NDArray[np.float32] | None
    dark_count: int  # of the images whose mean it is


def weigh(host: Backend, settings: Settings, geometry: Geometry, weights: NDArray[np.float32]) -> None:
    """Multiplies the weights by the solid angle and the polarization factor, as far as the job wants them."""
    horizontal, vertical = Beam(polarization=settings.beam.polarization).polarization_fractions()
    host.module(programs.TABLES).launch(
        "weigh", geometry.shape[0], plane=geometry.plane, columns=geometry.shape[1],
        distance=geometry.normal_distance if settings.solid_angle else 0, horizontal=horizontal, vertical=vertical,
        weights=weights, grain=_ROW_GRAIN,
    )  # fmt: skip


class BinTable:
    """For one view at one angle of incidence. A pixel goes whole to the bin of its centre."""

    def __init__(self, host: Backend, backend: Backend, pixels: Pixels, view: View, alpha_i: float) -> None:
        self._backend = backend
        self.view = view
        self._bins = math.prod(view.shape)
        width = backend.lanes(np.float32)
        self._slices = ceil_div(self._bins, width)
        module = host.module(programs.TABLES)

        # 1. Find each pixel's bin.
        geometry = pixels.geometry
        plane, incident = geometry.from_sample(alpha_i)
        bins = np.empty(geometry.shape, np.int32)
        positions = np.zeros(geometry.shape, np.float32)
        axes: dict[str, Any] = {}
        for role, axis in (("across", view.across), ("along", view.along)):
            axes[role] = COORDINATES.index(axis.name)
            axes |= {f"{role}_start": axis.start, f"{role}_step": axis.step, f"{role}_bins": axis.bins}
        module.launch(
            "locate", len(bins), plane=plane, columns=bins.shape[1], incident=incident, k=geometry.k,
            weights=pixels.weights, **axes, bins=bins, positions=positions, grain=_ROW_GRAIN,
        )  # fmt: skip
        self.band = BandPixels(geometry, view, alpha_i, bins, pixels.weights) if view.strips else None

        # 2. Sort the pixels by bin.
        counts = np.zeros(self._slices * width, np.int32)
        starts = np.empty(self._slices + 1, np.int64)
        layout: dict[str, Any] = {
            "bins": bins,
            "frame_size": bins.size,
            "width": width,
            "counts": counts,
            "starts": starts,
        }
        module.launch("size_slices", 1, **layout, slices=self._slices)
        self.entries = int(starts[-1]) * width
        indices = np.zeros(self.entries + 1, np.int32)  # a GPU has no pointer to an empty array
        weights = np.zeros(self.entries + 1, np.float32)
        module.launch("fill_table", 1, **layout, pixel_weights=pixels.weights, pixels=indices, weights=weights)

        self._table: dict[str, Any] = {
            "starts": backend.upload(starts),
            "pixels": backend.upload(indices),
            "weights": backend.upload(weights),
            "dark_share": 1 / pixels.dark_count,
        }
        for name, image in (("darks", pixels.dark), ("positions", positions if view.is_cut else None)):
            self._table[f"has_{name}"] = int(image is not None)
            self._table[name] = self._table["weights"] if image is None else backend.upload(image.take(indices))

    def apply(self, batch: Batch) -> list[NDArray[np.float32]]:
        """The values of the view's arrays for these frames."""
        backend = self._backend
        view = self.view
        count = len(batch.frames)
        outputs = [backend.empty((count, *view.shape), np.float32) for _ in view.arrays]
        backend.module(programs.binning(batch.frames.dtype == np.int32)).launch(
            "bin_frames", count * self._slices, **batch._asdict(), frame_size=batch.frames.size // count,
            frame_count=count, bins=self._bins, **self._table, intensities=outputs[0], has_errors=int(view.has_errors),
            errors=outputs[int(view.has_errors)], centroids=outputs[-1],
            grain=ceil_div(_ENTRIES_PER_TASK * self._slices, self.entries + self._bins),
        )  # fmt: skip
        return [backend.download(output) for output in outputs]
