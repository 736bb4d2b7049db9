"""Finite lattices in space: their keys, cells and sites."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import Count, SettingError
from hpcsuite.workloads.scattering.gisaxs.order.settings import Repeats, Turn
from hpcsuite.workloads.scattering.shapes import SMALLEST, Coordinate, Size

Vector: TypeAlias = tuple[Coordinate, Coordinate, Coordinate]

_FLATTEST = 1e-6  # of a cell's volume to the product of its edges


class _Cell(NamedTuple):
    """Its third edge is vertical. The edges are in lattice constants, and the sites in edges."""

    edges: tuple[float, float, float]
    gamma: float
    sites: list[tuple[float, float, float]]


_ROOT_2, _ROOT_3 = math.sqrt(2), math.sqrt(3)
_ABC = [(0.0, 0.0, 0.0), (2 / 3, 1 / 3, 1 / 3), (1 / 3, 2 / 3, 2 / 3)]
_BODY_CENTRED = [(0.0, 0.0, 0.0), (0.5, 0.5, 0.5)]
_FACE_CENTRED = [(0.0, 0.0, 0.0), (0.5, 0.5, 0.0), (0.5, 0.0, 0.5), (0.0, 0.5, 0.5)]
_CELLS = {
    ("cubic", "100"): _Cell((1, 1, 1), 90, [(0, 0, 0)]),
    ("cubic", "110"): _Cell((1, _ROOT_2, _ROOT_2), 90, [(0, 0, 0), (0, 0.5, 0.5)]),
    ("cubic", "111"): _Cell((_ROOT_2, _ROOT_2, _ROOT_3), 120, _ABC),
    ("bcc", "100"): _Cell((1, 1, 1), 90, _BODY_CENTRED),
    ("bcc", "110"): _Cell((1, _ROOT_2, _ROOT_2), 90, _FACE_CENTRED),
    ("bcc", "111"): _Cell((_ROOT_2, _ROOT_2, _ROOT_3 / 2), 120, _ABC),
    ("fcc", "100"): _Cell((1, 1, 1), 90, _FACE_CENTRED),
    ("fcc", "110"): _Cell((1, 1 / _ROOT_2, 1 / _ROOT_2), 90, _BODY_CENTRED),
    ("fcc", "111"): _Cell((1 / _ROOT_2, 1 / _ROOT_2, _ROOT_3), 120, _ABC),
}
_HCP = _Cell((1, 1, math.sqrt(8 / 3)), 120, [(0, 0, 0), (2 / 3, 1 / 3, 0.5)])
_CONSTANT_PER_DISTANCE = {"cubic": 1, "bcc": 2 / _ROOT_3, "fcc": _ROOT_2, "hcp": 1}


@dataclass(frozen=True, kw_only=True)
class Lattice3D:
    type: ClassVar[str] = "lattice_3d"
    cell: Literal["cubic", "bcc", "fcc", "hcp"] | None = None
    a: Size | None = None
    distance: Size | None = None
    c: Size | None = None
    plane: Literal["100", "110", "111"] | None = None
    vectors: tuple[Vector, Vector, Vector] | None = None
    basis: Annotated[tuple[Vector, ...], Count(at_least=1, at_most=1000)] | None = None
    n_a: Repeats
    n_b: Repeats
    n_c: Repeats
    xi: Turn = 0.0
    powder: bool = False

    def __post_init__(self) -> None:
        if self.vectors is not None:
            self._refuse(("cell", "a", "distance", "c", "plane"), "cannot be given with vectors")
            edges = np.linalg.norm(self.vectors, axis=1)
            if edges.min() < SMALLEST or abs(np.linalg.det(self.vectors)) < _FLATTEST * edges.prod():
                raise SettingError("vectors", "must span a volume, but they lie in one plane")
            return
        if self.cell is None:
            raise SettingError("", "needs cell (cubic, bcc, fcc or hcp) or vectors")
        self._refuse(("basis",), "goes with vectors; a named cell has its own")
        if self.a is not None:
            self._refuse(("distance",), "cannot be given with a: either one fixes the size of the cell")
        elif self.distance is None:
            raise SettingError("", "needs a, the lattice constant, or distance, that between nearest neighbours")
        if self.cell == "hcp":
            self._refuse(("plane",), "is for cubic, bcc and fcc cells; hcp lies on its close-packed plane")
        else:
            self._refuse(("c",), f"is for hcp cells, not {self.cell}")

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.n_a, self.n_b, self.n_c

    def cell_vectors(self) -> NDArray[np.float64]:
        """[3, 3]: a, b and c as rows, in nm, turned by xi."""
        if self.vectors is not None:
            return self._turned(np.array(self.vectors, float))
        cell = self._named_cell()
        constant = self.a or _CONSTANT_PER_DISTANCE[str(self.cell)] * (self.distance or 0)
        a, b, c = (constant * edge for edge in cell.edges)
        gamma = math.radians(cell.gamma)
        return self._turned(np.array([[a, 0, 0], [b * math.cos(gamma), b * math.sin(gamma), 0], [0, 0, self.c or c]]))

    def sites(self) -> NDArray[np.float64]:
        """[sites, 3]: the positions in the first cell, in nm, turned by xi."""
        if self.vectors is not None:
            return self._turned(np.array(self.basis or [(0, 0, 0)], float))
        return np.asarray(np.array(self._named_cell().sites, float) @ self.cell_vectors())

    def _named_cell(self) -> _Cell:
        return _HCP if self.cell == "hcp" else _CELLS[str(self.cell), self.plane or "100"]

    def _turned(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        cosine, sine = math.cos(math.radians(self.xi)), math.sin(math.radians(self.xi))
        return np.asarray(rows @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]))

    def _refuse(self, keys: tuple[str, ...], cause: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise SettingError(key, cause)
