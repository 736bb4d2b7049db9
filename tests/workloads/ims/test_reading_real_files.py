"""The files of other people and programs, against the values that other readers get."""

import contextlib
import shutil
import sqlite3

import numpy as np
import pytest

from tests.workloads.ims.reading_rig import batches_of, dependent_in, opened_file, points_in, points_of, total
from tests.workloads.ims.tdf_writer import block_of, change


def by_level(batches, level):
    spectra = sum(batch.channels[channel].level == level for batch in batches for channel in batch.channel)
    points = points_in(batches)
    return spectra, points[np.strings.startswith(points["name"], f"MS{level}")]


@pytest.mark.parametrize(
    ("name", "spectra"), [("csv", 50), ("perbin.mzML", 850), ("combined.mzML", 50), ("numpress.mzML", 534)]
)
def test_four_encodings_of_one_run(ims_file, name, spectra):
    path = ims_file(f"drift_lc.{name}.gz")
    count, points = by_level(batches_of(opened_file(path)), 1)
    assert (count, len(points), (points["intensity"] > 0).sum()) == (spectra, 93_015, 72_912)
    assert (total(points), points["intensity"].max(), set(points["unit"])) == (25_685_701, 42_483, {"ms"})
    times, drifts = np.unique(points["time"]) / 60, np.unique(points["drift"])
    assert (len(times), len(drifts)) == (50, 17)
    assert [*times[[0, -1]], *drifts[[0, -1]]] == pytest.approx([12.560683, 14.492817, 24.771088, 26.695057], 1e-7)
    cells = (np.sqrt(points["mz"]) - 19.647518129) / 1.72902817e-4
    assert np.abs(cells - cells.round()).max() < 0.01
    assert np.array_equal(np.unique(cells.round()), np.arange(807))


@pytest.mark.parametrize(
    ("name", "level", "spectra", "count", "intensity", "units"),
    [
        ("orbitrap_profile_lc", 1, 380, 117_992, 6_147_843_931.54, {""}),
        ("diaPASEF", 1, 1, 205_921, 17_891_116, {"Vs/cm^2"}),
        ("diaPASEF", 2, 8, 85_532, 8_640_847, {"Vs/cm^2"}),
        ("tims_old_accession", 1, 1, 145, 54_138, {"Vs/cm^2"}),
        ("openms_numpress_userarray", 1, 50, 5_000, 747_500, {""}),
        ("openms_numpress_userarray", 2, 50, 14_500, 1_125_000, {"ms"}),
        ("openms_perbin_mixed", 1, 4, 400, 59_800, {""}),
        ("openms_perbin_mixed", 2, 232, 1_160, 46_800, {"ms", "Vs/cm^2"}),
    ],
)
def test_mzml(ims_file, name, level, spectra, count, intensity, units):
    found, points = by_level(batches_of(opened_file(ims_file(f"{name}.mzML.gz"))), level)
    assert (found, len(points), set(points["unit"])) == (spectra, count, units)
    assert total(points) == pytest.approx(intensity, abs=0.01)


def test_a_dependent_spectrum_of_an_older_converter(ims_file):
    (row,), mz, drift, intensity = dependent_in(batches_of(opened_file(ims_file("tims_old_accession.mzML.gz"))))
    assert (len(mz), intensity.sum(), row["charge"], row["selected_mz"]) == (81, 18_255, 1, 922.008162699114)
    assert {*drift, row["drift_low"], row["drift"], row["drift_high"]} == {np.float32(1.1674739349)}


def all_of(source, *cuts, **options):
    """The time, m/z, drift and intensity of the points of streams and of data-dependent spectra."""
    batches = batches_of(source, *cuts, **options)
    points = points_in(batches)
    if dependent := dependent_in(batches):
        more = np.zeros(len(dependent[1]), points.dtype)
        more["time"] = np.repeat(dependent[0]["time"], dependent[0]["points"])
        more["mz"], more["drift"], more["intensity"] = dependent[1:]
        points = np.concatenate([points, more])
    return points[np.argsort(points["time"], kind="stable")]


def test_table_with_two_levels(ims_file):
    points = points_of(opened_file(ims_file("tims_peptide.csv.gz")))
    first = points[points["name"] == "MS1"]
    assert (len(points), len(first), set(points["unit"])) == (6_817, 562, {"Vs/cm^2"})
    assert (total(points), total(first)) == pytest.approx((3_975_700.43, 908_342.1), abs=0.1)


@pytest.mark.parametrize(
    ("name", "frames", "count", "intensity", "times", "mz"),
    [
        ("diaPASEF.d", 5, 205_921 + 85_532, 17_891_116 + 8_640_847, (3866.291, 3866.712), (95.09150, 1704.97690)),
        ("lc-tims-ms-pasef-a.d", 61, 154_279, 58_337_915, (0.385, 8.994), (20.0004, 1299.99)),
    ],
)
def test_tdf(ims_file, name, frames, count, intensity, times, mz):
    source = opened_file(ims_file(name) / "analysis.tdf")
    points = all_of(source, [2, 3], max_bytes=1 << 20)
    assert (source.extent().end, len(points), total(points)) == (frames, count, intensity)
    assert points["time"][[0, -1]] == pytest.approx(times, abs=1e-3)
    first = points["mz"][points["name"] == "MS1"]
    assert (first.min(), first.max()) == pytest.approx(mz, rel=5e-6)


@pytest.mark.parametrize(
    ("name", "intensity", "indices", "scans"),
    [
        ("diaPASEF.d", 26_537_453, 72_440_114_904, 159_015_339),
        ("lc-tims-ms-pasef-a.d", 10_114_617, 29_246_148_243, 106_611_333),
    ],
)
def test_tdf_as_stored(ims_file, tmp_path, name, intensity, indices, scans):
    for file in ims_file(name).iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    with contextlib.closing(sqlite3.connect(tmp_path / "analysis.tdf")) as connection:
        connection.executescript("""
            UPDATE DiaFrameMsMsWindows SET ScanNumEnd = ScanNumEnd + 1;  -- a scan lies between two windows
            UPDATE Frames SET AccumulationTime = 100;
            UPDATE MzCalibration SET DigitizerTimebase = 1, DigitizerDelay = 1, dC1 = 0,
                C0 = 0, C1 = 1e12, C2 = 0, C3 = 0, C4 = 0, ModelType = 1;
            UPDATE TimsCalibration SET C0 = 0, C1 = 1, C2 = 1, C3 = 2, C4 = 0, C6 = 0, C7 = 1;
        """)
    points = all_of(opened_file(tmp_path))
    sums = (total(points), (np.sqrt(points["mz"]) - 1).sum(), (points["drift"] - 1).sum(dtype=np.float64))
    assert sums == (intensity, indices, scans)


def test_tdf_gives_the_calibrants_the_masses_that_the_instrument_recorded(ims_file, tmp_path):
    """The database has its calibrants' flight times and m/z. Without the polynomial, they are up to 2 ppm off."""
    shutil.copyfile(ims_file("lc-tims-ms-pasef-a.d") / "analysis.tdf", tmp_path / "analysis.tdf")
    with contextlib.closing(sqlite3.connect(tmp_path / "analysis.tdf")) as connection:
        recorded = dict(connection.execute("SELECT KeyName, Value FROM CalibrationInfo"))
    times, mz = (np.frombuffer(recorded[key]) for key in ("MeasuredTimesOfFlight", "MassesCorrectedCalibration"))
    steps = np.diff(np.rint(times / 5e-5), prepend=-1)
    words = [3, 0, 0, *np.column_stack([steps, np.ones(len(steps))]).ravel()]
    (tmp_path / "analysis.tdf_bin").write_bytes(block_of(words))
    change(
        tmp_path,
        f"""DELETE FROM Frames WHERE Id > 1;
        UPDATE Frames SET TimsId = 0, NumScans = 3, NumPeaks = {len(mz)};
        UPDATE MzCalibration SET DigitizerTimebase = 5e-5, DigitizerDelay = 0, dC1 = 0""",
    )
    assert len(mz) == 17
    np.testing.assert_allclose(points_of(opened_file(tmp_path))["mz"], mz, rtol=3e-9)


def test_tdf_equals_its_conversion_by_proteowizard(ims_file):
    own, theirs = (points_of(opened_file(ims_file(name))) for name in ("diaPASEF.d", "diaPASEF.mzML.gz"))
    own, theirs = (points[np.lexsort([points[key] for key in ("mz", "drift", "time")])] for points in (own, theirs))
    for key in ("name", "unit", "drift", "intensity"):
        assert np.array_equal(own[key], theirs[key])
    for key in ("time", "mz"):
        np.testing.assert_allclose(own[key], theirs[key], rtol=1e-12)
