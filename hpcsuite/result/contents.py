"""What a workload says about its result. Names are HDF5 paths without the leading slash."""

import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class ArraySpec:
    """An array that the units fill in pieces, and that no rank holds whole."""

    shape: Shape
    dtype: str
    scratch: bool = False
    """Read by later stages, and left out of the result."""

    @property
    def size_in_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Annex:
    """The small things, written last: whole datasets, and the attributes of any dataset or group."""

    datasets: dict[str, NDArray[Any]] = field(default_factory=dict)
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __or__(self, other: "Annex") -> "Annex":
        return Annex(self.datasets | other.datasets, self.attributes | other.attributes)
