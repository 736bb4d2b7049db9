"""Divides a frame into plane waves and rays, as finely as the sample's bandwidth needs.

The integrals nest: over the wavelength, then alpha, then phi, then the pixels. Each Gaussian smooths what the others
see, so only the first to cross a sharp peak must resolve it.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba.model import Model
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import OpticalStack
from hpcsuite.workloads.scattering.gisaxs.instrument.beam import ANGULAR_SPAN, Beamlet, Frame
from hpcsuite.workloads.scattering.gisaxs.integration.bandwidth import Bandwidth
from hpcsuite.workloads.scattering.gisaxs.integration.pixel_rules import (
    MAX_STENCIL_PHASE,
    AxisRule,
    blurring_rules,
    integrating_rule,
)
from hpcsuite.workloads.scattering.gisaxs.integration.rim import Rim
from hpcsuite.workloads.scattering.gisaxs.integration.wave_rates import WAVE_SIGMAS, WaveRates
from hpcsuite.workloads.scattering.gisaxs.quadrature import (
    ALIASING_MARGIN,
    Rule,
    adaptive_rule,
    gaussian_rule,
    hermite_rule,
    legendre_points,
)

_LINES, _WIDE_LINES = 5, 33  # across the detector, along which the phases are found
_MIN_BANDED_SIDE = 200
_WIDE_ANGLE = 0.2  # radians
_GEOMETRY_PHASE = 4  # per radian: the solid angle and the polarization
_RIM_POINTS = 256
_GRAZING_PHASE = 120  # of the waves across a pixel, where the rim is the horizon. The nodes crowd towards it anyway
_HORIZON_WIDTH = {False: 1e-7, True: 1e-5}  # by whether the stack reflects, which makes the step there a kink
_MAX_DIRECT_PHASE = 6
_MAX_EXIT_PHASE = 250  # a resonance that crosses a pixel's edge is only a step, which this resolves to 0.5%
_INTERPOLATION_ERROR, _MAX_INTERPOLATED = 3e-3, 20
_MAX_BLUR_TERMS = 2000  # for each pixel
_TERM_COST = 4
_NUDGE = 1e-3


class Exposure(NamedTuple):
    """One plane wave, and the rays at which it is observed."""

    beamlet: Beamlet
    optics: OpticalStack
    rows: AxisRule
    columns: AxisRule


class _Shift(NamedTuple):
    """A divergence that is integrated by blurring the images of a few beamlets along an axis."""

    pixels: float  # per standard deviation
    deviations: Floats
    even_nodes: int  # in each pixel, or 0 where the image is sharp only in places


def wavelength_rule(model: Model, bandwidth: Bandwidth, frame: Frame) -> Rule:
    """In standard deviations."""
    divergence = model.scan.divergence
    if not divergence.wavelength or divergence.samples:
        return divergence.even_rule(divergence.wavelength)
    return gaussian_rule(Monochromatic(model, bandwidth, frame, 0).wavelength_phase(), divergence.wavelength_span)


class Monochromatic:
    """A frame at one of its wavelengths. Axis 0 goes with the rows and with alpha, and axis 1 with columns and phi."""

    def __init__(self, model: Model, bandwidth: Bandwidth, frame: Frame, deviation: float, fineness: float = 1) -> None:
        self._fineness = fineness
        self._model = model
        self._bandwidth = bandwidth
        self._frame = frame
        self._divergence = model.scan.divergence
        self._sigmas = self._divergence.alpha, self._divergence.phi
        self._ratio = 1 + deviation * self._divergence.wavelength
        self._k = 2 * math.pi / frame.wavelength / self._ratio
        self.optics = model.optics_at(self._ratio)
        self._rim = Rim.of(model.pixels, frame, model.response.halo)

    def exposures(self, pixels: tuple[range, range], weight: float) -> Iterator[Exposure]:
        for (alpha, first, rows), (phi, second, columns) in itertools.product(*map(self._along, (0, 1), pixels)):
            beamlet = self._model.scan.beamlet(self._frame, alpha, phi, self._ratio, weight * first * second)
            if beamlet:
                yield Exposure(beamlet, self.optics, rows, columns)

    def wavelength_phase(self) -> float:
        """Per standard deviation."""
        sigma = self._divergence.wavelength
        q, min_q = self._cells
        # A cell's largest step lies at one of its corners.
        phase = max(self._bandwidth.phases(sigma * each, min_q, self._blurs((1, 0))).max() for each in _corners(q))
        exits = q[2] / self._k + self._beam[2]
        waves = WaveRates(
            self.optics, self._frame.wavelength_index, self._frame.wavelength, self._bandwidth.heights, sigma
        )
        leaving = waves.per_spread(exits.min(), exits.max())
        phase += min(leaving, _MAX_EXIT_PHASE) if self._model.pixels.detector.integrate else leaving
        sine = -self._beam[2]
        rise = abs(self._beam_steps[0][2]) / self._k
        entering = waves.per_spread(max(sine - WAVE_SIGMAS * rise, 0), sine + WAVE_SIGMAS * rise)
        phase += min(entering, ANGULAR_SPAN * sine * sigma / rise) if rise else entering
        return float(phase + _GEOMETRY_PHASE * sigma)

    def _along(self, axis: int, pixels: range) -> list[tuple[float, float, AxisRule]]:
        """For each node of that axis's divergence: its deviation, its weight, and the rule for the pixels."""
        plan = self._beam_rules[axis]
        if isinstance(plan, _Shift):
            rules = blurring_rules(
                pixels, self._fine_rule(axis, pixels, plan), plan.pixels, plan.deviations, ANGULAR_SPAN
            )
            return [(deviation, 1.0, rule) for deviation, rule in zip(plan.deviations.tolist(), rules, strict=True)]
        if self._model.pixels.detector.integrate:
            phases_of = partial(self._pixel_phases, axis, self._blurs((1, 0)))
            grid = self._model.pixels
            breaks = self._rim.breaks() if self._rim and axis == 0 else None
            in_bands = grid.shape[axis] > _MIN_BANDED_SIDE
            rule = integrating_rule(pixels, phases_of, grid.has_stencil(axis), in_bands, breaks)
        else:
            rule = AxisRule.centres(pixels)
        return [(deviation, weight, rule) for deviation, weight in np.transpose(plan).tolist()]

    # The beam's angles

    @cached_property
    def _beam_rules(self) -> list[Rule | _Shift]:
        rules: list[Rule | _Shift] = []
        for axis, sigma in enumerate(self._sigmas):
            if not sigma or self._divergence.samples:
                rules.append(self._divergence.even_rule(sigma))
            else:
                direct = self._direct_rule(axis)
                rules.append(self._cheaper_shift(axis, len(direct.nodes)) or direct)
        return rules

    def _direct_rule(self, axis: int) -> Rule:
        step = self._beam_steps[axis]
        blurs = self._blurs((1,) if axis == 0 else ())
        smooth = self._bandwidth.phases(step[:, None, None], self._cells[1], blurs).max()
        smooth += _GEOMETRY_PHASE * math.radians(self._sigmas[axis])
        rise = step[2] / self._k
        # The other angle moves the beam too, if the sample is tilted.
        spread = WAVE_SIGMAS * abs(self._beam_steps[1 - axis][2]) / self._k

        def phases_of(starts: Floats, widths: Floats) -> Floats:
            ends = -self._beam[2] + rise * np.clip([starts, starts + widths], -WAVE_SIGMAS, WAVE_SIGMAS)
            lows, highs = ends.min(0) - spread, ends.max(0) + spread
            # The intensity is also divided by the sine.
            rates = self._wave_rates(lows.clip(min=-1e-9), highs.clip(min=0))
            rates += (highs > 0) * 2 / (abs(lows.clip(min=0)) + _HORIZON_WIDTH[True])
            return np.asarray(widths * (smooth + abs(rise) * rates))

        starts, widths = np.array([-ANGULAR_SPAN]), np.array([2 * ANGULAR_SPAN])
        phase = float(phases_of(starts, widths)[0] / widths[0])
        if phase < smooth + _MAX_DIRECT_PHASE:
            return gaussian_rule(phase, ANGULAR_SPAN)

        def with_gaussian(starts: Floats, widths: Floats) -> Floats:
            return phases_of(starts, widths) + ALIASING_MARGIN * widths

        (nodes, weights), _ = adaptive_rule(starts, widths, with_gaussian(starts, widths), with_gaussian)
        if len(nodes) > ANGULAR_SPAN * (phase + ALIASING_MARGIN) / math.pi:
            return gaussian_rule(phase, ANGULAR_SPAN)
        return Rule(nodes, weights * np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi))

    def _cheaper_shift(self, axis: int, direct_count: int) -> _Shift | None:
        if not self._model.pixels.detector.integrate or self._rim or (axis == 0 and self._waves.reflects):
            return None
        # 1. Find the shift that best undoes the beam's step, and the beamlets that interpolate what is left.
        q, min_q = self._cells
        moved = [lines + _NUDGE * (axis == each) for each, lines in enumerate(self._lines)]
        slopes = (self._q(*moved) - q) / _NUDGE
        step = self._beam_steps[axis][:, None, None]
        shift = -float((slopes * step).sum() / max((slopes * slopes).sum(), 1e-300))
        if not shift:
            return None
        rests = zip(_corners(step + shift * slopes), _corners(q), strict=True)
        exit_phases = self._exit_phases(slopes)
        phase = (
            np.max([self._bandwidth.phases_at(*pair, min_q) for pair in rests], 0) + abs(shift) * exit_phases
        ).max()
        count = _interpolating_nodes(float(phase) + self._entry_phase(axis))
        if count is None:
            return None

        # 2. The blurred image is smooth, so even nodes serve if they resolve the sharpest place.
        size = self._model.pixels.shape[axis]
        of_gaussian = ALIASING_MARGIN / abs(shift)
        sharpest = max((self._bandwidth.phases(each, min_q) + exit_phases).max() for each in _corners(slopes))
        even = math.ceil((sharpest + of_gaussian) / (2 * math.pi))
        probes = np.linspace(0, size - 1, min(size, 64)).round(), np.ones(min(size, 64))
        per_pixel = min(even, legendre_points(self._pixel_phases(axis, (), *probes) + of_gaussian).mean())

        # 3. Compare the work, with the pixels beyond the edges that the blur brings in.
        width = 2 * ANGULAR_SPAN * abs(shift)
        terms = per_pixel * (width + 1)
        work = count * (per_pixel * (1 + width / size) + _TERM_COST * terms / self._model.cost)
        blurred = self._pixel_phases(axis, self._blurs((1, 0)), *probes)
        direct_work = direct_count * np.where(blurred < MAX_STENCIL_PHASE, 1, legendre_points(blurred)).mean()
        if terms > _MAX_BLUR_TERMS or work >= direct_work:
            return None
        return _Shift(shift, hermite_rule(count).nodes, even if even == per_pixel else 0)

    def _exit_phases(self, steps: Floats) -> Floats:
        """Those of the exit waves in each cell, for steps in q at its corners."""
        sines = np.array(_corners(self._cells[0][2])) / self._k + self._beam[2]
        return np.asarray(np.max(_corners(abs(steps[2])), 0) / self._k * self._wave_rates(sines.min(0), sines.max(0)))

    def _entry_phase(self, axis: int) -> float:
        """That of the incident wave and the flux, per standard deviation."""
        rises = np.abs(self._beam_steps)[:, 2] / self._k
        low, high = -self._beam[2] + ANGULAR_SPAN * rises.sum() * np.array([[-1], [1]])
        return float(rises[axis] * (self._wave_rates(low, high).item() + 1 / max(low.item(), 1e-30)))

    def _fine_rule(self, axis: int, pixels: range, plan: _Shift) -> Rule:
        """Nodes that resolve the image before it is blurred."""
        margin = math.ceil(ANGULAR_SPAN * abs(plan.pixels))
        edges = np.arange(pixels.start - margin, pixels.stop + margin, dtype=float)
        if plan.even_nodes:
            nodes = (edges[:, None] + (np.arange(plan.even_nodes) + 0.5) / plan.even_nodes).ravel()
            return Rule(nodes, np.full(len(nodes), 1 / plan.even_nodes))

        def phases_of(starts: Floats, widths: Floats) -> Floats:
            return self._pixel_phases(axis, (), starts, widths) + ALIASING_MARGIN / abs(plan.pixels) * widths

        return adaptive_rule(edges, np.ones(len(edges)), phases_of(edges, np.ones(len(edges))), phases_of)[0]

    def _blurs(self, axes: Sequence[int]) -> list[Floats]:
        """The steps in q of those divergences that are integrated to convergence."""
        is_converged = not self._divergence.samples
        return [self._beam_steps[axis][:, None, None] for axis in axes if is_converged and self._sigmas[axis]]

    @cached_property
    def _beam(self) -> Floats:
        return self._frame.direction(0, 0)

    @cached_property
    def _beam_steps(self) -> list[Floats]:
        """What a standard deviation of alpha, and of phi, adds to q."""
        steps = _NUDGE * np.diag(self._sigmas)
        return [
            self._k * (self._frame.direction(*-step) - self._frame.direction(*step)) / (2 * _NUDGE) for step in steps
        ]

    # The pixels

    def _pixel_phases(self, axis: int, blurs: Sequence[Floats], starts: Floats, widths: Floats) -> Floats:
        """The largest phase across each of these bands of the detector."""
        ends, lines = np.append(starts, starts + widths), self._lines[1 - axis]
        q = self._q(ends, lines) if axis == 0 else self._q(lines, ends).swapaxes(1, 2)
        before, after = q[:, : len(starts)], q[:, len(starts) :]
        # Between two lines lies a cell, which has one end of the band's step on each.
        corners = np.array([before[..., :-1], before[..., 1:], after[..., :-1], after[..., 1:]])
        lows, highs = corners.min(0), corners.max(0)
        min_q = self._min_q(lows, highs)
        steps = after - before
        phases = np.maximum(*(self._bandwidth.phases(each, min_q, blurs) for each in (steps[..., :-1], steps[..., 1:])))
        phases *= self._fineness
        rises = abs(steps[2]) / self._k
        if rises.any():
            sines = lows[2] / self._k + self._beam[2], highs[2] / self._k + self._beam[2]
            of_waves = np.maximum(rises[:, :-1], rises[:, 1:]) * self._wave_rates(*sines)
            if self._rim_is_horizon:
                of_waves = np.minimum(of_waves, _GRAZING_PHASE * widths[:, None])
            phases += self._fineness * of_waves
            # No stencil may reach across the horizon, even if that lies between two pixels.
            meets_horizon = (sines[0] * sines[1] < 1e-15) & (rises[:, 1:] > _HORIZON_WIDTH[False])
            phases += MAX_STENCIL_PHASE * widths[:, None] * meets_horizon
        phases = phases.max(1) + _GEOMETRY_PHASE * self._model.pixels.angle_across(axis, self._frame) * widths
        if self._rim:
            phases += self._rim.phases(axis, starts, widths, self._rim_phase, _GRAZING_PHASE * self._rim_is_horizon)
        return np.asarray(phases)

    @cached_property
    def _rim_is_horizon(self) -> bool:
        """As it is for layers that the beam passes at right angles."""
        is_normal = self._model.pixels.transmission and self._beam[2] < -1 + 1e-12
        return bool(self._rim and is_normal and len(self.optics.stack) > 1)

    @cached_property
    def _rim_phase(self) -> float:
        """Per radian by which a ray turns towards the rim of the Ewald sphere."""
        axes = self._frame.to_sample @ self._model.pixels.detector_axes(self._frame)
        angles = np.linspace(0, 2 * math.pi, _RIM_POINTS + 1)
        q = self._k * (axes[:, 1:] @ [np.cos(angles), np.sin(angles)] - self._beam[:, None])[..., None]
        min_q = self._min_q(np.minimum(q[:, :-1], q[:, 1:]), np.maximum(q[:, :-1], q[:, 1:]))
        phases = self._bandwidth.phases(self._k * axes[:, 0, None, None], min_q)
        return self._fineness * float(phases.max()) + _GEOMETRY_PHASE

    def _wave_rates(self, lows: Floats, highs: Floats) -> Floats:
        rates = self._waves.between(lows, highs)
        if not self._waves.reflects and self.optics.reflects:
            return rates  # in a single medium, nothing happens at the horizon
        crosses_horizon = (lows < -1e-12) & (highs > 1e-12)
        return np.asarray(rates + crosses_horizon / _HORIZON_WIDTH[self._waves.reflects])

    def _q(self, rows: Floats, columns: Floats) -> Floats:
        """[3, rows, columns], along the sample's axes."""
        exits = self._model.pixels.directions(self._frame, rows, columns)
        return np.asarray(self._k * (np.tensordot(self._frame.to_sample, exits, 1) - self._beam[:, None, None]))

    def _min_q(self, lows: Floats, highs: Floats) -> Floats:
        """A lower bound on |Q| in boxes of q, for any beamlet."""
        reach = ANGULAR_SPAN * np.abs(self._beam_steps).sum(0)[:2, None, None]
        return np.asarray(np.hypot(*np.maximum(np.maximum(lows[:2], -highs[:2]) - reach, 0)))

    @cached_property
    def _lines(self) -> list[Floats]:
        """Positions along each axis, over the whole detector so that no rule depends on the box that is computed."""
        pixels = self._model.pixels
        lines = []
        for axis, (size, halo) in enumerate(zip(pixels.shape, self._model.response.halo, strict=True)):
            is_wide = size * pixels.angle_across(axis, self._frame) > _WIDE_ANGLE
            lines.append(np.linspace(-halo, size + halo, _WIDE_LINES if is_wide else _LINES))
        return lines

    @cached_property
    def _cells(self) -> tuple[Floats, Floats]:
        """q where the lines cross, and the bound on |Q| in the cells between."""
        q = self._q(*self._lines)
        return q, self._min_q(np.min(_corners(q), 0), np.max(_corners(q), 0))

    @cached_property
    def _waves(self) -> WaveRates:
        wavelength = self._frame.wavelength * self._ratio
        return WaveRates(self.optics, self._frame.wavelength_index, wavelength, self._bandwidth.heights)


def _corners(values: Floats) -> list[Floats]:
    return [values[..., :-1, :-1], values[..., :-1, 1:], values[..., 1:, :-1], values[..., 1:, 1:]]


def _interpolating_nodes(phase: float) -> int | None:
    """How many Hermite nodes interpolate a wave of this phase per standard deviation, far into the Gaussian's tail."""
    steps = np.linspace(0, ANGULAR_SPAN - 1, 32)
    for count in range(1, _MAX_INTERPOLATED + 1):
        polynomial = np.abs((steps - hermite_rule(count).nodes[:, None]).prod(0)).max()
        if min(phase, 1e3) ** count * polynomial / math.factorial(count) < _INTERPOLATION_ERROR:
            return count
    return None
