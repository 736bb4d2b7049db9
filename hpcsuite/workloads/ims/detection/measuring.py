"""From apexes to peaks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.ims.detection.apexes import Apexes
from hpcsuite.workloads.ims.detection.blocks import Block
from hpcsuite.workloads.ims.detection.filters import profile_reach
from hpcsuite.workloads.ims.detection.programs import MEASURE
from hpcsuite.workloads.ims.peaks import PEAK_4D
from hpcsuite.workloads.ims.settings import Shifts


def measured(block: Block, apexes: Apexes, gain: float, shifts: Shifts) -> NDArray[Any]:
    """Those that the exclusion rules leave, sorted, and in the stream's own cells."""
    backend, count = block.backend, len(apexes.rows)
    if count == 0:
        return np.empty(0, apexes.dtype)
    axes = ("time", "mz", "drift") if apexes.dtype == PEAK_4D else ("time", "mz")
    longest = 2 * profile_reach(max(float(bank.widths[-1]) for bank in block.banks)) + 1
    warps, longest = min(count, backend.items_to_fill // block.layout.warp), longest + -longest % 32
    work = len(axes), count, warps, gain, backend.empty([warps, longest], np.float32), longest, apexes.rows
    backend.module(MEASURE).launch("measure_peaks", warps * block.layout.warp, block.fields, *work, grain=1)

    words = backend.download(apexes.rows)
    peaks = words.reshape(-1).view(apexes.dtype)
    kept = np.flatnonzero(peaks["area"] >= 0)
    sides = (block.rows, block.masses, len(block.drifts))[: len(axes)]
    keys = np.ravel_multi_index([peaks[f"{axis}_cell"][kept] for axis in axes], sides)
    # NumPy moves plain rows far faster than records.
    peaks = words.take(kept[keys.argsort()], axis=0).reshape(-1).view(apexes.dtype)
    origins = block.box.all_slots.start, block.first_mass, block.drifts.start
    for axis, bank, origin in zip(axes, block.banks, origins, strict=False):
        widths = bank.widths[bank.kinds.take(peaks[f"{axis}_cell"], mode="clip")]
        peaks[f"{axis}_apex"] -= getattr(shifts, axis) * widths
        peaks[f"{axis}_cell"] += origin
    return peaks
