"""The queries that join a Bruker run's frames to their calibrations.

analysis.tdf has those of the acquisition. calibration.sqlite, which is attached as `later`, has the *states* that a
lock mass or DataAnalysis has added. A state has an m/z calibration for each frame, or a reference for each polarity.
"""

from typing import NamedTuple

_FRAMES = """
SELECT f.Id, f.Time, f.Polarity = '-', f.ScanMode, f.MsMsType, f.TimsId, f.NumScans, f.NumPeaks,
       f.AccumulationTime, m.ModelType, DigitizerTimebase, DigitizerDelay, {thermal_factor}, m.C0, m.C1, m.C2,
       CASE m.ModelType WHEN 1 THEN coalesce(m.C3, 0) ELSE 0 END,
       CASE m.ModelType WHEN 1 THEN coalesce(m.C4, 0) ELSE 0 END,
       t.ModelType, t.C0, t.C1, t.C2, t.C3, t.C4, t.C6, t.C7 {{}}
FROM main.Frames f {joins}
WHERE f.Id > ? AND f.Id <= ? ORDER BY f.Id
"""
_THERMAL_FACTOR = "1 + 1e-6 * (m.dC1 * (m.T1 - f.T1) + coalesce(m.dC2 * (m.T2 - f.T2), 0))"
_ACQUIRED = """
LEFT JOIN main.MzCalibration m ON m.Id = f.MzCalibration LEFT JOIN main.TimsCalibration t ON t.Id = f.TimsCalibration
"""
_STATE = """
JOIN later.CalibrationState s ON s.Id = {:d}
LEFT JOIN later.DigitizerConstants d ON d.CalibrationState = s.Id
LEFT JOIN later.TimsCalibrationMapping b ON b.CalibrationState = s.Id AND b.FrameId = f.Id
LEFT JOIN later.TimsCalibration t ON t.CalibrationState = s.Id AND t.Id = b.TimsCalibrationId
"""
_BY_FRAME = """
LEFT JOIN later.FrameMzCalibrationMapping a ON a.CalibrationState = s.Id AND a.FrameId = f.Id
LEFT JOIN later.FrameMzCalibration m ON m.CalibrationState = s.Id AND m.Id = a.FrameMzCalibrationId
"""
_BY_POLARITY = """
LEFT JOIN later.RefMzCalibration m ON m.CalibrationState = s.Id
     AND m.Id = CASE f.Polarity WHEN '-' THEN NegativeReferenceCalibratorId ELSE PositiveReferenceCalibratorId END
"""
_MAPS_ALL_FRAMES = """
(SELECT count(*), min(FrameId), max(FrameId) FROM later.{} WHERE CalibrationState = s.Id)
    = (SELECT count(*), min(Id), max(Id) FROM main.Frames)
"""
_LACKS_A_REFERENCE = """
EXISTS (SELECT 1 FROM main.Frames WHERE
    CASE Polarity WHEN '-' THEN NegativeReferenceCalibratorId ELSE PositiveReferenceCalibratorId END IS NULL)
"""
STATES = f"""
SELECT CAST(Id AS INTEGER), HasFrameCalibrators, {_MAPS_ALL_FRAMES.format("TimsCalibrationMapping")} AND CASE
    WHEN HasFrameCalibrators THEN {_MAPS_ALL_FRAMES.format("FrameMzCalibrationMapping")}
    ELSE NOT {_LACKS_A_REFERENCE} END
FROM later.CalibrationState s ORDER BY Id DESC
"""
"""Gives a `State` for each, the newest first."""
CORRECTION_COLUMNS = "".join(f", m.C{number}" for number in range(5, 15))
"""Only a table with m/z model 2 has these: a range of m/z, the number of coefficients, and those."""


class State(NamedTuple):
    id: int
    is_by_frame: bool
    is_complete: bool  # Bruker's library applies the newest state that calibrates just the run's frames


def frames_query(state: State | None) -> str:
    """The query takes a range of ids, and has a field for further columns."""
    if state is None:
        return _FRAMES.format(thermal_factor=_THERMAL_FACTOR, joins=_ACQUIRED)
    if state.is_by_frame:  # a frame's own coefficients allow for its temperature
        return _FRAMES.format(thermal_factor=1, joins=_STATE.format(state.id) + _BY_FRAME)
    return _FRAMES.format(thermal_factor=_THERMAL_FACTOR, joins=_STATE.format(state.id) + _BY_POLARITY)
