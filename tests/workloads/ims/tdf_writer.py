"""The parts of a small Bruker run."""

import contextlib
import sqlite3
import struct

import numpy as np
import zstandard

# Calibrated so that m/z is the square of the TOF index, and 1/K0 is 10 less the scan.
SCHEMA = """
CREATE TABLE GlobalMetadata (Key, Value);
INSERT INTO GlobalMetadata VALUES ('TimsCompressionType', '2'), ('ClosedProperly', '1');
CREATE TABLE MzCalibration (Id, ModelType, DigitizerTimebase, DigitizerDelay, T1, T2, dC1, dC2, C0, C1, C2, C3, C4);
INSERT INTO MzCalibration VALUES (1, 1, 1, 0, 20, 20, 0, 0, 0, 1e12, 0, 0, 0);
CREATE TABLE TimsCalibration (Id, ModelType, C0, C1, C2, C3, C4, C5, C6, C7, C8, C9);
INSERT INTO TimsCalibration VALUES (1, 2, 0, 1, -10, -9, 0, 0, 0, 1, 0, 99);
CREATE TABLE Frames (Id INTEGER PRIMARY KEY, Time, TimsId, NumPeaks, NumScans DEFAULT 3, Polarity DEFAULT '-',
    ScanMode DEFAULT 0, MsMsType DEFAULT 0, MzCalibration DEFAULT 1, TimsCalibration DEFAULT 1, T1 DEFAULT 20,
    T2 DEFAULT 20, AccumulationTime DEFAULT 50);
"""


def change(folder, script):
    with contextlib.closing(sqlite3.connect(folder / "analysis.tdf")) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")


def block_of(words, **options):
    planes = np.array(words, "<u4").view(np.uint8).reshape(-1, 4).T.tobytes()
    data = zstandard.ZstdCompressor(**options).compress(planes)
    return struct.pack("<II", 8 + len(data), 3) + data


_STATES = """
CREATE TABLE IF NOT EXISTS GlobalMetadata AS SELECT column1 AS Key, column2 AS Value
    FROM (VALUES ('SchemaType', 'CALIBRATION_SQLITE'), ('SchemaVersionMajor', '1'), ('SchemaVersionMinor', '0'));
CREATE TABLE IF NOT EXISTS CalibrationState (Id INTEGER PRIMARY KEY, Key, DateTime, Source,
    PositiveReferenceCalibratorId, NegativeReferenceCalibratorId, HasFrameCalibrators);
CREATE TABLE IF NOT EXISTS DigitizerConstants (CalibrationState, DigitizerTimebase, DigitizerDelay);
CREATE TABLE IF NOT EXISTS RefMzCalibration (CalibrationState, Id, ModelType, T1, T2, dC1, dC2, C0, C1, C2, C3, C4);
CREATE TABLE IF NOT EXISTS FrameMzCalibration (CalibrationState INTEGER, Id INTEGER, ModelType, C0, C1, C2, C3, C4,
    PRIMARY KEY (CalibrationState, Id));
CREATE TABLE IF NOT EXISTS FrameMzCalibrationMapping (CalibrationState INTEGER, FrameId INTEGER, FrameMzCalibrationId);
CREATE TABLE IF NOT EXISTS TimsCalibration (CalibrationState, Id, ModelType, C0, C1, C2, C3, C4, C5, C6, C7, C8, C9);
CREATE TABLE IF NOT EXISTS TimsCalibrationMapping (CalibrationState, FrameId, TimsCalibrationId);
"""


def recalibrate(folder, state, mz_factor, mobility_factor=1.0, script=""):
    """Adds a state to calibration.sqlite, in which m/z and 1/K0 are about so many times as high."""
    with contextlib.closing(sqlite3.connect(folder / "calibration.sqlite")) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {_STATES}")
        connection.execute("ATTACH ? AS run", [str(folder / "analysis.tdf")])
        connection.executescript(f"""
            INSERT INTO CalibrationState VALUES ({state}, 'k{state}', '2026-01-0{state}', 'test', NULL, NULL, 1);
            INSERT INTO DigitizerConstants SELECT {state}, DigitizerTimebase, DigitizerDelay FROM MzCalibration LIMIT 1;
            INSERT INTO FrameMzCalibration SELECT {state}, Id, 1, C0, C1 * {mz_factor}, C2, C3, C4 FROM MzCalibration;
            INSERT INTO FrameMzCalibrationMapping SELECT {state}, Id, MzCalibration FROM Frames;
            INSERT INTO main.TimsCalibration SELECT {state}, Id, ModelType, C0, C1, C2, C3, C4, C5,
                C6 / {mobility_factor}, C7 / {mobility_factor}, C8, C9 FROM run.TimsCalibration;
            INSERT INTO TimsCalibrationMapping SELECT {state}, Id, TimsCalibration FROM Frames;
            DETACH run; {script}""")
