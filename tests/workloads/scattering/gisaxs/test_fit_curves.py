"""Fits of reflectivity, SAXS curves and cuts, against curves that are computed here by other means."""

import io
import shutil

import h5py
import numpy as np
import pytest
from scipy.special import j1

import hpcsuite
from hpcsuite.errors import InputError
from hpcsuite.job import to_yaml
from hpcsuite.workloads.scattering.gisaxs.output.exports import EXPORTS
from tests.conftest import DATA, outside_file
from tests.launching import succeed
from tests.workloads.scattering.gisaxs import jobs
from tests.workloads.scattering.gisaxs.test_reflectivity import abeles, convolved, curve_job, material

Q = np.geomspace(0.08, 2.2, 120)
FILM = [(2.07, 0, 0), (3.47, 1.8, 0.3), (1.2, 31, 0.4), (6.36, 0, 0.6)]
THICKNESS, SLD = "layers.2.thickness", "layers.2.material.sld"
RANGES = {THICKNESS: {"min": 5, "max": 60}, SLD: {"min": 0, "max": "3e-6 /A^2"}}
RADIUS = "structures.0.particles.0.shape.radius"
ONCE = {"type": "differential_evolution", "attempts": 1, "population": 24}


def saved(path, *columns, **keys):
    np.savetxt(path, np.transpose(columns))
    return {"file": str(path), "q_unit": "1/nm"} | ({"dq": "sigma"} if len(columns) > 3 else {}) | keys


def measured(path, slabs, seed=0, scale=1.0, background=2e-7, **keys):
    """With a resolution of 2% and errors of 3%."""
    exact = scale * convolved(slabs, Q, 0.02 * Q, 2000) + background
    noisy = exact * (1 + 0.03 * np.random.default_rng(seed).standard_normal(len(Q)))
    return saved(path, Q, noisy, 0.03 * exact, 0.02 * Q, **keys)


def reflectivity_fit(curves, slabs=FILM, parameters=RANGES, **keys):
    fit = {"curves": curves, "parameters": parameters, **keys}
    return {"workload": "gisaxs", "layers": curve_job(slabs)["layers"], "fit": fit}


def assert_recovered(result, truth, precision):
    values, sigmas = (result[f"/fit/parameters/{name}"] for name in ("value", "uncertainty"))
    assert (abs(values - truth) < 4 * sigmas).all() and (sigmas < precision * np.abs(truth)).all(), (values, sigmas)
    assert not result.attributes("/fit")["doubts"]


def unit_model(description, backend="cpu"):
    return hpcsuite.fit_model(description, backend=backend, overrides={"fit.scale": 1, "fit.background": 0})


@pytest.mark.parametrize("seed", range(8))
def test_random_stacks_equal_a_brute_force_convolution(tmp_path, backend_name, seed):
    random = np.random.default_rng(seed)
    slabs = [
        (complex(random.uniform(-2, 9), random.choice([0, 0.05]) * bool(k)), 10 ** random.uniform(0, 2.8), sigma)
        for k, sigma in enumerate(np.append(0, random.uniform(0, 1, random.integers(2, 6))))
    ]
    q = np.sort(10 ** random.uniform(-1.3, 0.4, 15))
    dq = q * random.uniform(0.002, 0.06, len(q)) * (seed > 0)
    fit = reflectivity_fit(
        saved(tmp_path / "r.txt", q, q, 0 * q, dq), slabs, {"layers.1.thickness": {"min": 0, "max": 700}}
    )
    thickness = random.uniform(0, 700)
    slabs[1] = slabs[1][0], thickness, slabs[1][2]
    expected = convolved(slabs, q, dq, 20_000) if seed else abeles(slabs, q)
    np.testing.assert_allclose(unit_model(fit, backend_name)([thickness]), expected, 1e-4 if seed else 1e-8)


FOOTPRINT = {"beam_height": 0.1, "sample_length": 20, "profile": "square"}
PARTICLES = [{"density": 4e-3, "particles": [jobs.gold(jobs.CYLINDER)]}]


@pytest.mark.parametrize(
    ("keys", "key", "value"),
    [
        ({}, "layers.1.layers.0.material.density", 7.0),
        ({"beam": {"radiation": "neutron"}}, "layers.1.layers.0.material.density", 7.0),
        ({}, "layers.1.layers.1.material.delta", 5e-6),
        ({}, "layers.1.layers.1.material.beta", 4e-7),
        ({}, "layers.1.layers.1.roughness", 0.7),
        ({}, "detector.resolution.relative", 0.031),
        ({}, "detector.resolution.absolute", 0.002),
        ({}, "beam.wavelength", 0.17),
        ({"beam": {"footprint": FOOTPRINT, "divergence": {"alpha": 0.01}}}, "detector.two_theta_offset", 0.3),
        ({"beam": {"intensity": 3.0, "footprint": FOOTPRINT, "polarization": "vertical"}}, "beam.intensity", 5.0),
        ({"beam": {"divergence": {"alpha": 0.01}}}, "beam.divergence.alpha", 0.004),
        ({"beam": {"divergence": {"wavelength": 0.03}}}, "layers.1.layers.1.thickness", 4.0),
        ({"structures": PARTICLES}, "structures.0.particles.0.shape.height", 11.0),
    ],
)
def test_a_candidate_equals_the_simulation_of_its_job(tmp_path, backend_name, keys, key, value):
    period = [
        {"material": {"formula": "Ni", "density": 8.9}, "thickness": 5, "roughness": 0.2},
        {"material": {"delta": 8e-6, "beta": 1e-7}, "thickness": 3, "roughness": 0.3},
    ]
    plain = {"workload": "gisaxs", "precision": "double", **keys}
    plain["layers"] = [jobs.VACUUM, {"repeat": 4, "layers": period}, {"material": "Si"}]
    plain["beam"] = {"wavelength": 0.154} | keys.get("beam", {})
    plain["detector"] = {"type": "specular", "resolution": {"relative": 0.01, "absolute": 0.001}}
    lowest = 0 if key.endswith("offset") else value / 5
    fit = {"curves": saved(tmp_path / "r.txt", Q, Q), "parameters": {key: {"min": lowest, "max": value * 4}}}
    expected = hpcsuite.run(plain, backend="cpu", overrides={"detector.qz": Q.tolist(), key: value})["reflectivity"]
    np.testing.assert_allclose(unit_model(plain | {"fit": fit}, backend_name)([value]), expected, 1e-3)


def test_a_cost_does_not_depend_on_its_batch(tmp_path, backend_name):
    curve = measured(tmp_path / "r.txt", FILM, dq="ignore", resolution={"relative": 0.01})
    ranges = RANGES | {"fit.curves.0.resolution.relative": {"min": 0, "max": 0.05}}
    model = hpcsuite.fit_model(reflectivity_fit(curve, parameters=ranges), backend=backend_name)
    candidates = np.random.default_rng(0).uniform(*np.transpose(model.bounds), (20, 3))
    candidates[0, 2] = 0
    costs = model.cost(candidates)
    np.testing.assert_array_equal(costs, [model.cost(each) for each in candidates])
    assert (model.residuals(candidates[3]) ** 2).sum() == pytest.approx(costs[3])


TWO_THETA = np.linspace(0.15, 3, 150)


def offset_fit(tmp_path, offset, relative):
    """A diffractometer whose true angles are larger than it says, and the exact curve."""
    nominal, true = (4 * np.pi / 0.154 * np.sin(np.radians(TWO_THETA + each) / 2) for each in (0, offset))
    exact = convolved(FILM, true, relative * nominal, 2000) if relative else abeles(FILM, true)
    noisy = exact * np.random.default_rng(0).normal(1, 0.02, len(exact))
    curve = saved(tmp_path / "r.xy", TWO_THETA, noisy, 0.02 * exact, axis="two_theta")
    curve["resolution"] = {"relative": relative}
    return reflectivity_fit([curve], parameters=dict(RANGES)) | {"beam": {"wavelength": 0.154}}, exact


@pytest.mark.parametrize("relative", [0, 0.003, 0.02])
@pytest.mark.parametrize("offset", [-0.09, 0.013])
def test_an_offset_moves_the_angles_whether_it_is_fixed_or_fitted(tmp_path, backend_name, offset, relative):
    fit, exact = offset_fit(tmp_path, offset, relative)
    fixed = unit_model(fit | {"detector": {"type": "specular", "two_theta_offset": offset}}, backend_name)
    np.testing.assert_allclose(fixed([31, 1.2e-6]), exact, 2e-4)
    fit["fit"]["curves"][0]["two_theta_offset"] = 0
    fit["fit"]["parameters"]["fit.curves.0.two_theta_offset"] = {"min": -0.2, "max": 0.2}
    model = unit_model(fit, backend_name)
    np.testing.assert_allclose(model([31, 1.2e-6, offset]), exact, 2e-4)
    candidates = np.random.default_rng(0).uniform(*np.transpose(model.bounds), (8, 3))
    np.testing.assert_array_equal(model.cost(candidates), [model.cost(each) for each in candidates])


def test_an_offset_is_fitted_back(tmp_path):
    fit, _ = offset_fit(tmp_path, 0.021, 0.01)
    fit["fit"]["parameters"]["detector.two_theta_offset"] = {"min": -0.1, "max": 0.1}
    result = hpcsuite.run(fit, backend="cpu", overrides={THICKNESS: 10})
    assert_recovered(result, [31, 1.2e-6, 0.021], 0.05)
    background = result["/fit/curves/background"][0]
    np.testing.assert_allclose(result["reflectivity"] + background, result["/fit/curves/model"], 1e-4)


def test_contrasts_share_their_layers(tmp_path, backend_name):
    light = [*FILM[:2], (0.5, *FILM[2][1:]), (-0.56, *FILM[3][1:])]
    materials = {"layers.3": material(-0.56), "layers.2": material(2.0)}
    curves = [
        measured(tmp_path / "d2o.txt", FILM, scale=0.9),
        measured(tmp_path / "h2o.txt", light, 1, background=3e-6, materials=materials, scale=1),
    ]
    ranges = RANGES | {"fit.curves.1.materials.layers.2.sld": RANGES[SLD]}
    result = hpcsuite.run(reflectivity_fit(curves, parameters=ranges), backend=backend_name, overrides={THICKNESS: 10})
    assert_recovered(result, [31, 1.2e-6, 0.5e-6], 0.05)
    np.testing.assert_allclose(result["/fit/curves/scale"], [0.9, 1], 0.02)
    np.testing.assert_allclose(result["/fit/curves/background"], [2e-7, 3e-6], 0.15)
    assert result["/fit/curves/offsets"].tolist() == [0, 120, 240]
    assert (result["/fit/curves/residual"] ** 2).sum() == pytest.approx(result["/fit/curves/cost"].sum())
    # The result's own curve is the first's, by the simulation's kernels.
    background = result["/fit/curves/background"][0]
    np.testing.assert_allclose(result["reflectivity"] + background, result["/fit/curves/model"][:120], 1e-4)
    depths, profiles = result["/fit/curves/profile/depth"], result["/fit/curves/profile/sld"]
    np.testing.assert_allclose(np.interp([-50, 17, 90], depths[1], profiles[1]), [2.07e-6, 0.5e-6, -0.56e-6], 0.05)


def test_a_tie_reaches_a_curves_own_layers(tmp_path):
    own = curve_job(FILM)["layers"]
    curves = [saved(tmp_path / "r.txt", Q, Q), saved(tmp_path / "r.txt", Q, Q, layers=own)]
    ties = {"fit.curves.1.layers.2.thickness": {"tie": [THICKNESS], "factor": 2, "offset": -20}}
    model = unit_model(reflectivity_fit(curves, parameters=RANGES | ties))
    first, second = model([25, 2e-6])
    np.testing.assert_allclose(first, abeles([*FILM[:2], (2, 25, 0.4), FILM[3]], Q), 1e-8)
    np.testing.assert_allclose(second, abeles([*FILM[:2], (1.2, 30, 0.4), FILM[3]], Q), 1e-8)
    assert model.cost([6, 2e-6]) == np.inf  # the tied thickness is negative


def test_intervals_hold_the_truth_as_often_as_they_should(tmp_path):
    exact = convolved(FILM, Q, 0.02 * Q, 2000) + 2e-7
    errors = np.hypot(0.03 * exact, 3e-7)  # some points are negative
    for number, noise in enumerate(np.random.default_rng(0).standard_normal((60, len(Q)))):
        curve = saved(tmp_path / f"r_{number}.txt", Q, exact + errors * noise, errors, 0.02 * Q)
    fit = reflectivity_fit(curve | {"file": str(tmp_path / "r_*.txt")}, series=True, method="local")
    result = hpcsuite.run(fit, tmp_path / "series.h5", backend="cpu")
    scores = (result["/fit/parameters/value"] - [31, 1.2e-6]) / result["/fit/parameters/uncertainty"]
    assert 0.8 < scores.std() < 1.2 and abs(scores.mean(axis=0)).max() < 0.45
    assert not result.attributes("/fit")["doubts"]
    rows = exported(tmp_path / "series.h5", "parameters").splitlines()
    assert len(rows) == 61 and rows[11].startswith("10,r_10.txt,")
    assert len(panel_of(result.plot(), "reflectivity").get_legend().get_texts()) == 8
    assert "r_59.txt" in panel_of(result.plot(frame="59"), "reflectivity").get_legend().get_texts()[0].get_text()


def panel_of(figure, title):
    (panel,) = (each for each in figure.axes if title in each.get_title("left"))
    return panel


def exported(path, name):
    with h5py.File(path) as file, io.BytesIO() as stream:
        assert EXPORTS[name].objection(file["gisaxs"]) is None
        EXPORTS[name].write(file["gisaxs"], stream)
        return stream.getvalue().decode()


@pytest.mark.filterwarnings("ignore:.*layers.2.material.sld")
@pytest.mark.parametrize("has_errors", [True, False])
def test_a_missing_layer_is_a_misfit(tmp_path, has_errors):
    truth = [*FILM[:3], (4.5, 6, 0.4), FILM[3]]
    columns = {"q": 0, "value": 1, "dq": 3} | ({"error": 2} if has_errors else {})
    curve = measured(tmp_path / "r.txt", truth, columns=columns)
    with pytest.warns(UserWarning, match="the residuals have a pattern"):
        result = hpcsuite.run(reflectivity_fit(curve, method="local"), backend="cpu")
    assert result.attributes("/fit")["cost"] == ("chi_square" if has_errors else "log")
    right = reflectivity_fit(curve, truth, method="local")
    assert_recovered(hpcsuite.run(right, backend="cpu"), [31, 1.2e-6], 0.05)


def test_a_spike_and_a_dropout_are_left_out(tmp_path):
    curve = measured(tmp_path / "r.txt", FILM, region={"max": "0.2 1/A"}, exclude=[{"min": 0.3, "max": 0.32}])
    table = np.loadtxt(curve["file"])
    table[70, 1] *= 30
    table[20, 1:3] *= 1e-3
    table[5, 1] = np.nan
    np.savetxt(curve["file"], table[::-1])
    result = hpcsuite.run(reflectivity_fit(curve), tmp_path / "fit.h5", backend="cpu", overrides={THICKNESS: 10})
    assert_recovered(result, [31, 1.2e-6], 0.05)
    counts = [result[f"/fit/curves/left_out/{why}"][0] for why in ("outlier", "invalid", "excluded")]
    assert counts == [2, 1, ((Q > 2) | ((Q >= 0.3) & (Q <= 0.32))).sum()]
    rows = np.genfromtxt(io.StringIO(exported(tmp_path / "fit.h5", "tsv")), names=True, delimiter="\t")
    np.testing.assert_allclose(rows["q_per_nm"][np.isnan(rows["residual"])], Q[[20, 70]])
    np.testing.assert_array_equal(rows["model"], result["/fit/curves/model"])
    panel = panel_of(result.plot(units="1/A", xlim="0.01:0.1", width="86mm"), "reflectivity")
    points, outliers, _ = panel.lines
    np.testing.assert_allclose(outliers.get_xdata(), Q[[20, 70]] / 10)
    assert len(points.get_xdata()) == len(rows) - 2 and panel.get_xlim() == (0.01, 0.1)


def test_the_posterior_of_a_curve_has_the_fits_uncertainties(tmp_path):
    result = hpcsuite.run(reflectivity_fit(measured(tmp_path / "r.txt", FILM), posterior=True), backend="cpu")
    samples = result["/fit/posterior/samples/values"]
    np.testing.assert_allclose(samples.std(axis=0), result["/fit/parameters/uncertainty"], 0.2)


def solution(shape, **keys):
    particle = {"shape": shape, "material": material(10), **keys}
    plain = {"workload": "gisaxs", "geometry": "transmission", "beam": {"wavelength": 0.6}, "layers": [jobs.VACUUM]}
    return plain | {"structures": [{"density": 1e-3, "particles": [particle]}]}


def spheres(q, radius):
    x = q * radius
    return 1e-3 * (1e-3 * 4 * np.pi * radius**3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2


def test_saxs_of_spheres_is_on_an_absolute_scale_and_fits_back(tmp_path, backend_name):
    offsets = np.linspace(-6, 6, 201)
    weights = np.exp(-(offsets**2) / 2)
    exact = spheres(Q[:, None] + 0.01 * offsets, 6.0) @ weights / weights.sum()
    noisy = exact * (1 + 0.02 * np.random.default_rng(0).standard_normal(len(Q)))
    curve = saved(tmp_path / "s.dat", Q, 50 * noisy, exact, 0.01 + 0 * Q)
    fit = {"curves": curve, "parameters": {RADIUS: {"min": 2, "max": 12}}, "method": ONCE}
    description = solution({"type": "sphere", "radius": 3}) | {"fit": fit}
    np.testing.assert_allclose(unit_model(description, backend_name)([6]), exact, 2e-3)
    result = hpcsuite.run(description, backend=backend_name)
    assert_recovered(result, [6], 1e-3)
    assert result["/fit/curves/scale"] == pytest.approx([50], 0.01)
    assert panel_of(result.plot(), "SAXS").get_xscale() == "log"


def test_saxs_over_four_decades_resolves_large_particles(tmp_path):
    q = np.geomspace(1e-3, 5, 200)
    fit = {"curves": saved(tmp_path / "s.dat", q, q), "parameters": {RADIUS: {"min": 100, "max": 2000}}}
    found = unit_model(solution({"type": "sphere", "radius": 500}) | {"fit": fit})([1000])
    envelope = 1e-3 * (1e-3 * 4 * np.pi * 1000 / q**2) ** 2
    assert (abs(found - spheres(q, 1000)) < 1e-3 * envelope).all()


def test_saxs_takes_the_orientations_that_the_job_states(tmp_path):
    q = Q[Q < 1.2]
    fit = {"curves": saved(tmp_path / "s.dat", q, q), "parameters": {RADIUS: {"min": 1, "max": 5}}}

    def rods(cosines):
        across = q[:, None] * 3 * np.sqrt(1 - cosines**2)
        return 1e-3 * (1e-3 * np.pi * 9 * 10 * 2 * j1(across) / across * np.sinc(q[:, None] * 5 * cosines / np.pi)) ** 2

    steps = (np.arange(400) + 0.5) / 400
    cylinder = {"type": "cylinder", "radius": 2, "height": 10}
    tumbling = solution(cylinder, random_orientations=True) | {"fit": fit}
    np.testing.assert_allclose(unit_model(tumbling)([3]), rods(steps).mean(axis=1), 5e-3)
    # Rods that lie across the beam are averaged over the detector's azimuth alone.
    lying = solution(cylinder, rotations=[{"axis": "x", "angle": 90}]) | {"fit": fit}
    cosines = np.cos(steps * np.pi) * np.sqrt(1 - (q[:, None] * 0.6 / (4 * np.pi)) ** 2)
    np.testing.assert_allclose(unit_model(lying)([3]), rods(cosines).mean(axis=1), 5e-3)


@pytest.mark.parametrize("incline", [0, 40])
def test_saxs_resolves_the_longest_aligned_rods_of_the_range(tmp_path, incline):
    q = np.linspace(0.1, 1.2, 23)
    length = "structures.0.particles.0.shape.height"
    fit = {"curves": saved(tmp_path / "s.dat", q, q), "parameters": {length: {"min": 5, "max": 300}}}
    rods = solution({"type": "cylinder", "radius": 2, "height": 10}, rotations=[{"axis": "y", "angle": 90 - incline}])
    # The Ewald sphere's curvature makes the two halves of a ring differ for rods that lean into the beam.
    sines, turns = q[:, None] * 0.6 / (4 * np.pi), np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    cosines = np.cos(np.radians(incline)) * np.sqrt(1 - sines**2) * np.cos(turns) + np.sin(np.radians(incline)) * sines
    across = q[:, None] * 2 * np.sqrt(1 - cosines**2)
    amplitudes = 1e-3 * np.pi * 4 * 300 * 2 * j1(across) / across * np.sinc(q[:, None] * 150 * cosines / np.pi)
    np.testing.assert_allclose(unit_model(rods | {"fit": fit})([300]), 1e-3 * (amplitudes**2).mean(axis=1), 5e-3)


def test_saxs_of_an_inclined_film_is_averaged_although_its_order_is_radial(tmp_path):
    q = Q[Q < 1.2]
    film = solution({"type": "sphere", "radius": 3}) | {"beam": {"wavelength": 0.1, "alpha_i": 40}}
    film["structures"][0]["order"] = {"type": "radial_paracrystal", "distance": 10, "omega": 2}
    parameters = {RADIUS: {"min": 1, "max": 4}}
    chosen, many, one = (
        unit_model(film | {"fit": {"curves": saved(tmp_path / "s.dat", q, q, **keys), "parameters": parameters}})([3])
        for keys in ({}, {"azimuths": 101}, {"azimuths": 1})
    )
    np.testing.assert_allclose(chosen, many, 1e-3)
    assert abs(one / many - 1).max() > 0.3


def test_saxs_refuses_ranges_that_need_too_many_azimuths(tmp_path):
    parameters = {"structures.0.particles.0.shape.length": {"min": 5, "max": 1e5}}
    boxes = solution({"type": "box", "length": 10, "width": 2, "height": 2})
    with pytest.raises(InputError, match=r"curves.*azimuths is missing.*narrow the ranges"):
        unit_model(boxes | {"fit": {"curves": saved(tmp_path / "s.dat", Q, Q), "parameters": parameters}})


def islands(radius=5.0, **keys):
    particle = jobs.gold({"type": "cylinder", "radius": radius, "height": 8})
    return jobs.with_defaults(jobs.job(particle, beam={"intensity": 1e9}, **keys))


@pytest.fixture(scope="module")
def pixels():
    """A fine image, as counts and solid angles by each pixel's q."""
    rows, columns = 500, 400
    image = hpcsuite.run(islands(detector=jobs.angular(rows, columns, (0, 1.5), (0, 1.4))), backend="cpu")
    solid_angles = np.radians(1.5 / rows) * np.radians(1.4 / columns) * np.cos(np.radians(image["alpha_f"]))
    q = {name: image[name] for name in ("qy", "qz")} | {"qr": np.hypot(image["qx"], image["qy"])}
    return q, image["intensity"], np.broadcast_to(solid_angles[:, None], (rows, columns))


ROW_EDGES = 2 * np.pi / jobs.WAVELENGTH * (np.sin(np.radians(np.linspace(0, 1.5, 501))) + np.sin(np.radians(0.3)))


def cut_of(pixels, along, at, width, edges):
    q, counts, solid_angles = pixels
    is_within = abs(q["qy" if along == "qz" else "qz"] - at) < width / 2
    sums = [np.histogram(q[along][is_within], edges, weights=each[is_within])[0] for each in (counts, solid_angles)]
    return (edges[1:] + edges[:-1]) / 2, sums[0] / sums[1]


@pytest.mark.parametrize(
    ("along", "at", "edges"),
    [
        ("qy", 0.65, np.linspace(0.03, 0.6, 13)),
        ("qr", 0.9, np.geomspace(0.3, 0.6, 30)),
        ("qz", 0.3, ROW_EDGES[150:301:25]),
    ],
)
def test_a_cut_equals_the_mean_of_an_images_band(tmp_path, backend_name, pixels, along, at, edges):
    q, expected = cut_of(pixels, along, at, 0.2, edges)
    curve = saved(tmp_path / "cut.txt", q, expected, cut={"along": along, "at": at, "width": 0.2})
    description = islands(3.0) | {"fit": {"curves": curve, "parameters": {RADIUS: {"min": 2, "max": 9}}}}
    np.testing.assert_allclose(unit_model(description, backend_name)([5]), expected, 0.03)


def test_the_cuts_of_reduced_frames_are_fitted_as_they_are(tmp_path):
    detector = {"type": "flat", "distance": 1000, "pixel_size": 0.25, "rows": 80, "columns": 120}
    detector["beam_position"] = {"left": 20.3, "bottom": -8}
    sample = islands(detector=detector)
    means = [hpcsuite.run(sample, backend="cpu", overrides={RADIUS: radius})["intensity"] for radius in (4, 5, 6)]
    frames = np.random.default_rng(0).poisson(np.array([0 * means[0], *means]) * 30).astype(np.int32)
    cuts = [{"qz": 0.65, "width": 0.1}, {"qy": 0.3, "width": 0.1, "bins": 20}, {"along": "chi", "q": 0.8}]
    reduction = {"workload": "reduce", "frames": frames, "array_origin": "bottom", "detector": detector, "cuts": cuts}
    reduction["beam"] = {"wavelength": jobs.WAVELENGTH, "alpha_i": 0.3}
    hpcsuite.run(reduction, path := tmp_path / "frames.h5", backend="cpu")

    def fit(curves, **keys):
        description = {key: value for key, value in sample.items() if key not in ("beam", "detector")}
        return description | {"fit": {"curves": curves, "parameters": {RADIUS: {"min": 2, "max": 9}}, **keys}}

    with pytest.warns(UserWarning, match="1 of 4 frames are passed over"):
        series = hpcsuite.run(fit({"file": str(path), "data_set": "cut_0"}, series=True, method=ONCE), backend="cpu")
    np.testing.assert_allclose(series["/fit/parameters/value"][:, 0], [np.nan, 4, 5, 6], 3e-3)
    assert len(panel_of(series.plot(), "cuts").get_legend().get_texts()) == 4

    both = fit([{"file": str(path), "data_set": f"cut_{number}", "frame": 2} for number in (0, 1)])
    succeed("export", "frames.h5", "-o", "cuts.zip", cwd=tmp_path)
    shutil.unpack_archive(tmp_path / "cuts.zip", tmp_path)
    as_text = fit(str(tmp_path / "cut_[01]_frame_2.txt"))
    models = [hpcsuite.fit_model(each, backend="cpu") for each in (both, as_text)]
    assert models[0].cost([5]) == pytest.approx(models[1].cost([5]), 1e-2)
    assert np.median(abs(models[0].residuals([5]))) < 1
    with pytest.raises(InputError, match="is a cut along chi"):
        hpcsuite.fit_model(fit(str(path)), backend="cpu")
    with pytest.raises(InputError, match=r"has 0\.3 degrees and the job 0\.2"):
        hpcsuite.fit_model(both, backend="cpu", overrides={"beam.alpha_i": 0.2})


def masked_reduction(tmp_path, **keys):
    """A gap runs along one band, and a beam stop covers a part of the other. The second frame loses more pixels."""
    detector = {"type": "flat", "distance": 1000, "pixel_size": 0.25, "rows": 80, "columns": 120}
    detector["beam_position"] = {"left": 20.3, "bottom": -8}
    sample = islands(detector=detector)
    sample["beam"] |= keys.get("beam", {})
    image = hpcsuite.run(sample, backend="cpu")["intensity"]
    frames = np.array([image, image])
    frames[1, 28:33, 50:80] = frames[1, 40:55, 36:40] = -1
    mask = np.zeros(image.shape, bool)
    mask[20:26] = mask[:45, 44:52] = True
    cuts = [{"qz": 0.75, "width": 0.2}, {"qy": 0.3, "width": 0.2}, {"qy": 0.3, "width": 0.2, "bins": 12}]
    reduction = {"workload": "reduce", "frames": frames, "array_origin": "bottom", "detector": detector, "cuts": cuts}
    reduction |= {"beam": {"wavelength": jobs.WAVELENGTH, "alpha_i": 0.3} | keys.get("beam", {}), "mask": mask}
    return sample, hpcsuite.run(reduction | {"gain": 1, "map": False}, tmp_path / "cuts.h5", backend="cpu")


def cut_model(sample, backend="cpu", **curve):
    """In counts for a pixel of the masked reduction."""
    fit = {"curves": curve, "parameters": {RADIUS: {"min": 2, "max": 9}}, "keep_outliers": True}
    return unit_model(sample | {"fit": fit}, backend)([5]) * (0.25 / 1000) ** 2


@pytest.mark.parametrize(("number", "tolerance"), [(0, 0.01), (1, 0.01), (2, 0.04)])
def test_a_cuts_model_is_averaged_over_the_pixels_that_were_measured(tmp_path, backend_name, number, tolerance):
    sample, reduced = masked_reduction(tmp_path)
    name = f"cut_{number}"
    for frame in (0, 1):
        measured = reduced[f"{name}/intensity"][frame]
        measured = measured[np.isfinite(measured)]
        curve = {"file": str(tmp_path / "cuts.h5"), "data_set": name, "frame": frame}
        model = cut_model(sample, backend_name, **curve)
        np.testing.assert_allclose(model, measured, tolerance, 1e-4 * measured.max())
    whole_band = {key: reduced.attributes(name)[key] for key in ("along", "at", "width")}
    assert not np.allclose(cut_model(sample, **curve, cut=whole_band), measured, 0.1, 1e-3 * measured.max())


def test_a_cut_as_text_keeps_its_coverage_when_rows_are_deleted(tmp_path):
    sample, _ = masked_reduction(tmp_path)
    succeed("export", "cuts.h5", "-o", "cuts.zip", cwd=tmp_path)
    shutil.unpack_archive(tmp_path / "cuts.zip", tmp_path)
    path = tmp_path / "cut_0_frame_1.txt"
    lines = path.read_text().splitlines(keepends=True)
    header, rows = ([line for line in lines if line.startswith("#") == wanted] for wanted in (True, False))
    path.write_text("".join(header + rows[:9:-1]))
    expected = cut_model(sample, file=str(tmp_path / "cuts.h5"), data_set="cut_0", frame=1)
    np.testing.assert_allclose(cut_model(sample, file=str(path)), expected[10:], 1e-3)
    path.write_text("".join([*header, *rows, "3 1 1"]))
    with pytest.raises(InputError, match="has other points than its line of coverage"):
        cut_model(sample, file=str(path))
    path.write_text("".join([line[:80].rstrip() + "\n" for line in lines]))
    with pytest.raises(InputError, match="coverage is damaged"):
        cut_model(sample, file=str(path))


def test_a_polarization_that_the_reduction_took_out_is_not_applied_again(tmp_path):
    curve = {"file": str(tmp_path / "cuts.h5"), "data_set": "cut_2", "frame": 0}
    plain = cut_model(masked_reduction(tmp_path)[0], **curve)
    sample, _ = masked_reduction(tmp_path, beam={"polarization": "vertical"})
    np.testing.assert_allclose(cut_model(sample, **curve), plain, 2e-5, 1e-3)


def test_a_tilt_that_the_reduction_took_out_is_not_applied_again(tmp_path):
    detector = {"type": "flat", "distance": 1000, "pixel_size": 0.25, "rows": 80, "columns": 120}
    detector["beam_position"] = {"left": 20.3, "bottom": -8}
    sample = islands(detector=detector) | {"sample": {"tilt": 4}}
    frame = np.random.default_rng(0).poisson(hpcsuite.run(sample, backend="cpu")["intensity"] * 30).astype(np.int32)
    reduction = {"workload": "reduce", "frames": frame, "array_origin": "bottom", "detector": detector}
    reduction |= {"beam": {"wavelength": jobs.WAVELENGTH, "alpha_i": 0.3}, "cuts": [{"qz": 0.65, "width": 0.1}]}
    hpcsuite.run(reduction, tmp_path / "as_it_is.h5", backend="cpu")
    hpcsuite.run(reduction | {"sample": {"tilt": 4}}, tmp_path / "level.h5", backend="cpu")
    succeed("export", "level.h5", "-o", "level.txt", cwd=tmp_path)
    for name in ("as_it_is.h5", "level.h5", "level.txt"):
        fit = {"curves": str(tmp_path / name), "parameters": {RADIUS: {"min": 2, "max": 9}}, "method": "local"}
        found = hpcsuite.run(sample | {"fit": fit}, backend="cpu")
        assert found["/fit/parameters/value"] == pytest.approx([5], 3e-3)


def test_an_image_a_cut_and_a_reflectivity_are_fitted_together(tmp_path, pixels):
    random = np.random.default_rng(0)
    np.save(tmp_path / "image.npy", random.poisson(hpcsuite.run(islands(), backend="cpu")["intensity"] / 10 + 1))
    q, exact = cut_of(pixels, "qy", 0.65, 0.2, np.linspace(0.03, 1.2, 25))
    cut = saved(tmp_path / "cut.txt", q, 7 * exact * random.normal(1, 0.05, 24), 7 * 0.05 * exact)
    specular = islands(detector={"type": "specular", "qz": Q.tolist()}) | {"beam": {"wavelength": jobs.WAVELENGTH}}
    exact = hpcsuite.run(specular, backend="cpu")["reflectivity"]
    curves = [
        cut | {"cut": {"along": "qy", "at": 0.65, "width": 0.2}},
        saved(tmp_path / "r.txt", Q, exact * random.normal(1, 0.05, len(Q)), 0.05 * exact, type="reflectivity"),
    ]
    fit = {"data": str(tmp_path / "image.npy"), "curves": curves, "parameters": {RADIUS: {"min": 2, "max": 9}}}
    result = hpcsuite.run(islands(4.6) | {"fit": fit | {"method": "local"}}, backend="cpu")
    assert_recovered(result, [5], 0.01)
    np.testing.assert_allclose([*result["/fit/images/scale"], *result["/fit/curves/scale"]], [0.1, 7, 1e-9], 0.05)
    assert result["/fit/data"].shape == (12, 14) and list(result["/fit/curves/type"]) == ["cut", "reflectivity"]
    figure = result.plot()
    assert panel_of(figure, "$q_z$ = 0.65 ").lines and panel_of(figure, "reflectivity").lines
    figure.savefig(tmp_path / "all.png", dpi=100)


@pytest.mark.parametrize(
    ("curve", "fit", "message"),
    [
        ({"materials": {"layers.7": "Si"}}, {}, r"materials\.layers\.7 must name what has a material"),
        ({"materials": {"layers.3": "D2O"}}, {}, r"materials\.layers\.3 depends on the wavelength"),
        ({"type": "cut"}, {}, r"cut is missing"),
        ({"type": "saxs"}, {}, r"beam needs one wavelength"),
        ({"region": {"min": 5}}, {}, r"has 120 valid points, from 0\.08 to 2\.2 1/nm, of which 0"),
        ({"scale": 1.0}, {"parameters": {"fit.curves.0.scale": {"min": 0.5, "max": 2}}}, "it is solved for"),
        ({"two_theta_offset": 0.01}, {}, r"curves.*two_theta_offset needs beam\.wavelength"),
        ({}, {"parameters": {"detector.two_theta_offset": {"min": -1, "max": 1}}}, r"needs beam\.wavelength"),
        ({}, {"parameters": {"layers.0.roughness": {"min": 0, "max": 1}}}, "belongs to the layer below"),
        (
            {"layers": [jobs.VACUUM, {"material": material(2)}]},
            {"parameters": {"fit.curves.0.layers.0.roughness": {"min": 0, "max": 1}}},
            "belongs to the layer below",
        ),
        ({}, {"region": {"qz": [0, 1]}}, "give each curve its own region"),
    ],
)
def test_a_wrong_job_is_told_why(tmp_path, curve, fit, message):
    with pytest.raises(InputError, match=message):
        hpcsuite.fit_model(reflectivity_fit(saved(tmp_path / "r.txt", Q, Q, **curve), **fit), backend="cpu")


@pytest.mark.slow
def test_ranks_and_a_small_budget_give_the_same(tmp_path, backend_name):
    (tmp_path / "job.yaml").write_text(to_yaml(fit := reflectivity_fit(measured(tmp_path / "r.txt", FILM))))
    succeed("run", "job.yaml", "--backend", backend_name, "--memory", "24M", ranks=3, cwd=tmp_path)
    ours, alone = hpcsuite.load(tmp_path / "job.h5"), hpcsuite.run(fit, backend=backend_name)
    for name in ("parameters/value", "covariance", "curves/residual"):
        np.testing.assert_array_equal(ours[f"/fit/{name}"], alone[f"/fit/{name}"])


@pytest.mark.slow
def test_a_measured_polymer_film_has_the_minimum_that_refnx_finds():
    file = outside_file(DATA / "reflectivity" / "c_PLP0011859_q.txt")
    ranges = {"layers.1.thickness": (1.5, 5), THICKNESS: (20, 30), SLD: ("1e-7 /A^2", "3e-6 /A^2")}
    ranges |= {f"layers.{layer}.roughness": (0.1, 1.5) for layer in (1, 2, 3)}
    parameters = {key: {"min": low, "max": high} for key, (low, high) in ranges.items()}
    fit = reflectivity_fit({"file": str(file), "q_unit": "1/A", "dq": "fwhm"}, parameters=parameters)
    with pytest.warns(UserWarning, match="pattern"):
        result = hpcsuite.run(fit, backend="cpu", overrides={THICKNESS: 21})
    by_refnx = [3.9041, 25.8876, 2.418e-6, 0.5648, 0.8371, 0.3727]  # from scripts/benchmark curves refnx
    np.testing.assert_allclose(result["/fit/parameters/value"], by_refnx, 0.01)
