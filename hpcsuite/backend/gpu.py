"""The GPU back end, through CuPy.

CuPy's own array operations compile at first use and its cuBLAS takes long to start, so only memory and launches
come from it.

CUDA's current device belongs to a thread, and is GPU 0 on a new one. So whatever calls CUDA first binds its thread.
"""

import contextlib
import gc
import math
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from hpcsuite.backend import nvrtc
from hpcsuite.backend.base import Array, Backend, Module
from hpcsuite.backend.program import Program
from hpcsuite.backend.tuning import BLOCK_THREADS, Tuning
from hpcsuite.errors import HpcsuiteError
from hpcsuite.numerics import ceil_div

_DEFAULT_SHARED_BYTES = 47 << 10  # leaves a kernel 1 KiB of static shared memory
_MAX_IDLE_POOL_BYTES = 512 << 20  # allocating anew would cost a small job more than its kernels
_MAX_BLOCKS = 2**31 - 1
_DEFAULT_BUDGET_SHARE = 0.8  # of the free memory; the rest is left for CUDA itself and for other programs


class GpuModule(Module):
    def __init__(self, program: Program, architecture: int, bind_thread: Callable[[], None]) -> None:
        super().__init__(program, cupy.ndarray)
        self._bind_thread = bind_thread
        module = cupy.RawModule(path=str(nvrtc.cached_cubin(program, architecture)))
        self._kernel = cache(module.get_function)
        for name in self._signatures:
            # Macros may have left a kernel out. Any other error comes again at the launch.
            with contextlib.suppress(cupy.cuda.driver.CUDADriverError):
                self._kernel(name)
        self._threads = int(dict(program.defines).get("BLOCK_THREADS", BLOCK_THREADS))

    def _run(self, kernel: str, count: int, arguments: Sequence[Any], grain: int, shared: int) -> None:
        self._bind_thread()
        blocks = self._blocks(kernel, count, shared)
        self._kernel(kernel)((blocks,), (self._threads,), (np.int64(count), *arguments), shared_mem=shared)

    def _blocks(self, kernel: str, count: int, shared: int) -> int:
        if shared > _DEFAULT_SHARED_BYTES:
            self._kernel(kernel).max_dynamic_shared_size_bytes = shared
        return min(ceil_div(count, self._threads), _MAX_BLOCKS)


class _PinnedBytes:
    """Owns an array's memory. Its finalizers run before that is freed, and those of the array itself may run after."""

    def __init__(self, size: int) -> None:
        # A pool would round the size up to a power of two, and keep the memory.
        memory = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(max(size, 1)), 0)
        self._values = np.frombuffer(memory, np.uint8, size)
        self.__array_interface__ = self._values.__array_interface__


class GpuBackend(Backend):
    name = "gpu"
    architecture: int

    def __init__(self, index: int) -> None:
        super().__init__()
        self._device = cupy.cuda.Device(index)
        self.bind_thread()
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.description = properties["name"].decode()
        self.identity = bytes(properties["uuid"]).hex() + self._device.pci_bus_id
        self.items_to_fill = properties["multiProcessorCount"] * properties["maxThreadsPerMultiProcessor"]
        self.architecture = int(self._device.compute_capability)
        if self.architecture not in nvrtc.architectures():
            raise HpcsuiteError(
                f"NVRTC {nvrtc.version()} does not know the {self.description} (sm_{self.architecture}); "
                "older GPUs need the cuda12 extra, newer ones cuda13"
            )
        self.tuning = Tuning.stored(self.architecture)
        # Private pools leave those of a calling program alone.
        self._pool = cupy.cuda.MemoryPool()
        self._pinned_pool = cupy.cuda.PinnedMemoryPool()
        self._peak = self._download_bytes = self._largest_download = 0

    def bind_thread(self) -> None:
        self._device.use()

    def limit_memory(self, limit: int) -> None:
        self.bind_thread()
        if self._pool.total_bytes() > limit:
            # An earlier run's arrays may wait for the collector, and each ties up the block that it was cut from.
            gc.collect()
            self._pool.free_all_blocks()
            self._pool = cupy.cuda.MemoryPool()
        self._pool.set_limit(size=limit)

    def release_memory(self) -> None:
        self.wait()
        self._pool.free_all_blocks()

    def peak_memory(self) -> int:
        return self._peak

    def rest(self) -> None:
        super().rest()
        self.bind_thread()
        if self._pool.total_bytes() > _MAX_IDLE_POOL_BYTES:
            self._pool.free_all_blocks()
        if self._largest_download > self._download_bytes:
            self._pinned_pool.free_all_blocks()
        self._peak = self._largest_download = 0

    def available_memory(self) -> int:
        self.bind_thread()
        return int(_DEFAULT_BUDGET_SHARE * self._device.mem_info[0])

    def lanes(self, dtype: DTypeLike) -> int:
        return 1

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        self.bind_thread()
        size = math.prod(shape) * np.dtype(dtype).itemsize
        try:
            memory = self._pool.malloc(size)
        except MemoryError:
            if 0 < self._pool.get_limit() < self._pool.total_bytes() + size:
                raise HpcsuiteError("this job does not fit a rank's share of the GPU; give a larger --memory") from None
            raise
        self._peak = max(self._peak, self._pool.total_bytes())
        return cupy.ndarray(tuple(shape), dtype, memory)

    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def clear(self, array: Array) -> None:
        self.bind_thread()
        array.data.memset_async(0, array.nbytes)

    def staging(self, size: int) -> NDArray[np.uint8]:
        self.bind_thread()
        pinned = _PinnedBytes(size)
        weakref.finalize(pinned, self.bind_thread).atexit = False  # on whichever thread is about to free it
        return np.asarray(pinned)

    def upload(self, values: NDArray[Any]) -> Array:
        array = self.empty(values.shape, values.dtype)
        self.fill(array, values)
        return array

    def fill(self, array: Array, values: NDArray[Any]) -> None:
        if (array.shape, array.dtype) != (values.shape, values.dtype):
            raise ValueError(f"{values.shape} {values.dtype} values do not fit {array.shape} {array.dtype}")
        # From pageable memory this returns once the bytes are taken, without waiting for earlier kernels.
        contiguous = np.ascontiguousarray(values)
        self.bind_thread()
        array.data.copy_from_host_async(contiguous.ctypes.data, contiguous.nbytes)

    def download(self, array: Array) -> NDArray[Any]:
        self.bind_thread()
        # Pinned memory is eight times as fast.
        self._largest_download = max(self._largest_download, array.nbytes)
        buffer = self._pinned_pool.malloc(max(array.nbytes, self._download_bytes))
        values = np.frombuffer(buffer, array.dtype, array.size).reshape(array.shape)
        self.wait()
        array.get(out=values)
        return values

    def address(self, array: Array) -> int:
        return int(array.data.ptr) if isinstance(array, cupy.ndarray) else super().address(array)

    def wait(self) -> None:
        try:
            self.bind_thread()
            cupy.cuda.get_current_stream().synchronize()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise HpcsuiteError(f"the GPU ({self.description}) has failed: {error}") from None

    def _reserve_downloads(self, size: int, count: int) -> None:
        # Pinning is slow, so all downloads up to this size share the same few buffers.
        self.bind_thread()
        if size != self._download_bytes:
            self._pinned_pool.free_all_blocks()
        self._download_bytes = size
        buffers = [self._pinned_pool.malloc(size) for _ in range(count)]
        buffers.clear()

    def _load(self, program: Program) -> Module:
        return GpuModule(program, self.architecture, self.bind_thread)
