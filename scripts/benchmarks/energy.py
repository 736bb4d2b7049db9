"""The energy that the machine's GPUs have used, from NVML's counters."""

import ctypes
from functools import cache


@cache
def _library() -> ctypes.CDLL | None:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return None if nvml.nvmlInit_v2() else nvml


def gpu_joules() -> float | None:
    """Since the driver was loaded, over every GPU that NVML sees. None without NVML or without the counter."""
    nvml, count = _library(), ctypes.c_uint()
    if nvml is None or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)) or count.value == 0:
        return None
    joules, device, millijoules = 0.0, ctypes.c_void_p(), ctypes.c_ulonglong()
    for number in range(count.value):
        if nvml.nvmlDeviceGetHandleByIndex_v2(number, ctypes.byref(device)):
            return None
        if nvml.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(millijoules)):
            return None
        joules += millijoules.value / 1000
    return joules
