"""An open file of images, whatever its format."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError


@dataclass(frozen=True)
class ImageFile:
    place: str
    """The file, and the array within it, for messages."""
    shape: tuple[int, ...]
    """Any leading axes, then the rows and the columns."""
    dtype: np.dtype[Any]
    read: Callable[[int], NDArray[Any]]
    """One image as it is stored, by its number along the leading axes in C order."""
    starts_at_top: bool
    """Whether the format has row 0 at the top."""

    def __post_init__(self) -> None:
        if self.dtype.kind not in "biuf":
            kinds = {"c": "complex numbers", "O": "Python objects, which are never unpickled", "V": "records"}
            raise InputError(
                f"{self.place}: holds {kinds.get(self.dtype.kind, 'text')}, but pixels must be real numbers"
            )
        if len(self.shape) < 2 or not all(self.shape):
            raise InputError(f"{self.place}: has the shape {self.shape}, but an image is [rows, columns]")

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-2])
