"""Detection's programs, and the sizes that they share with the Python around them."""

from dataclasses import dataclass
from pathlib import Path

from hpcsuite.backend import Backend, Program

MARGIN, TILE_MASSES, CHUNK, ROWS_AT_ONCE = 16, 16, 62, 4
_KERNELS = Path(__file__).parent / "kernels"

MEASURE, MAPS, SEEDS = (Program(_KERNELS / name) for name in ("measure.cu", "maps.cu", "seeds.cpp"))


@dataclass(frozen=True)
class Layout:
    """How a kind of device divides the work. No result depends on it."""

    stretch: int
    tile_drifts: int
    warp: int
    team: int

    @staticmethod
    def of(backend: Backend) -> "Layout":
        return _GPU if backend.name == "gpu" else _CPU

    @property
    def plane(self) -> Program:
        return Program(_KERNELS / "plane.cu").define(STRETCH=self.stretch, MARGIN=MARGIN)

    @property
    def volume(self) -> Program:
        sizes = {"TILE_MASSES": TILE_MASSES, "TILE_DRIFTS": self.tile_drifts}
        return Program(_KERNELS / "volume.cu").define(**sizes, CHUNK=CHUNK, ROWS_AT_ONCE=ROWS_AT_ONCE)


_GPU, _CPU = Layout(stretch=1, tile_drifts=32, warp=32, team=128), Layout(stretch=256, tile_drifts=16, warp=1, team=1)


def programs(on_gpu: bool = True) -> list[Program]:
    layout = _GPU if on_gpu else _CPU
    return [layout.plane, layout.volume, MEASURE, MAPS]
