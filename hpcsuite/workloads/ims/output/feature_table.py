"""What the exports of features by runs share. They take /ims/table, or for one run its survey streams' features."""

from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.ims.isotopes.adducts import is_grouped
from hpcsuite.workloads.ims.output.spectrum_text import only_if
from hpcsuite.workloads.ims.peaks import FEATURES

TABLE = "table"
_ROW_COLUMNS = ["stream", "mz", "time", "time_start", "time_stop", "time_fwhm", "drift", "ccs"]
_ROW_COLUMNS += ["charge", "mass", "adduct", "isotopes"]
_CELL_COLUMNS = ("abundance", "intensity")
_CELLS_AT_ONCE = 1 << 14


def lack_of_features(group: h5py.Group) -> str | None:
    return None if FEATURES in group else "has no features, since release 0.1 wrote it; run its job again"


def lack_of_surveys(group: h5py.Group) -> str | None:
    if lack := lack_of_features(group):
        return lack
    has_surveys = "survey" in group["streams/role"].asstr()[()]
    return (
        None if has_surveys else "has no intact ions, since its input has no MS1 scans; --format peaks lists its peaks"
    )


def lack_of_table(group: h5py.Group) -> str | None:
    return lack_of_features(group) or (None if TABLE in group else "has one run, and this format is for several")


class FeatureTable:
    """`labels` has the names of the streams and then of the adducts, for the fields of a `Template`."""

    def __init__(self, group: h5py.Group) -> None:
        self._is_joined = TABLE in group
        self._table = group[TABLE if self._is_joined else FEATURES]
        self._is_survey = group["streams/role"].asstr()[()] == "survey"
        self.runs, self.paths, streams, adducts = (
            list(group[name].asstr()[()]) for name in ("runs/name", "runs/path", "streams/name", "adducts/name")
        )
        self._stream_labels = np.arange(len(streams))
        self._adduct_labels = only_if(np.arange(len(adducts)) > 0, len(streams) + np.arange(len(adducts)))
        self._labels = streams + adducts

    def labels(self, escaped: Callable[[str], str]) -> list[str]:
        return list(map(escaped, self._labels))

    def count_rows(self) -> int:
        return sum(int(self._is_survey[self._table["stream"][rows]].sum()) for rows in self._slices())

    def blocks(self) -> Iterator[dict[str, NDArray[Any]]]:
        """Yields columns, of which `abundance`, `intensity`, `feature` and `filled` are [row, run]."""
        columns = {name: self._table[name] for name in (*_ROW_COLUMNS, *_CELL_COLUMNS)}
        if self._is_joined:
            columns |= {name: self._table[name] for name in ("feature", "filled", "detected")}
        for rows in self._slices():
            block = {name: column[rows] for name, column in columns.items()}
            block["row"] = np.arange(rows.start, rows.stop)
            if not self._is_joined:
                block |= {name: block[name][:, None] for name in _CELL_COLUMNS}
                block |= {"feature": block["row"][:, None], "filled": np.zeros((len(block["row"]), 1))}
                block["detected"] = np.ones(len(block["row"]))
            is_wanted = self._is_survey[block["stream"]]
            block["stream"] = self._stream_labels[block["stream"]]
            block["ion"] = only_if(is_grouped(block["adduct"]), self._adduct_labels[block["adduct"]])
            block["adduct"] = self._adduct_labels[block["adduct"]]
            if is_wanted.any():
                yield {name: values[is_wanted] for name, values in block.items()}

    def _slices(self) -> Iterator[slice]:
        rows, step = len(self._table["mz"]), max(1, _CELLS_AT_ONCE // len(self.runs))
        return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def by_run(name: str, cells: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Returns a field for each run: name0, name1 and so on."""
    return {f"{name}{run}": column for run, column in enumerate(cells.T)}


def mean_of_runs(cells: NDArray[Any]) -> NDArray[np.float64]:
    """Leaves out the runs that could not be measured."""
    return np.asarray(np.nansum(cells, axis=1, dtype=np.float64) / np.maximum(np.isfinite(cells).sum(axis=1), 1))
