"""A structure factor as the kernels take it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpcsuite.backend import Array, Program
from hpcsuite.workloads.scattering.gisaxs.order import programs
from hpcsuite.workloads.scattering.workspace import Workspace

_FORGOTTEN = 16  # e-foldings of a correlation after which a table may ignore it


class Correlation(NamedTuple):
    """How far order extends, which decides how finely S must be sampled: a chain of so many links."""

    distance: float
    links: float = 1
    damping: float = 0
    """Per link."""
    omega: float = 0

    def reach(self, q: NDArray[np.float64]) -> NDArray[np.float64]:
        """In nm."""
        loss = self.damping + (q * self.omega) ** 2 / 2
        return np.asarray(self.distance * np.minimum(self.links, _FORGOTTEN / np.maximum(loss, 1e-30)))

    def nodes_per_q(self) -> float:
        """Enough to interpolate S to 1e-7 of the peaks nearby."""
        damped_links = 1 / self.damping if self.damping else math.inf
        spread = self.omega * math.sqrt(min(self.links, max(damped_links, 1)))
        return self.distance * min(2 * self.links, max(10 * damped_links, 8)) + 10 * spread


@dataclass(frozen=True)
class Formula:
    name: str
    """Of a struct in kernels/."""
    numbers: bytes
    """Its fields."""
    cost: float
    """Rough arithmetic operations for one value."""
    correlations: tuple[Correlation, ...] = ()

    def program(self) -> Program:
        return programs.structure_factor(self.name)

    def numbers_on(self, workspace: Workspace) -> Array:
        return workspace.cache.get(self.numbers, lambda: workspace.backend.upload(np.frombuffer(self.numbers)))


def packed(*fields: ArrayLike) -> bytes:
    return np.concatenate([np.ravel(field) for field in fields], dtype=np.float64).tobytes()


def plane_vector(length: float, degrees: float) -> NDArray[np.float64]:
    return np.array([length * math.cos(math.radians(degrees)), length * math.sin(math.radians(degrees))])
