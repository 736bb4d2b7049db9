"""Writes a timsTOF run as Bruker's TDF, with compression type 2. readers/kernels/tdf.cpp has a frame's layout."""

import errno
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from imagecodecs import zstd_encode
from numpy.typing import NDArray

from hpcsuite.workloads.ims.simulate.realistic.design import Experiment, MobilityTof
from hpcsuite.workloads.ims.simulate.realistic.points import Frame, map_frames
from hpcsuite.workloads.ims.simulate.realistic.run import SimulatedRun

FILES = ("analysis.tdf", "analysis.tdf_bin")
_TIMEBASE = 0.2  # in ns
_VOLTS_PER_INVERSE_K0 = 135.0
_ACCUMULATION = 100.0  # in ms; at this time, readers give the intensities as they are stored
_TEMPERATURE = 25.0
_SCAN_MODES = {"ms1": 0, "dda": 8, "dia": 9}  # the MsMsType of a frame of fragments is the same number
_SCHEMA = """
CREATE TABLE GlobalMetadata (Key TEXT PRIMARY KEY, Value TEXT);
CREATE TABLE MzCalibration (Id INTEGER PRIMARY KEY, ModelType INTEGER, DigitizerTimebase REAL, DigitizerDelay REAL,
    T1 REAL, T2 REAL, dC1 REAL, dC2 REAL, C0, C1, C2, C3, C4);
CREATE TABLE TimsCalibration (Id INTEGER PRIMARY KEY, ModelType INTEGER, C0, C1, C2, C3, C4, C5, C6, C7, C8, C9);
CREATE TABLE Frames (Id INTEGER PRIMARY KEY, Time REAL, Polarity CHAR(1), ScanMode INTEGER, MsMsType INTEGER,
    TimsId INTEGER, MaxIntensity INTEGER, SummedIntensities INTEGER, NumScans INTEGER, NumPeaks INTEGER,
    MzCalibration INTEGER, T1 REAL, T2 REAL, TimsCalibration INTEGER, PropertyGroup INTEGER, AccumulationTime REAL,
    RampTime REAL);
"""
_DIA_SCHEMA = """
CREATE TABLE DiaFrameMsMsWindowGroups (Id INTEGER PRIMARY KEY);
CREATE TABLE DiaFrameMsMsWindows (WindowGroup INTEGER, ScanNumBegin INTEGER, ScanNumEnd INTEGER, IsolationMz REAL,
    IsolationWidth REAL, CollisionEnergy REAL, PRIMARY KEY (WindowGroup, ScanNumBegin));
CREATE TABLE DiaFrameMsMsInfo (Frame INTEGER PRIMARY KEY, WindowGroup INTEGER);
"""
_DDA_SCHEMA = """
CREATE TABLE Precursors (Id INTEGER PRIMARY KEY, LargestPeakMz REAL, AverageMz REAL, MonoisotopicMz REAL,
    Charge INTEGER, ScanNumber REAL, Intensity REAL, Parent INTEGER);
CREATE TABLE PasefFrameMsMsInfo (Frame INTEGER, ScanNumBegin INTEGER, ScanNumEnd INTEGER, IsolationMz REAL,
    IsolationWidth REAL, CollisionEnergy REAL, Precursor INTEGER, PRIMARY KEY (Frame, ScanNumBegin));
"""
_WINDOW = ["first_scan", "end_scan", "target", "width", "energy"]


class Block(NamedTuple):
    data: bytes
    spectrum: Any  # the frame's first
    points: int
    highest: int
    total: int


def write_tdf(folder: Path, run: SimulatedRun, threads: int = 1) -> int:
    """Returns the number of points."""
    return write_blocks(folder, run, draw_blocks(run, threads))


def draw_blocks(run: SimulatedRun, threads: int = 1) -> Iterator[Block]:
    """A frame's block depends on no other frame."""
    tof, first_cell, _ = _lattice(run.experiment)
    return map_frames(run, lambda frame: _block(tof, first_cell, frame), threads)


def _lattice(experiment: Experiment) -> tuple[MobilityTof, int, int]:
    """Returns the analyser, and its first and last cell."""
    assert experiment.tof
    first_cell, last_cell = (int(cell) for cell in np.sqrt(experiment.instrument.mz_range) / experiment.tof.root_step)
    return experiment.tof, first_cell, last_cell


def write_blocks(folder: Path, run: SimulatedRun, blocks: Iterable[Block]) -> int:
    experiment = run.experiment
    tof, first_cell, last_cell = _lattice(experiment)
    mode = _SCAN_MODES[experiment.acquisition]
    folder.mkdir(exist_ok=True)
    (folder / FILES[0]).unlink(missing_ok=True)
    frames, points = [], 0
    with (folder / FILES[1]).open("wb") as file:
        for block in blocks:
            number, time, level = block.spectrum[["frame", "time", "level"]].item()
            kind = (number + 1, time, "+", mode, mode if level == 2 else 0)
            content = (file.tell(), block.highest, block.total, tof.scans, block.points)
            frames.append((*kind, *content, 1, _TEMPERATURE, _TEMPERATURE, 1, None, _ACCUMULATION, _ACCUMULATION))
            file.write(block.data)
            points += block.points

    schema, tables = _SCHEMA, {"Frames": frames, **_calibration(tof, first_cell, last_cell)}
    if experiment.acquisition == "dia":
        schema, tables = schema + _DIA_SCHEMA, tables | _dia_tables(run.spectra)
    if experiment.acquisition == "dda":
        schema, tables = schema + _DDA_SCHEMA, tables | _dda_tables(run)
    try:
        with closing(sqlite3.connect(folder / FILES[0])) as connection, connection:
            connection.executescript(f"BEGIN; {schema}")
            for name, rows in tables.items():
                if rows:
                    connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    except sqlite3.OperationalError as error:  # such as a full disk
        raise OSError(errno.EIO, str(error)) from None
    return points


def _block(tof: MobilityTof, first_cell: int, frame: Frame) -> Block:
    indices = np.rint(np.sqrt(frame.mz) / tof.root_step).astype(np.int64) - first_cell
    starts_scan = np.diff(frame.scan, prepend=-1) > 0
    words = np.empty(tof.scans + 2 * len(indices), "<u4")
    words[0] = tof.scans
    words[1 : tof.scans] = 2 * np.diff(frame.scan.searchsorted(np.arange(tof.scans)))
    words[tof.scans :: 2] = np.where(starts_scan, indices + 1, np.diff(indices, prepend=0))
    words[tof.scans + 1 :: 2] = frame.intensity
    packed = zstd_encode(np.ascontiguousarray(words.view(np.uint8).reshape(-1, 4).T).tobytes(), level=1)
    data = struct.pack("<II", 8 + len(packed), tof.scans) + packed
    return Block(data, frame.spectra[0], len(indices), int(frame.intensity.max(initial=0)), int(frame.intensity.sum()))


def _calibration(tof: MobilityTof, first_cell: int, last_cell: int) -> dict[str, list[Any]]:
    """Both axes are straight lines, so readers that take only the ranges get nearly the same values."""
    metadata = {
        "SchemaType": "TDF",
        "SchemaVersionMajor": 3,
        "SchemaVersionMinor": 1,
        "TimsCompressionType": 2,
        "ClosedProperly": 1,
        "AcquisitionSoftware": "hpcsuite",
        "InstrumentName": "generated",
        "MaxNumPeaksPerScan": last_cell - first_cell,
        "DigitizerNumSamples": last_cell - first_cell,
        "MzAcqRangeLower": (first_cell * tof.root_step) ** 2,
        "MzAcqRangeUpper": (last_cell * tof.root_step) ** 2,
        "OneOverK0AcqRangeLower": min(tof.drift_range),
        "OneOverK0AcqRangeUpper": max(tof.drift_range),
    }
    timing = (_TIMEBASE, first_cell * _TIMEBASE, _TEMPERATURE, _TEMPERATURE, 0, 0)
    voltages = [_VOLTS_PER_INVERSE_K0 * drift for drift in tof.drift_range]
    return {
        "GlobalMetadata": list(metadata.items()),
        "MzCalibration": [(1, 1, *timing, 0.0, 1e12 * (tof.root_step / _TIMEBASE) ** 2, 0.0, 0.0, 0.0)],
        "TimsCalibration": [(1, 2, 0, tof.scans - 1, *voltages, 0.0, 1, 0.0, _VOLTS_PER_INVERSE_K0, 0.0, 0.0)],
    }


def _dia_tables(spectra: NDArray[Any]) -> dict[str, list[Any]]:
    windows = spectra[spectra["level"] == 2]
    cycle = windows[windows["cycle"] == 0]
    groups = np.unique(cycle["frame"]).tolist()
    return {
        "DiaFrameMsMsWindowGroups": [(group,) for group in groups],
        "DiaFrameMsMsWindows": cycle[["frame", *_WINDOW]].tolist(),
        "DiaFrameMsMsInfo": [(frame + 1, frame % (len(groups) + 1)) for frame in np.unique(windows["frame"]).tolist()],
    }


def _dda_tables(run: SimulatedRun) -> dict[str, list[Any]]:
    """The instrument is made to take the highest isotope for the lightest, wherever it states a charge."""
    spectra = run.spectra[run.spectra["level"] == 2]
    _, firsts, precursor = np.unique(spectra[["cycle", "envelope"]], return_index=True, return_inverse=True)
    selected = spectra[firsts]
    has_charge, mz = selected["charge"] > 0, selected["target"]
    heights = np.zeros(len(run.profiles))
    np.maximum.at(heights, run.compound, run.amount)
    precursors = [
        np.arange(len(selected)) + 1,
        mz,
        mz,
        np.ma.array(mz, mask=~has_charge),
        np.ma.array(selected["charge"], mask=~has_charge),
        (selected["first_scan"] + selected["end_scan"] - 1) / 2,
        heights[selected["envelope"]],
        run.spectra["frame"][run.spectra["level"] == 1][selected["cycle"]] + 1,
    ]
    windows = [spectra["frame"] + 1, *(spectra[name] for name in _WINDOW), precursor + 1]
    tables = {"Precursors": precursors, "PasefFrameMsMsInfo": windows}
    return {name: list(zip(*(column.tolist() for column in table), strict=True)) for name, table in tables.items()}
