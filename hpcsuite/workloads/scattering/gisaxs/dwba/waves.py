"""The refracted and reflected waves in a stack, by Parratt's recursion (1954) with Nevot-Croce factors (1980).

In layer j, kz = k sqrt(sin^2 alpha + n_j^2 - n_0^2). kernels/parratt.h runs the recursion, and kernels/waves.h lays
out its table. The table has a slot only for each layer that scatters, and after those the slots of the combs.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices
from hpcsuite.workloads.scattering.gisaxs.dwba.combs import STEP_COST, Comb
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import Rays
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Stack
from hpcsuite.workloads.scattering.workspace import Workspace

LAYER_COST = 400
SLOT_BYTES = 48  # for each ray


class Places(NamedTuple):
    """Where a fragment can lie: in each layer, and after those in each pair of terms of each comb."""

    slots: Indices
    materials: Indices
    tops: Floats  # as in kernels/waves.h
    bottoms: Floats


class Slopes(NamedTuple):
    """Which of the two waves a table has as its derivative along z."""

    incident: bool
    leaving: bool


_NO_SLOPES = Slopes(False, False)


@dataclass(frozen=True, eq=False)
class OpticalStack:
    """A stack with its refractive indices. `index` in the methods picks one of the scan's wavelengths."""

    stack: Stack
    slots: Indices  # [layer]: its slot in the table of waves, or -1
    susceptibilities: NDArray[np.complex128]  # [wavelength, material]: n^2 - 1
    fractions: Floats | None  # [layer, material]: of the particles that are averaged in
    reflects: bool
    transmits: bool  # whether rays may leave through the last layer
    combs: tuple[Comb, ...] = ()  # the lowest layer of each needs a slot

    @property
    def slot_count(self) -> int:
        return self._layer_slots + sum(comb.pairs for comb in self.combs)

    @property
    def cost(self) -> float:
        """Of the waves of one ray."""
        of_layers = np.where(self._is_slice, STEP_COST, LAYER_COST).sum()
        return float(of_layers) + sum(comb.cost for comb in self.combs)

    @cached_property
    def places(self) -> Places:
        pairs = np.array([comb.pairs for comb in self.combs], np.intp)
        layers = np.array([comb.lowest_layer(self.stack) for comb in self.combs], np.intp).repeat(pairs)
        centres = np.repeat([comb.centre for comb in self.combs], pairs)
        return Places(
            np.append(self.slots, np.arange(self._layer_slots, self.slot_count)),
            np.append(self.stack.materials, self.stack.materials[layers]),
            *(np.append(bounds, centres) for bounds in self.stack.wave_bounds),
        )

    @cached_property
    def first_places(self) -> Indices:
        """The first place of each comb, and the end of the last."""
        return np.cumsum([len(self.stack), *(comb.pairs for comb in self.combs)])

    @property
    def _layer_slots(self) -> int:
        return int(self.slots.max()) + 1

    def layer_susceptibilities(self, index: int) -> NDArray[np.complex128]:
        pure = self.susceptibilities[index, self.stack.materials]
        if self.fractions is None:
            return np.asarray(pure)
        mixed = pure + self.fractions @ self.susceptibilities[index]
        return np.asarray(mixed.real + 1j * np.maximum(mixed.imag, 0))  # a slice may lend more than it has

    def layer_table(self, index: int) -> Floats:
        """A Layer of kernels/parratt.h for each layer."""
        values = self.layer_susceptibilities(index)
        tops, bottoms = self.stack.wave_bounds
        roughness = np.append(0, self.stack.roughness)
        return np.stack([values.real, values.imag, tops - bottoms, roughness, self.slots, self._is_slice], 1)

    @cached_property
    def _is_slice(self) -> NDArray[np.bool_]:
        """The layers that lie within one material and do not scatter. Their runs are too short to overflow."""
        materials = self.stack.materials
        is_inner = np.concatenate([[False], (materials[1:] == materials[:-1]) & (self.stack.roughness == 0), [False]])
        return np.asarray(is_inner[:-1] & is_inner[1:] & (self.slots < 0) & (np.arange(len(self.stack)) % 64 > 0))

    def slds(self, workspace: Workspace, index: int, wavelength: float) -> tuple[Array, Array]:
        """The scattering length densities, (pi / wavelength^2) (n^2 - 1), by material and by slot."""

        def make() -> Array:
            values = np.append(self.susceptibilities[index], self.layer_susceptibilities(index)[self.slots >= 0])
            return workspace.backend.upload(values * (math.pi / wavelength**2))

        both = workspace.cache.get((self, index, wavelength), make)
        return both[: self.susceptibilities.shape[1]], both[self.susceptibilities.shape[1] :]

    def waves(
        self, workspace: Workspace, index: int, wavelength: float, sines: Array, slopes: Slopes = _NO_SLOPES
    ) -> Array:
        """The table of waves, [slot, 6, ray], for rays with these sines of their grazing angles."""
        backend = workspace.backend
        waves = backend.empty([self.slot_count, 6, len(sines)], np.float64)
        layers = workspace.cache.get((self, index), lambda: backend.upload(self.layer_table(index)))
        lanes = backend.lanes(np.float64)
        backend.module(programs.WAVES).launch(
            "find_waves", len(sines) // lanes, layers=layers, layer_count=len(self.stack),
            slot_count=self._layer_slots, k=2 * math.pi / wavelength, sines=sines, pitch=len(sines),
            transmits=int(self.transmits), reflects=int(self.reflects), waves=waves,
            grain=1 + programs.MIN_THREAD_COST // (LAYER_COST * len(self.stack) * lanes),
        )  # fmt: skip
        profile = cache(partial(self.layer_susceptibilities, index))  # a tall crystal has many combs and slices
        for comb, place in zip(self.combs, self.first_places.tolist(), strict=False):
            self._fill_comb(workspace, comb, place, index, profile, wavelength, sines, slopes, waves)
        if any(slopes):
            backend.module(programs.WAVES).launch(
                "differentiate", self._layer_slots * len(sines), pitch=len(sines), incident=int(slopes.incident),
                leaving=int(slopes.leaving), waves=waves,
            )  # fmt: skip
        return waves

    def _fill_comb(
        self,
        workspace: Workspace,
        comb: Comb,
        place: int,
        index: int,
        profile: Callable[[], NDArray[np.complex128]],
        wavelength: float,
        sines: Array,
        slopes: Slopes,
        waves: Array,
    ) -> None:
        backend = workspace.backend
        steps = workspace.cache.get((self, index, comb), lambda: backend.upload(comb.steps(self.stack, profile())))
        matrix = workspace.cache.get(("comb", comb.pairs), lambda: backend.upload(comb.matrix))
        ambient, substrate = self.susceptibilities[index, self.stack.materials[[0, -1]]].real.tolist()
        layer = comb.lowest_layer(self.stack)
        slots, _, tops, bottoms = self.places
        lanes = backend.lanes(np.float64)
        shared: dict[str, Any] = {
            "sines": sines, "pitch": len(sines), "k": 2 * math.pi / wavelength, "ambient": ambient,
            "substrate": substrate, "start": int(slots[layer]), "below_top": float(tops[layer] - comb.low),
            "above_bottom": float(comb.low - bottoms[layer]), "steps": steps, "nodes": comb.matrix.shape[1],
            "incident": backend.empty([comb.matrix.shape[1]], np.complex128), "waves": waves,
        }  # fmt: skip
        module = backend.module(programs.COMBS)
        module.launch("follow_beam", 1, **shared, takes_slope=int(slopes.incident))
        module.launch(
            "fill_comb", len(sines) // lanes, **shared, matrix=matrix, first_slot=int(slots[place]), pairs=comb.pairs,
            spacing=comb.spacing, takes_slope=int(slopes.leaving),
            grain=1 + int(programs.MIN_THREAD_COST / (comb.cost * lanes)),
        )  # fmt: skip


@dataclass(frozen=True)
class BlockState:
    """What the amplitude kernels share for one block of pixels."""

    workspace: Workspace
    double: bool
    rays: Rays
    waves: Array
    waves_with: Callable[[Slopes], Array]  # makes another table for the same rays
    slds: Array  # by material
    check_stop: Callable[[], None]
    lattice: Array = None
    rotation: float = 0.0  # of the particles about the normal, in radians

    @property
    def real(self) -> type[np.floating[Any]]:
        return np.float64 if self.double else np.float32

    @property
    def vectors(self) -> int:
        """How many vectors of lanes the rays fill."""
        return self.rays.pitch // self.workspace.backend.lanes(self.real)

    def cached(self, key: Hashable, values: NDArray[Any], dtype: type | None = None) -> Array:
        """The values on the device. They are uploaded only if the cache lacks that key."""
        return self.workspace.cache.get(key, lambda: self.workspace.backend.upload(np.asarray(values, dtype)))

    def in_plane_arguments(self) -> dict[str, Any]:
        cosine, sine = math.cos(self.rotation), math.sin(self.rotation)
        return {"q": self.rays.q, "pitch": self.rays.pitch, "cosine": cosine, "sine": sine}

    def arguments(self) -> dict[str, Any]:
        """The fields of the BlockState in kernels/parts.h."""
        lattice = self.cached("no lattice", np.zeros(13)) if self.lattice is None else self.lattice
        return {"waves": self.waves, "slds": self.slds, "lattice": lattice, **self.in_plane_arguments()}
