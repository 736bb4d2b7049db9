"""Computes extensions on the device, each in the smallest workspace that it fits; see kernels/extend.cu."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array
from hpcsuite.framework.stage import DeviceContext
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.alignment.layout import EXTENSION, download_rows, indices_of, words_of
from hpcsuite.workloads.mem.alignment.paged_text import PagedText
from hpcsuite.workloads.mem.alignment.programs import (
    EXTEND,
    GAPLESS_OPERATIONS,
    PROBE_LENGTH,
    PROBE_MODE,
    REACH,
    WORKSPACE_ARRAYS,
    WORKSPACE_MARGIN,
)
from hpcsuite.workloads.mem.matcher.letters import StoredLetters

# The longest side and the most cells of a matrix. With the default break length, none needs more than the third.
_WORKSPACES = ((128, 1 << 14), (1024, 1 << 18), (REACH, 1 << 22), (REACH, 1 << 24), (REACH, (REACH + 2) ** 2))
_WARP_SIZE = 32
_SPARE_OPERATIONS = 512  # for each extension that needs a matrix, as a first try and within the budget
_MAX_SPARE_OPERATIONS = 1 << 25


def break_length_of(setting: int) -> int:
    return min(max(setting, 1), 2 * REACH)  # no matrix has more antidiagonals


def letters_to_align(requests: NDArray[np.void]) -> NDArray[np.int64]:
    """About what each extension costs. Most probes end long before their limit."""
    sides = np.minimum(requests["rows"], requests["columns"], dtype=np.int64)
    return np.where(requests["mode"] & PROBE_MODE, PROBE_LENGTH // 2, sides)


class Extender:
    """It takes half of the budget for letters, and an eighth for matrices."""

    def __init__(self, context: DeviceContext, letters: StoredLetters, break_length: int) -> None:
        self._context = context
        self._backend = context.backend
        self._launch = context.backend.module(EXTEND).launch
        self._text = PagedText(context.backend, letters, context.budget // 2)
        self._break_length = break_length_of(break_length)

    def extend(self, extensions: Array) -> Array:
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
            operations = self._align_with_gaps(extensions, pending[: int(backend.download(count)[0])], operations)
        return operations

    def answer(self, requests: NDArray[np.void]) -> tuple[NDArray[np.void], NDArray[np.uint32]]:
        """Completes rows from the host, and returns them with their operations end to end."""
        on_device = self._backend.upload(words_of(requests).copy())
        scattered = self._backend.download(self.extend(on_device))
        extensions = download_rows(self._backend, on_device, EXTENSION).copy()
        counts = extensions["operation_count"]
        operations = scattered[indices_of(extensions["operation_start"], counts)]
        extensions["operation_start"] = starts_of(counts)[:-1]
        return extensions, operations

    def _loaded_parts(self, extensions: Array, part: range) -> Iterator[range]:
        """Halves the extensions until their letters fit the device. Those are there while a part is yielded."""
        text = self._text
        is_wanted = self._backend.zeros([text.page_count], np.uint8)
        self._launch(
            "mark_pages", len(part), extensions=extensions[part.start :], size=text.size, page_bits=text.page_bits,
            is_wanted=is_wanted,
        )  # fmt: skip
        if text.load(self._backend.download(is_wanted).view(np.bool_)):
            yield part
        else:
            yield from self._loaded_parts(extensions, part[: len(part) // 2])
            yield from self._loaded_parts(extensions, part[len(part) // 2 :])

    def _align_with_gaps(self, extensions: Array, pending: Array, operations: Array) -> Array:
        backend = self._backend
        on_gpu = backend.name == "gpu"
        # A CPU pays only for what it touches, so it starts with the largest usual workspace that each thread can have.
        level = 0 if on_gpu else sum(self._warps_that_fit(*size) >= backend.threads for size in _WORKSPACES[1:3])
        left = len(pending)
        used = len(operations)
        lacking = 0
        max_spare = min(self._context.budget // 256, _MAX_SPARE_OPERATIONS)
        while left:
            self._context.check_stop()
            earlier = operations
            operations = backend.empty([used + max(lacking, min(_SPARE_OPERATIONS * left, max_spare))], np.uint32)
            operations[:used] = earlier[:used]
            counters = backend.upload(np.array([0, used, 0], np.uint64))
            workspace = self._workspace(*_WORKSPACES[level], left)
            self._launch(
                "align_with_gaps", len(workspace["words"]) * (_WARP_SIZE if on_gpu else 1), extensions=extensions,
                pending=pending, pending_count=len(pending), **self._text.arguments(), break_length=self._break_length,
                **workspace, operations=operations, operation_capacity=len(operations), counters=counters, grain=1,
            )  # fmt: skip
            del workspace
            _, end, too_large = map(int, backend.download(counters))
            if end > len(operations):  # some found no room, and the first of those may have begun before the end
                used, lacking = len(operations), end - len(operations) + 2 * REACH
            else:
                used, lacking, left, level = end, 0, too_large, level + 1
        return operations[:used]

    def _warps_that_fit(self, side: int, cells: int) -> int:
        return self._context.budget // 8 // (4 * WORKSPACE_ARRAYS * (side + WORKSPACE_MARGIN) + cells)

    def _workspace(self, side: int, cells: int, extensions: int) -> dict[str, Array]:
        backend = self._backend
        stride = side + WORKSPACE_MARGIN
        warps = backend.items_to_fill // _WARP_SIZE if backend.name == "gpu" else backend.threads
        warps = max(1, min(warps, extensions, self._warps_that_fit(side, cells)))
        words = backend.empty([warps, WORKSPACE_ARRAYS * stride], np.int32)
        return {
            "words": words,
            "stride": stride,
            "traces": backend.empty([warps, cells], np.uint8),
            "trace_size": cells,
        }
