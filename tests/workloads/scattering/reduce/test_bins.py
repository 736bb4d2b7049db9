"""The bins and their values, against brute force, closed forms and the statistics of counts."""

import numpy as np
import pytest
from scipy.ndimage import binary_fill_holes
from scipy.spatial.transform import Rotation

import hpcsuite
from hpcsuite.errors import InputError
from tests.workloads.scattering.reduce.rig import DETECTOR, SHAPE, assert_same, counts, job, reduce


def pixel_q(alpha_i, tilt=0.0):
    """[rows, columns, 3] for the rig's detector, and the pixels' relative solid angles."""
    rows, columns = np.indices(SHAPE) + 0.5
    points = np.stack([np.full(SHAPE, 300.0), (columns - 30.3) * 0.4, (50.6 - rows) * 0.4], axis=-1)
    rays = points / np.linalg.norm(points, axis=-1, keepdims=True)
    to_sample = Rotation.from_euler("xy", [-tilt, alpha_i], degrees=True).as_matrix()
    return (2 * np.pi / 0.1 * (rays - [1, 0, 0])) @ to_sample.T, rays[..., 0] ** 3


@pytest.mark.parametrize("seed", range(6))
def test_maps_equal_a_histogram(backend_name, seed):
    rng = np.random.default_rng(seed)
    angles, tilt = rng.uniform(0, 2, 3), rng.uniform(-20, 20)
    frames = counts(3, seed)
    frames[rng.random(frames.shape) < 0.05] = -1
    frames = frames.astype(np.float32) if seed % 2 else frames
    edges = {"qz": np.linspace(-0.5, 3.7, rng.integers(2, 40)), "qy": np.linspace(-2, 3.1, rng.integers(2, 40))}
    axes = {name: {"min": each[0], "max": each[-1], "bins": len(each) - 1} for name, each in edges.items()}
    beam = {"wavelength": 0.1, "alpha_i": angles}
    result = reduce(frames, backend_name, beam=beam, sample={"tilt": tilt}, map=axes, monitor=[1, 2, 4], cuts=[])
    for number, (image, angle) in enumerate(zip(frames, angles, strict=True)):
        q, solid_angles = pixel_q(angle, tilt)
        is_valid = image >= 0
        total, norm = (
            np.histogram2d(*q[is_valid].T[:0:-1], list(edges.values()), weights=each[is_valid])[0]
            for each in (image.astype(float), solid_angles * 2**number)
        )
        norm[norm == 0] = np.nan
        np.testing.assert_allclose(result["map/intensity"][number], total / norm, rtol=1e-5)
        np.testing.assert_allclose(result["map/intensity_errors"][number], np.sqrt(total.clip(1)) / norm, rtol=1e-5)


def test_a_cut_s_points_lie_at_the_centroids_of_their_pixels(backend_name):
    q, _ = pixel_q(0.3)
    cut = {"qz": 2, "width": 0.5, "bins": 31}
    result = reduce(100 + 7 * q[..., 1], backend_name, solid_angle=False, cuts=[cut], gain=1)
    np.testing.assert_allclose(result["cut_0/intensity"], 100 + 7 * result["cut_0/centroid"], rtol=1e-6)
    assert abs(result["cut_0/centroid"][0] - result["cut_0/qy"]).max() > 0.01


@pytest.mark.parametrize("seed", range(5))
def test_default_bins_have_no_holes_and_lose_no_pixel(seed):
    rng = np.random.default_rng(seed)
    tilt = [{"axis": axis, "angle": rng.uniform(-25, 25)} for axis in "xyz"]
    detector = DETECTOR | {"distance": [300, 25][seed % 2], "tilt": tilt}
    result = reduce(np.full(SHAPE, 4), detector=detector, solid_angle=False, map={"qy": "auto"}, cuts=[])
    is_filled = np.isfinite(result["map/intensity"][0])
    assert (binary_fill_holes(is_filled) == is_filled).all()
    assert is_filled.sum() > 0.2 * np.prod(SHAPE)
    pixels = 4 / result["map/intensity_errors"][0][is_filled] ** 2
    assert pixels.sum() == pytest.approx(np.prod(SHAPE), abs=0.1)


def test_wide_angles_have_the_missing_wedge():
    result = reduce(counts(), detector=DETECTOR | {"distance": 25}, cuts=[])
    qz, qr = np.meshgrid(result["map/qz"], result["map/qr"], indexing="ij")
    k = 2 * np.pi / 0.1
    sine = np.sin(np.radians(0.3))
    half_width = abs(k * np.sqrt(1 - sine**2) - np.sqrt(k**2 - (qz - k * sine) ** 2))
    is_filled = np.isfinite(result["map/intensity"][0])
    step = result.attributes("map/qr")["bin_width"]
    assert (abs(qr) < half_width - step).sum() > 50
    assert not is_filled[abs(qr) < half_width - step].any()
    assert is_filled[(abs(qr) > half_width + step) & (abs(qr) < 15) & (qz > 0) & (qz < 30)].all()


def test_error_bars_match_the_scatter_of_few_counts():
    frames = np.random.default_rng(0).poisson(0.3, (200, *SHAPE)).astype(np.uint16)
    result = reduce(frames, map=False, cuts=[{"qz": 1.5, "width": 3}, {"along": "q", "min": 1, "max": 3}])
    for cut in ("cut_0", "cut_1"):
        ratios = result[f"{cut}/intensity"].var(0) / (result[f"{cut}/intensity_errors"] ** 2).mean(0)
        assert np.nanmean(ratios) == pytest.approx(1, abs=0.06)


def test_a_sector_may_cross_180_degrees():
    q, _ = pixel_q(0.3)
    (image,) = counts()
    is_within = np.hypot(q[..., 0], q[..., 1]) < -q[..., 2] * np.tan(np.radians(30))
    result = reduce(image, solid_angle=False, cuts=[{"chi": 180, "width": 60, "bins": 1}])
    assert result["cut_0/intensity"].item() == pytest.approx(image[is_within].mean())


def test_hot_pixels_are_left_out_but_spots_and_zingers_stay():
    frames = counts(9)
    frames[:, 10, 12] = 5000
    frames[:, 30:32, 40:42] = 90_000
    frames[4, 20, 20] = 70_000
    result = reduce(frames)
    assert np.argwhere(result["mask"]).tolist() == [[10, 12]]
    assert_same(result, reduce(frames, mask=result["mask"], keep_hot_pixels=True))
    assert not reduce(frames, keep_hot_pixels=True)["mask"].any()


def test_subtracted_frames_keep_their_negative_pixels():
    frames = counts(2) - counts(2, seed=1)
    with pytest.warns(UserWarning, match="error bars are estimates"):
        result = reduce(frames, cuts=[{"qz": 1.5, "width": 2}])
    scores = result["cut_0/intensity"] / result["cut_0/intensity_errors"]
    assert abs(np.nanmean(scores)) < 0.3
    assert np.nanstd(scores) == pytest.approx(1, abs=0.2)


def test_the_budget_changes_nothing_until_it_is_too_small():
    frames = counts(9)
    assert_same(hpcsuite.run(job(frames), backend="cpu", memory="750K"), reduce(frames))
    with pytest.raises(InputError, match="raise --memory"):
        hpcsuite.run(job(frames), backend="cpu", memory="300K")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cuts": [{"qz": 40}]}, "lies outside the detector, which has qz from"),
        ({"cuts": [{"qz": 1, "qy": 1}]}, "both give the place"),
        ({"cuts": [{"qz": 1, "along": "q"}]}, "its place must be chi"),
        ({"cuts": [{"qz": 1, "width": "2 deg"}]}, "width"),
        ({"map": {"qy": {"min": 9}}}, "map.qy lies outside"),
        ({"map": False, "cuts": []}, "nothing to compute"),
        ({"monitor": [1, 2, 3]}, "monitor has 3 values for 2 frames"),
        ({"mask": np.ones(SHAPE)}, "has no pixel to reduce"),
        ({"dark": np.ones((5, 6))}, "has 5 rows and 6 columns"),
        ({"array_origin": None}, "must say where row 0"),
        ({"detector": DETECTOR | {"background": 3}}, "is for simulated images"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        reduce(counts(2), **keys)
