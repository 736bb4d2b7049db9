"""The diffuse scattering by the rough interfaces of a batch's candidates; see kernels/batched/roughness.cu."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hpcsuite.backend import Program
from hpcsuite.job.places import Steps
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.batched.batch import Batch, NotBatchedError, table_of
from hpcsuite.workloads.scattering.gisaxs.batched.stacks import Materials, Stacks, places_of
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.dwba import height_spectra
from hpcsuite.workloads.scattering.gisaxs.dwba.graded_waves import MAX_LOCAL_PHASE, Edges, node_count, order_weights
from hpcsuite.workloads.scattering.gisaxs.dwba.roughness_orders import NO_CORRELATION, OrderGrid

_MAX_PHASE = 30  # the largest roughness times q_z
_HURST_STEP = 0.02  # between the tables of a range


class _Kind(NamedTuple):
    """Interfaces that share `hurst` and `lateral_correlation` in every candidate."""

    place: Steps  # of the first one's layer
    members: list[int]  # among the diffuse interfaces
    first_table: int
    hursts: Floats  # of its tables


class RoughInterfaces:
    """The spectra are tabulated once, for all of the fit's ranges."""

    def __init__(
        self, ends: Batch, materials: Materials, wavenumber: float, max_in_plane: float, max_upward: float
    ) -> None:
        """`ends` has the layers at the least and at the greatest values. The bounds on q are in 1/nm."""
        self._places = places_of(ends.settings)[1:]
        layers = [ends.under(*place) for place in self._places]
        self._interfaces = [
            n for n, layer in enumerate(layers) if layer.settings.diffuse and np.any(layer.values.roughness)
        ]
        self._kinds: list[_Kind] = []
        self.node_count = 0  # across each rough interface, if the waves are those of the mean profile
        if not self._interfaces:
            return
        rough = [layers[number] for number in self._interfaces]
        spectra = list(map(_spectrum_key, rough, (self._places[number] for number in self._interfaces)))
        max_phase = max_upward * max(float(np.max(layer.values.roughness)) for layer in rough)
        changes = [upper != lower for upper, lower in pairwise(spectra)]
        is_mixed = any(
            layer.settings.diffuse.vertical_correlation and change
            for layer, change in zip(rough, changes, strict=False)
        )
        if is_mixed or rough[0].settings.diffuse.first_order or max_phase > _MAX_PHASE:
            raise NotBatchedError

        longest = max(float(np.max(layer.values.diffuse.lateral_correlation)) for layer in rough)
        grid = OrderGrid.of(max_phase, max_in_plane * longest)
        tables: list[Floats] = []
        for key in dict.fromkeys(spectra):
            members = [number for number, other in enumerate(spectra) if other == key]
            hurst = rough[members[0]].values.diffuse.hurst
            hursts = np.linspace(np.min(hurst), np.max(hurst), 1 + math.ceil(np.ptp(hurst) / _HURST_STEP))
            self._kinds.append(_Kind(self._places[self._interfaces[members[0]]], members, len(tables), hursts))
            tables += [grid.log_spectra(height_spectra.Correlation(each, each, 1.0)) for each in hursts.tolist()]
        self.blocks = grid.blocks
        self.spectra = np.ascontiguousarray(np.swapaxes(tables, 2, 3))

        # The largest contrast at an interface may pair one layer's least value with the other's greatest.
        stacks = Stacks.of(ends, materials)
        sigmas = stacks.roughness.max(0)
        steps = np.abs(stacks.susceptibilities[:, None, 1:] - stacks.susceptibilities[:, :-1]).max((0, 1))
        self._rough = np.flatnonzero(sigmas)
        if not (wavenumber * np.sqrt(steps) * sigmas <= MAX_LOCAL_PHASE).all():
            if max_upward * sigmas.max() > _MAX_PHASE:
                raise NotBatchedError
            self.node_count = node_count(max_upward * sigmas.max())
            self.weights = order_weights(self.blocks, self.node_count)

    def programs(self) -> list[Program]:
        if self.node_count:
            return [programs.batched_roughness(True), programs.GRADED_WAVES]
        return [programs.batched_roughness(False)] if self else []

    def edges(self, stacks: Stacks) -> Edges:
        return Edges.of(stacks.heights, stacks.roughness, stacks.interfaces[:, self._rough], self.node_count)

    def __len__(self) -> int:
        return len(self._interfaces)

    def tables(self, layers: Batch, stacks: Stacks, thicknesses: Floats) -> tuple[Floats, Floats]:
        """Each candidate's Members and Kinds. `thicknesses` are those of the layers of its stack."""
        count = layers.count
        rows = np.arange(count)
        above = stacks.interfaces[:, self._interfaces].T
        heights = stacks.heights[rows, above]
        lengths = [
            layers.under(*self._places[each], "diffuse").values.vertical_correlation for each in self._interfaces
        ]
        decays = np.full(heights.shape, NO_CORRELATION)
        for number, length in enumerate(lengths[:-1]):
            if length is not None:
                decays[number] = np.minimum((heights[number] - heights[number + 1]) / length, NO_CORRELATION)
        members: list[Floats] = []
        kinds = []
        for kind in self._kinds:
            diffuse = layers.under(*kind.place, "diffuse").values
            node = np.interp(diffuse.hurst, kind.hursts, np.arange(len(kind.hursts)))
            spectrum = kind.first_table + node // 1, node % 1, np.log(diffuse.lateral_correlation)
            kinds.append(table_of(count, len(members), len(members) + len(kind.members), *spectrum))
            for number in kind.members:
                slots = above[number], above[number] + 1
                sizes = thicknesses[rows, slots[0]], thicknesses[rows, slots[1]], stacks.roughness[rows, slots[0]]
                members.append(table_of(count, *slots, *sizes, 1, 1, decays[number]))
        return np.ascontiguousarray(np.stack(members, 1)), np.ascontiguousarray(np.stack(kinds, 1))


def _spectrum_key(layer: Batch, place: Steps) -> Any:
    diffuse = layer.settings.diffuse
    varies = {("diffuse", "hurst"), ("diffuse", "lateral_correlation")} & layer.columns.keys()
    return place if varies else (diffuse.hurst, diffuse.lateral_correlation, None)
