"""The layers of every candidate of a batch, and the slices into which its particles are averaged."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job.places import Steps
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, Mask, NotBatchedError
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices
from hpcsuite.workloads.scattering.gisaxs.sample.layers import MAX_NEVOT_CROCE_PHASE, Repeat
from hpcsuite.workloads.scattering.gisaxs.sample.materials import (
    Material,
    OpticalConstants,
    ScatteringLengthDensity,
    susceptibilities,
)

_MAX_LAYERS = 200
_SKIN = 1e-3  # of a slice


class Materials:
    """Finds n^2 - 1 for each candidate."""

    def __init__(self, wavelengths: Floats, radiation: str) -> None:
        """There is one wavelength, or one for each candidate."""
        self._wavelengths = wavelengths
        self._radiation = radiation
        self._fixed: dict[Material, NDArray[np.complex128]] = {}

    def of(self, material: Batch) -> NDArray[np.complex128]:
        """It is NaN where the material is refused."""
        if not material.columns:
            if material.settings not in self._fixed:
                self._fixed[material.settings] = susceptibilities(material.settings, self._wavelengths, self._radiation)
            return material.full(self._fixed[material.settings])
        wavelengths = material.full(self._wavelengths)
        if isinstance(material.settings, OpticalConstants | ScatteringLengthDensity):
            return susceptibilities(material.values, wavelengths, self._radiation)
        if len(self._wavelengths) > 1 and np.ptp(wavelengths):
            found, is_valid = material.each(lambda each: susceptibilities(each, wavelengths, self._radiation))
            return np.where(is_valid, np.diagonal(found), np.nan)
        found, is_valid = material.each(lambda each: susceptibilities(each, wavelengths[:1], self._radiation))
        return np.where(is_valid, np.concatenate(found), np.nan)


class Stacks(NamedTuple):
    """Interface j lies between the layers j and j + 1. A candidate with fewer than the others ends in -infinity."""

    susceptibilities: NDArray[np.complex128]  # [candidate, layer]
    heights: Floats  # [candidate, interface], descending
    roughness: Floats  # [candidate, interface]
    interfaces: Indices  # [candidate, interface of the job]: its number among those of the slices

    @classmethod
    def of(cls, layers: Batch, materials: Materials) -> "Stacks":
        places = places_of(layers.settings)
        if not 2 <= len(places) <= _MAX_LAYERS:
            raise NotBatchedError
        distinct = {place: layers.under(*place) for place in places}
        indices = {place: materials.of(layer.under("material")) for place, layer in distinct.items()}
        thicknesses = [layers.full(0.0), *(layers.full(distinct[place].values.thickness) for place in places[1:-1])]
        roughness = [layers.full(distinct[place].values.roughness) for place in places[1:]]
        stacked = np.transpose([indices[place] for place in places])
        interfaces = np.arange(len(roughness))[None].repeat(layers.count, 0)
        return cls(stacked, -np.cumsum(thicknesses, 0).T, np.transpose(roughness), interfaces)

    def is_valid(self, wavenumbers: Floats) -> Mask:
        """As `check_roughness`."""
        critical_k = wavenumbers[:, None] * np.sqrt(abs(np.diff(self.susceptibilities)))
        return np.asarray((self.roughness * critical_k <= MAX_NEVOT_CROCE_PHASE).all(1))

    def sliced(self, lows: Floats, highs: Floats, count: int) -> "Stacks":
        """With so many even slices between each candidate's two heights."""
        # A rough interface reflects and scatters by the step in n^2 at its very height, so it gets a skin on each side.
        skin = (_SKIN * (highs - lows) / count)[:, None]
        edges = np.linspace(lows, highs, count + 1, axis=1)
        edges[abs(edges[:, :, None] - self.heights[:, None]).min(2) <= 2 * skin] = -np.inf
        skins = np.hstack([self.heights - skin, self.heights + skin])
        is_needed = np.tile(self.roughness > 0, 2) & (skins > lows[:, None]) & (skins < highs[:, None])
        heights = np.hstack([self.heights, edges, np.where(is_needed, skins, -np.inf)])
        order = np.argsort(-heights, axis=1, kind="stable")[:, : np.isfinite(heights).sum(1).max()]
        rows = np.arange(len(order))[:, None]
        is_own = order < self.heights.shape[1]
        layers = np.hstack([0 * rows, np.cumsum(is_own, axis=1)])
        roughness = self.roughness[rows, layers[:, 1:] - 1] * is_own
        interfaces = np.nonzero(is_own)[1].reshape(self.heights.shape)
        return Stacks(self.susceptibilities[rows, layers], heights[rows, order], roughness, interfaces)

    def tables(self) -> tuple[Floats, Floats, NDArray[np.int32]]:
        """The layers, heights and counts of kernels/batched/profiles.cu."""
        count, room = self.susceptibilities.shape
        is_there = np.isfinite(self.heights)
        heights = np.zeros((count, room))
        heights[:, :-1][is_there] = self.heights[is_there]
        layers = np.zeros((count, room, 6))  # the Layer of kernels/parratt.h
        layers[..., 0], layers[..., 1] = self.susceptibilities.real, self.susceptibilities.imag
        layers[:, 1:-1, 2] = (heights[:, :-2] - heights[:, 1:-1]) * is_there[:, 1:]
        layers[:, 1:, 3] = self.roughness
        layers[..., 4] = np.arange(room)
        return layers, heights, (1 + is_there.sum(1)).astype(np.int32)


def places_of(layers: tuple[object, ...], steps: Steps = ()) -> list[Steps]:
    """Where each layer of the stack is in the job's list."""
    places: list[Steps] = []
    for index, item in enumerate(layers):
        if isinstance(item, Repeat):
            places += places_of(item.layers, (*steps, index, "layers")) * item.repeat
        else:
            places.append((*steps, index))
    return places
