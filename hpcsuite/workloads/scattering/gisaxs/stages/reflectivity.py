"""A job whose result is the specular reflectivity: its stage, and its arrays."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hpcsuite.backend import Program
from hpcsuite.framework.stage import Compute, Context, Stage, Tile
from hpcsuite.framework.tiling import Box, Tiling, round_up, shape_of, size_of, whole
from hpcsuite.framework.workload import Resources
from hpcsuite.job import SettingError
from hpcsuite.result.contents import ArraySpec, DerivedArray
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba.sample import Sample
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import OpticalStack
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import PADDING
from hpcsuite.workloads.scattering.gisaxs.instrument.reflectometer import Reflectometer
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import Specular, true_qz
from hpcsuite.workloads.scattering.gisaxs.plan import Plan
from hpcsuite.workloads.scattering.gisaxs.sample.unit_shapes import UnitShapes
from hpcsuite.workloads.scattering.gisaxs.settings import Settings
from hpcsuite.workloads.scattering.ranges import Values, values_of
from hpcsuite.workloads.scattering.workspace import Workspace

_POINTS_PER_UNIT = 1 << 16
_SMEARED_POINTS_PER_UNIT = 1 << 10  # they are computed together, so that the budget cannot change their values
_MAX_WAVELENGTHS_PER_UNIT = 256  # each takes a launch of its own
_POINT_BYTES = 128
_A2_PER_NM2 = 100
_MAX_FRINGES = 2_000_000
_MAX_VISIBLE_DECAY = 10  # factors of e, down and up again, beyond which an interface makes no fringes


@dataclass(frozen=True)
class ReflectivityOutput:
    signal = "reflectivity"

    scan: Scan
    detector: Specular
    optics: OpticalStack  # with a slot for the ambient medium alone
    dtype: str

    @classmethod
    def of(cls, settings: Settings, unit_shapes: UnitShapes) -> "ReflectivityOutput":
        assert isinstance(settings.detector, Specular)
        scan = Scan(settings.beam, settings.sample)
        sample = Sample(settings, scan, unit_shapes)
        return cls(scan, settings.detector, sample.optics(np.arange(len(sample.stack)) == 0), "float64")

    def __post_init__(self) -> None:
        if self._is_smeared and (fringes := self._fringes()) > _MAX_FRINGES:
            raise SettingError(
                "layers",
                f"are so thick that the curve has {fringes:,.0f} fringes to smear, and the limit is {_MAX_FRINGES:,}; "
                "make the thickest the substrate or the ambient medium",
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes().values()))

    def plan(self, resources: Resources) -> Plan:
        points = _SMEARED_POINTS_PER_UNIT if self._is_smeared else _POINTS_PER_UNIT
        return Plan(tile=(max(1, min(_MAX_WAVELENGTHS_PER_UNIT, points // self.shape[-1])), points))

    def describe(self) -> str:
        return f"specular, {math.prod(self.shape):,} points"

    def memory(self, plan: Plan) -> int:
        return _POINT_BYTES * (_POINTS_PER_UNIT if self._is_smeared else min(self.shape[-1], plan.tile[-1]))

    def programs(self) -> list[Program]:
        return [programs.WAVES]

    def stage(self, array: str, plan: Plan) -> Stage:
        tiling = Tiling(whole((len(self.scan.wavelengths), self.shape[-1])), plan.tile)
        dimensions = len(self.shape)  # the wavelength has an axis only if it is scanned

        def start(context: Context) -> Compute:
            workspace = Workspace(context.backend, context.budget)
            size = workspace.tile_bytes // 8  # even the smallest budget holds a smeared unit

            def compute(unit: int) -> Iterator[Tile]:
                for (index,), points in Tiling(tiling[unit], (1, size)):
                    values = self.measure(workspace, context.check_stop, index, points).astype(self.dtype)
                    yield Tile(array, (index, points.start)[-dimensions:], values.reshape((1, -1)[-dimensions:]))

            return compute

        return Stage("curve", len(tiling), start, "points", lambda unit: size_of(tiling[unit]), size_of(tiling.box))

    def measure(self, workspace: Workspace, check_stop: Callable[[], None], index: int, points: range) -> Floats:
        """Those points of the curve at the wavelength with that index."""
        ideal = partial(self._ideal, workspace, check_stop, index)
        qz = self._qz((range(index, index + 1), points))[0]
        sigmas = self.detector.resolution.sigmas(qz, points) if self.detector.resolution else 0.0
        wavelength = float(self.scan.wavelengths[index])
        centres = true_qz(qz, self.detector.two_theta_offset, wavelength)
        return Reflectometer(self.scan, wavelength, ideal).measure(centres, sigmas)

    def profile(self, points: int) -> tuple[Floats, Floats]:
        """Depths below z = 0 in nm, and the real scattering length density there in 1/A^2, at the first wavelength."""
        from scipy.special import ndtr

        stack = self.optics.stack
        slds = -math.pi / self.scan.wavelengths[0] ** 2 / _A2_PER_NM2 * self.optics.layer_susceptibilities(0).real
        interfaces = -stack.heights
        top, bottom = interfaces.min(initial=0), interfaces.max(initial=0)
        margin = max(4 * stack.roughness.max(initial=0), 0.08 * (bottom - top), 0.5)
        depths = np.linspace(top - margin, bottom + margin, points)
        profile = np.full(points, slds[0])
        for start in range(0, len(interfaces), points):
            part = slice(start, start + points)
            profile += ndtr((depths[:, None] - interfaces[part]) / (stack.roughness[part] + 1e-9)) @ np.diff(slds)[part]
        return depths, profile

    def axes(self) -> dict[str, Values]:
        return self.scan.axes | {"alpha_i" if self.detector.qz is None else "qz": self._points}

    def derived_arrays(self) -> dict[str, DerivedArray]:
        return {"qz": DerivedArray(ArraySpec(self.shape, "float64"), self._qz)} if self.detector.qz is None else {}

    @cached_property
    def _points(self) -> Values:
        return self.scan.values["alpha_i"] if self.detector.qz is None else values_of(self.detector.qz)

    @property
    def _is_smeared(self) -> bool:
        return bool(self.detector.resolution or self.scan.divergence.alpha or self.scan.divergence.wavelength)

    def _qz(self, box: Box) -> Floats:
        points = self._points[box[-1].start : box[-1].stop]
        if self.detector.qz is not None:
            return np.broadcast_to(points, shape_of(box))
        wavelengths = self.scan.wavelengths[np.array(box[0] if len(box) > 1 else [0])]
        return np.outer(4 * math.pi / wavelengths, np.sin(np.radians(points))).reshape(shape_of(box))

    def _fringes(self) -> float:
        """How many Kiessig fringes lie below the largest q_z, from the deepest interface that the beam reaches."""
        index = int(self.scan.wavelengths.argmin())
        k = 2 * math.pi / self.scan.wavelengths[index]
        susceptibilities = self.optics.layer_susceptibilities(index)
        qz = np.sqrt(self.detector.max_qz(self.scan) ** 2 + 4 * k**2 * (susceptibilities - susceptibilities[0].real))
        phases = np.cumsum(qz * np.subtract(*self.optics.stack.wave_bounds))
        return float(phases.real[phases.imag < _MAX_VISIBLE_DECAY].max() / (2 * math.pi))

    def _ideal(self, workspace: Workspace, check_stop: Callable[[], None], index: int, qz: Floats) -> Floats:
        """|R|^2, with R the upward wave in the ambient medium. The kernel takes sines above 1 too."""
        backend = workspace.backend
        wavelength = self.scan.wavelengths[index]
        size = workspace.working_bytes // _POINT_BYTES
        result = np.empty(len(qz))
        for start in range(0, len(qz), size):
            check_stop()
            sines = qz[start : start + size] * (wavelength / (4 * math.pi))
            padded = backend.upload(np.resize(sines, round_up(len(sines), PADDING)))
            upward = backend.download(self.optics.waves(workspace, index, wavelength, padded)[0, 4:])
            result[start : start + size] = (upward[:, : len(sines)] ** 2).sum(0)
        return result
