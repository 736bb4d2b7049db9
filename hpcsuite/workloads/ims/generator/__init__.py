"""Seeded runs of any size, with their truth.

design = Design(frames=100, masses=2000, drifts=60)  # drifts=0: no mobility
ions = draw_ions(design)  # or place_ions(design, time=[50], mz=[700.5], drift=[30], height=[100]), in cells
write_run(host, Path("run.h5"), design, ions)  # or run.mzML; dense_counts(host, design, ions) gives the array
truth = in_physical_units(design, ions)
"""

from hpcsuite.backend import Program
from hpcsuite.workloads.ims.generator import frames
from hpcsuite.workloads.ims.generator.design import FRAME_SECONDS, FULL_SIZE, Design
from hpcsuite.workloads.ims.generator.files import write_run, write_truth
from hpcsuite.workloads.ims.generator.frames import batches, dense_counts
from hpcsuite.workloads.ims.generator.ions import CLOSEST_ISOMERS, ION, draw_ions, in_physical_units, place_ions

__all__ = [
    "CLOSEST_ISOMERS",
    "FRAME_SECONDS",
    "FULL_SIZE",
    "ION",
    "Design",
    "batches",
    "dense_counts",
    "draw_ions",
    "in_physical_units",
    "place_ions",
    "programs",
    "write_run",
    "write_truth",
]


def programs() -> list[Program]:
    return [frames.PROGRAM]
