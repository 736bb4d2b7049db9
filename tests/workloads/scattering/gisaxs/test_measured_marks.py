"""What files say of their own pixels, an Eiger's series, the row order of arrays, and subtracted backgrounds."""

import fabio
import h5py
import numpy as np
import pytest
import tifffile

import hpcsuite
from hpcsuite.errors import InputError
from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.fit.gaps import find_gaps
from hpcsuite.workloads.scattering.gisaxs.fit.measurements import Reason
from hpcsuite.workloads.scattering.gisaxs.fit.settings import DataFile
from hpcsuite.workloads.scattering.gisaxs.instrument.stored_image import StoredImage
from tests.io.test_hdf5 import save
from tests.workloads.scattering.gisaxs import jobs
from tests.workloads.scattering.gisaxs.test_measured import COUNTS, FRAMES, SHAPE, all_of, measured, written
from tests.workloads.scattering.gisaxs.test_shorthands import PILATUS

PILATUS_HEADER = "# Exposure_time 1.0 s\r\n# Count_cutoff 4000 counts\r\n# Threshold_setting: 4024 eV\r\n"
DETECTOR = "entry/instrument/detector"
MASK = np.zeros(SHAPE, "u4")
MASK[1, 2], MASK[4, 0], MASK[3, 3] = 8, 256, 1 << 31  # the last only says that the pixel is interpolated
IS_BAD = (MASK > 0) & (MASK < 1000)


def reasons(*data, number=0, **keys):
    return measured(*data, **keys).read(number).reasons[::-1]


@pytest.mark.parametrize("kind", ["tif", "cbf", "edf"])
def test_a_headers_count_cutoff(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    if kind == "tif":
        tifffile.imwrite(path, COUNTS, description=PILATUS_HEADER, metadata=None)
    elif kind == "cbf":
        header = {"_array_data.header_convention": "PILATUS_1.2", "_array_data.header_contents": PILATUS_HEADER}
        fabio.cbfimage.CbfImage(COUNTS, header).write(str(path))
    else:
        fabio.edfimage.EdfImage(COUNTS, {"count_cutoff": "4000"}).write(str(path))
    assert reasons(path).any()
    np.testing.assert_array_equal(reasons(path), (COUNTS >= 4000) * Reason.SATURATED)


@pytest.mark.parametrize("dummy", [0, 7000])
def test_an_edfs_dummy(tmp_path, dummy):
    header = {"DDummy": "0.1", "Dummy": str(dummy)}
    fabio.edfimage.EdfImage(np.where(IS_BAD, dummy, COUNTS), header).write(str(path := tmp_path / "a.edf"))
    np.testing.assert_array_equal(reasons(path), IS_BAD * (Reason.FILE_MASK if dummy else 0))


@pytest.fixture
def master(tmp_path):
    items = {f"{DETECTOR}/detectorSpecific/pixel_mask": MASK}
    items[f"{DETECTOR}/detectorSpecific/countrate_correction_count_cutoff"] = 4500
    for number, part in ((10, FRAMES[5:]), (1, FRAMES[:3]), (2, FRAMES[3:5])):
        save(tmp_path / f"data_{number}.h5", **{"entry/data/data": part})
        items[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"data_{number}.h5", "/entry/data/data")
    return save(tmp_path / "master.h5", **items)


@pytest.mark.parametrize("signal", [None, "data", "data_000001"])
def test_an_eigers_files_are_one_series(master, signal):
    if signal:
        with h5py.File(master, "a") as file:
            file["entry"].attrs["NX_class"] = "NXentry"
            file["entry/data"].attrs.update(NX_class="NXdata", signal=signal)
    expected = np.where(IS_BAD | (FRAMES >= 4500), np.nan, FRAMES)[:, ::-1]
    np.testing.assert_array_equal(all_of(measured(master)), expected)
    np.testing.assert_array_equal(all_of(measured(DataFile(file=master, dataset="entry/data"))), expected)
    second = DataFile(file=master, dataset="/entry/data/data_000002")
    np.testing.assert_array_equal(all_of(measured(second)), expected[3:5])
    master.with_name("data_2.h5").unlink()
    with pytest.raises(InputError, match=r"data_2\.h5, which is missing"):
        measured(master)


def test_a_master_file_serves_as_a_mask(master, tmp_path):
    for mask in (master, StoredImage(file=master, dataset=f"{DETECTOR}/detectorSpecific/pixel_mask")):
        np.testing.assert_array_equal(reasons(written(tmp_path, "tif"), mask=mask), IS_BAD * Reason.EXCLUDED)


def test_of_two_nexus_detectors_the_linked_one_counts(tmp_path):
    with h5py.File(path := tmp_path / "a.nxs", "w") as file:
        for name, mask in (("first", ~MASK), ("second", np.array([0 * MASK, MASK]))):
            detector = file.create_group(f"scan/instrument/{name}")
            detector.attrs["NX_class"] = "NXdetector"
            detector.update(data=FRAMES[:2], pixel_mask=mask, saturation_value=3000)
        file["scan/plot/image"] = detector["data"]
    expected = np.where(IS_BAD, Reason.FILE_MASK, (FRAMES[1] >= 3000) * Reason.SATURATED)
    np.testing.assert_array_equal(reasons(DataFile(file=path, dataset="scan/plot/image"), number=1), expected)


@pytest.mark.parametrize("name", ["errors", "counts_errors"])
def test_nexus_errors(tmp_path, name):
    errors = np.where(IS_BAD, 0, FRAMES[::-1] + 1.0)
    path = save(tmp_path / "a.nxs", **{"entry/data/counts": FRAMES, f"entry/data/{name}": errors})
    image = measured(path).read(2)
    np.testing.assert_array_equal(image.errors[::-1], errors[2])
    np.testing.assert_array_equal(image.reasons[::-1], IS_BAD * Reason.INVALID)
    assert measured(path, cost="log").read(2).errors is None
    of_counts = save(tmp_path / "b.nxs", **{"counts": FRAMES / 9, name: np.sqrt(FRAMES) / 9})
    assert measured(of_counts).read(2).errors is None


def test_errors_that_do_not_suit_the_data(tmp_path):
    data = written(tmp_path, "tif")
    with pytest.raises(InputError, match=r"has errors for 6 images, but .*a\.tif has 1"):
        measured(data, errors=written(tmp_path, "h5", FRAMES))
    with pytest.raises(SettingError, match="makes no use of errors"):
        measured(data, errors=data, cost="log")
    with pytest.raises(InputError, match="none has a positive error"):
        measured(data, errors=written(tmp_path, "edf", -COUNTS[::-1])).read(0)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize(("data", "mask"), [("tif", "npy"), ("npz", "edf")])
def test_an_array_beside_a_detectors_file_needs_its_origin(tmp_path, data, mask, flip):
    data, mask = written(tmp_path, data), written(tmp_path, mask, IS_BAD.astype("u1"))
    with pytest.raises(SettingError, match=f"give {'bottom' if flip else 'top'} if its rows are in the order"):
        measured(data, mask=mask, flip=flip)
    values = measured(data, mask=mask, flip=flip, array_origin="bottom" if flip else "top").read(0).values
    np.testing.assert_array_equal(values if flip else values[::-1], np.where(IS_BAD, np.nan, COUNTS))


def test_an_array_beside_a_poni_file_needs_its_origin(tmp_path):
    (poni := tmp_path / "a.poni").write_text(PILATUS)
    fit = {"data": str(written(tmp_path, "npy")), "parameters": {"beam.alpha_i": {"min": 0.1, "max": 1}}}
    job = jobs.job(jobs.gold(jobs.CYLINDER), detector={"poni": str(poni), "rows": 6, "columns": 5}, fit=fit)
    with pytest.raises(InputError, match=r"fit\.array_origin must say .*a\.npy.*a\.poni"):
        hpcsuite.fit_model(job, backend="cpu")


@pytest.mark.parametrize("factor", [1, 0.01, "flat field"])
def test_a_pilatus_gaps_stay_gaps_in_any_units(factor):
    random = np.random.default_rng(0)
    counts = random.poisson(3, (30, 20))
    counts[10:12], counts[3, 4] = -1, -2
    pixels = counts * (random.uniform(0.9, 1.1, counts.shape) if factor == "flat field" else factor)
    np.testing.assert_array_equal(find_gaps(pixels, None), counts < 0)


@pytest.mark.parametrize("weight", [1, 0.93])
def test_a_subtracted_background_leaves_negative_data(weight):
    sample, background = np.random.default_rng(0).poisson(9, (2, 30, 20))
    pixels = sample - weight * background
    is_gap = np.zeros(pixels.shape, bool)
    is_gap[10:12] = is_gap[20:24, 5:8] = True
    is_gap[3, 4] = weight != 1
    pixels[is_gap] = -1
    np.testing.assert_array_equal(find_gaps(pixels, None), is_gap)
    np.testing.assert_array_equal(find_gaps(pixels, False), pixels < 0)
