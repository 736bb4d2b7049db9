"""Turns a job's settings into all that a device needs for its images. Nothing here touches a device."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Program
from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import under_key
from hpcsuite.workloads.scattering.gisaxs.dwba.cross_section import (
    ParticleCrossSection,
    powder_orientations,
)
from hpcsuite.workloads.scattering.gisaxs.dwba.direct_sum import QUADRATURE_SHAPES
from hpcsuite.workloads.scattering.gisaxs.dwba.fluid import FluidCrossSection
from hpcsuite.workloads.scattering.gisaxs.dwba.graded_waves import MeanProfile
from hpcsuite.workloads.scattering.gisaxs.dwba.roughness import RoughnessCrossSection, rough_interfaces
from hpcsuite.workloads.scattering.gisaxs.dwba.sample import Sample
from hpcsuite.workloads.scattering.gisaxs.dwba.slices import SlicedSum
from hpcsuite.workloads.scattering.gisaxs.dwba.strategy import AmplitudeSum, Strategy
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import OpticalStack
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import Scan
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Response
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import PixelGrid, QBounds
from hpcsuite.workloads.scattering.gisaxs.instrument.specular import Specular
from hpcsuite.workloads.scattering.gisaxs.sample.geometry import MAX_SMALL_MESH, Surface
from hpcsuite.workloads.scattering.gisaxs.sample.interface_cuts import Fragments
from hpcsuite.workloads.scattering.gisaxs.sample.order import is_fluid_3d
from hpcsuite.workloads.scattering.gisaxs.sample.populations import Population
from hpcsuite.workloads.scattering.gisaxs.sample.sublayers import (
    MAX_SINGLE_DECAY,
)
from hpcsuite.workloads.scattering.gisaxs.settings import Settings

_PIXEL_COST = 300
# Limits on q times a body's half-size. Single precision rounds the first by 1e-4; triangles and discs also cancel.
_MAX_SINGLE_PHASE = 2000
_MAX_SINGLE_POLYHEDRON_PHASE = 300
_MAX_SINGLE_QUADRATURE_PHASE = 40
_MAX_PHASE, _MAX_QUADRATURE_PHASE = 1e11, 1e6
_MIN_SINGLE_ABSORPTION = 1e-4  # a film's beta over its delta


class Model:
    """I = photons * solid angle / sin(alpha_i) * (the cross-sections of `particles` + that of `roughness`)."""

    def __init__(self, settings: Settings, scan: Scan, sample: Sample) -> None:
        assert not isinstance(settings.detector, Specular)
        self.scan = scan
        self.pixels = PixelGrid(settings.detector, settings.transmission)
        self.response = Response(settings.detector, self.pixels.shape, settings.precision == "double")
        self.populations = sample.populations
        self._keeps_index = sample.keeps_index
        stack = sample.stack

        # 1. Cut the particles, as finely as the largest q needs.
        bounds = QBounds.of(scan, self.pixels, self.response.halo, sample.critical_k)
        placed, combs = sample.place(bounds)
        cut = [(population, [*groups, *in_combs]) for population, groups, in_combs in placed]
        surfaces = {group.bodies.geometry for _, groups in cut for group in groups}
        self.triangles = sum(len(surface.triangles) for surface in surfaces if isinstance(surface, Surface))

        # 2. Waves are needed in the layers that hold fragments, or border a diffuse interface.
        rough = np.flatnonzero(stack.diffuse.astype(bool) & (stack.roughness > 0))
        is_wanted = np.zeros(len(stack), bool)
        is_wanted[np.concatenate([rough, rough + 1, *(group.layers for each in placed for group in each.cut)])] = True
        self.optics = sample.optics(is_wanted, combs)
        profile = MeanProfile(self.optics, bounds.z) if MeanProfile.is_needed(self.optics, scan.wavelengths) else None
        self.roughness = RoughnessCrossSection(rough_interfaces(self.optics, rough), bounds, profile)

        # 3. Choose the precision of the amplitudes. The result may still be stored in single precision.
        counts = [powder_orientations(population, bounds) for population, _ in cut]
        all_bounds = [bounds.for_powder(count) if count > 1 else bounds for count in counts]
        large_phases = [_has_large_phases(*entry, bounds) for entry, bounds in zip(cut, all_bounds, strict=True)]
        has_clear_film = _has_clear_film(self.optics, is_wanted)
        needs_double = sample.max_decay > MAX_SINGLE_DECAY or any(large_phases) or has_clear_film
        self.double = settings.precision == "double" or needs_double

        # 4. Choose how to sum each population's fragments, and add up the cost of one pixel and beamlet.
        self.particles: list[ParticleCrossSection | FluidCrossSection] = []
        attenuation = sample.attenuation[stack.materials]
        for (population, groups, in_combs), bounds, count in zip(placed, all_bounds, counts, strict=True):
            with under_key(population.key):
                strategy = Strategy(self.optics, bounds, attenuation, self.double, sample.tilts_vary)
                sums, moved = (_sums(strategy, groups, in_combs, is_moved) for is_moved in (False, True))
            if is_fluid_3d(population.order):
                self.particles.append(FluidCrossSection(population, sums, bounds.modulus, self.optics))
            else:
                self.particles.append(ParticleCrossSection(population, sums, moved, bounds.modulus, count))
        base_cost = _PIXEL_COST + self.optics.cost + self.roughness.cost
        self.cost = base_cost + sum(section.cost for section in self.particles)

    def optics_at(self, wavelength_ratio: float) -> OpticalStack:
        """Across the beam's spread of wavelengths, a scattering length density stays the same."""
        if wavelength_ratio == 1:
            return self.optics
        factors = np.where(self._keeps_index, 1, wavelength_ratio**2)
        return replace(self.optics, susceptibilities=self.optics.susceptibilities * factors)

    @property
    def has_slices(self) -> bool:
        return any(isinstance(each, SlicedSum) for section in self.particles for each in section.sums)

    def programs(self) -> list[Program]:
        of_particles = [program for section in self.particles for program in section.programs(self.double)]
        of_waves = [programs.WAVES, programs.COMBS] if self.optics.combs else [programs.WAVES]
        return [programs.RAYS, *of_waves, *of_particles, *self.roughness.programs(), *self.response.programs()]


def _sums(strategy: Strategy, cut: list[Fragments], in_combs: list[Fragments], is_moved: bool) -> list[AmplitudeSum]:
    """Of the bodies that have been moved to their displaced heights, or of the others."""
    cut, in_combs = ([group for group in groups if group.bodies.is_moved == is_moved] for groups in (cut, in_combs))
    return strategy.sums(cut) + strategy.comb_sums(in_combs)


def _has_clear_film(optics: OpticalStack, scatters: NDArray[np.bool_]) -> bool:
    """At the critical angle of a film that hardly absorbs, its two waves grow large and cancel."""
    films = np.flatnonzero(scatters[1:-1]) + 1
    if not len(films):
        return False
    at_ends = map(optics.layer_susceptibilities, {0, len(optics.susceptibilities) - 1})
    return any((chi[films].imag < _MIN_SINGLE_ABSORPTION * abs(chi[films].real - chi[0].real)).any() for chi in at_ends)


def _has_large_phases(population: Population, groups: Sequence[Fragments], bounds: QBounds) -> bool:
    """Whether they are too large for single precision. It raises if they are too large for double precision."""
    found = False
    for bodies, _ in groups:
        single_limit, limit = _MAX_SINGLE_PHASE, _MAX_PHASE
        if bodies.shape in QUADRATURE_SHAPES:
            single_limit, limit = _MAX_SINGLE_QUADRATURE_PHASE, _MAX_QUADRATURE_PHASE
        elif bodies.shape == "polyhedron" and bodies.parameters[0, 1] - bodies.parameters[0, 0] <= MAX_SMALL_MESH:
            single_limit = _MAX_SINGLE_POLYHEDRON_PHASE
        phase = float(bounds.along(bodies.axes).max())
        if phase > limit:
            cause = f"has a particle whose half-size times the largest q is {phase:.3g}; the limit is {limit:g}"
            raise SettingError(population.key, cause)
        found |= phase > single_limit
    return found
