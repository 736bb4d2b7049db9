"""The direction and q of each pixel: on the device for images, and on the host for the result's axes and for bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from hpcsuite.backend import Array, Backend
from hpcsuite.framework.tiling import round_up
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Beamlet, Frame, Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Angular, Detector, Flat, ImageDetector, QGrid
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import Specular
from hpcsuite.workloads.scattering.shapes.bodies import rotation_matrix

PADDING = 16
"""Rows of rays are padded to a multiple of this, which every number of lanes divides."""
STENCIL_RADIUS = 2
"""The neighbours on each side whose centres help to integrate a smooth pixel."""
AXIS_NAMES = {"angular": ("alpha_f", "phi_f"), "q": ("qz", "qy"), "flat": ("z", "y")}

_MIN_STENCIL_SIDE = 16
_COARSE_SAMPLES, _FINE_SAMPLES = 9, 129  # along each side of the detector, to find the bounds on q
_MAX_COARSE_GAP = 0.02  # radians between the coarse samples, above which the fine ones are taken
_DENSE_CRITICAL_K = 0.4  # 1/nm: that of gold, for X-rays

Positions = Sequence[int] | Floats


@dataclass(frozen=True)
class Rays:
    """A block of `count` pixels on the device. Each row has `pitch` float64 entries, and the padding is finite."""

    count: int
    pitch: int
    q: Array  # [3, pitch]: k_f - k_i without refraction, along the sample's axes, in 1/nm
    sines: Array  # [pitch]: sin(alpha_f). The last entry is the incident beam's, sin(alpha_i) > 0


class PixelGrid:
    """The pixels of an imaging detector. Axis 0 counts rows, and axis 1 columns."""

    def __init__(self, detector: ImageDetector, transmission: bool) -> None:
        self.detector = detector
        self.transmission = transmission
        self.bins = detector.bins()
        self.shape = self.bins[0].bins, self.bins[1].bins
        # The rows are a flat detector's point on the beam, and its horizontal and upward directions.
        self._plane = np.eye(3)
        if isinstance(detector, Flat):
            self._plane = rotation_matrix(detector.tilt).T
            self._plane[0] = detector.distance, 0, 0

    def centres(self, axis: int, indices: Positions) -> Floats:
        if isinstance(indices, range):  # NumPy would take its items one by one
            indices = np.arange(indices.start, indices.stop, indices.step, dtype=np.float64)
        return self.bins[axis].min + (np.asarray(indices, np.float64) + 0.5) * self.bins[axis].step

    def has_stencil(self, axis: int) -> bool:
        return self.detector.integrate and self.shape[axis] >= _MIN_STENCIL_SIDE

    def angle_across(self, axis: int, frame: Frame) -> float:
        """About the largest angle that a pixel spans, in radians."""
        step = self.bins[axis].step
        if isinstance(self.detector, Flat):
            return step / self.detector.distance
        return math.radians(step) if isinstance(self.detector, Angular) else step * frame.wavelength / (2 * math.pi)

    def directions(self, frame: Frame, rows: Floats, columns: Floats) -> Floats:
        """[3, rows, columns], at positions from the outer edges. Those off the Ewald sphere get its rim's."""
        if not self._may_leave_sphere:
            return np.array([self.direction(axis, frame, rows - 0.5, columns - 0.5) for axis in range(3)])
        up, aside = np.broadcast_arrays(*self.sines(frame, rows - 0.5, columns - 0.5))
        exits = np.array([np.sqrt(np.maximum(1 - aside**2 - up**2, 0)), aside, up])
        return np.tensordot(self.detector_axes(frame), exits / np.maximum(np.hypot(aside, up), 1), 1)

    def position_of(self, frame: Frame, direction: Floats) -> Floats:
        """The row and the column that a ray meets, in pixels from the outer edges. NaN is behind the detector."""
        axes = self.detector_axes(frame)
        x, y, z = ray = direction @ axes
        if isinstance(self.detector, Angular):
            point = np.degrees([math.asin(min(max(z, -1), 1)), math.atan2(y, x)])
        elif isinstance(self.detector, QGrid):
            point = 2 * math.pi / frame.wavelength * np.array([z - axes[:, 2] @ frame.beam_axes[:, 0], y])
            point = point if x > 0 else point * np.nan
        else:
            normal = np.cross(*self._plane[1:])
            inverse_distance = ray @ normal / (self._plane[0] @ normal)
            point = self._plane[:0:-1] @ (ray / (inverse_distance if inverse_distance > 0 else np.nan) - self._plane[0])
        return np.array([(at - bins.min) / bins.step for at, bins in zip(point, self.bins, strict=True)])

    @property
    def _may_leave_sphere(self) -> bool:
        return isinstance(self.detector, QGrid)

    def direction(self, axis: int, frame: Frame, rows: Positions, columns: Positions) -> Floats:
        """The component of k_f / k along one of the laboratory's axes, [rows, columns]. NaN is off the Ewald sphere."""
        # Terms of a row or a column alone are added first, so that few operations span the image.
        up, aside = self.centres(0, rows)[:, None], self.centres(1, columns)
        axes = self.detector_axes(frame)
        x, y, z = axes[axis]
        if isinstance(self.detector, Angular):
            alpha, phi = np.radians(up), np.radians(aside)
            values: Floats = np.cos(alpha) * (x * np.cos(phi) + y * np.sin(phi))
            values += z * np.sin(alpha)
        elif isinstance(self.detector, QGrid):
            up, aside = self.sines(frame, rows, columns)
            squared = 1 - aside**2 - up**2
            values = x * np.sqrt(np.where(squared > 0, squared, np.nan)) + y * aside + z * up
        else:
            start, across, upward = self._plane @ axes[axis]
            # From the foot of the perpendicular, a point's offsets are at right angles.
            foot = self._plane[1:] @ self._plane[0]
            height = np.cross(*self._plane[1:]) @ self._plane[0]
            values = (start + aside * across) + up * upward
            values /= np.sqrt((height**2 + (aside + foot[0]) ** 2) + (up + foot[1]) ** 2)
        return values

    def trace(
        self, backend: Backend, positions: tuple[Floats, Floats], frame: Frame, beamlet: Beamlet, transmits: bool
    ) -> tuple[Rays, Array]:
        """The rays of a grid, and for each the factor from a cross-section per area to the counts of a whole pixel.

        The positions are in pixels from the outer edges. If the sample `transmits`, rays may leave below its surface.
        """
        fields = self.geometry(positions, frame, beamlet)
        count = len(positions[0]) * len(positions[1])
        pitch = round_up(count + 1, PADDING)
        rays = backend.empty([5, pitch], np.float64)
        backend.module(programs.RAYS).launch(
            "trace", pitch // backend.lanes(np.float64), fields=backend.upload(fields),
            kind=list(AXIS_NAMES).index(self.detector.type), rows=len(positions[0]),
            columns=len(positions[1]), count=count, pitch=pitch, sees_above=int(not self.transmission),
            sees_below=int(transmits), rays=rays, grain=256,
        )  # fmt: skip
        return Rays(count, pitch, q=rays[:3], sines=rays[3]), rays[4]

    def geometry(self, positions: tuple[Floats, Floats], frame: Frame, beamlet: Beamlet) -> Floats:
        """The Geometry of kernels/rays.h, and after it the rows and the columns of a grid."""
        axes = self.detector_axes(frame)
        scale, offset = 1.0, 0.0
        if isinstance(self.detector, Angular):
            scale = math.pi / 180
        elif isinstance(self.detector, QGrid):
            scale, offset = frame.wavelength / (2 * math.pi), float(axes[:, 2] @ frame.beam_axes[:, 0])
        rows, columns = self.bins
        height = scale * rows.step
        if isinstance(self.detector, Angular) and not self.detector.integrate:
            height = 2 * math.sin(height / 2)  # so that the centre stands for the exact solid angle
        fields: list[ArrayLike] = [
            (frame.to_sample @ axes).ravel(),
            self._plane.ravel(),
            beamlet.direction,
            (frame.to_sample @ frame.beam_axes).T[1:].ravel(),
            (*beamlet.polarization, 2 * math.pi / beamlet.wavelength, beamlet.photons / -beamlet.direction[2]),
            (height * scale * columns.step, scale * columns.min, scale * columns.step * self.detector.integrate),
            scale * (rows.min + positions[0] * rows.step) + offset,
            scale * (columns.min + positions[1] * columns.step),
        ]
        return np.concatenate(fields)

    def sample_directions(self, frame: Frame, halo: tuple[int, int], count: int) -> tuple[Floats, float]:
        """Directions [3, count^2] across the detector and its halo, and the largest angle between neighbours."""
        reach = [STENCIL_RADIUS if self.has_stencil(axis) else self.detector.integrate / 2 for axis in (0, 1)]
        edges = np.add(halo, reach)
        grids = [np.linspace(-edge, size - 1 + edge, count) for size, edge in zip(self.shape, edges, strict=True)]
        exits = np.array([self.direction(axis, frame, *grids) for axis in range(3)])
        if isinstance(self.detector, Angular):
            gap = max(math.radians(self.bins[axis].step * (grid[1] - grid[0])) for axis, grid in enumerate(grids))
        else:
            gap = math.sqrt(max((np.diff(exits, axis=axis) ** 2).sum(0).max() for axis in (1, 2)))
        return exits.reshape(3, -1), gap

    def sines(self, frame: Frame, rows: Positions, columns: Positions) -> tuple[Floats, Floats]:
        """For a grid in q, k_f / k along the detector's z, [rows, 1], and along its y, [columns]."""
        inverse_k = frame.wavelength / (2 * math.pi)
        of_beam = self.detector_axes(frame)[:, 2] @ frame.beam_axes[:, 0]
        return self.centres(0, rows)[:, None] * inverse_k + of_beam, self.centres(1, columns) * inverse_k

    def detector_axes(self, frame: Frame) -> Floats:
        return frame.beam_axes if self.transmission or isinstance(self.detector, Flat) else np.eye(3)


@dataclass(frozen=True)
class QBounds:
    """Upper bounds on |q| over every pixel and frame of a job, along the sample's axes, in 1/nm."""

    x: float
    y: float
    z: float  # includes the terms with reflected waves
    in_plane: float
    modulus: float  # of k_f - k_i
    pixels: int  # in all frames and beamlets
    sweeps_plane: bool  # whether (q_x, q_y) covers an area, rather than a line

    @classmethod
    def of(cls, scan: Scan, pixels: PixelGrid, halo: tuple[int, int], critical_k: float) -> "QBounds":
        """q = k_f - k_i. In a layer, |kz| is at most hypot(kz outside, `critical_k`), and q_z adds two such waves."""
        divergence = scan.divergence
        angles = scan.values["alpha_i"]
        min_wavelength = float(scan.wavelengths.min())
        k = 2 * math.pi / min_wavelength / divergence.min_wavelength_ratio

        # 1. Sample q / k at the ends of the scan. A grid in q sees other directions at each wavelength.
        wavelengths = min_wavelength, float(scan.wavelengths.max())
        maxima = _sampled_maxima(
            pixels.detector, pixels.transmission, halo, wavelengths, (float(angles.min()), float(angles.max()))
        )

        # 2. Allow for the divergence, for a tilted sample and for refraction.
        x, y, z, modulus, exit_z = (k * (maxima + divergence.max_angle)).tolist()
        max_alpha = math.radians(min(90, angles.max())) + divergence.max_angle
        entry_z = k * math.sin(min(math.pi / 2, max_alpha))
        if pixels.transmission or scan.values["tilt"][:].any():
            x = y = modulus
            exit_z = entry_z + modulus
        else:
            x = max(x, k * (1 - math.cos(max_alpha)))  # at the angles of a scan that lie between its ends
        z = math.hypot(entry_z, critical_k) + math.hypot(exit_z, critical_k)

        # 3. Turn the bounds in the plane with the sample.
        rotations = np.radians(scan.values["rotation"][:])
        cosines, sines = np.abs(np.cos(rotations)), np.abs(np.sin(rotations))
        in_plane = min(math.hypot(x, y), modulus)
        return cls(
            x=min(in_plane, float((x * cosines + y * sines).max())),
            y=min(in_plane, float((x * sines + y * cosines).max())),
            z=modulus + 2 * critical_k if pixels.transmission else z,
            in_plane=in_plane,
            modulus=modulus,
            pixels=math.prod(pixels.shape) * len(scan) * divergence.usual_count,
            sweeps_plane=len(rotations) > 1 or x > y / 4,
        )

    @classmethod
    def before_refraction(cls, scan: Scan, detector: Detector, transmission: bool) -> "QBounds":
        """For choices that are made before the materials are known. It allows for a dense metal."""
        if not isinstance(detector, Specular):
            return cls.of(scan, PixelGrid(detector, transmission), (0, 0), _DENSE_CRITICAL_K)
        z = detector.max_qz(scan)
        return cls(0, 0, math.hypot(z, 2 * _DENSE_CRITICAL_K), 0, z, pixels=len(scan), sweeps_plane=False)

    def for_powder(self, orientations: int) -> "QBounds":
        return replace(self, x=self.in_plane, y=self.in_plane, pixels=self.pixels * orientations, sweeps_plane=True)

    def along(self, axes: Floats) -> Floats:
        """The largest |q . axis|, for [..., 3, 3] axes as columns."""
        horizontal = np.minimum(
            self.x * np.abs(axes[..., 0, :]) + self.y * np.abs(axes[..., 1, :]),
            self.in_plane * np.hypot(axes[..., 0, :], axes[..., 1, :]),
        )
        return np.asarray(horizontal + self.z * np.abs(axes[..., 2, :]))


@lru_cache(1)  # a model asks twice, and all of a fit's models ask the same
def _sampled_maxima(
    detector: ImageDetector,
    transmission: bool,
    halo: tuple[int, int],
    wavelengths: tuple[float, float],
    angles: tuple[float, float],
) -> Floats:
    """Those of |q_x|, |q_y|, |q_z|, |q| and the exit wave's |kz|, over the largest k."""
    pixels = PixelGrid(detector, transmission)
    maxima = np.zeros(5)
    for wavelength in set(wavelengths):
        for alpha_i in set(angles):
            frame = Frame(0, wavelength, alpha_i)
            exits, gap = pixels.sample_directions(frame, halo, _COARSE_SAMPLES)
            if gap > _MAX_COARSE_GAP:
                exits, gap = pixels.sample_directions(frame, halo, _FINE_SAMPLES)
            q = np.abs(exits - frame.beam_axes[:, :1])
            sampled = [*q.max(1), math.sqrt((q * q).sum(0).max()), np.abs(exits[2]).max()]
            # Between the samples, a component exceeds theirs by less than gap^2.
            maxima = np.maximum(maxima, np.fmin(np.add(sampled, gap**2), 2) * (wavelengths[0] / wavelength))
    return maxima
