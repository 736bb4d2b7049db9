"""The distinct materials of a sample, by number."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.materials import Material, susceptibilities


@contextlib.contextmanager
def within(key: str) -> Iterator[None]:
    """Puts `key` in front of the key of a SettingError."""
    try:
        yield
    except SettingError as error:
        raise SettingError(f"{key}.{error.key}".strip("."), error.cause) from None


class MaterialTable:
    def __init__(self, wavelengths: NDArray[np.float64]) -> None:
        self._wavelengths = wavelengths
        self._numbers: dict[Material, int] = {}
        self._by_values: dict[bytes, int] = {}
        self._columns: list[NDArray[np.complex128]] = []

    def number(self, material: Material, key: str) -> int:
        """Two spellings of one material get the same."""
        if material not in self._numbers:
            with within(key):
                values = susceptibilities(material, self._wavelengths) + 0.0  # -0.0 has other bytes
            self._numbers[material] = self._by_values.setdefault(values.tobytes(), len(self._columns))
            if self._numbers[material] == len(self._columns):
                self._columns.append(values)
        return self._numbers[material]

    def susceptibilities(self) -> NDArray[np.complex128]:
        """n^2 - 1, [wavelength, material]"""
        return np.stack(self._columns, 1)
