"""Error bars of frames in any unit, against the scatter of repeated exposures and the counts behind them."""

import fabio
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from hpcsuite.workloads.scattering.reduce.frames.gain import find_gain
from tests.workloads.scattering.reduce.rig import SHAPE, counts, reduce

ROWS, COLUMNS = np.indices(SHAPE)
PATTERN = 1 + 30 * np.exp(-(((ROWS - 30) / 15) ** 2) - ((COLUMNS - 35) / 20) ** 2)
WIDE = {"map": False, "cuts": [{"qz": 1.5, "width": 2}]}


def exposures(level, number, seed=0):
    return np.random.default_rng(seed).poisson(level * PATTERN, (number, *SHAPE))


def scatter_over_errors(result):
    variances = result["cut_0/intensity"].var(0, ddof=1) / (result["cut_0/intensity_errors"] ** 2).mean(0)
    return np.sqrt(np.nanmean(variances))


@pytest.mark.parametrize("level", [0.01, 0.3, 5, 1000])
def test_scaled_frames_have_the_scaled_errors_of_their_counts(backend_name, level):
    frames = exposures(level, 4)
    gains = np.array([1 / 600, 0.1, 7, 3.3e-9])
    scaled = reduce(frames * gains[:, None, None], backend_name)
    plain = reduce(frames.astype(np.int32), backend_name)
    np.testing.assert_allclose(scaled["frames/gain"], gains, 1e-4)
    assert plain["frames/gain"].tolist() == [1] * 4
    for name in ("map/intensity_errors", "cut_0/intensity_errors"):
        np.testing.assert_allclose(scaled[name].T / gains, plain[name].T, 1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda frames: 0.02 * frames * np.random.default_rng(1).uniform(0.98, 1.02, SHAPE),
        lambda frames: np.round(frames / 13.7, 2),
        lambda frames: np.round(frames * 1.7).astype(np.int32),
    ],
    ids=["flat field", "rounded", "detector units"],
)
@pytest.mark.parametrize("level", [0.3, 50])
def test_the_scatter_of_the_pixels_gives_a_gain_that_has_no_steps(change, level):
    with pytest.warns(UserWarning, match="come from the pixels' scatter"):
        result = reduce(change(exposures(level, 30)), **WIDE)
    assert scatter_over_errors(result) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("gain", [1e-3, 40])
def test_scaled_frames_with_a_subtracted_background(gain):
    frames = gain * (exposures(5, 30) - 0.9 * np.random.default_rng(1).poisson(5, (30, *SHAPE)))
    with pytest.warns(UserWarning, match="error bars are estimates"):
        assert scatter_over_errors(reduce(frames, **WIDE)) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("frame", [PATTERN, gaussian_filter(exposures(5, 1)[0].astype(float), 1)])
def test_frames_without_the_noise_of_counts_get_no_errors_but_by_a_gain(backend_name, frame):
    with pytest.warns(UserWarning, match="get no error bars"):
        result = reduce(frame, backend_name)
    assert np.isnan(result["cut_0/intensity_errors"]).all() and np.isfinite(result["cut_0/intensity"]).any()
    given = reduce(frame, backend_name, gain=4, solid_angle=False, cuts=[{"along": "qy", "bins": 1}])
    assert given["cut_0/intensity_errors"].item() == pytest.approx(np.sqrt(4 * frame.sum()) / frame.size, 1e-3)


@pytest.mark.parametrize("is_speckled", [True, False])
def test_a_photon_counter_keeps_its_errors_where_its_pixels_scatter_more(is_speckled):
    uneven = 1e5 * PATTERN * np.random.default_rng(1).normal(1, 0.01, SHAPE)
    frame = np.random.default_rng(0).poisson(exposures(20, 1, seed=1)[0] if is_speckled else uneven)
    frame[20:23] = -1
    assert reduce(frame.astype(np.int32))["frames/gain"].tolist() == [1]


def test_a_given_gain_scales_whole_numbers_too(backend_name):
    ours, plain = (reduce(counts(), backend_name, **keys)["cut_0/intensity_errors"] for keys in ({"gain": 9}, {}))
    np.testing.assert_allclose(ours, 3 * plain, 1e-6)


def test_the_mean_of_many_dark_images_adds_little_noise(backend_name):
    frames, darks = counts(1), counts(10, seed=1)
    result = reduce(frames, backend_name, dark=darks, solid_angle=False, cuts=[{"along": "qy", "bins": 1}])
    expected = np.sqrt(frames.sum() + darks.sum() / 10**2) / frames.size
    assert result["cut_0/intensity_errors"].item() == pytest.approx(expected, 1e-3)


def test_a_hot_pixel_is_found_in_any_unit():
    frames = counts(3)
    frames[:, 10, 12] = 5000
    assert np.argwhere(reduce(frames * 1e-4)["mask"]).tolist() == [[10, 12]]


def test_the_gain_of_a_measured_image(galaxi_file):
    image = fabio.open(str(galaxi_file)).data
    image = np.where(image < 0, np.nan, image).astype(np.float32)
    assert find_gain(image) == (1, False)
    assert find_gain(image / 300).value == pytest.approx(1 / 300)
    flat = np.random.default_rng(0).uniform(0.97, 1.03, image.shape).astype(np.float32)
    assert find_gain(image * flat / 300).value == pytest.approx(1 / 300, 0.15)
