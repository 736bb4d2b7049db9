"""Reads a Bruker timsTOF run, whose positions are its frames.

An SQLite database lists the frames. In analysis.tdf_bin, each has a block: its length, its scans, and then zstd data.
"""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.errors import InputError
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes, PlainFile
from hpcsuite.result.ragged import fitting_runs
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims import spectra
from hpcsuite.workloads.ims.programs import TDF
from hpcsuite.workloads.ims.readers.files import RunFiles, as_grown, even_batches, rewritten_error
from hpcsuite.workloads.ims.readers.tdf_database import (
    DIA_PASEF,
    MS1,
    MS2,
    SELECTIONS,
    Frame,
    IsolationWindow,
    open_database,
)
from hpcsuite.workloads.ims.spectra import (
    DRIFT_UNITS,
    MAX_POINTS,
    UNBOUNDED,
    Channel,
    DependentBatch,
    Extent,
    Interval,
    Spectra,
    channel_for,
    dependent_rows,
)

_IN_SOURCE_CID, _BROADBAND_CID = 3, 4  # values of ScanMode
_UNIT: spectra.DriftUnit = "Vs/cm^2"
_BLOCK_HEADER = struct.Struct("<II")
_MAX_SCANS = 1 << 16
_MAX_GAP = 1 << 20  # unused bytes between two blocks that are still read in one call
_BYTES_PER_ZSTD_CALL = 1 << 20
_FRAMES_PER_QUERY = 4096
_POINTS_HASHED_AT_ONCE = 1 << 19
_MEMORY_PER_POINT = spectra.POINT_BYTES + 8 + 4  # decoded, decompressed and compressed
_NOT_CLOSED = "it was not closed properly"


class _ScanRange(NamedTuple):
    frame: Frame
    first_scan: int
    end_scan: int
    channel: Channel


class TdfSource:
    def __init__(self, files: RunFiles, following: bool) -> None:
        assert files.binary
        path = files.main.path
        self.name = str(path.parent if path.parent.suffix.lower() == ".d" else path)
        self._first_binary = files.binary
        self._database = open_database(files, following)
        self._following = following
        self._block_pool, self._plane_pool, self._point_pool = BufferPool(), BufferPool(), spectra.PointPool()
        self._executor_of = cache(ThreadPoolExecutor)
        self._dependent_pool = spectra.PointPool()
        self._channel_for = cache(channel_for)
        self._frame_types: list[tuple[int]] = []
        self._is_checked = False
        self._has_begun()

    @property
    def bytes_per_position(self) -> float:
        frames = self._database.last_frame() if self._has_begun() else 0
        return max(1.0, self._binary().size / max(1, frames))

    def extent(self) -> Extent:
        if not self._has_begun():
            return Extent(0, False, shortfall=_NOT_CLOSED)
        is_closed = self._database.is_closed()  # asked first, so that no frame is missed
        if not is_closed and not self._following:
            raise InputError(f"{self.name}: the run was not closed properly: it is still being written, or was cut off")
        end = last = self._database.last_frame()
        file = self._binary()
        # Step back to the last frame whose block has been written.
        latest = "SELECT CAST(Id AS INTEGER) FROM Frames WHERE NumPeaks > 0 AND Id <= ? ORDER BY Id DESC LIMIT 1"
        while rows := self._database.rows(latest, end):
            frames = self._database.frames(range(rows[0][0] - 1, rows[0][0]))
            if not frames or _is_written(file, frames[-1]):
                break
            if not self._following:
                raise _truncated_error(file, frames[-1])
            end = rows[0][0] - 1
        if is_closed and end == last:
            return Extent(end, True)
        shortfall = f"{file.path.name} lacks frame {end + 1}" if is_closed else _NOT_CLOSED
        return Extent(end, False, file.size + last, shortfall)

    def content(self, positions: range) -> Iterator[bytes]:
        for part in self._queries(positions):
            frames = self._database.frames(part)
            yield repr((frames, self._windows(part, frames))).encode()
            yield self._selections(part, frames).tobytes()
            filled = [frame for frame in frames if frame.points and (_is_in_streams(frame) or _is_dependent(frame))]
            for batch in _frame_batches(filled, _POINTS_HASHED_AT_ONCE):
                yield b"".join(block.data for block in _read_blocks(self._binary(), batch, self._block_pool))

    def read(self, host: Backend, positions: range, max_bytes: int, times: Interval = UNBOUNDED) -> Iterator[Spectra]:
        for part in self._queries(positions):
            frames = [frame for frame in self._database.frames(part) if times.low <= frame.time <= times.high]
            windows = self._windows(part, frames)
            for batch in _frame_batches(list(filter(_is_in_streams, frames)), max_bytes // _MEMORY_PER_POINT):
                yield self._streams(host, [scans for frame in batch for scans in self._scan_ranges(frame, windows)])
            selections = self._selections(part, frames)
            filled = [frame for frame in frames if frame.points and _is_dependent(frame)]
            for batch in _frame_batches(filled, max_bytes // (_MEMORY_PER_POINT + spectra.POINT_BYTES)):
                if len(own := selections[np.isin(selections["frame"], [frame.id for frame in batch])]):
                    yield self._dependent(host, batch, own)

    def warnings(self) -> list[str]:
        if (self._following or not self._frame_types) and self._has_begun():
            self._frame_types = self._database.rows("SELECT DISTINCT MsMsType FROM Frames")
        unknown = {kind for (kind,) in self._frame_types} - {MS1, DIA_PASEF, *SELECTIONS}
        warnings = sorted(f"frames of MsMsType {kind} are skipped" for kind in unknown)
        if (states := self._database.states) and not states[0].is_complete:
            warnings.append("the newest calibration in calibration.sqlite is skipped, as it does not match the frames")
        return warnings

    def _has_begun(self) -> bool:
        """Once the run has a frame, this checks its compression."""
        if not self._is_checked and (not self._following or self._database.has_frame(1)):
            if (compression := self._database.setting("TimsCompressionType")) != "2":
                cause = f"TimsCompressionType {compression} is not supported, only 2"
                raise InputError(f"{self._database.file.path}: {cause}; convert the run with msconvert")
            self._is_checked = True
        return self._is_checked

    def _binary(self) -> PlainFile:
        return as_grown(self._first_binary) if self._following else self._first_binary

    def _queries(self, positions: range) -> Iterator[range]:
        if self._following and positions and not self._database.has_frame(positions.stop):
            raise rewritten_error(self.name)
        return (positions[first : first + _FRAMES_PER_QUERY] for first in range(0, len(positions), _FRAMES_PER_QUERY))

    def _windows(self, positions: range, frames: Sequence[Frame]) -> dict[int, list[IsolationWindow]]:
        has_windows = any(frame.msms_type == DIA_PASEF for frame in frames)
        return self._database.windows_by_frame(positions) if has_windows else {}

    def _selections(self, positions: range, frames: Sequence[Frame]) -> NDArray[Any]:
        return self._database.selections(positions, {frame.msms_type for frame in frames if _is_dependent(frame)})

    def _scan_ranges(self, frame: Frame, windows: dict[int, list[IsolationWindow]]) -> Iterator[_ScanRange]:
        if frame.msms_type != DIA_PASEF:
            level = 1 if frame.msms_type == MS1 else 2
            yield _ScanRange(frame, 0, frame.scans, self._channel_for(level, _UNIT, is_negative=frame.is_negative))
            return
        if frame.id not in windows:
            raise InputError(f"{self.name}: frame {frame.id} is of diaPASEF, but has no isolation windows")
        for window in windows[frame.id]:
            channel = self._channel_for(2, _UNIT, window=window.edges, is_negative=frame.is_negative)
            yield _ScanRange(frame, window.first_scan, window.end_scan, channel)

    def _streams(self, host: Backend, ranges: Sequence[_ScanRange]) -> Spectra:
        """Makes a spectrum of each range of scans."""
        frames = list({scans.frame.id: scans.frame for scans in ranges if scans.frame.points}.values())
        is_filled = np.array([scans.frame.points != 0 for scans in ranges])
        table = np.array([(scans.frame.id, scans.first_scan, scans.end_scan) for scans in ranges], np.int64)
        counts = np.zeros(len(ranges), np.int64)
        counts[is_filled], points = self._decode(host, frames, table[is_filled], self._point_pool)
        numbers = {channel: number for number, channel in enumerate(sorted({scans.channel for scans in ranges}))}
        channel = np.array([numbers[scans.channel] for scans in ranges], np.int32)
        time = np.array([scans.frame.time for scans in ranges], np.float64)
        points["is_centroided"] = np.ones(len(ranges), np.bool_)
        return Spectra(tuple(numbers), channel, time, starts_of(counts), **points)

    def _dependent(self, host: Backend, frames: list[Frame], selections: NDArray[Any]) -> Spectra:
        table = np.column_stack([selections[name] for name in ("frame", "first_scan", "end_scan")]).astype(np.int64)
        rows = dependent_rows(len(table))
        rows["points"], points = self._decode(host, frames, table, self._dependent_pool)
        own = np.searchsorted([frame.id for frame in frames], table[:, 0])
        rows["scan"] = table[:, 0]
        rows["time"] = np.array([frame.time for frame in frames])[own]
        rows["is_negative"] = np.array([frame.is_negative for frame in frames])[own]
        for name in ("selected_mz", "energy", "precursor"):
            rows[name] = selections[name]
        rows["charge"] = np.abs(selections["charge"])
        rows["window_low"] = selections["target"] - selections["width"] / 2
        rows["window_high"] = selections["target"] + selections["width"] / 2
        calibrations = np.array([frame.calibration for frame in frames])[own]
        edges = _inverse_k0(calibrations, table[:, 1]), _inverse_k0(calibrations, table[:, 2] - 1)
        rows["drift_low"], rows["drift_high"] = np.sort(edges, axis=0)
        apexes = selections["apex_scan"]
        rows["drift"] = np.where(apexes < 0, np.nan, _inverse_k0(calibrations, apexes))
        rows["drift_unit"] = DRIFT_UNITS.index(_UNIT)
        return Spectra.of_dependent(DependentBatch(rows, **points))

    def _decode(
        self, host: Backend, frames: list[Frame], ranges: NDArray[np.int64], pool: spectra.PointPool
    ) -> tuple[NDArray[np.int64], dict[str, Any]]:
        """Returns the number of points in each range, and the points. A range is a frame's id and two scans."""
        file = self._binary()
        planes, starts = self._decompress(file, frames, host.threads)
        own = np.searchsorted([frame.id for frame in frames], ranges[:, 0])
        words, scans = np.array([(frame.words, frame.scans) for frame in frames], np.int64).reshape(-1, 2)[own].T
        firsts = ranges[:, 1].clip(0, scans)
        table = np.column_stack(
            [host.address(planes) + starts[own], words, scans, firsts, ranges[:, 2].clip(firsts, scans)]
        )
        counts = np.empty(len(table), np.int64)
        host.module(TDF).launch("count_points", len(table), ranges=table, counts=counts, grain=64)
        if (counts < 0).any():
            raise _damaged_error(file, frames[own[counts.argmin()]], "its scans do not add up")
        points = pool.acquire(counts.sum())
        are_valid = np.empty(len(table), np.uint8)
        host.module(TDF).launch(
            "decode_points", len(table), ranges=table, starts=starts_of(counts), **points, are_valid=are_valid,
            calibrations=np.array([frame.calibration for frame in frames], np.float64)[own], grain=1,
        )  # fmt: skip
        if not are_valid.all():
            raise _damaged_error(file, frames[own[are_valid.argmin()]], "its calibration gives impossible values")
        return counts, points

    def _decompress(self, file: PlainFile, frames: list[Frame], threads: int) -> tuple[Bytes, NDArray[Any]]:
        """Returns the frames' planes of bytes end to end, and where each frame's start. No frame may be empty."""
        # Unlike the standard library's zstd, it fills a given buffer, and so holds the GIL for no copy.
        from imagecodecs import ZstdError, zstd_decode

        for frame in frames:
            if not (0 < frame.scans <= _MAX_SCANS and 0 < frame.points <= MAX_POINTS):
                raise _damaged_error(file, frame, f"it cannot have {frame.points:,} points in {frame.scans:,} scans")
        blocks = _read_blocks(file, frames, self._block_pool)
        sizes = np.array([4 * frame.words for frame in frames], np.int64)
        starts = starts_of(sizes)
        planes = self._plane_pool.acquire(starts[-1], np.uint8)

        def decompress_group(group: range) -> None:
            target = planes[starts[group.start] : starts[group.stop]]
            data: Any = blocks[group.start].data if len(group) == 1 else b"".join(blocks[at].data for at in group)
            with contextlib.suppress(ZstdError):
                if len(zstd_decode(data, out=target.data)) == len(target):
                    return
            if len(group) == 1:
                frame = frames[group.start]
                raise _damaged_error(file, frame, f"zstd does not give its {frame.points:,} points")
            for index in group:  # finds the damaged one
                decompress_group(range(index, index + 1))

        list(self._executor_of(threads).map(decompress_group, fitting_runs(sizes, _BYTES_PER_ZSTD_CALL)))
        return planes, starts[:-1]


def _is_in_streams(frame: Frame) -> bool:
    has_no_isolation = frame.msms_type == MS2 and frame.scan_mode in (_IN_SOURCE_CID, _BROADBAND_CID)
    return frame.msms_type in (MS1, DIA_PASEF) or has_no_isolation


def _is_dependent(frame: Frame) -> bool:
    """Targets on a schedule count too, since each has only a few spectra."""
    return frame.msms_type in SELECTIONS and not _is_in_streams(frame)


def _inverse_k0(calibrations: NDArray[np.float64], scans: NDArray[Any]) -> NDArray[np.float64]:
    """As in kernels/tdf.cpp."""
    voltage_offset, voltage_step, mobility_offset, mobility_slope = calibrations[:, 5:9].T
    voltage = np.abs(voltage_offset + voltage_step * scans)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(voltage / (mobility_offset * voltage + mobility_slope))


def _frame_batches(frames: list[Frame], max_points: int) -> Iterator[list[Frame]]:
    points = np.array([frame.points for frame in frames], np.int64).clip(0, MAX_POINTS)
    return (frames[batch] for batch in even_batches(points, max_points))


def _block_length(file: PlainFile, frame: Frame) -> int:
    return int(_BLOCK_HEADER.unpack(file.read(frame.offset, _BLOCK_HEADER.size).data)[0])


def _is_written(file: PlainFile, frame: Frame) -> bool:
    if not frame.points:
        return True
    has_header = 0 <= frame.offset <= file.size - _BLOCK_HEADER.size
    return has_header and _BLOCK_HEADER.size < _block_length(file, frame) <= file.size - frame.offset


def _truncated_error(file: PlainFile, frame: Frame) -> InputError:
    cause = f"frame {frame.id} is not in its {file.size:,} bytes"
    return InputError(f"{file.name}: the file is truncated or damaged: {cause}")


def _damaged_error(file: PlainFile, frame: Frame, cause: str) -> InputError:
    return InputError(f"{file.name}: frame {frame.id} is damaged: {cause}")


def _read_blocks(file: PlainFile, frames: Sequence[Frame], pool: BufferPool) -> list[Bytes]:
    """Returns each frame's zstd data. Neighbouring blocks are read in one call."""
    blocks: list[Bytes] = []
    for index, frame in enumerate(frames):
        max_length = 4 * frame.words + _MAX_GAP
        if index + 1 < len(frames) and 0 < frames[index + 1].offset - frame.offset <= min(max_length, 4 * _MAX_GAP):
            continue
        begin = frames[len(blocks)].offset
        if begin < 0 or not _is_written(file, frame):
            raise _truncated_error(file, frame)
        data = pool.acquire(frame.offset + min(_block_length(file, frame), 2 * max_length) - begin, np.uint8)
        file.read_into(begin, data)
        for member in frames[len(blocks) : index + 1]:
            at = member.offset - begin
            length, scans = _BLOCK_HEADER.unpack_from(data.data, at)
            if scans != member.scans or not _BLOCK_HEADER.size < length <= len(data) - at:
                raise _damaged_error(file, member, "its block does not match the database")
            blocks.append(data[at + _BLOCK_HEADER.size : at + length])
    return blocks
