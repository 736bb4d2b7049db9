"""The bins of the map and of the cuts: as the job gives them, or so that each has a pixel."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.common import Floats, under_key
from hpcsuite.workloads.scattering.gisaxs.instrument.coverage import STRIPS
from hpcsuite.workloads.scattering.reduce.geometry import Geometry
from hpcsuite.workloads.scattering.reduce.settings import ACROSS, MAX_BINS, UNITS, Coordinate, Cut, Map, Range, Settings

MAP = "reduce/map"

_WIDE_ANGLE = 10  # degrees of scattering angle, beyond which q_x is too large to leave out of a map
_MAX_FRAMES_WITH_ERRORS = 16  # by default; the errors of a map double what a series has to write
_CUT_PIXELS = 5  # across a cut without a width
_SECTOR = 10.0  # degrees across a cut along q without a width
_MIN_AZIMUTH_STEP = 0.5
_MIN_STEP = 0.9  # of the largest pixel, for bins that need no warning
_SAMPLES = 65  # along each side of the detector
_MAX_ANGLES = 5  # of incidence, at which it is sampled


class Axis(NamedTuple):
    name: Coordinate
    start: float  # the outer edge of the first bin
    step: float
    bins: int

    @property
    def end(self) -> float:
        return self.start + self.step * self.bins

    def centres(self) -> Floats:
        return self.start + self.step * (np.arange(self.bins) + 0.5)


@dataclass(frozen=True)
class View:
    """A map, or a cut, which has one bin `across`."""

    group: str
    across: Axis
    along: Axis
    has_errors: bool = True
    strips: Axis | None = None  # of a cut that can be fitted: those in which its coverage is recorded

    @property
    def name(self) -> str:
        return self.group.rpartition("/")[2]

    @property
    def is_cut(self) -> bool:
        return self.group != MAP

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.along.bins,) if self.is_cut else (self.across.bins, self.along.bins)

    @property
    def arrays(self) -> list[str]:
        names = ["intensity", *["intensity_errors"] * self.has_errors, *["centroid"] * self.is_cut]
        return [f"{self.group}/{name}" for name in names]

    @property
    def coverage_arrays(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape for one frame, and the type."""
        if not self.strips:
            return {}
        return {
            f"{self.group}/spread": (self.shape, "float32"),
            f"{self.group}/coverage": ((*self.shape, self.strips.bins), "uint8"),
        }


class _Extent(NamedTuple):
    """Of one coordinate over the detector, at all angles of incidence."""

    low: float
    high: float
    pixel: float  # the most that a pixel spans
    anchor: float  # at the centre of the pixel nearest to the direct beam


class ViewChooser:
    def __init__(self, geometry: Geometry, angles: Floats) -> None:
        self._geometry = geometry
        self._frames = len(angles)
        self._angles = [float(angles[0]), *np.unique(np.linspace(angles.min(), angles.max(), _MAX_ANGLES))]
        self._extent = cache(self._measure)

    def views(self, settings: Settings) -> list[View]:
        keys = settings.map if isinstance(settings.map, Map) else Map()
        is_wide = self._extent("q").high > 2 * self._geometry.k * math.sin(math.radians(_WIDE_ANGLE / 2))
        horizontal: Coordinate = "qr" if keys.qr or (is_wide and not keys.qy) else "qy"
        views = []
        if settings.map:
            has_errors = self._frames <= _MAX_FRAMES_WITH_ERRORS if keys.errors is None else keys.errors
            views.append(View(MAP, self._map_axis("qz", keys), self._map_axis(horizontal, keys), has_errors))
        for number, cut in enumerate(settings.cuts):
            with under_key(f"cuts.{number}"):
                views.append(self._cut(f"reduce/cut_{number}", cut, horizontal))
        return views

    def warnings(self, views: list[View]) -> list[str]:
        found = []
        for view in views:
            for axis in (view.across, view.along):
                if axis.name != "chi" and axis.step < _MIN_STEP * (pixel := self._extent(axis.name).pixel):
                    sizes = f"{axis.step:.3g} 1/nm in {axis.name}, and a pixel up to {pixel:.3g}"
                    found.append(f"{view.name}: a bin spans {sizes}, so some bins may stay empty")
        return found

    def _map_axis(self, name: Coordinate, keys: Map) -> Axis:
        given = getattr(keys, name)
        with under_key(f"map.{name}"):
            return self._axis(name, given if isinstance(given, Range) else Range(), self._extent(name).pixel)

    def _cut(self, group: str, cut: Cut, horizontal: Coordinate) -> View:
        directions: dict[str | None, Coordinate] = {"qz": horizontal, "qy": "qz", "qr": "qz", "q": "chi", "chi": "q"}
        along = cut.along or directions[cut.across]
        across = cut.across or ACROSS[along][0]
        extent = self._extent(across)
        if cut.across is None:
            margin = 0 if across == "chi" else extent.pixel
            band = Axis(across, extent.low - margin, extent.high - extent.low + 2 * margin, 1)
        else:
            place = getattr(cut, across)
            width = cut.width or (_SECTOR if across == "chi" else _CUT_PIXELS * extent.pixel)
            band = Axis(across, place - width / 2, width, 1)
            if across != "chi":
                self._check_overlap(across, across, band.start, band.end)
        step = self._extent(along).pixel
        if along == "chi":
            step = max(_MIN_AZIMUTH_STEP, math.degrees(extent.pixel / ((band.start + band.end) / 2)))
        strips = None
        if across in ("qy", "qz"):
            strips = Axis(across, band.start - extent.pixel / 2, (band.step + extent.pixel) / STRIPS, STRIPS)
        return View(group, band, self._axis(along, cut, step), strips=strips)

    def _axis(self, name: Coordinate, given: Range, step: float) -> Axis:
        extent = self._extent(name)
        low = round(extent.low, 12) if given.min is None else given.min
        high = extent.high if given.max is None else given.max
        if name == "chi" and not 0 < high - low <= 360:
            raise SettingError("max", f"must exceed min by up to 360 degrees, but is {high:g} against {low:g}")
        if name != "chi":
            self._check_overlap("", name, low, high)
        if given.bins is None and given.min is None and given.max is None and name not in ("q", "chi"):
            # Near the beam, where the pixels are as wide as the bins, their centres then coincide.
            low = extent.anchor - step * (math.ceil((extent.anchor - low) / step - 0.5) + 0.5)
            return Axis(name, low, step, math.ceil((high - low) / step))
        return Axis(name, low, (high - low) / (bins := given.bins or _fitting(high - low, step)), bins)

    def _check_overlap(self, key: str, name: Coordinate, low: float, high: float) -> None:
        extent = self._extent(name)
        if high <= extent.low or low >= extent.high:
            covered = f"{name} from {extent.low:.4g} to {extent.high:.4g} {UNITS[name]}"
            raise SettingError(key, f"lies outside the detector, which has {covered}")

    def _measure(self, name: Coordinate) -> _Extent:
        if name == "chi":
            return _Extent(-180, 180, _MIN_AZIMUTH_STEP, 0)
        geometry = self._geometry
        sides = list(zip(geometry.shape, geometry.beam_pixel, strict=True))
        nearest = [np.clip([round(beam)], 0, side - 1).astype(float) for side, beam in sides]
        rows, columns = (
            np.append(np.linspace(-0.5, side - 0.5, _SAMPLES), np.clip(beam, -0.5, side - 0.5)) for side, beam in sides
        )
        low, high, pixel = math.inf, -math.inf, 0.0
        for alpha_i in self._angles[1:]:
            values = geometry.coordinate(name, alpha_i, rows[:, None], columns)
            low = min(low, values.min())
            high = max(high, values.max())
            # A box as large as a pixel's bounds holds a pixel's centre wherever it lies. q_r jumps at q_y = 0.
            size = np.abs if name == "qr" else np.asarray
            moved = (geometry.coordinate(name, alpha_i, rows[:, None] + up, columns + 1 - up) for up in (0, 1))
            spans = np.array([abs(size(each) - size(values)) for each in moved])
            pixel = max(pixel, spans.max() if name == "q" else spans.sum(0).max())  # a ring crosses many rows
        return _Extent(
            float(low), float(high), float(pixel), geometry.coordinate(name, self._angles[0], *nearest).item()
        )


def _fitting(span: float, step: float) -> int:
    return min(MAX_BINS, max(1, int(span / step)))
