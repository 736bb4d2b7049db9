"""What the exports of MS/MS spectra share: reading /ims/spectra in batches, and spelling them by a template."""

import math
from collections.abc import Iterator, Mapping, Sequence
from string import Formatter
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import machine
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.io.buffers import BufferPool
from hpcsuite.result.lookup import Lookup
from hpcsuite.result.ragged import fitting_runs
from hpcsuite.result.table import row_blocks
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.fragments.layout import PEAK, SPECTRA, SPECTRUM, SPECTRUM_PEAKS
from hpcsuite.workloads.ims.peaks import FEATURES
from hpcsuite.workloads.ims.programs import NUMBER_BYTES, SPECTRUM_TEXT

# As `Form` in kernels/spectrum_text.cpp.
_NOTHING, _FIXED, _GENERAL, _NAME = range(4)
_PEAK_FORMS = {"peak_lines": 4, "mz_base64": 5, "intensity_base64": 6}
_PEAKS_AT_ONCE = 1 << 19
_BYTES_PER_PEAK = 2 * NUMBER_BYTES + 2
_BYTES_PER_ITEM = 1 << 20


class Batch(NamedTuple):
    """Consecutive rows of /ims/spectra. `first_peak` counts within the batch."""

    columns: dict[str, NDArray[Any]]  # the table's, with `row` and `ccs`
    mz: NDArray[np.float64]
    intensity: NDArray[np.float32]


def lack_of_spectra(group: h5py.Group) -> str | None:
    if FEATURES not in group:
        return "was written by a release that kept no MS/MS spectra; run its job again"
    if SPECTRA not in group:
        return "has no MS/MS spectra, since its input has neither data-dependent spectra nor a stream of fragments"
    if len(group[SPECTRA]["time"]):
        return None
    if "survey" not in group["streams/role"].asstr()[()]:
        return "has no MS/MS spectra, since its input has no MS1 scans to take the precursors from"
    return "has no MS/MS spectra, since no fragment was found that fits a precursor"


def run_names(group: h5py.Group) -> list[str]:
    return list(group["runs/name"].asstr()[()])


def batches(group: h5py.Group) -> Iterator[Batch]:
    columns = {name: Lookup(group[SPECTRA][name]) for name in (*(SPECTRUM.names or ()), "run", "first_peak")}
    mz, intensity = (Lookup(group[SPECTRUM_PEAKS][name]) for name in PEAK.names or ())
    ccs = Lookup(group[FEATURES]["ccs"])
    for start, stop in row_blocks(len(columns["time"])):
        block = {name: column.between(start, stop) for name, column in columns.items()}
        block["row"] = np.arange(start, stop)
        block["ccs"] = np.full(stop - start, np.nan)
        has_feature = block["feature"] >= 0
        block["ccs"][has_feature] = ccs.take(block["feature"][has_feature])
        if min(block["peak_count"].min(), block["run"].min()) < 0 or block["run"].max() >= len(group["runs/name"]):
            raise IndexError(f"{group[SPECTRA].name} has a run or a count of peaks that cannot be")
        for rows in fitting_runs(block["peak_count"], _PEAKS_AT_ONCE):
            part = {name: values[rows.start : rows.stop] for name, values in block.items()}
            starts = starts_of(part["peak_count"])
            first = int(part["first_peak"][0])
            peaks = (column.between(first, first + int(starts[-1])) for column in (mz, intensity))
            yield Batch(part | {"first_peak": starts[:-1]}, *peaks)


def only_if(condition: NDArray[np.bool_], values: NDArray[Any] | float = 0) -> NDArray[np.float64]:
    """Returns a field that leaves its part of a template out where the condition fails."""
    return np.where(condition, values, np.nan)


class Template:
    """The text of a spectrum, as parts with fields. A part is left out where its first field is NaN.

    `{x:3}` has up to three decimals and `{x:g}` seven digits. `{x:name}` is one of the `names`, and `{x:if}` is no
    text. The fields `peak_lines`, `mz_base64` and `intensity_base64` are the spectrum's peaks.
    """

    def __init__(self, parts: Sequence[str], names: Sequence[str] = ()) -> None:
        words = [name.encode() for name in names]
        longest_field = max([NUMBER_BYTES, *map(len, words)])
        self._fields: list[str] = []
        self._max_bytes = 0  # of a spectrum without its peaks
        pieces = []
        for part in parts:
            parsed = [(literal, *self._field(field, form)) for literal, field, form, _ in Formatter().parse(part)]
            condition = parsed[0][2]
            for literal, *field in parsed:
                pieces.append([len(words), *field, condition])
                words.append(literal.encode())
                self._max_bytes += len(words[-1]) + longest_field
        self._arguments: dict[str, Any] = {
            "template_pieces": np.array(pieces, np.int64),
            "piece_count": len(pieces),
            "words": np.frombuffer(b"".join(words), np.uint8),
            "word_starts": starts_of(np.array([len(word) for word in words])),
        }
        threads = math.ceil(min(len(machine.allowed_cores()), machine.core_quota()))
        self._kernels = CpuBackend(threads).module(SPECTRUM_TEXT)
        self._pool = BufferPool()

    def write(self, file: BinaryIO, fields: Mapping[str, NDArray[Any]], batch: Batch | None = None) -> NDArray[Any]:
        """Writes a text for each value of the fields, and returns their sizes. The `batch` has the peaks."""
        values = np.array([fields[name] for name in self._fields], np.float64)
        count = values.shape[1]
        if batch is None:
            none = np.zeros(count, np.int64)
            batch = Batch({"first_peak": none, "peak_count": none}, np.empty(0), np.empty(0, np.float32))
        peak_counts = batch.columns["peak_count"].astype(np.int64)
        max_sizes = self._max_bytes + _BYTES_PER_PEAK * peak_counts
        firsts = np.array([*(rows.start for rows in fitting_runs(max_sizes, _BYTES_PER_ITEM)), count])
        text_starts = starts_of(max_sizes)[firsts]
        text = self._pool.acquire(text_starts[-1], np.uint8)
        sizes = np.empty(count, np.int64)
        self._kernels.launch(
            "spell_spectra", len(firsts) - 1, **self._arguments, values=values, spectra=count,
            first_peaks=batch.columns["first_peak"], peak_counts=peak_counts, mz=batch.mz, intensity=batch.intensity,
            first_spectra=firsts, text_starts=text_starts, text=text, sizes=sizes, grain=1,
        )  # fmt: skip
        for start, size in zip(text_starts, np.diff(starts_of(sizes)[firsts]), strict=False):
            file.write(text[start : start + size].data)
        return sizes

    def _field(self, field: str | None, form: str | None) -> tuple[int, int, int]:
        """Returns a field's form, column and decimals."""
        if not field or not form:
            return _PEAK_FORMS[field] if field else _NOTHING, -1, 0
        if field not in self._fields:
            self._fields.append(field)
        column = self._fields.index(field)
        if form.isdigit():
            return _FIXED, column, int(form)
        return {"g": _GENERAL, "name": _NAME, "if": _NOTHING}[form], column, 0
