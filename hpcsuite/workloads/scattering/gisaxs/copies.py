"""Bodies of one form and material. Each is the points centre + axes @ p, for p in a form that is about 2 across."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.surfaces import Floats, Surface
from hpcsuite.workloads.scattering.gisaxs.volumes import Volume

THE_LAYER = -1
_VERTICES_AT_ONCE = 1 << 20
_WHOLE_VOLUMES = {"box": 8, "cylinder": 2 * math.pi, "ellipsoid": 4 * math.pi / 3}
_COLUMNS = ("variants", "centres", "axes", "details", "shares", "repeats")


@dataclass(frozen=True)
class Copies:
    form: str
    """One of kernels/forms.cu, or voxels."""
    geometry: Surface | Volume | None
    material: int
    host: int
    """The material that it takes the place of."""
    variants: NDArray[np.intp]
    centres: Floats
    axes: Floats
    details: Floats
    """[copy, 4]: what kernels/forms.cu says for the form. For voxels, the lowest and the highest p_z."""
    shares: Floats
    """A factor on the amplitude."""
    repeats: Floats
    """[copy, 3]: how often it stands along each vector of a 3D lattice."""

    def __len__(self) -> int:
        return len(self.variants)

    def __getitem__(self, index: NDArray[Any]) -> "Copies":
        return replace(self, **{name: getattr(self, name)[index] for name in _COLUMNS})

    @cached_property
    def upright(self) -> NDArray[np.bool_]:
        """Whether the first two axes are level."""
        level = self.axes[:, :, :2] ** 2
        return np.asarray((level[:, 2] <= 1e-26 * (level[:, 0] + level[:, 1])).all(1))

    @cached_property
    def heights(self) -> tuple[Floats, Floats]:
        return self.span((0, 0, 1))

    def span(self, direction: tuple[float, float, float]) -> tuple[Floats, Floats]:
        """The least and the most of direction . r in each uncut body, without its repeats."""
        middles, slopes = self.centres @ direction, direction @ self.axes
        if isinstance(self.geometry, Surface):
            step = max(1, _VERTICES_AT_ONCE // len(self.geometry.vertices))
            parts = (slopes[first : first + step] @ self.geometry.vertices.T for first in range(0, len(self), step))
            lows, highs = np.concatenate([(part.min(1), part.max(1)) for part in parts], 1)
            return middles + lows, middles + highs
        across, along = np.hypot(slopes[:, 0], slopes[:, 1]), slopes[:, 2]
        if self.form == "cone":
            base, top = across * self.details[:, 0], across * self.details[:, 1]
            return middles - np.maximum(base + along, top - along), middles + np.maximum(base - along, top + along)
        if self.form == "ellipsoid":
            reach = np.hypot(across, along)
        else:
            reach = across + np.abs(along) if self.form == "cylinder" else np.abs(slopes).sum(1)
        return middles - reach, middles + reach

    def stretch(self) -> Floats:
        """A body's volume over its form's."""
        return np.asarray(np.abs(np.linalg.det(self.axes)))

    def volumes(self) -> Floats:
        first, second = self.details[:, 0], self.details[:, 1]
        if isinstance(self.geometry, Surface):
            records = self.geometry.records()
            sums = np.append(0, np.cumsum((records[:, 0] * records[:, 1]).sum(1))) / 3
            own = sums[second.astype(np.intp)] - sums[first.astype(np.intp)]
        elif isinstance(self.geometry, Volume):
            own = self.geometry.filled_below(second) - self.geometry.filled_below(first)
        elif self.form == "cone":
            own = 2 * math.pi / 3 * (first**2 + first * second + second**2)
        elif self.form == "zone":
            low, high = np.sin(first), np.sin(second)
            own = math.pi * (high - low - (high**3 - low**3) / 3)
        else:
            own = np.full(len(self), _WHOLE_VOLUMES[self.form])
        return np.asarray(own * self.stretch())

    def as_polyhedra(self, surface: Surface) -> "Copies":
        details = np.tile([0.0, len(surface.triangles), 0, 0], (len(self), 1))
        return replace(self, form="polyhedron", geometry=surface, details=details)
