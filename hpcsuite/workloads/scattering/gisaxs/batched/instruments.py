"""The beam and the detector of every candidate of a batch, where a fit varies them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcsuite.job.places import Steps
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, Mask, NotBatchedError, table_of
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import HC, Beam, Beamlet, Frame
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import PRESETS, Angular, Flat, ImageDetector, QGrid
from hpcsuite.workloads.scattering.gisaxs.settings import MIN_ANGLE
from hpcsuite.workloads.scattering.shapes.bodies import rotation_about

_OF_FRAME = {("beam", key) for key in ("alpha_i", "wavelength", "energy", "intensity")}
_OF_FRAME |= {("sample", "rotation"), ("sample", "tilt")}
_OF_FLAT = ("distance", "beam_position", "pixel_size", "tilt")


def check_varied(steps: Steps) -> None:
    if steps[-2:] not in _OF_FRAME and not (steps[0] == "detector" and steps[1] in _OF_FLAT):
        raise NotBatchedError


class Instruments:
    """`Frame` and `PixelGrid.geometry` for arrays. What does not vary is that of `beam`, `detector` and `frame`."""

    def __init__(
        self, beam: Beam, detector: ImageDetector, frame: Frame, columns: Mapping[Steps, Floats], count: int
    ) -> None:
        self._beam = beam
        self._frame = frame
        self._count = count
        varied = {steps[-1]: column for steps, column in columns.items() if steps[-2:] in _OF_FRAME}
        alpha_i, tilt, rotation, wavelength = (
            np.full(count, varied.get(key, getattr(frame, key)))
            for key in ("alpha_i", "tilt", "rotation", "wavelength")
        )
        self.is_valid: Mask = (alpha_i >= MIN_ANGLE) & (alpha_i <= 90)
        self._alpha_i = np.where(self.is_valid, alpha_i, frame.alpha_i)
        self._k = 2 * math.pi / (HC / varied["energy"] if "energy" in varied else wavelength)
        self._brightness = varied.get("intensity", beam.intensity) / beam.intensity
        self._beam_axes = rotation_about("y", self._alpha_i)
        self._to_sample = rotation_about("z", -rotation)
        if tilt.any():
            tilted = self._beam_axes @ rotation_about("x", -tilt) @ self._beam_axes.swapaxes(1, 2)
            self._to_sample = np.where(tilt[:, None, None] == 0, self._to_sample, self._to_sample @ tilted)
        of_detector = {steps[1:]: column for steps, column in columns.items() if steps[0] == "detector"}
        self._detector: Any = Batch(detector, of_detector, count).values

    def geometries(self, positions: tuple[Floats, Floats], own: Beamlet) -> Floats:
        """[candidate, field], for the beamlets that deviate from their beams as `own` does from the frame's."""
        count, detector = self._count, self._detector
        # 1. The beamlet.
        x, y, z = own.direction @ self._frame.to_sample
        alpha = np.radians(self._alpha_i - self._frame.alpha_i) + math.atan2(-z, x)
        unturned = table_of(count, np.cos(alpha) * math.hypot(x, z), y, -np.sin(alpha) * math.hypot(x, z))
        directions = (self._to_sample * unturned[:, None]).sum(2)
        sines = np.maximum(-directions[:, 2], 1e-12)
        photons = own.photons * self._brightness * (sines > 1e-12)
        if footprint := self._beam.footprint:
            photons = photons * footprint.fraction_on_sample(sines) / footprint.fraction_on_sample(-own.direction[2:])

        # 2. The detector, whose axes each have a first edge and a step.
        beam_axes = self._to_sample @ self._beam_axes
        plane = np.tile(np.eye(3), (count, 1, 1))
        if isinstance(detector, Flat):
            for rotation in detector.tilt:
                plane = plane @ rotation_about(rotation.axis, -rotation.angle)
            plane[:, 0] = table_of(count, detector.distance, 0, 0)
            (bottom, height), (left, width) = _flat_axes(detector)
        else:
            scale = 1 / self._k if isinstance(detector, QGrid) else math.pi / 180
            (bottom, height), (left, width) = ((scale * bins.min, scale * bins.step) for bins in detector.bins())
            bottom = bottom + (self._beam_axes[:, 2, 0] if isinstance(detector, QGrid) else 0)
        area = width * (2 * np.sin(height / 2) if isinstance(detector, Angular) and not detector.integrate else height)
        edges = table_of(count, bottom, left, height, width)
        fields = [
            (beam_axes if isinstance(detector, Flat) else self._to_sample).reshape(count, 9),
            plane.reshape(count, 9),
            directions,
            beam_axes[:, :, 1],
            beam_axes[:, :, 2],
            table_of(count, *own.polarization, self._k, photons / sines, area, left, width * detector.integrate),
            *(edges[:, axis, None] + edges[:, 2 + axis, None] * positions[axis] for axis in (0, 1)),
        ]
        return np.ascontiguousarray(np.hstack(fields))


def _flat_axes(detector: Any) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    size, _, rows = PRESETS[detector.preset] if detector.preset else (0.0, 0, 0)
    sizes = size if detector.pixel_size is None else detector.pixel_size
    width, height = sizes if isinstance(sizes, tuple) else (sizes, sizes)
    beam = detector.beam_position
    bottom = beam.bottom if beam.top is None else (detector.rows or rows) - beam.top
    return (-bottom * height, height), (-beam.left * width, width)
