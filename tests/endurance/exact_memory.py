"""Gives each of the back end's arrays an allocation of exactly its size, so that a sanitizer sees small overruns.

As a pytest plugin (-p tests.endurance.exact_memory), importing it is enough.
"""

import contextlib
import ctypes
import math
import weakref

import numpy as np

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.backend.gpu_probe import NoGpuError, gpu_count

_C = ctypes.CDLL(None)
_ALIGNMENT = 64


def _empty_on_host(self, shape, dtype):
    size, address = math.prod(shape) * np.dtype(dtype).itemsize, ctypes.c_void_p()
    if _C.posix_memalign(ctypes.byref(address), ctypes.c_size_t(_ALIGNMENT), ctypes.c_size_t(size)):
        raise MemoryError
    room = (ctypes.c_ubyte * size).from_address(address.value)
    weakref.finalize(room, _C.free, address).atexit = False
    return np.frombuffer(room, np.uint8).view(dtype).reshape(shape)


def _empty_on_gpu(self, shape, dtype):
    memory = cupy.cuda.Memory(math.prod(shape) * np.dtype(dtype).itemsize)
    return cupy.ndarray(tuple(shape), dtype, cupy.cuda.MemoryPointer(memory, 0))


CpuBackend.empty = _empty_on_host
with contextlib.suppress(NoGpuError):
    gpu_count()
    import cupy

    from hpcsuite.backend.gpu import GpuBackend

    GpuBackend.empty = _empty_on_gpu
