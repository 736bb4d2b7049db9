"""Reads mzML (Martens et al., 2011) and mzXML, whose positions are their bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.errors import InputError
from hpcsuite.io.buffers import BufferPool
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.programs import MZML_ARRAYS
from hpcsuite.workloads.ims.readers.files import TextFile, even_batches
from hpcsuite.workloads.ims.readers.mzml_streams import StreamRules
from hpcsuite.workloads.ims.readers.mzml_tags import ARRAYS, ParsedWindow, StreamKey
from hpcsuite.workloads.ims.readers.mzml_zstd import MAX_BYTES_PER_VALUE, has_zstd, unpack
from hpcsuite.workloads.ims.readers.mzxml_tags import read_header
from hpcsuite.workloads.ims.spectra import (
    POINT_BYTES,
    UNBOUNDED,
    Channel,
    DependentBatch,
    Extent,
    Interval,
    PointPool,
    Spectra,
    dependent_rows,
)

_MAX_WINDOW, _SURVEY_WINDOW = 1 << 27, 1 << 22  # bytes of text that are parsed at once
_MIN_POINTS_PER_THREAD = 1 << 14
_SURVEYED_BYTES = 1 << 25
_WARNINGS = {
    "lacks_time_unit": "times without a unit are taken as seconds",
    "has_unmatched_mobility": "where a mobility array is not as long as the others, the scan's mobility is taken",
}


class MzmlSource:
    bytes_per_position = 1.0

    def __init__(self, text: TextFile) -> None:
        self.name = text.name
        self._text = text
        self._parser = read_header(text)
        self._rules: StreamRules | None = None
        self._surveyed_bytes = 0
        self._warnings: set[str] = set()
        self._point_pool, self._dependent_pool, self._zstd_pool = PointPool(), PointPool(), BufferPool()

    def extent(self) -> Extent:
        end, is_complete = self._written()
        size = self._text.size
        if is_complete and self._parser:
            self._parser.check_has_spectra()
            return Extent(end, True)
        if not self._text.following:
            raise InputError(f"{self.name}: the file is truncated: it ends at byte {size:,}, before its end tag")
        candidate = self._surveyed().first_undecided if 0 < end < _SURVEYED_BYTES else None
        ready = end if candidate is None else min(candidate, end)
        return Extent(ready, False, size, "it lacks its closing tag", end - ready)

    def content(self, positions: range) -> Iterator[bytes]:
        """The header is left out, since a writer may fill in the number of spectra at the end."""
        self._refresh(positions.stop)
        if self._parser:
            yield from self._text.parts(max(positions.start, self._parser.start_of_spectra()), positions.stop)

    def read(self, host: Backend, positions: range, max_bytes: int, times: Interval = UNBOUNDED) -> Iterator[Spectra]:
        self._refresh(positions.stop)
        if not self._parser:
            return
        # A third of the memory is for the text, and the rest for the points.
        for parsed in self._parser.parse(host, positions, min(max_bytes // 3, _MAX_WINDOW)):
            rules, records = self._surveyed(), parsed.records
            keys, key_of = parsed.keys()
            channels = [rules.channel(key) if key.level and not rules.is_dependent(key) else None for key in keys]
            is_wanted = times.holds(records["time"])
            in_stream = is_wanted & np.array([channel is not None for channel in channels])[key_of]
            is_dependent = is_wanted & ~in_stream & (_column(records, "level") > 0) & (records["points"] > 0)
            # An empty spectrum need not state its mobility, and must not make a stream of its own.
            in_stream &= (_column(records, "drift_unit") > 0) | (records["points"] > 0)
            is_kept = in_stream | is_dependent
            self._warnings.update(warning for flag, warning in _WARNINGS.items() if records[flag][is_kept].any())
            costs = records["points"] * (POINT_BYTES + MAX_BYTES_PER_VALUE * has_zstd(records).sum(axis=1))
            for batch in _batches(in_stream, costs, 2 * max_bytes // 3):
                yield self._streams(host, parsed, batch, channels, key_of[batch])
            for batch in _batches(is_dependent, costs, max_bytes // 3):  # their chunk is a copy
                yield self._dependent(host, parsed, batch)

    def warnings(self) -> list[str]:
        return sorted(self._warnings)

    def _refresh(self, min_size: int = 0) -> None:
        self._text.refresh(min_size)
        self._parser = self._parser or read_header(self._text)

    def _written(self) -> tuple[int, bool]:
        """Returns where the whole spectra end, and whether the file is complete."""
        self._refresh()
        if self._parser and self._parser.is_complete():
            return self._text.size, True
        if self._parser and self._text.following:
            return self._text.after_last(self._parser.dialect.last_spectrum), False
        return 0, False

    def _surveyed(self) -> StreamRules:
        if self._rules and (self._surveyed_bytes == _SURVEYED_BYTES or not self._text.following):
            return self._rules
        head = range(min(self._written()[0], _SURVEYED_BYTES))
        assert self._parser
        if not self._rules or len(head) != self._surveyed_bytes:
            windows = self._parser.parse(CpuBackend(1), head, _SURVEY_WINDOW)
            self._rules = StreamRules.of(windows, self._parser.configurations, self._parser.is_time_of_flight)
            self._surveyed_bytes = len(head)
        return self._rules

    def _streams(
        self,
        host: Backend,
        parsed: ParsedWindow,
        spectra: NDArray[np.intp],
        channel_of_key: list[Channel | None],
        key_of: NDArray[np.intp],
    ) -> Spectra:
        records, starts, points = self._decode(host, parsed, spectra, self._point_pool)
        used = set(filter(None, (channel_of_key[key] for key in np.flatnonzero(np.bincount(key_of)))))
        numbers = {channel: number for number, channel in enumerate(sorted(used))}
        number_of_key = np.array([numbers.get(channel, 0) if channel else 0 for channel in channel_of_key], np.int32)
        points["is_centroided"] = records["is_centroided"] > 0
        return Spectra(tuple(numbers), number_of_key[key_of], records["time"].copy(), starts, **points)

    def _dependent(self, host: Backend, parsed: ParsedWindow, spectra: NDArray[np.intp]) -> Spectra:
        """None of these spectra is empty."""
        records, starts, points = self._decode(host, parsed, spectra, self._dependent_pool)
        rows = dependent_rows(len(records))
        for name in ("time", "selected_mz", "scan", "points", "energy", "charge"):
            rows[name] = records[name]
        for name in ("window_low", "window_high", "level", "is_negative"):
            rows[name] = _column(records, name)
        rows["faims_voltage"] = np.where(_column(records, "has_faims"), _column(records, "faims_voltage"), np.nan)
        rows["is_centroided"] = records["is_profile"] == 0
        rows["drift_unit"] = records["selected_unit"]
        is_measured = _column(records, "drift_unit") > 0
        stated = records["selected_drift"]
        rows["drift_low"] = np.where(is_measured, np.minimum.reduceat(points["drift"], starts[:-1]), stated)
        rows["drift_high"] = np.where(is_measured, np.maximum.reduceat(points["drift"], starts[:-1]), stated)
        rows["drift"] = np.where(np.isnan(stated), (rows["drift_low"] + rows["drift_high"]) / 2, stated)
        return Spectra.of_dependent(DependentBatch(rows, **points))

    def _decode(
        self, host: Backend, parsed: ParsedWindow, spectra: NDArray[np.intp], pool: PointPool
    ) -> tuple[NDArray[Any], NDArray[np.int64], dict[str, Any]]:
        """Returns the spectra's records, where their points start, and the points."""
        is_contiguous = spectra[-1] - spectra[0] + 1 == len(spectra)
        records = parsed.records[spectra[0] : spectra[-1] + 1] if is_contiguous else parsed.records.take(spectra)
        starts = starts_of(records["points"])
        points = pool.acquire(starts[-1])
        errors = np.zeros((len(records), len(ARRAYS)), np.int64)
        unpacked = parsed.text
        if has_zstd(records).any():
            unpacked = unpack(host, parsed.text, records, errors, self._zstd_pool)
        if not errors.any():
            host.module(MZML_ARRAYS).launch(
                "decode_arrays", errors.size, text=parsed.text, unpacked=unpacked, records=records.view(np.uint8),
                starts=starts, **points, errors=errors,
                grain=1 + errors.size * _MIN_POINTS_PER_THREAD // (int(starts[-1]) + 1),
            )  # fmt: skip
        if errors.any():
            spectrum, array = np.argwhere(errors)[0]
            raise parsed.error(spectra[spectrum], errors[spectrum, array], array)
        return records, starts, points


def _column(records: NDArray[Any], name: str) -> NDArray[np.float64]:
    return records["key"][:, StreamKey._fields.index(name)]


def _batches(is_chosen: NDArray[np.bool_], costs: NDArray[np.int64], max_cost: int) -> Iterator[NDArray[np.intp]]:
    chosen = np.flatnonzero(is_chosen)
    return (chosen[batch] for batch in even_batches(costs[chosen], max_cost))
