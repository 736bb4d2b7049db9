"""The kernels of the exact alignment. On a GPU, the first pass runs those of `lcs`."""

from pathlib import Path

from hpcsuite.backend import Program, primitives
from hpcsuite.framework.workload import Kernels
from hpcsuite.workloads.lcs.programs import FILL, GPU_BLOCK, ROWS, WALK, WARP_SIZE, DpVariant, encode, local_scan

_FOLDER = Path(__file__).parent / "kernels"
UNMASK = Program(_FOLDER / "unmask.cu")
STRIPED = {bits: Program(_FOLDER / "striped.cpp").define(CELL_TYPE=name) for bits, name in ((8, "char"), (16, "short"))}
REGIONS = Program(_FOLDER / "regions.cpp")


def kernels() -> list[Kernels]:
    groups = (1, 8, WARP_SIZE, GPU_BLOCK)
    variants = [
        DpVariant("LOCAL", True, bits, False, False, group, staged=True) for bits in (16, 32) for group in groups
    ]
    return [
        Kernels([FILL, WALK, UNMASK, *primitives.programs()]),
        Kernels([encode(False, False), local_scan(-11, -1), *(variant.program() for variant in variants)], host=False),
        Kernels([REGIONS, ROWS, *STRIPED.values()], gpu=False),
    ]
