import contextlib

import numpy as np
import pytest

from hpcsuite.errors import InputError
from hpcsuite.workloads.ims.readers.files import paths_of_run
from hpcsuite.workloads.ims.readers.formats import open_source
from hpcsuite.workloads.ims.spectra import Extent
from tests.workloads.ims.reading_rig import batches_of, dependent_in, points_of
from tests.workloads.ims.tdf_writer import SCHEMA, block_of, change, recalibrate

WORDS = [3, 4, 0, 11, 5, 10, 70_000, 31, 1]
FRAME = [(900, 8, 2), (100, 10, 10), (400, 10, 140_000)]


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "a run #1?.d"
    folder.mkdir()
    block = block_of(WORDS)
    (folder / "analysis.tdf_bin").write_bytes(2 * block)
    rows = f"(1, 0.5, 0, 3), (2, 1.5, 0, 0), (3, 2.5, {len(block)}, 3)"
    change(folder, f"{SCHEMA} INSERT INTO Frames (Id, Time, TimsId, NumPeaks) VALUES {rows}")
    return folder


@pytest.mark.parametrize("part", ["", "analysis.tdf", "analysis.tdf_bin"])
def test_points(run, part):
    expected = [("MS1 negative", "Vs/cm^2", time, *point) for time in (0.5, 2.5) for point in FRAME]
    assert points_of(open_source(run / part)).tolist() == expected
    assert points_of(open_source(run / part), [1, 2]).tolist() == expected


def with_polynomial(run, **values):
    columns = "".join(
        f"ALTER TABLE MzCalibration ADD C{k} DEFAULT {values.get(f'C{k}', 'NULL')};" for k in range(5, 15)
    )
    change(run, f"{columns} UPDATE MzCalibration SET ModelType = 2")
    return run


def test_the_polynomial_of_model_2_applies_only_within_its_range(run):
    points = points_of(open_source(with_polynomial(run, C5=200, C6=800, C7=2, C8=0.001, C9=1e-5, C10=7)))
    assert points["mz"][:3].tolist() == pytest.approx([900, 100, 399.995], rel=1e-12)


@pytest.mark.parametrize(("terms", "message"), [(8, "8 coefficients is not supported"), (2, "values is missing")])
def test_a_polynomial_that_cannot_be_read_is_refused(run, terms, message):
    with pytest.raises(InputError, match=message):
        points_of(open_source(with_polynomial(run, C5=200, C6=800, C7=terms, C8=0.001)))


def mz_and_drift(run):
    points = points_of(open_source(run))
    return np.array([points["mz"], points["drift"]])


BY_POLARITY = """UPDATE CalibrationState SET HasFrameCalibrators = 0, {}ReferenceCalibratorId = 4;
    INSERT INTO RefMzCalibration VALUES (1, 4, 1, 21, 20, 30, 0, 0, 1e12, 0, 0, 0);"""


# The factors are those that Bruker's library gives for such states.
@pytest.mark.parametrize(
    ("script", "factors"),
    [
        ("", (1.00002, 1.01)),
        (BY_POLARITY.format("Negative"), (1.00003, 1.01)),
        (BY_POLARITY.format("Positive"), (1, 1)),
        ("DELETE FROM FrameMzCalibrationMapping WHERE FrameId = 2", (1, 1)),
        ("DELETE FROM TimsCalibrationMapping WHERE FrameId = 2", (1, 1)),
    ],
)
def test_a_recalibration_applies_if_it_covers_the_run(run, script, factors):
    before = mz_and_drift(run)
    recalibrate(run, 1, 1.00002, 1.01, script)
    np.testing.assert_allclose(mz_and_drift(run), before * np.array(factors)[:, None], rtol=2e-7)
    assert bool(open_source(run).warnings()) == (factors == (1, 1))
    assert run / "calibration.sqlite" in paths_of_run(run) and len(list(run.iterdir())) == 3


def test_the_newest_complete_recalibration_applies_frame_by_frame(run):
    before = mz_and_drift(run)[0]
    recalibrate(run, 1, 1.00001)
    own = """INSERT INTO FrameMzCalibration VALUES (2, 9, 1, 0, 1.00005e12, 0, 0, 0);
        UPDATE FrameMzCalibrationMapping SET FrameMzCalibrationId = 9 WHERE CalibrationState = 2 AND FrameId = 3"""
    recalibrate(run, 2, 1.00002, script=own)
    recalibrate(run, 3, 1.00003, script="INSERT INTO TimsCalibrationMapping VALUES (3, 4, 1)")
    for following in (False, True):
        found = points_of(open_source(run, following=following))["mz"]
        np.testing.assert_allclose(found, before * np.repeat([1.00002, 1.00005], 3), rtol=1e-12)


@pytest.mark.parametrize("script", ["DROP TABLE TimsCalibrationMapping", "DELETE FROM FrameMzCalibration"])
def test_a_damaged_recalibration_is_named(run, script):
    recalibrate(run, 1, 1.00002, script=script)
    with pytest.raises(InputError, match=r"calibration\.sqlite: .* missing"):
        mz_and_drift(run)


def test_the_cubic_term_of_model_1(run):
    change(run, "UPDATE MzCalibration SET C3 = 1e-8, C4 = 0.5")
    root = np.sqrt(mz_and_drift(run)[0, :3] + 0.5)
    np.testing.assert_allclose(root + 1e-8 * root**3, [30, 10, 20], rtol=1e-9)


def test_many_frames_of_a_compressor_that_states_no_size(run):
    data, intensities = b"", np.arange(1, 41)
    change(run, "DELETE FROM Frames")
    rows = []
    for intensity in intensities:
        words = [3, 0, 0, *[2, intensity] * 10_000]
        rows.append(f"({intensity}, {intensity}, {len(data)}, 10000)")
        data += block_of(words, write_content_size=False)
    (run / "analysis.tdf_bin").write_bytes(data)
    change(run, f"INSERT INTO Frames (Id, Time, TimsId, NumPeaks) VALUES {', '.join(rows)}")
    (batch,) = batches_of(open_source(run))
    assert np.array_equal(batch.intensity, np.repeat(2 * intensities, 10_000))
    change(run, "UPDATE Frames SET NumPeaks = 9999 WHERE Id = 29")
    with pytest.raises(InputError, match="frame 29 is damaged"):
        batches_of(open_source(run))


@pytest.mark.parametrize(
    ("script", "expected", "mz"),
    [
        (
            """UPDATE Frames SET MsMsType = 8 WHERE Id > 1;
            CREATE TABLE Precursors (Id, LargestPeakMz, MonoisotopicMz, Charge, ScanNumber);
            INSERT INTO Precursors VALUES (7, 501, 500.5, 2, 0.25), (8, 600, NULL, NULL, 2);
            CREATE TABLE PasefFrameMsMsInfo (Frame, ScanNumBegin, ScanNumEnd, IsolationMz, IsolationWidth,
                CollisionEnergy, Precursor);
            INSERT INTO PasefFrameMsMsInfo VALUES (2, 0, 2, 501, 2, 30, 7), (3, 2, 9, 600, 3, 35, 8),
                (3, 0, 2, 501, 2, 30, 7)""",
            [(500.5, 500, 502, 2, 7, 30, 2, 9.75), (600, 598.5, 601.5, 0, 8, 35, 1, 8)],
            [100, 400, 900],
        ),
        (
            """UPDATE Frames SET MsMsType = 10 WHERE Id = 3;
            CREATE TABLE PrmFrameMsMsInfo (Frame, ScanNumBegin, ScanNumEnd, IsolationMz, IsolationWidth,
                CollisionEnergy);
            INSERT INTO PrmFrameMsMsInfo VALUES (3, 0, 2, 501, 2, 30)""",
            [(501, 500, 502, 0, -1, 30, 2, 9.5)],
            [100, 400],
        ),
        (
            """UPDATE Frames SET MsMsType = 2, ScanMode = 1 WHERE Id = 3;
            CREATE TABLE FrameMsMsInfo (Frame, TriggerMass, IsolationWidth, PrecursorCharge, CollisionEnergy);
            INSERT INTO FrameMsMsInfo VALUES (3, 501, 4, 3, 30)""",
            [(501, 499, 503, 3, -1, 30, 3, np.nan)],
            [900, 100, 400],
        ),
    ],
    ids=["ddaPASEF", "prm-PASEF", "auto MS/MS"],
)
def test_spectra_of_selected_precursors(run, script, expected, mz):
    change(run, script)
    source = open_source(run)
    rows, found_mz, drift, _ = dependent_in(batches_of(source))
    names = ["selected_mz", "window_low", "window_high", "charge", "precursor", "energy", "points", "drift"]
    np.testing.assert_array_equal(rows[names].tolist(), expected)
    assert (found_mz.tolist(), set(rows[["time", "scan", "is_negative"]].tolist())) == (mz, {(2.5, 3, 1)})
    assert (np.repeat(rows["drift_low"], rows["points"]) <= drift).all()
    assert (np.repeat(rows["drift_high"], rows["points"]) >= drift).all()
    assert (set(points_of(source)["time"]), source.warnings()) == ({0.5}, [])


def test_broadband_cid_is_a_stream_of_fragments(run):
    change(run, "UPDATE Frames SET ScanMode = 4; UPDATE Frames SET MsMsType = 2 WHERE Id = 3")
    (batch,) = batches_of(open_source(run))
    found = [(channel.name, channel.role, channel.window, channel.is_negative) for channel in batch.channels]
    assert found == [("MS1 negative", "survey", None, True), ("MS2 negative", "fragments", None, True)]


def test_nothing_is_written_beside_the_database(run):
    change(run, "PRAGMA journal_mode = WAL")
    points_of(open_source(run))
    assert len(list(run.iterdir())) == 2


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("UPDATE GlobalMetadata SET Value = '1'", "TimsCompressionType 1 is not supported"),
        ("UPDATE GlobalMetadata SET Value = '0' WHERE Value = '1'", "not closed properly"),
        ("UPDATE Frames SET TimsId = 999 WHERE Id = 3", "truncated or damaged: frame 3"),
        ("UPDATE Frames SET NumPeaks = 4 WHERE Id = 3", "frame 3 is damaged: zstd"),
        ("UPDATE Frames SET NumPeaks = 1e12 WHERE Id = 1", "frame 1 is damaged: it cannot have"),
        ("UPDATE Frames SET NumScans = 4", "frame 1 is damaged: its block"),
        ("UPDATE Frames SET MzCalibration = 7", "calibration or one of its values is missing"),
        ("UPDATE Frames SET AccumulationTime = 0", "impossible"),
        ("UPDATE MzCalibration SET C4 = 500", "impossible values"),
        ("UPDATE TimsCalibration SET ModelType = 1", "mobility model 1 is not supported"),
        ("DROP TABLE Frames", "no such table"),
    ],
)
def test_faults(run, script, message):
    change(run, script)
    with pytest.raises(InputError, match=message):
        points_of(open_source(run))


def test_damage_is_an_input_error_or_harmless(run):
    random = np.random.default_rng(4)
    change(run, "DELETE FROM Frames WHERE Id > 1")
    for _ in range(150):
        words = list(WORDS)
        words[random.integers(len(words))] = random.choice([0, 1, 2, 5, 7, 2**32 - 1])
        block = bytearray(block_of(words))
        block[random.integers(len(block))] ^= random.choice([0, 0, 1, 128])
        (run / "analysis.tdf_bin").write_bytes(block)
        with contextlib.suppress(InputError):
            assert len(points_of(open_source(run))) == 3


def test_following(run):
    binary = run / "analysis.tdf_bin"
    data = binary.read_bytes()
    change(run, "UPDATE GlobalMetadata SET Value = '0' WHERE Value = '1'")
    source = open_source(run, following=True)
    for size, frames in ((0, 0), (len(data) // 2, 2), (len(data) - 1, 2), (len(data), 3)):
        binary.write_bytes(data[:size])
        assert (source.extent().end, source.extent().is_complete) == (frames, False)
    change(run, "UPDATE GlobalMetadata SET Value = '1' WHERE Value = '0'")
    assert source.extent() == Extent(3, True)


def test_other_vendors_get_the_command_that_converts(tmp_path):
    (tmp_path / "my run.raw").mkdir()
    (tmp_path / "my run.raw" / "_FUNC001.DAT").touch()
    (tmp_path / "thermo.raw").write_bytes(b"\x01\xa1" + "Finnigan".encode("utf-16-le"))
    for name, message in (
        ("my run.raw", "Waters.*msconvert '.*my run.raw' --mzML"),
        ("thermo.raw", "Thermo.*msconvert"),
    ):
        with pytest.raises(InputError, match=message):
            open_source(tmp_path / name)
