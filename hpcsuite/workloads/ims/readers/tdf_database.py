"""Reads Bruker's analysis.tdf. No connection is kept, so any thread may ask, and the instrument is not held up."""

import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.io.outputs import unwritable
from hpcsuite.io.source import PlainFile
from hpcsuite.io.temporary import temporary_folder
from hpcsuite.workloads.ims.readers.files import RunFiles, as_grown, unchanged
from hpcsuite.workloads.ims.readers.tdf_calibration import CORRECTION_COLUMNS, STATES, State, frames_query

_FRAME_COLUMNS = 26  # of `frames_query`, without those of a correction
_CORRECTION_TERMS = 7
_NO_CORRECTION = (0.0,) * (2 + _CORRECTION_TERMS)
_WINDOWS = """
SELECT i.Frame, w.ScanNumBegin, w.ScanNumEnd,
       w.IsolationMz - w.IsolationWidth / 2.0, w.IsolationMz + w.IsolationWidth / 2.0
FROM DiaFrameMsMsInfo i JOIN DiaFrameMsMsWindows w USING (WindowGroup) WHERE i.Frame > ? AND i.Frame <= ? ORDER BY 1, 2
"""
_PASEF = """
SELECT i.Frame, i.ScanNumBegin, i.ScanNumEnd, i.IsolationMz, i.IsolationWidth, i.CollisionEnergy,
       coalesce(nullif(p.MonoisotopicMz, 0), p.LargestPeakMz, i.IsolationMz), coalesce(p.Charge, 0),
       coalesce(i.Precursor, -1), coalesce(p.ScanNumber, (i.ScanNumBegin + i.ScanNumEnd - 1) / 2.0)
FROM PasefFrameMsMsInfo i LEFT JOIN Precursors p ON p.Id = i.Precursor WHERE i.Frame > ? AND i.Frame <= ? ORDER BY 1, 2
"""
_PRM_PASEF = """
SELECT Frame, ScanNumBegin, ScanNumEnd, IsolationMz, IsolationWidth, CollisionEnergy, IsolationMz, 0, -1,
       (ScanNumBegin + ScanNumEnd - 1) / 2.0
FROM PrmFrameMsMsInfo WHERE Frame > ? AND Frame <= ? ORDER BY 1, 2
"""
_WHOLE_FRAMES = """
SELECT i.Frame, 0, f.NumScans, i.TriggerMass, i.IsolationWidth, i.CollisionEnergy, i.TriggerMass,
       coalesce(i.PrecursorCharge, 0), -1, -1
FROM FrameMsMsInfo i JOIN Frames f ON f.Id = i.Frame WHERE i.Frame > ? AND i.Frame <= ? ORDER BY 1
"""
_MAX_MZ = 1e9
_MIN_ACCUMULATION = 1e-3  # in ms
MS1, MS2, DDA_PASEF, DIA_PASEF, PRM_PASEF = 0, 2, 8, 9, 10  # values of MsMsType
SELECTIONS = {MS2: _WHOLE_FRAMES, DDA_PASEF: _PASEF, PRM_PASEF: _PRM_PASEF}
_SELECTION_FIELDS = ("frame", "first_scan", "end_scan", "target", "width", "energy", "selected_mz", "charge")
SELECTION = np.dtype([(name, "f8") for name in (*_SELECTION_FIELDS, "precursor", "apex_scan")])
"""The scans of a frame in which one precursor is fragmented. `apex_scan` is -1 if the mobility is not selected."""


class Frame(NamedTuple):
    id: int  # counts from 1, so it is the frame's position plus one
    time: float
    is_negative: bool
    scan_mode: int
    msms_type: int
    offset: int  # of its block in analysis.tdf_bin
    scans: int
    points: int
    calibration: tuple[float, ...]  # as in kernels/tdf.cpp

    @property
    def words(self) -> int:
        return self.scans + 2 * self.points


class IsolationWindow(NamedTuple):
    first_scan: int
    end_scan: int
    edges: tuple[float, float]


@dataclass(frozen=True)
class Database:
    file: PlainFile
    logs: Sequence[PlainFile] = ()
    following: bool = False
    later: "Database | None" = None  # calibration.sqlite

    def rows(self, query: str, *values: int, later: "Database | None" = None) -> list[Any]:
        import sqlite3

        try:
            with ExitStack() as stack:
                uri, later_uri = (each and stack.enter_context(each._uri()) for each in (self, later))
                connection = stack.enter_context(closing(sqlite3.connect(str(uri), uri=True, timeout=30)))
                if later:
                    connection.execute("ATTACH ? AS later", [later_uri])
                return connection.execute(query, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            path = (later or self).file.path
            raise InputError(f"{path}: the TDF database is truncated, damaged or missing: {error}") from None

    @contextmanager
    def _uri(self) -> Iterator[str]:
        """SQLite takes locks and writes beside a database, unless it is told that nothing changes."""
        if self.following:
            as_grown(self.file)
            yield f"{self.file.path.absolute().as_uri()}?mode=ro"
            return
        with unchanged([self.file, *self.logs]):
            if not self.logs:
                yield f"{self.file.path.absolute().as_uri()}?mode=ro&immutable=1"
                return
            with temporary_folder() as folder:
                yield self._copy_with_logs(folder).as_uri()

    def _copy_with_logs(self, folder: Path) -> Path:
        try:
            for log in self.logs:
                shutil.copyfile(log.path, folder / f"run-{log.name.rpartition('-')[2]}")
            return Path(shutil.copyfile(self.file.path, folder / "run"))
        except OSError as error:
            raise unwritable(folder, error) from None

    def is_closed(self) -> bool:
        return self.setting("ClosedProperly") == "1"

    def setting(self, key: str) -> str:
        return str(dict(self.rows("SELECT Key, Value FROM GlobalMetadata")).get(key))

    def has_frame(self, number: int) -> bool:
        """A followed run may not even have its tables yet."""
        tables = self.rows("SELECT name FROM sqlite_master WHERE name IN ('GlobalMetadata', 'Frames')")
        return len(tables) == 2 and number <= self.last_frame()

    def last_frame(self) -> int:
        return int(self.rows("SELECT coalesce(max(CAST(Id AS INTEGER)), 0) FROM Frames")[0][0])

    @cached_property
    def states(self) -> list[State]:
        """The later calibrations, the newest first."""
        return [State(*row) for row in self.rows(STATES, later=self.later)] if self.later else []

    def frames(self, positions: range) -> list[Frame]:
        state = next((state for state in self.states if state.is_complete), None)
        query, later = frames_query(state), self.later if state else None
        rows = self.rows(query.format(""), positions.start, positions.stop, later=later)
        if any(row[9] == 2 for row in rows):
            rows = self.rows(query.format(CORRECTION_COLUMNS), positions.start, positions.stop, later=later)
        return [(later or self)._frame(row[:_FRAME_COLUMNS], row[_FRAME_COLUMNS:]) for row in rows]

    def windows_by_frame(self, positions: range) -> dict[int, list[IsolationWindow]]:
        windows: dict[int, list[IsolationWindow]] = {}
        for row in self.rows(_WINDOWS, positions.start, positions.stop):
            frame, first, end, low, high = self._numbers(row)
            windows.setdefault(frame, []).append(IsolationWindow(int(first), int(end), (low, high)))
        return windows

    def selections(self, positions: range, msms_types: Iterable[int]) -> NDArray[Any]:
        """Returns those of the frames of these types, in the order of frame and scan."""
        rows = [row for kind in msms_types for row in self.rows(SELECTIONS[kind], positions.start, positions.stop)]
        return np.array(sorted(map(self._numbers, rows)), SELECTION)

    def _numbers(self, row: Any) -> Any:
        if not ({int, float}.issuperset(map(type, row)) and max(map(abs, row)) < 1e18):  # SQLite has no NaN
            raise InputError(f"{self.file.path}: frame {row[0]}: its calibration or one of its values is missing")
        return row

    def _correction(self, frame: int, columns: Any) -> tuple[float, ...]:
        """Returns the range of m/z and the coefficients, from the constant on, of the polynomial of model 2."""
        low, high, terms, *coefficients = columns
        if not terms:
            return _NO_CORRECTION
        if terms not in range(_CORRECTION_TERMS + 1):
            cause = f"an m/z calibration with {terms} coefficients is not supported"
            raise InputError(f"{self.file.path}: frame {frame}: {cause}; convert the run with msconvert")
        used = self._numbers((frame, low, high, *coefficients[: int(terms)]))[1:]
        return (*used, *_NO_CORRECTION[len(used) :])

    def _frame(self, row: Any, correction_columns: Any) -> Frame:
        number, time, is_negative, *integers = self._numbers(row)[:8]
        accumulation_time, mz_model, time_step, delay, thermal_factor, m0, m1, m2, m3, mz_offset = row[8:18]
        mobility_model, t0, t1, t2, t3, t4, t6, t7 = row[18:]
        where = f"{self.file.path}: frame {number}"
        if mz_model not in (1, 2) or mobility_model != 2:
            models = f"m/z calibration model {mz_model} with mobility model {mobility_model}"
            raise InputError(f"{where}: {models} is not supported; convert the run with msconvert")
        if min(accumulation_time - _MIN_ACCUMULATION, thermal_factor, m1 * thermal_factor, t1) <= 0:
            raise InputError(f"{where}: its calibration or accumulation time is impossible")
        mz = (delay - m0, time_step, math.sqrt(1e12 / (m1 * thermal_factor)), m2 / thermal_factor, mz_offset)
        voltage_step = (t3 - t2) / t1
        mobility = (t2 - voltage_step * (t4 + t0), voltage_step, t6, t7)
        scan_mode, msms_type, offset, scans, points = map(int, integers)
        correction = self._correction(number, correction_columns) if mz_model == 2 else _NO_CORRECTION
        if m3:  # a cubic term in the flight time is so small that it lowers m/z in proportion to its square
            scale = 2 * m3 / mz[2]
            correction = (0.0, _MAX_MZ, scale * mz_offset**2, 2 * scale * mz_offset, scale, *_NO_CORRECTION[5:])
        calibration = (*mz, *mobility, accumulation_time, *correction)
        return Frame(number, time, bool(is_negative), scan_mode, msms_type, offset, scans, points, calibration)


def open_database(files: RunFiles, following: bool) -> Database:
    """A write-ahead log beside a closed run is left from a copy made during acquisition, and would hide frames."""
    if following:
        as_grown(files.main)
        return _open_if_finished(files) or Database(files.main, following=True)
    with suppress(InputError):
        if [log.name[-4:] for log in files.others] == ["-wal"] and Database(files.main).is_closed():
            return _finished(files, ())
    return _finished(files, files.others)


def _finished(files: RunFiles, logs: Sequence[PlainFile]) -> Database:
    later = files.recalibration
    return Database(files.main, logs, later=Database(later[0], later[1:]) if later else None)


def _open_if_finished(first: RunFiles) -> Database | None:
    """Opens the database without its logs, if it was closed before it was followed and they do not say otherwise."""

    def versions(files: RunFiles) -> list[tuple[int, int]]:
        return [(file.stamp.size, file.stamp.modified) for file in (files.main, *files.others)]

    with suppress(InputError):
        now = RunFiles.of(first.main.path, following=False)
        alone = _finished(replace(now, recalibration=first.recalibration), ())
        if versions(now) == versions(first) and alone.is_closed() and Database(now.main, now.others).is_closed():
            return alone
    return None
