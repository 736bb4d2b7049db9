"""Where a flat detector's pixels are, as seen from the sample."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Frame
from hpcsuite.workloads.scattering.reduce.settings import Coordinate, Settings
from hpcsuite.workloads.scattering.shapes.bodies import rotation_matrix


@dataclass(frozen=True)
class Geometry:
    """Rows and columns are those of the stored frames, with whole numbers at the pixels' centres."""

    shape: tuple[int, int]
    plane: Floats  # [3, 3]: the first pixel, and the steps to the next row and column, in mm along the beam's axes
    beam_pixel: tuple[float, float]  # where the direct beam meets it
    wavelength: float
    tilt: float

    @classmethod
    def of(cls, settings: Settings, starts_at_top: bool) -> "Geometry":
        detector = settings.detector
        rows, columns = detector.bins()
        _, aside, up = rotation_matrix(detector.tilt).T
        row_step = -rows.step if starts_at_top else rows.step
        z = (rows.max if starts_at_top else rows.min) + row_step / 2
        y = columns.min + columns.step / 2
        first = np.array([detector.distance, 0, 0]) + y * aside + z * up
        plane = np.array([first, row_step * up, columns.step * aside])
        beam_pixel = -z / row_step, -y / columns.step
        return cls((rows.bins, columns.bins), plane, beam_pixel, settings.beam.wavelength_in_nm, settings.sample.tilt)

    @property
    def k(self) -> float:
        return 2 * math.pi / self.wavelength

    @property
    def normal_distance(self) -> float:
        normal = np.cross(*self.plane[1:])
        return float(abs(self.plane[0] @ normal) / np.linalg.norm(normal))

    def from_sample(self, alpha_i: float) -> tuple[Floats, Floats]:
        """`plane` and the incident wave vector, along the sample's axes."""
        frame = Frame(0, self.wavelength, alpha_i, self.tilt)
        rotation = frame.to_sample @ frame.beam_axes
        return self.plane @ rotation.T, self.k * rotation[:, 0]

    def coordinate(self, name: Coordinate, alpha_i: float, rows: NDArray[Any], columns: NDArray[Any]) -> Floats:
        """At rows and columns that broadcast, as kernels/tables.cpp computes it for every pixel."""
        plane, incident = self.from_sample(alpha_i)
        points = plane[0] + rows[..., None] * plane[1] + columns[..., None] * plane[2]
        qx, qy, qz = np.moveaxis(self.k * points / np.linalg.norm(points, axis=-1, keepdims=True) - incident, -1, 0)
        qr = np.copysign(np.hypot(qx, qy), qy)
        if name == "chi":
            return np.asarray(np.degrees(np.arctan2(qr, qz)))
        return np.asarray(np.hypot(qr, qz) if name == "q" else {"qy": qy, "qr": qr, "qz": qz}[name])
