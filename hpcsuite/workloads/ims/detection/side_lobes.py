"""Drops the side lobes that a Fourier transform puts beside very strong peaks; see kernels/side_lobes.cu."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.workloads.ims.axes import STRIP
from hpcsuite.workloads.ims.detection.blocks import SIDE_LOBE_STRIPS, Box
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.programs import SIDE_LOBES

_REACH = 4e-4  # relative; an Orbitrap's lobes lie up to 350 ppm away
_NEAR = 8e-5  # relative; the lobes on a peak's own flanks often show on one side only
_MAX_REACH = (SIDE_LOBE_STRIPS * STRIP - 16) / 2.1  # in cells, so that the search for a mirror image stays in the halo


def without_side_lobes(
    backend: Backend, box: Box, points: Array, starts: Array, parameters: StreamParameters, peaks: NDArray[Any]
) -> NDArray[Any]:
    """`peaks` are the box's 3D peaks, in the stream's cells."""
    if not len(peaks):
        return peaks
    axis, cells = parameters.stream.mz, peaks["mz_cell"]
    first_mass = box.all_strips.start * STRIP
    reaches = np.minimum(np.outer(axis.value_at(cells) / axis.step_at(cells), [_REACH, _NEAR]), _MAX_REACH)
    widths = np.ceil(np.clip(peaks["time_fwhm"], parameters.time_width, parameters.max_time_width))
    candidates = np.column_stack([peaks["time_cell"] - box.all_time_bins.start, cells - first_mass, reaches, widths])
    is_side_lobe = backend.empty([len(peaks)], np.uint8)
    backend.module(SIDE_LOBES).launch(
        "mark_side_lobes", len(peaks), points=points, starts=starts, rows=len(box.all_time_bins), first_mass=first_mass,
        candidates=backend.upload(candidates.astype(np.int32)), heights=backend.upload(peaks["intensity"].copy()),
        is_side_lobe=is_side_lobe, grain=256,
    )  # fmt: skip
    kept: NDArray[Any] = peaks[backend.download(is_side_lobe) == 0]
    return kept
