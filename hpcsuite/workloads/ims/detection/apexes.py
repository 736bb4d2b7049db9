"""Filters a block, finds the local maxima (apexes) of the output, and measures them as peaks.

The method is that of Waters' GPU pipeline (de Corral, 2012); see docs/ims-method.md.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.framework.tiling import ceil_div, round_up
from hpcsuite.workloads.ims.axes import AXES
from hpcsuite.workloads.ims.detection.blocks import Block, in_stream_order, list_rows, words_of
from hpcsuite.workloads.ims.detection.filters import profile_reach
from hpcsuite.workloads.ims.peaks import DETECTED_ROWS, PEAKS_3D, PEAKS_4D
from hpcsuite.workloads.ims.programs import MARGIN, MEASURE, ROWS_AT_ONCE, TASK_ROWS, TILE_MASSES
from hpcsuite.workloads.ims.settings import Shifts

_CELLS_PER_APEX = 64  # sizes the first list of apexes; a block with more is searched again
_ROUNDING_MARGIN = 1.001  # so that float32 rounding cannot take a bound below the output
_TEAMS_PER_THREAD = 4  # evens out the load on a CPU
_PROFILE_ALIGNMENT = 32  # floats, so that warps share no cache line


class Apexes(NamedTuple):
    table: str
    rows: Array  # float32 [apex, word of the table's row in DETECTED_ROWS]


class Planes(NamedTuple):
    """The sum over drift, [row, mass], in the owned masses and a margin."""

    smoothed: Array  # along m/z alone
    output: Array  # of all filters, in the owned rows and their neighbours


def filtered_planes(block: Block) -> Planes:
    backend = block.backend
    launch = partial(block.launch, block.layout.plane)
    plane = block.sum_over_drift()
    taps = backend.empty([2 * block.banks[1].half + 1, 2, block.masses], np.float32)
    smoothed = backend.empty(plane.shape, np.float32)
    # The curvature is needed only as far as the time filter reaches, which is a small part of the halo.
    curved_rows = block.owned_rows + 2 + 2 * block.banks[0].half
    along_mz = {"smoothed": smoothed, "curved": backend.empty([curved_rows, block.masses], np.float32)}
    groups = (block.owned_masses + 2 * MARGIN) // backend.lanes(np.float32)
    launch("lay_out_taps", block.masses, taps=taps, grain=512)
    launch("filter_masses", block.rows * groups, plane=plane, taps=taps, **along_mz, grain=1024)
    launch("filter_times", (block.owned_rows + 2) * groups, **along_mz, output=plane, grain=1024)
    return Planes(smoothed, plane)


def apexes_in_plane(block: Block, output: Array, threshold: float) -> Apexes:
    items = block.owned_rows * block.owned_masses // block.layout.cells_per_item
    search = partial(block.launch, block.layout.plane, "find_apexes", items, output=output, grain=64)
    return _list_apexes(block, PEAKS_3D, threshold, search)


class VolumeSearch:
    """Finds the 4D apexes without storing the volume; see kernels/volume.cu. It keeps its scratch between blocks."""

    def __init__(self, backend: Backend, max_scratch_bytes: int) -> None:
        self._max_scratch_bytes = max_scratch_bytes
        self._scratch = backend.zeros([0], np.float32)

    def apexes(self, block: Block, threshold: float) -> Apexes:
        backend = block.backend
        layout = block.layout
        launch = partial(block.launch, layout.volume)
        lanes = backend.lanes(np.float32)
        # Bound the smoothed counts in each row of each tile. The rim of a tile only serves as neighbours.
        along_mass = ceil_div(block.owned_masses, TILE_MASSES - 2)
        along_drift = ceil_div(len(block.drifts), layout.tile_drifts - 2)
        pitch = round_up(along_mass * along_drift, lanes)
        tiles = {"along_drift": along_drift, "pitch": pitch}
        bounds = backend.zeros([block.rows, pitch], np.float32)
        rows = block.owned_rows + 2 * block.banks[0].half
        launch("bound_tiles", rows * along_mass, along_mass=along_mass, **tiles, bounds=bounds, grain=256)
        # Mark the rows that may hold an apex. Each term of the output is at most the bound times a filter's sharpness.
        min_bound = threshold / _ROUNDING_MARGIN / np.mean([bank.sharpness for bank in block.banks])
        tasks = backend.empty([ceil_div(block.owned_rows, TASK_ROWS) * pitch], np.uint64)
        launch("mark_rows", len(tasks) // lanes, bounds=bounds, pitch=pitch, min_bound=min_bound, tasks=tasks, grain=32)
        del bounds
        # Filter and search those rows. A team holds three arrays of a task's rows, two of them with the time halo.
        team_floats = (3 * (TASK_ROWS + 2 + ROWS_AT_ONCE) + 4 * block.banks[0].half) * TILE_MASSES * layout.tile_drifts
        on_gpu = backend.name == "gpu"
        wanted = backend.items_to_fill // layout.team_size if on_gpu else _TEAMS_PER_THREAD * backend.threads
        teams = max(1, min(wanted, self._max_scratch_bytes // (4 * team_floats), len(tasks)))
        if len(self._scratch) < teams * team_floats:
            del self._scratch
            self._scratch = backend.zeros([teams * team_floats], np.float32)
        search = partial(
            launch, "search_tasks", teams * layout.team_size, tasks=tasks, task_count=len(tasks), **tiles, teams=teams,
            scratch=self._scratch, team_floats=team_floats, grain=1,
        )  # fmt: skip
        return _list_apexes(block, PEAKS_4D, threshold, search)


def _list_apexes(block: Block, table: str, threshold: float, search: Callable[..., None]) -> Apexes:
    capacity = block.owned_rows * block.owned_masses // _CELLS_PER_APEX
    (rows,) = list_rows(block.backend, partial(search, threshold=threshold), capacity, peaks=words_of(table))
    return Apexes(table, rows)


def measure_peaks(block: Block, apexes: Apexes, gain: float) -> NDArray[Any]:
    """Returns the peaks that the exclusion rules leave, sorted, and in the stream's cells rather than the block's."""
    dtype = DETECTED_ROWS[apexes.table]
    assert block.time_search
    if len(apexes.rows) == 0:
        return np.empty(0, dtype)
    # Measure each apex on its profiles.
    axes = AXES if apexes.table == PEAKS_4D else AXES[:2]
    max_reach = profile_reach(max(float(bank.widths[-1]) for bank in block.banks))
    warp_floats = round_up(2 * max_reach + 1, _PROFILE_ALIGNMENT)
    warps = min(len(apexes.rows), block.backend.items_to_fill // block.layout.warp_size)
    block.launch(
        MEASURE, "measure_peaks", warps * block.layout.warp_size, axes=len(axes), count=len(apexes.rows), warps=warps,
        gain=gain, scratch=block.backend.empty([warps, warp_floats], np.float32), warp_floats=warp_floats,
        search_fields=block.time_search.fields, peaks=apexes.rows, grain=1,
    )  # fmt: skip
    words = block.backend.download(apexes.rows)
    is_kept = words.reshape(-1).view(dtype)["area"] >= 0  # the excluded have a negative one
    return in_stream_order(words.compress(is_kept, axis=0), apexes.table, block.box, block.drifts)


def correct_for_tailing(block: Block, peaks: NDArray[Any], shifts: Shifts) -> None:
    for axis, bank, origin in zip(AXES, block.banks, block.box.origin(block.drifts), strict=False):
        if f"{axis}_cell" in (peaks.dtype.names or ()):
            widths = bank.widths[bank.filter_of_cell.take(peaks[f"{axis}_cell"] - origin, mode="clip")]
            peaks[f"{axis}_apex"] -= getattr(shifts, axis) * widths
