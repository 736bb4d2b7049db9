"""The exact waves of the mean profile of rough interfaces, which diffuse scattering needs near the critical angle.

Each rough interface has even nodes across its heights. The nodes and the interfaces together are the edges between
which kernels/graded_waves.cu integrates the wave equation.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.workloads.scattering.gisaxs import programs
from hpcsuite.workloads.scattering.gisaxs.common import Floats, Indices, check_limit
from hpcsuite.workloads.scattering.gisaxs.dwba.roughness_orders import MAX_TABLE_VALUES
from hpcsuite.workloads.scattering.gisaxs.dwba.waves import OpticalStack
from hpcsuite.workloads.scattering.workspace import Workspace

MAX_LOCAL_PHASE = 0.08
"""Up to this roughness times the critical kz, the waves of the two layers at an interface are good to 1%."""
_EDGE_COST = 300
EDGE_BYTES = 16  # for each ray
_SPAN = 8  # standard deviations to each side, where the weights of the orders have fallen to 1e-7
_ALIASING_MARGIN = 10  # radians per standard deviation


def node_count(max_phase: float) -> int:
    """For the largest sigma q_z. The waves and the weights each turn by about that much per standard deviation."""
    return 2 * math.ceil(_SPAN * (2 * max_phase + _ALIASING_MARGIN) / (2 * math.pi))


def order_weights(blocks: Floats, count: int) -> Floats:
    """[block, node, order]: these take the product of the waves to the Terms of kernels/roughness_orders.h.

    They are Hermite functions. A plane wave's Terms are their Fourier transform, which unlike them needs no recursion.
    """
    cause = "need {} values for the orders of their diffuse interfaces, since roughness times q_z is so large"
    check_limit("layers", len(blocks) * count * programs.ORDERS_PER_BLOCK, MAX_TABLE_VALUES, cause)
    phases = np.pi / _SPAN * np.arange(count + 1).clip(min=1e-300)
    weights = np.empty((len(blocks), count, programs.ORDERS_PER_BLOCK))
    for block, (first, stride) in enumerate(blocks.astype(int).tolist()):
        powers = first + stride * np.arange(programs.ORDERS_PER_BLOCK)[:, None]
        terms = np.exp(powers * np.log(phases / math.sqrt(max(first, 1))) + (first - phases**2) / 2)
        weights[block] = 2 * np.fft.fftshift(np.fft.irfft(terms * 1j ** (powers % 4)), axes=1)[:, ::2].T
    return weights


class Edges(NamedTuple):
    """Of several stacks, along the first axis."""

    heights: Floats  # [stack, step]: descending. The last is only padding
    layers: NDArray[np.int32]  # [stack, step]: the layer above each edge, and the one below the last
    nodes: NDArray[np.int32]  # [stack, layer, node]: the edge of each node of the rough interface below a layer
    reach: float

    @classmethod
    def of(cls, heights: Floats, roughness: Floats, rough: Indices, count: int) -> "Edges":
        """`rough` numbers some of each stack's interfaces. A stack with fewer than the others ends in -infinity."""
        centres, sigmas = (np.take_along_axis(each, rough, 1)[..., None] for each in (heights, roughness))
        nodes = centres + sigmas * np.linspace(_SPAN, -_SPAN, count, endpoint=False)
        edges = np.hstack([heights, nodes.reshape(len(heights), -1), np.full((len(heights), 1), -np.inf)])
        order = np.argsort(-edges, axis=1, kind="stable")
        edges = np.take_along_axis(edges, order, 1)
        is_there = np.isfinite(edges)
        is_interface = (order < heights.shape[1]) & is_there
        layers = (np.cumsum(is_interface, axis=1) - is_interface).astype(np.int32)
        ranks = np.zeros((len(heights), heights.shape[1] + 1, count), np.int32)
        stacks = np.arange(len(heights))[:, None]
        ranks[stacks, rough] = np.argsort(order, axis=1)[:, heights.shape[1] : -1].reshape(nodes.shape)
        padded = np.minimum.accumulate(np.where(is_there, edges, np.inf), axis=1)
        return cls(padded, layers, ranks, _SPAN * float(sigmas.max()))

    @property
    def per_stack(self) -> int:
        return int(self.heights.shape[1] - 1)

    def steps(self, backend: Backend, layers: Array, heights: Array, counts: Array) -> Array:
        """The kernel's Steps, from each stack's Layers, the heights of its interfaces and its number of layers."""
        steps = backend.empty([*self.heights.shape, 6], np.float64)
        backend.module(programs.GRADED_WAVES).launch(
            "grade_steps", self.heights.size, layers=layers, heights=heights, counts=counts, room=heights.shape[1],
            edges=backend.upload(self.heights), step_layers=backend.upload(self.layers), step_count=self.per_stack + 1,
            reach=self.reach, steps=steps, grain=1024,
        )  # fmt: skip
        return steps


def graded_waves(backend: Backend, steps: Array, wavenumbers: Array, sines: Array, transmits: bool) -> Array:
    """The values of kernels/waves.h for each stack. `sines` has one row, or one for each stack."""
    stacks, step_count, _ = steps.shape
    pitch, lanes = sines.shape[1], backend.lanes(np.float64)
    values = backend.empty([stacks, (step_count - 1) * 2 * pitch], np.float64)
    backend.module(programs.GRADED_WAVES).launch(
        "find_graded_waves", stacks * pitch // lanes, steps=steps, step_count=step_count, wavenumbers=wavenumbers,
        sines=sines, stride=pitch * (len(sines) > 1), pitch=pitch, transmits=int(transmits), values=values,
        grain=1 + programs.MIN_THREAD_COST // (_EDGE_COST * step_count * lanes),
    )  # fmt: skip
    return values


class MeanProfile:
    """That of the stack of an image."""

    def __init__(self, optics: OpticalStack, max_qz: float) -> None:
        stack = optics.stack
        self.node_count = node_count(float(stack.roughness.max()) * max_qz)
        rough = np.flatnonzero(stack.roughness)
        check_limit("layers", len(rough) * self.node_count, MAX_TABLE_VALUES, "need {} nodes across their roughness")
        self._edges = Edges.of(stack.heights[None], stack.roughness[None], rough[None], self.node_count)
        self.nodes = self._edges.nodes[0, optics.slots >= 0]
        self.edge_count = self._edges.per_stack
        self.cost = _EDGE_COST * self.edge_count
        self.ray_bytes = EDGE_BYTES * self.edge_count

    @staticmethod
    def is_needed(optics: OpticalStack, wavelengths: Floats) -> bool:
        stack = optics.stack
        if not optics.reflects or not any(each and not each.first_order for each in stack.diffuse[stack.roughness > 0]):
            return False
        ends = [0, len(wavelengths) - 1]
        steps = np.abs(np.diff([optics.layer_susceptibilities(index) for index in ends]))
        return bool((2 * np.pi / wavelengths[ends, None] * np.sqrt(steps) * stack.roughness).max() > MAX_LOCAL_PHASE)

    def waves(self, workspace: Workspace, optics: OpticalStack, index: int, wavelength: float, sines: Array) -> Array:
        """At the edges, for the same rays as `OpticalStack.waves`."""
        backend = workspace.backend

        def steps() -> Array:
            stack = optics.stack
            tables = optics.layer_table(index), np.append(stack.heights, 0)[None], np.array([len(stack)], np.int32)
            return self._edges.steps(backend, *map(backend.upload, tables))

        found = workspace.cache.get((self, optics, index), steps)
        wavenumbers = backend.upload(np.array([2 * math.pi / wavelength]))
        return graded_waves(backend, found, wavenumbers, sines.reshape(1, -1), optics.transmits)[0]
