"""The layers as a job gives them, and the stack that they make."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import Bounds, Count, Length, SettingError
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices
from hpcsuite.workloads.scattering.gisaxs.sample.materials import Material, MaterialTable
from hpcsuite.workloads.scattering.shapes.settings import MAX_LENGTH, Size

MAX_LAYERS = 100_000
# Limits on an interface's roughness times its critical kz. Past the last, a reflectivity can exceed 1.
_MAX_ACCURATE_PHASE, MAX_NEVOT_CROCE_PHASE = 0.5, 2.0


@dataclass(frozen=True, kw_only=True)
class Diffuse:
    """The height correlations of a layer's upper interface, whose rms height is the layer's roughness."""

    hurst: Annotated[float, Bounds(above=0, at_most=1)]
    lateral_correlation: Size
    vertical_correlation: Size | None = None  # at this distance, the next interface's correlation is 1/e
    first_order: bool = False  # BornAgain's model


@dataclass(frozen=True, kw_only=True)
class Layer:
    material: Material
    thickness: Annotated[Length, Bounds(at_least=0), Bounds(at_most=MAX_LENGTH)] | None = None
    roughness: Annotated[Length, Bounds(at_least=0), Bounds(at_most=1000)] = 0.0
    diffuse: Diffuse | None = None


@dataclass(frozen=True, kw_only=True)
class Repeat:
    repeat: Annotated[int, Bounds(at_least=1, at_most=MAX_LAYERS)]
    layers: "Annotated[tuple[Layer | Repeat, ...], Count(at_least=1)]"


def check_layers(layers: Sequence[Layer | Repeat]) -> None:
    if (count := _layer_count(layers)) > MAX_LAYERS:
        raise SettingError("layers", f"come to {count:,} with their repeats, and the limit is {MAX_LAYERS:,}")
    for index, name in ((0, "the ambient medium"), (len(layers) - 1, "the substrate")):
        outer = layers[index]
        if isinstance(outer, Repeat):
            raise SettingError(f"layers.{index}", f"is {name}, which cannot be repeated")
        if outer.thickness is not None:
            raise SettingError(f"layers.{index}.thickness", f"cannot be given: this layer is {name}, and has no end")
        if index == 0 and (outer.roughness or outer.diffuse):
            key = "roughness" if outer.roughness else "diffuse"
            raise SettingError(f"layers.0.{key}", "belongs to the layer below: it is that of a layer's upper interface")
    for key, layer in list(_flattened(layers, "layers"))[1:-1]:
        if layer.thickness is None:
            raise SettingError(f"{key}.thickness", "is missing; only the first and the last layer have none")
    models = {layer.diffuse.first_order: key for key, layer in _flattened(layers, "layers") if layer.diffuse}
    if len(models) > 1:
        raise SettingError(
            f"{models[False]}.diffuse.first_order", "must be true on every diffuse interface, or on none"
        )


def check_roughness(layers: Sequence[Layer | Repeat], table: MaterialTable, wavelengths: Floats) -> list[SettingError]:
    """Refuses an interface that is too rough for the waves of a grazing beam, and warns of one that is nearly so."""
    listed = dict(_flattened(layers, "layers"))
    if not any(layer.roughness for layer in listed.values()):
        return []
    materials = {key: table.index_of(layer.material, f"{key}.material") for key, layer in listed.items()}
    shifts = table.susceptibilities() * (2 * np.pi / wavelengths[:, None]) ** 2  # of kz^2
    warnings = {}
    for above, key in dict.fromkeys(pairwise(key for key, _ in _flattened(layers, "layers"))):
        layer = listed[key]
        critical_k = math.sqrt(np.abs(shifts[:, materials[key]] - shifts[:, materials[above]]).max())
        given = f"is {layer.roughness:g} nm, but between these two materials the Nevot-Croce factors hold"
        if layer.roughness * critical_k > MAX_NEVOT_CROCE_PHASE:
            limit = MAX_NEVOT_CROCE_PHASE / critical_k
            cause = f"{given} only up to {limit:.3g} nm; describe a wider transition as several layers"
            raise SettingError(f"{key}.roughness", cause)
        if layer.roughness * critical_k > _MAX_ACCURATE_PHASE:
            cause = f"{given} well only up to {_MAX_ACCURATE_PHASE / critical_k:.3g} nm near the critical angle"
            warnings[key] = SettingError(f"{key}.roughness", cause)
    return list(warnings.values())


def roughness_warnings(layers: Sequence[Layer | Repeat]) -> list[SettingError]:
    """Warns once of each layer whose interfaces cross. Equally rough ones may run side by side, however close."""
    found = {}
    for (key, layer), (_, below) in pairwise(list(_flattened(layers, "layers"))[1:]):
        difference = abs(layer.roughness - below.roughness)
        if difference > (layer.thickness or 0):
            found[key] = SettingError(
                f"{key}.thickness",
                f"is {layer.thickness:g} nm, less than the roughness of its two interfaces differs, {difference:g} nm; "
                "they cross, and the layer's material counts as negative there",
            )
    return list(found.values())


def _layer_count(layers: Sequence[Layer | Repeat]) -> int:
    return sum(item.repeat * _layer_count(item.layers) if isinstance(item, Repeat) else 1 for item in layers)


def _flattened(layers: Sequence[Layer | Repeat], key: str) -> Iterator[tuple[str, Layer]]:
    for index, item in enumerate(layers):
        if isinstance(item, Repeat):
            yield from list(_flattened(item.layers, f"{key}.{index}.layers")) * item.repeat
        else:
            yield f"{key}.{index}", item


@dataclass(frozen=True)
class Stack:
    """Layer 0 is the ambient medium. Interface j lies between the layers j and j + 1."""

    materials: Indices  # [layer]: indices into the MaterialTable
    heights: Floats  # [interface], descending from 0, in nm
    roughness: Floats  # [interface]: the rms height, in nm
    diffuse: NDArray[np.object_]  # [interface]: a Diffuse or None

    @classmethod
    def of(cls, layers: Sequence[Layer | Repeat], table: MaterialTable) -> "Stack":
        listed = list(_flattened(layers, "layers"))
        materials = np.array([table.index_of(layer.material, f"{key}.material") for key, layer in listed])
        lower = [layer for _, layer in listed[1:]]
        heights = -np.cumsum([0.0, *(layer.thickness or 0.0 for layer in lower)])[:-1]
        roughness = np.array([layer.roughness for layer in lower])
        diffuse = np.array([layer.diffuse for layer in lower], object)
        # Between like materials there is nothing to reflect a wave, or to cut a particle for.
        kept = materials[1:] != materials[:-1]
        return cls(materials[np.append(True, kept)], heights[kept], roughness[kept], diffuse[kept])

    def __len__(self) -> int:
        return len(self.materials)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The z of each layer's top and bottom. The outermost layers end at infinity."""
        return np.append(np.inf, self.heights), np.append(self.heights, -np.inf)

    @cached_property
    def wave_bounds(self) -> tuple[Floats, Floats]:
        """The same as in kernels/waves.h, where an outermost layer has its one interface for both."""
        ends = self.heights[[0, -1]] if len(self.heights) else np.zeros(2)
        return np.append(ends[0], self.heights), np.append(self.heights, ends[1])

    def layers_at(self, heights: Floats) -> Indices:
        return np.searchsorted(-self.heights, -heights)

    def with_interfaces_at(self, heights: Floats) -> "Stack":
        """A stack with further smooth interfaces, each between like materials."""
        heights = -np.sort(-heights)
        layers = self.layers_at(heights)
        return replace(
            self,
            materials=np.insert(self.materials, layers, self.materials[layers]),
            heights=np.insert(self.heights, layers, heights),
            roughness=np.insert(self.roughness, layers, 0),
            diffuse=np.insert(self.diffuse, layers, np.full(len(layers), None)),
        )
