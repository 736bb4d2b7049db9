"""What the kernels of one block of pixels share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.workloads.scattering.gisaxs.rays import Rays
from hpcsuite.workloads.scattering.workspace import Workspace


def real_type(double: bool) -> type[np.floating[Any]]:
    return np.float64 if double else np.float32


@dataclass(frozen=True)
class Scene:
    workspace: Workspace
    double: bool
    rays: Rays
    waves: Array
    densities: Array
    """Of scattering length, by material."""
    check_stop: Callable[[], None]
    lattice: Array = None
    turn: float = 0.0
    """Of the parts about the normal, in radians."""

    @property
    def vectors(self) -> int:
        """Of rays."""
        return self.rays.pitch // self.workspace.backend.lanes(real_type(self.double))

    @property
    def direction(self) -> tuple[float, float]:
        return math.cos(self.turn), math.sin(self.turn)

    def arguments(self) -> tuple[Any, ...]:
        """The fields of the Scene in kernels/parts.h."""
        lattice = self.rays.q if self.lattice is None else self.lattice  # only parts with repeats read it
        return self.rays.q, self.waves, self.rays.pitch, self.densities, lattice, *self.direction
