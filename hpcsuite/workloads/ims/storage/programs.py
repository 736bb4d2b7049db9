"""The kernel files, all for the host."""

from pathlib import Path

from hpcsuite.backend import Program

_KERNELS = Path(__file__).parent / "kernels"
WINDOWS, GRIDDING = Program(_KERNELS / "windows.cpp"), Program(_KERNELS / "gridding.cpp")


def programs() -> list[Program]:
    return [WINDOWS, GRIDDING]
