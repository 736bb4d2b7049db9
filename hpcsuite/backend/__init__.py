"""Runs kernels on a GPU through CuPy, or on a CPU through the C++ compiler."""

from hpcsuite.backend.base import Array, Backend, Module
from hpcsuite.backend.device_cache import DeviceCache
from hpcsuite.backend.program import Program

__all__ = ["Array", "Backend", "DeviceCache", "Module", "Program"]
