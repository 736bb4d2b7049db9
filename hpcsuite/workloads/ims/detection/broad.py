"""Finds a block's broad peaks and those that the run's end cuts, which the filters miss; see kernels/broad.cu."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.ims.axes import STRIP
from hpcsuite.workloads.ims.detection.blocks import (
    Block,
    cell_keys,
    download_rows,
    in_stream_order,
    list_rows,
    words_of,
)
from hpcsuite.workloads.ims.detection.filters import profile_reach
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.peaks import PEAKS_3D, PEAKS_4D
from hpcsuite.workloads.ims.programs import MARGIN

_CELLS_PER_SEED, _SEEDS_PER_PEAK, _CHILDREN = 256, 16, 4  # size the first lists; a block with more is searched again
_PARENT_WORDS = 4  # of `Parent` in the kernel


def broad_peaks(
    block: Block, smoothed: Array, parameters: StreamParameters, max_scratch_bytes: int
) -> dict[str, NDArray[Any]]:
    """Returns the rows of each table, in the stream's cells. Some lie in the halo, and may cover owned apexes."""
    backend, thresholds = block.backend, parameters.settings.thresholds
    search = block.time_search
    assert search
    launch = partial(block.launch, block.layout.broad, search_fields=search.fields)
    # List the seeds.
    items_per_row = ceil_div(block.owned_masses + MARGIN, block.layout.cells_per_item)
    list_seeds = partial(
        launch, "list_broad_seeds", len(search.seed_rows) * items_per_row, smoothed=smoothed,
        first_row=search.seed_rows.start, items_per_row=items_per_row, threshold=thresholds.peaks3d, grain=64,
    )  # fmt: skip
    capacity = len(search.seed_rows) * block.owned_masses // _CELLS_PER_SEED
    (seeds,) = list_rows(backend, list_seeds, capacity, seeds=(2, np.int32))
    # Find the 3D peaks at them.
    reach = profile_reach(max(float(bank.widths[-1]) for bank in block.banks[1:]))
    item_floats = 2 * max(reach, search.reach) + 1
    items = min(len(seeds), backend.items_to_fill, ceil_div(max_scratch_bytes, 4 * item_floats))
    measure = partial(
        launch, "measure_broad_seeds", items, smoothed=smoothed, seeds=seeds, seed_count=len(seeds), items=items,
        gain=thresholds.gain, threshold=thresholds.peaks3d, scratch=backend.empty([items, item_floats], np.float32),
        item_floats=item_floats, grain=1,
    )  # fmt: skip
    capacity = len(seeds) // _SEEDS_PER_PEAK + 64
    peaks, parents = list_rows(backend, measure, capacity, peaks=words_of(PEAKS_3D), parents=(_PARENT_WORDS, np.int32))
    del measure  # and its scratch
    found = {PEAKS_3D: peaks}
    # Split those along drift.
    if parameters.stream.drift and thresholds.peaks4d:
        warp_size, warp_floats = block.layout.warp_size, len(block.drifts) + 2 * reach + item_floats
        warps = min(len(parents), backend.items_to_fill // warp_size, ceil_div(max_scratch_bytes, 4 * warp_floats))
        split = partial(
            launch, "split_broad_peaks", warps * warp_size, parents=parents, parent_count=len(parents), warps=warps,
            gain=thresholds.gain, threshold=thresholds.peaks4d, drift_reach=reach,
            scratch=backend.empty([warps, warp_floats], np.float32), warp_floats=warp_floats, grain=1,
        )  # fmt: skip
        (found[PEAKS_4D],) = list_rows(backend, split, _CHILDREN * len(parents), peaks=words_of(PEAKS_4D))
    return {
        table: in_stream_order(download_rows(backend, rows), table, block.box, block.drifts)
        for table, rows in found.items()
    }


def merged(block: Block, parameters: StreamParameters, typical: NDArray[Any], broad: NDArray[Any]) -> NDArray[Any]:
    """Joins the filters' peaks and the broad ones, in order. A broad peak replaces those that lie on its top."""
    if not len(broad):
        return typical
    # Pair each broad peak with the typical ones near it in m/z, and keep the pairs that agree in time and drift.
    by_mass = np.argsort(typical["mz_cell"])
    reach = np.minimum(parameters.mz_widths(broad["mz_cell"]) / 2 + 1, MARGIN // 2).astype(np.int64)
    firsts, stops = typical["mz_cell"][by_mass].searchsorted([broad["mz_cell"] - reach, broad["mz_cell"] + reach + 1])
    owners, others = np.repeat(np.arange(len(broad)), stops - firsts), by_mass[joined_ranges(firsts, stops - firsts)]
    offsets = typical["time_cell"][others] - broad["time_cell"][owners]
    limits = np.minimum(broad["time_fwhm"][owners], parameters.max_apex_offset)
    covers = (
        (offsets >= broad["time_start"][owners]) & (offsets <= broad["time_stop"][owners]) & (abs(offsets) <= limits)
    )
    if "drift_cell" in (broad.dtype.names or ()):
        distances = abs(typical["drift_cell"][others] - broad["drift_cell"][owners])
        covers &= distances <= parameters.drift_widths(broad["drift_cell"])[owners] / 2 + 1
    is_owned = _lies_in(broad["time_cell"], block.box.time_bins) & _lies_in(broad["mz_cell"] // STRIP, block.box.strips)
    is_kept = np.append(np.ones(len(typical), bool), is_owned)
    is_kept[others[covers]] = False
    # NumPy moves plain rows far faster than records, and a stable sort merges two sorted lists in one pass.
    words = np.concatenate([each.view(np.float32).reshape(-1, broad.itemsize // 4) for each in (typical, broad)])
    order = cell_keys(words.reshape(-1).view(broad.dtype), block.box.origin(block.drifts)).argsort(kind="stable")
    return words.take(order[is_kept[order]], axis=0).reshape(-1).view(broad.dtype)


def _lies_in(values: NDArray[Any], span: range) -> NDArray[np.bool_]:
    return (values >= span.start) & (values < span.stop)
