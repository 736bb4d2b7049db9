"""A job's layers and particles, divided into the sublayers in which the waves are solved."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba.combs import Comb
from hpcsuite.workloads.scattering.gisaxs.dwba.placement import Placed, Placement
from hpcsuite.workloads.scattering.gisaxs.dwba.structure_factor import spacing_rate
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import OpticalStack
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import QBounds
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import Specular
from hpcsuite.workloads.scattering.gisaxs.sample.filling import Filling
from hpcsuite.workloads.scattering.gisaxs.sample.graded_slices import graded_slices
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Stack, check_roughness
from hpcsuite.workloads.scattering.gisaxs.sample.materials import MaterialTable
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Population, populations_of
from hpcsuite.workloads.scattering.gisaxs.sample.sampling import Surroundings
from hpcsuite.workloads.scattering.gisaxs.sample.sublayers import add_sublayers
from hpcsuite.workloads.scattering.gisaxs.sample.unit_shapes import UnitShapes
from hpcsuite.workloads.scattering.gisaxs.settings import Settings

_MAX_GRAZING_ANGLE = 5  # degrees, in transmission
# The errors that the waves may have. They are far below that of an intensity, whose minima are differences.
_IMAGE_TOLERANCE, _CURVE_TOLERANCE = 2e-5, 5e-7
_STEEP_PHASE = 15
_BAND_PER_ROOT_CONTRAST = 4  # a comb follows the kinks of the profile up to this times sqrt(k^2 n^2)
_MAX_UPWARD_DECAY = 8  # factors of e across a body in a comb, where a wave from below is followed as it fades


class Sample:
    """The stack with its sublayers and particles, whatever the detector. Errors have keys relative to the job."""

    def __init__(self, settings: Settings, scan: Scan, unit_shapes: UnitShapes) -> None:
        self._settings = settings
        self.tilts_vary = unit_shapes.tilts_vary
        table = MaterialTable(scan.wavelengths, scan.beam.radiation, nominal=not scan.beam.has_wavelength)
        stack = Stack.of(settings.layers, table)
        self.bounds = QBounds.before_refraction(scan, settings.detector, settings.transmission)
        contrasts = table.susceptibilities()[:, stack.materials]
        contrasts = (contrasts - contrasts[:, :1].real) * (2 * math.pi / scan.wavelengths[:, None]) ** 2
        decay = 4 * float(np.abs(np.sqrt(contrasts).imag).max())  # of two waves, squared
        self.populations: list[Population] = []
        for index, structure in enumerate(settings.structures):
            rate = spacing_rate(structure.order, structure.approximation == "local_monodisperse", self.bounds.in_plane)
            around = Surroundings(self.bounds, stack.heights, decay, rate)
            self.populations += populations_of(structure, f"structures.{index}", unit_shapes, table, around)
        self._susceptibilities = table.susceptibilities()
        self.keeps_index = np.array(table.keeps_index)
        self.warnings = [] if settings.transmission else check_roughness(settings.layers, table, scan.wavelengths)
        if _is_diffuse_alone(settings, stack):
            self.warnings = []

        # What each material adds to kz^2, relative to each medium that a wave can enter from.
        k = 2 * math.pi / scan.wavelengths[:, None] / scan.divergence.min_wavelength_ratio
        outer = self._susceptibilities[:, None, stack.materials[[0, -1] if settings.transmission else [0]]].real
        shifts = (self._susceptibilities[:, :, None] - outer) * (k * k)[:, :, None]
        self.critical_k = math.sqrt(np.abs(shifts).max())
        is_grazing = len(stack) > 1 and not (settings.transmission and _is_steep(scan))
        self.is_averaged = is_grazing if settings.averaging is None else bool(settings.averaging)
        self._fractions: Floats | None = None
        self._band = 0.0  # of the combs, if there may be any
        # Both waves decay fastest at grazing angles.
        self.attenuation = 2 * np.sqrt(shifts).imag.max((0, 2))
        if self.is_averaged and self.populations:
            incident_kz = float(k.max()) * math.sin(math.radians(scan.values["alpha_i"].max()))
            self._average(stack, self._susceptibilities * (k * k), shifts, incident_kz)
        else:
            self.stack, self.max_decay = add_sublayers(stack, self.populations, 0, self.attenuation)
            self._uncut_stack = self.stack

    def place(self, bounds: QBounds) -> tuple[list[Placed], list[Comb]]:
        """Cuts every particle at the interfaces, and either cuts it at the slices or gives it a comb."""
        layers = self._uncut_stack
        max_heights = np.full(len(layers), np.inf if self._band else 0)
        if self._band and self._transmits:
            max_heights = _MAX_UPWARD_DECAY / np.maximum(self.attenuation[layers.materials], 1e-30)
        double = self._settings.precision == "double"
        band = math.hypot(bounds.z, self._band)
        placement = Placement(layers, self.stack, bounds, double, band, max_heights, self.is_averaged)
        return placement.place(self.populations)

    def optics(self, is_wanted: NDArray[np.bool_], combs: Sequence[Comb] = ()) -> OpticalStack:
        """The stack with the particles averaged in, if they are, and a slot for each layer that is wanted."""
        is_wanted = is_wanted.copy()
        is_wanted[[comb.lowest_layer(self.stack) for comb in combs]] = True
        is_wanted[0] |= not is_wanted.any()
        slots = np.where(is_wanted, np.cumsum(is_wanted) - 1, -1)
        reflects = not self._settings.transmission
        return OpticalStack(
            self.stack, slots, self._susceptibilities, self._fractions, reflects, self._transmits, tuple(combs)
        )

    @property
    def _transmits(self) -> bool:
        return self._settings.transmission or bool(self.stack.materials[0] == self.stack.materials[-1])

    def _average(
        self, stack: Stack, strengths: NDArray[np.complex128], shifts: NDArray[np.complex128], incident_kz: float
    ) -> None:
        """Slices the stack. `strengths` is k^2 (n^2 - 1), [wavelength, material]."""
        settings = self._settings
        refracted_q = math.hypot(self.bounds.z, 2 * self.critical_k)
        filling = Filling(self.populations, stack, strengths.shape[1], refracted_q)
        count = getattr(settings.averaging, "slices", None)
        if not count:
            filling.check_resolved()
        filling.check()

        # 1. Find how fast waves may fade in the averaged layers, at the wavelengths where each material is densest.
        densest = np.unique(np.abs(shifts).max(2).argmax(0))
        hosts = stack.materials[stack.layers_at((filling.grid.heights[:-1] + filling.grid.heights[1:]) / 2)]
        profile = strengths[densest] @ filling.on_grid.T
        rates = 2 * np.abs(np.sqrt(shifts[densest][:, hosts] + profile[:, :, None]).imag).max((0, 2))
        np.maximum.at(self.attenuation, hosts, rates)

        # 2. Divide the layers evenly where that is asked for, or needed.
        self._uncut_stack, self.max_decay = add_sublayers(stack, self.populations, count or 0, self.attenuation)
        if count:
            self.stack = self._uncut_stack
            self._fractions = np.zeros((len(self.stack), strengths.shape[1]))
            self._fractions[1:-1] = filling.fractions(self.stack.heights[::-1])[::-1]
            return

        # 3. Otherwise follow the profile.
        if len(self._uncut_stack) > len(stack):
            filling = Filling(self.populations, self._uncut_stack, strengths.shape[1], refracted_q)
        tolerance = _CURVE_TOLERANCE
        if not isinstance(settings.detector, Specular):
            # Under a steep beam all of an image is faint, and the weak reflected waves meet the form factor's peak.
            phase = 0 if settings.transmission else incident_kz * filling.typical_height
            tolerance = _IMAGE_TOLERANCE / (1 + (phase / _STEEP_PHASE) ** 2)
        band = _BAND_PER_ROOT_CONTRAST * math.sqrt(np.abs(profile).max())
        max_q = math.hypot(self.bounds.z, band)
        self.stack, self._fractions = graded_slices(filling, strengths[densest], max_q, tolerance)
        decays = np.subtract(*self.stack.wave_bounds) * self.attenuation[self.stack.materials]
        self.max_decay = min(self.max_decay, decays.max(where=self._fractions.any(1), initial=0))
        if not settings.transmission:  # a comb has the reflected waves too
            self._band = band


def _is_diffuse_alone(settings: Settings, stack: Stack) -> bool:
    """Whether all that is seen is diffuse scattering to all orders, which does without the Nevot-Croce factors."""
    if settings.structures or isinstance(settings.detector, Specular) or settings.detector.specular_spot:
        return False
    return not any(each and each.first_order for each in stack.diffuse)


def _is_steep(scan: Scan) -> bool:
    angles = scan.values["alpha_i"]
    return min(angles.min(), 180 - angles.max()) > _MAX_GRAZING_ANGLE
