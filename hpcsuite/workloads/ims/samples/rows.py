"""Makes rows of the table from clusters of ions, and measures each row's features by the same isotopes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.ims.axes import AXES, Floats
from hpcsuite.workloads.ims.isotopes.adducts import is_grouped, molecules_of
from hpcsuite.workloads.ims.samples.alignment import places_of, widths_of
from hpcsuite.workloads.ims.samples.gaps import MAX_SLACK
from hpcsuite.workloads.ims.samples.records import CELL, HIDDEN, ROW, Records, empty_cells, firsts_of
from hpcsuite.workloads.ims.samples.shifts import DWARFING

_NEIGHBOURS = 4
_MAX_EXCESS_OF_AN_ISOTOPE = 2  # a feature this many times higher than the isotope in any run is an ion of its own


class Rows(NamedTuple):
    rows: Records  # sorted by m/z
    isotopes: Records  # by which the rows are measured
    cells: Records  # of the features and of hidden gaps, sorted by stream
    streams: NDArray[np.int32]  # of the cells


def rows_of(ions: Records, isotopes: Records, clusters: NDArray[np.int64], low: float, high: float) -> Rows:
    """Returns the rows whose m/z is from `low` to below `high`."""
    size = int(clusters.max(initial=-1)) + 1
    is_feature = ions["isotopes"] > 0
    features, heavier = (np.bincount(clusters[each], minlength=size) for each in (is_feature, ~is_feature))
    highest = np.zeros((2, size), np.float32)
    np.maximum.at(highest, (is_feature.astype(np.intp), clusters), ions["height"])
    # What most runs take for a heavier isotope is measured in the row of its monoisotope.
    is_row = (features >= np.maximum(heavier, 1)) | (highest[1] > _MAX_EXCESS_OF_AN_ISOTOPE * highest[0])
    mz = np.bincount(clusters[is_feature], ions["mz"][is_feature], size) / np.maximum(features, 1)
    kept = np.flatnonzero(is_row & (low <= mz) & (mz < high))
    row_of_cluster = np.full(size, -1)
    row_of_cluster[kept[np.argsort(mz[kept], kind="stable")]] = np.arange(len(kept))
    is_member = is_feature & (row_of_cluster[clusters] >= 0)
    members, row_of = ions[is_member], row_of_cluster[clusters[is_member]]
    isotopes = isotopes[np.repeat(is_member, ions["isotopes"])]

    best = firsts_of(row_of, -members["charge"], ~is_grouped(members["adduct"]), -members["height"])
    rows = _consensus(members, row_of, best)
    rows["room"] = _room(rows, ions, clusters)
    row_isotopes, cells = _measure(rows, members, isotopes, row_of, best)
    hidden, hidden_streams = _hidden_gaps(rows, members, row_of, ions, clusters)
    cells, streams = np.append(cells, hidden), np.append(members["stream"], hidden_streams)
    order = np.argsort(streams, kind="stable")
    return Rows(rows, row_isotopes, cells[order], streams[order])


def _consensus(members: Records, row_of: NDArray[np.int64], best: NDArray[np.int64]) -> Records:
    """Places are means, shapes are medians, and the rest is that of the best member."""
    rows = np.zeros(len(best), ROW)
    counts = rows["detected"] = np.bincount(row_of)
    for axis in AXES:
        rows[axis] = np.bincount(row_of, members[axis]) / counts
    firsts = np.cumsum(counts) - counts
    for name in ("time_start", "time_stop", "time_fwhm", "mz_fwhm", "drift_fwhm"):
        from_apex = name in ("time_start", "time_stop")
        values = members[name] - from_apex * members["time"]
        values = values[np.lexsort((values, row_of))]
        rows[name] = (values[firsts + (counts - 1) // 2] + values[firsts + counts // 2]) / 2 + from_apex * rows["time"]
    for name in ("stream", "charge", "adduct"):
        rows[name] = members[name][best]
    shifts = (rows["mz"] - members["mz"][best]) * rows["charge"] / molecules_of(rows["adduct"])
    rows["mass"] = members["mass"][best] + shifts
    has_ccs = np.isfinite(members["ccs"])
    with np.errstate(invalid="ignore"):
        rows["ccs"] = np.bincount(row_of, np.where(has_ccs, members["ccs"], 0)) / np.bincount(row_of, has_ccs)
    return rows


def _room(rows: Records, ions: Records, clusters: NDArray[np.int64]) -> Floats:
    from scipy.spatial import KDTree

    if not len(rows):
        return np.empty(0)
    sizes = np.bincount(clusters)
    sums = np.column_stack([np.bincount(clusters, each) for each in places_of(ions).T])
    centres = sums[sizes > 0] / sizes[sizes > 0, None]
    places, reaches = places_of(rows), widths_of(rows) * [2 * MAX_SLACK, 0.5, 0.5]
    unit = np.median(reaches, axis=0)
    nearest = KDTree(centres / unit).query(places / unit, range(2, min(_NEIGHBOURS, len(centres)) + 2), p=np.inf)[1]
    differences = np.abs(np.vstack([centres, np.full(3, np.inf)])[nearest] - places[:, None])
    is_like = (differences[..., 1:] <= reaches[:, None, 1:]).all(axis=2)
    return np.asarray(np.where(is_like, differences[..., 0], np.inf).min(axis=1) / 2)


def _hidden_gaps(
    rows: Records, members: Records, row_of: NDArray[np.int64], ions: Records, clusters: NDArray[np.int64]
) -> tuple[Records, NDArray[np.int32]]:
    """Returns the cells, with their streams, whose place is covered by a shifted peak of another row."""
    from scipy.spatial import KDTree

    shifts = ions["time"] - np.bincount(clusters, ions["time"])[clusters] / np.bincount(clusters)[clusters]
    is_shifted = np.abs(shifts) > ions["time_fwhm"] / 2
    shifted, shifts = ions[is_shifted], shifts[is_shifted]
    if not len(rows) or not len(shifted):
        return empty_cells(0), np.empty(0, np.int32)
    places, reaches = places_of(rows), widths_of(rows) * [2 * MAX_SLACK, 0.5, 0.5]
    unit = np.median(reaches, axis=0)
    nearest = KDTree(places / unit).query(places_of(shifted) / unit, _NEIGHBOURS, p=np.inf)[1]
    owners, rank = np.nonzero(nearest < len(rows))
    peaks, under = shifted[owners], nearest[owners, rank]
    differences = np.abs(places_of(peaks) - places[under])
    heights = np.zeros(len(rows), np.float32)
    np.maximum.at(heights, row_of, members["height"])
    hides = (differences[:, 1:] <= reaches[under, 1:]).all(axis=1) & (peaks["height"] >= DWARFING * heights[under])
    # A peak that has not come nearer is a neighbour as in the other runs, which filling allows for.
    hides &= differences[:, 0] < np.abs(peaks["time"] - shifts[owners] - places[under, 0])
    hides &= (peaks["time_start"] < rows["time_stop"][under]) & (rows["time_start"][under] < peaks["time_stop"])
    keys = np.setdiff1d((under << 32 | peaks["stream"])[hides], row_of << 32 | members["stream"])
    cells = empty_cells(len(keys))
    cells["feature"], cells["row"] = HIDDEN, keys >> 32
    return cells, (keys & 0xFFFFFFFF).astype(np.int32)


def _measure(
    rows: Records, members: Records, isotopes: Records, row_of: NDArray[np.int64], best: NDArray[np.int64]
) -> tuple[Records, Records]:
    """A row takes the isotopes that all its features have, or if there are none, those of the best."""
    owners = np.repeat(np.arange(len(members)), members["isotopes"])
    owner_rows = row_of[owners]
    # A feature whose charge divides the row's has skipped isotopes.
    keys = owner_rows << 32 | isotopes["number"] * (rows["charge"][row_of] // members["charge"].clip(1))[owners]
    _, key_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_shared = counts[key_of] >= rows["detected"][owner_rows]
    has_shared = np.bincount(owner_rows, is_shared, len(rows)) > 0
    chosen = np.flatnonzero((owners == best[owner_rows]) & (is_shared | ~has_shared[owner_rows]))
    chosen = chosen[np.argsort(keys[chosen], kind="stable")]
    rows["isotopes"] = np.bincount(owner_rows[chosen], minlength=len(rows))
    tallest = chosen[firsts_of(owner_rows[chosen], -isotopes["height"][chosen])]

    cells = np.zeros(len(members), CELL)
    cells["feature"], cells["row"] = members["feature"], row_of
    is_used = np.isin(keys, keys[chosen])
    is_whole = np.bincount(owners, is_used, len(members)) >= rows["isotopes"][row_of]
    cells["abundance"] = np.where(is_whole, np.bincount(owners, is_used * isotopes["integral"], len(members)), np.nan)
    cells["height"] = np.bincount(owners, (keys == keys[tallest][owner_rows]) * isotopes["height"], len(members))
    return isotopes[chosen], cells
