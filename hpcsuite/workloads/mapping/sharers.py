"""The items of a launch that share one piece of work; see kernels/sharers.h."""

from hpcsuite.backend import Backend

GPU_SHARERS = 32
"""A warp."""


def sharers(backend: Backend) -> int:
    return GPU_SHARERS if backend.name == "gpu" else 1
