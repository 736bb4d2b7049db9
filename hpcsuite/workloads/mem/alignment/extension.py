"""Computes extensions on the device, each in the smallest workspace that it fits; see kernels/extend.cu."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array
from hpcsuite.backend.primitives import inclusive_scan, last_of
from hpcsuite.framework.stage import DeviceContext
from hpcsuite.workloads.mem.alignment.layout import EXTENSION, download_rows, words_of
from hpcsuite.workloads.mem.alignment.paged_text import Letters, PagedText
from hpcsuite.workloads.mem.alignment.programs import (
    EXTEND,
    GAPLESS_OPERATIONS,
    PROBE_LENGTH,
    PROBE_MODE,
    REACH,
    WORKSPACE_ARRAYS,
    WORKSPACE_MARGIN,
)

# The longest side and the most cells of a matrix. With the default break length, few need more than the third.
_WORKSPACES = ((128, 1 << 14), (1024, 1 << 18), (REACH, 1 << 21), (REACH, 1 << 23), (REACH, (REACH + 2) ** 2))
_WARP_SIZE = 32
_ITEMS_PER_RESIDENT_WARP = 3 * _WARP_SIZE  # the kernel's registers leave room for a third of a GPU's threads
_SPARE_OPERATIONS = 2048  # for each extension that needs a matrix, as a first try and within the budget
_MAX_SPARE_OPERATIONS = 1 << 27


def break_length_of(setting: int) -> int:
    return min(max(setting, 1), 2 * REACH)  # no matrix has more antidiagonals


def letters_to_align(requests: NDArray[np.void]) -> NDArray[np.int64]:
    """About what each extension costs. Most probes end long before their limit."""
    sides = np.minimum(requests["rows"], requests["columns"], dtype=np.int64)
    return np.where(requests["mode"] & PROBE_MODE, PROBE_LENGTH // 2, sides)


class Extender:
    """It takes an eighth of the budget for matrices, and loads the `letters` into the `text` as it needs them."""

    def __init__(self, context: DeviceContext, letters: Letters, text: PagedText, break_length: int) -> None:
        self._context = context
        self._backend = context.backend
        self._launch = context.backend.module(EXTEND).launch
        self._letters = letters
        self._text = text
        self._break_length = break_length_of(break_length)

    def extend(self, extensions: Array, are_short: bool) -> Array:
        """Completes the rows on the device. Returns the operations that they point to, in no order and with holes."""
        backend = self._backend
        operations = backend.empty([GAPLESS_OPERATIONS * len(extensions)], np.uint32)
        for part in self._loaded_parts(extensions, range(len(extensions))):
            pending = backend.empty([len(part)], np.uint32)
            count = backend.zeros([1], np.uint64)
            self._launch(
                "align_gapless", len(part), extensions=extensions, first=part.start, **self._text.arguments(),
                break_length=self._break_length, operations=operations, pending=pending, pending_count=count,
            )  # fmt: skip
            pending = pending[: last_of(backend, count)]
            operations = self._align_with_gaps(extensions, pending, operations, self._first_level(are_short))
        return operations

    def answer(self, requests: NDArray[np.void]) -> tuple[NDArray[np.void], NDArray[np.uint32]]:
        """Returns the completed rows and their operations end to end. It may overwrite the requests."""
        backend = self._backend
        extensions = backend.upload(words_of(requests))
        scattered = self.extend(extensions, are_short=False)
        starts = backend.zeros([len(requests) + 1], np.int64)
        self._launch("list_operation_counts", len(requests), extensions=extensions, counts=starts[1:])
        inclusive_scan(backend, starts)
        count = last_of(backend, starts)
        packed = backend.empty([max(1, count)], np.uint32)
        self._launch(
            "pack_operations", len(requests), extensions=extensions, starts=starts, scattered=scattered, packed=packed
        )
        return download_rows(backend, extensions, EXTENSION), backend.download(packed)[:count]

    def _loaded_parts(self, extensions: Array, part: range) -> Iterator[range]:
        """Halves the extensions until their letters fit the device. Those are there while a part is yielded."""
        text = self._text
        is_wanted = self._backend.zeros([text.page_count], np.uint8)
        self._launch(
            "mark_pages", len(part), extensions=extensions[part.start :], size=text.size, page_bits=text.page_bits,
            is_wanted=is_wanted,
        )  # fmt: skip
        if text.load(self._letters, self._backend.download(is_wanted).view(np.bool_)):
            yield part
        else:
            yield from self._loaded_parts(extensions, part[: len(part) // 2])
            yield from self._loaded_parts(extensions, part[len(part) // 2 :])

    def _first_level(self, are_short: bool) -> int:
        """A CPU pays only for what it touches, so it starts with the largest usual workspace that its threads fit."""
        if self._backend.name == "gpu":
            return 0 if are_short else 1
        return sum(self._warps_that_fit(*size) >= self._backend.threads for size in _WORKSPACES[1:3])

    def _align_with_gaps(self, extensions: Array, pending: Array, operations: Array, level: int) -> Array:
        backend = self._backend
        left = len(pending)
        used = len(operations)
        lacking = 0
        max_spare = min(self._context.budget // 256, _MAX_SPARE_OPERATIONS)
        while left:
            self._context.check_stop()
            earlier = operations
            operations = backend.empty([used + max(lacking, min(_SPARE_OPERATIONS * left, max_spare))], np.uint32)
            operations[:used] = earlier[:used]
            del earlier
            counters = backend.upload(np.array([0, used, 0], np.uint64))
            side, cells = _WORKSPACES[level]
            warps, words, traces = self._workspace(side, cells, left)
            self._launch(
                "align_with_gaps", warps * (_WARP_SIZE if backend.name == "gpu" else 1), extensions=extensions,
                pending=pending, pending_count=len(pending), **self._text.arguments(), break_length=self._break_length,
                words=backend.address(words), stride=side + WORKSPACE_MARGIN, traces=backend.address(traces),
                trace_size=cells, operations=operations, operation_capacity=len(operations), counters=counters, grain=1,
            )  # fmt: skip
            _, end, too_large = map(int, backend.download(counters))
            del words, traces
            if end > len(operations):  # some found no room, and the first of those may have begun before the end
                used, lacking = len(operations), end - len(operations) + 2 * REACH
            else:
                used, lacking, left, level = end, 0, too_large, level + 1
        return operations[:used]

    def _warps_that_fit(self, side: int, cells: int) -> int:
        return self._context.budget // 8 // (_word_bytes(side) + cells)

    def _workspace(self, side: int, cells: int, extensions: int) -> tuple[int, Array, Array]:
        """Returns a number of warps, and the bytes of their words and of their traces."""
        backend = self._backend
        wanted = backend.items_to_fill // _ITEMS_PER_RESIDENT_WARP if backend.name == "gpu" else backend.threads
        if warps := min(wanted, extensions, self._warps_that_fit(side, cells)):
            return warps, backend.empty([warps, _word_bytes(side)], np.uint8), backend.empty([warps, cells], np.uint8)
        # One matrix exceeds so small a budget. A GPU reaches it in the host's memory, if slowly.
        return 1, backend.staging(_word_bytes(side)), backend.staging(cells)


def _word_bytes(side: int) -> int:
    return 4 * WORKSPACE_ARRAYS * (side + WORKSPACE_MARGIN)
