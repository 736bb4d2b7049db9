"""Diffuse scattering to all orders, and the limits on roughness."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.dwba.height_spectra import last_order, order_rule
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Diffuse
from tests.workloads.scattering.gisaxs import jobs
from tests.workloads.scattering.gisaxs.rough_oracle import in_born_limit, in_graded_profile, k_correlation
from tests.workloads.scattering.gisaxs.rough_stacks import GOLD, POLYMER, SILICON, VACUUM, Experiment, Layer

FAINT, LESS_FAINT = (1e-17, 0), (3e-17, 0)
AROUND_CRITICAL = (0.02, 0.1, 0.17, 0.2, 0.3, 0.44, 0.7, 2)


def heights(hurst, length=25, depth=None):
    return Diffuse(hurst=hurst, lateral_correlation=length, vertical_correlation=depth)


def assert_close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, tolerance, 1e-9 * tolerance * expected.max())


@pytest.mark.parametrize("sigma", [0.3, 3, 12])
@pytest.mark.parametrize("hurst", [0.01, 0.1, 0.5, 0.8, 1])
def test_a_faint_surface_gives_sinhas_integral(backend, hurst, sigma):
    experiment = Experiment([Layer(FAINT, 0, sigma, heights(hurst))], 0.1, np.linspace(0.05, 4, 9), (0, 0.05, 0.3, 1.2))
    assert_close(experiment.computed(backend), in_born_limit(experiment), 2e-4)


@pytest.mark.parametrize("phase", [5, 30, 200])
def test_exponential_correlations_give_a_poisson_sum_of_lorentzians(backend, phase):
    experiment = Experiment([Layer(FAINT, 0, phase / 3, heights(0.5, 3 * phase**2))], 1, (1, 2.4), (0, 0.1, 1, 9))
    surface, (qx, qy, qz) = experiment.layers[1], experiment.q
    orders, g = np.arange(1.0, 2 * phase**2 + 50)[:, None], (surface.sigma * qz) ** 2
    poisson = np.exp(np.cumsum(np.log(g / orders), axis=0) - g)
    lengths = surface.diffuse.lateral_correlation / orders
    spectra = 2 * np.pi * lengths**2 / (1 + (qx**2 + qy**2) * lengths**2) ** 1.5
    expected = abs(experiment.slds[1] / qz) ** 2 * (poisson * spectra).sum(0)
    np.testing.assert_allclose(experiment.computed(backend), expected, 2e-4)


def test_the_rule_sums_the_even_and_the_odd_orders():
    for phase in np.geomspace(0.1, 300, 40):
        orders, weights = order_rule(last_order(phase))
        poisson = np.exp(np.cumsum(np.log(phase**2 / np.arange(1, orders.max() + 1))) - phase**2)
        for parity in (0, 1):
            found = (weights * poisson[orders - 1])[orders % 2 == parity].sum()
            assert found == pytest.approx(poisson[1 - parity :: 2].sum(), rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_faint_multilayers_give_the_sum_over_pairs(backend, seed):
    random = np.random.default_rng(seed)
    spectra = [(random.uniform(0.1, 1), random.uniform(10, 40)) for _ in range(1 + seed % 3)]
    layers = []
    for n in range(4):
        diffuse = heights(*spectra[n % len(spectra)], random.choice([None, 10, 100, 1e4], p=[0.1, 0.3, 0.3, 0.3]))
        layers.append(Layer((FAINT, LESS_FAINT)[n % 2], random.uniform(0, 6) * (n < 3), random.uniform(1, 3), diffuse))
    experiment = Experiment(layers, 0.3, np.linspace(0.05, 3.5, 9), (0, 0.05, 0.2))
    assert_close(experiment.computed(backend), in_born_limit(experiment), 2e-4)


def test_random_surfaces_scatter_so(backend):
    """Explicit Gaussian surfaces on a periodic grid, whose spectrum is that of the sampled correlation."""
    size, step, sigma, diffuse = 256, 0.5, 1.0, heights(1, 8)
    experiment = Experiment([Layer(FAINT, 0, sigma, diffuse)], 1, (1,), (0.15, 0.3, 0.6))
    qz = experiment.q[2, 0]
    offsets = np.fft.fftfreq(size, 1 / size) * step
    spectrum = np.fft.fft2(k_correlation(np.hypot(offsets, offsets[:, None]) + 1e-9, 1, 8)).real.clip(0)
    noise = np.random.default_rng(0).normal(size=(60, size, size))
    surfaces = sigma * np.fft.irfft2(np.fft.rfft2(noise) * np.sqrt(spectrum[:, : size // 2 + 1]))
    intensity = (abs(np.fft.fft2(np.exp(1j * qz * surfaces))) ** 2).mean(0) * (step / size / qz) ** 2
    frequencies = 2 * np.pi * np.fft.fftfreq(size, step)
    across = np.hypot(frequencies, frequencies[:, None])
    rings = [abs(across - q) < 0.03 for q in np.hypot(*experiment.q[:2])]
    expected = abs(experiment.slds[1]) ** 2 * np.array([intensity[ring].mean() for ring in rings])
    np.testing.assert_allclose(experiment.computed(backend), expected, 0.07)


@pytest.mark.parametrize("alpha_i", [0.1, 0.2, 1])
@pytest.mark.parametrize(
    ("layers", "tolerance"),
    [
        ([Layer(SILICON, 0, 1, heights(0.5))], 0.006),
        ([Layer(SILICON, 0, 2, heights(1))], 0.05),
        ([Layer(GOLD, 0, 0.4, heights(0.3))], 0.01),
        ([Layer(POLYMER, 12, 1, heights(0.7, 30, 50)), Layer(SILICON, 0, 0.6, heights(0.4, 15))], 0.01),
        ([Layer(POLYMER, 0.3, 1, heights(0.7, 30, 50)), Layer(SILICON, 0, 1, heights(0.7, 30))], 0.015),
        ([Layer((1e-6, 1e-8), 0.2), Layer((2e-6, 2e-8), 0.2), Layer(SILICON, 0, 1, heights(0.7))], 0.015),
    ],
    ids=["silicon", "rougher silicon", "gold", "film", "thin film", "thin sublayers"],
)
def test_agrees_with_the_exact_waves_of_the_mean_profile(backend, layers, tolerance, alpha_i):
    experiment = Experiment(layers, alpha_i, AROUND_CRITICAL, (0.02, 0.2))
    assert_close(experiment.computed(backend), in_graded_profile(experiment, 90, 0.05), tolerance)


@pytest.mark.parametrize("sigma", [1e-6, 0.03])
def test_slight_roughness_gives_the_first_order(backend, sigma):
    def computed(first_order):
        a, b = (replace(each, first_order=first_order) for each in (heights(0.3, 20, 40), heights(1, 150, 9)))
        layers = [
            Layer(GOLD, 3, sigma, a),
            Layer(POLYMER, 5, sigma / 2, b),
            Layer(GOLD, 4),
            Layer(SILICON, 0, sigma, a),
        ]
        return Experiment(layers).computed(backend)

    np.testing.assert_allclose(computed(False), computed(True), 5e-5 + 10 * sigma**2)


def test_smooth_sublayers_change_nothing(backend):
    top, bottom = Layer(POLYMER, 20, 2, heights(0.6, 25, 60)), Layer(SILICON, 0, 3, heights(0.6))
    divided = [Layer(VACUUM, 0.01), replace(top, thickness=0.1), Layer(POLYMER, 19.7), Layer(POLYMER, 0.2), bottom]
    np.testing.assert_allclose(Experiment(divided).computed(backend), Experiment([top, bottom]).computed(backend), 1e-9)


def test_thousands_of_copies_scatter_as_a_grating(backend):
    repeats, diffuse, faint = 1000, heights(0.4, 20, 1e300), (1e-19, 0)
    pair = [Layer(faint, 3, 2, diffuse), Layer(VACUUM, 5, 2, diffuse)]
    alpha_f = (0.3, 0.588, 1.7)
    experiment = Experiment([*pair * repeats, Layer(VACUUM)], alpha_f=alpha_f)
    qz = experiment.q[2]
    one = in_born_limit(Experiment([Layer(faint, 0, 2, diffuse)], alpha_f=alpha_f))
    expected = one * (2 * np.sin(1.5 * qz) * np.sin(4 * repeats * qz) / np.sin(4 * qz)) ** 2
    np.testing.assert_allclose(experiment.computed(backend), expected, rtol=1e-4)


@pytest.mark.parametrize("length", [1e-9, 25, 1e9])
@pytest.mark.parametrize("hurst", [1e-9, 1])
def test_extreme_spectra_give_finite_values_and_none_below_the_horizon(backend, hurst, length):
    layers = [Layer(GOLD, 3, 0.1, heights(hurst, length, 1e9)), Layer(SILICON, 0, 0.2, heights(0.5, 1e3))]
    computed = Experiment(layers, alpha_f=(-2, -0.01, 1e-9, 0.3, 20, 90)).computed(backend)
    assert not computed[:6].any()
    assert np.isfinite(computed).all() and (computed[6:] > 0).all()


def test_a_clear_medium_is_smooth_where_the_mean_wave_stands_still(backend):
    clear = (5e-6, 0)
    angle = np.degrees(np.arcsin(np.sqrt(clear[0] * (1 - clear[0] / 2))))
    angles = angle * (1 + np.array([-1e-6, 0, 1e-6]))
    computed = Experiment([Layer(clear, 0, 1, heights(0.5))], angle, angles, (0.1,)).computed(backend)
    np.testing.assert_allclose(computed, computed[0], 1e-4)


def surface(material, sigma, **diffuse):
    keys = {"diffuse": {"hurst": 1, "lateral_correlation": 25, **diffuse}} if diffuse else {}
    return {"material": material, "roughness": sigma, **keys}


@pytest.mark.parametrize("precision", ["single", "double"])
def test_a_job_has_all_orders_unless_it_asks_for_the_first(backend_name, precision):
    def image(first_order):
        layers = [jobs.VACUUM, surface({"delta": 1e-9, "beta": 0}, 1.5, first_order=first_order)]
        detector = jobs.angular(4, 3, (0, 2), (0, 0.3))
        return jobs.image(jobs.job(layers=layers, detector=detector, precision=precision), backend_name).ravel()

    angles = 0.3, (0.25, 0.75, 1.25, 1.75), (0.05, 0.15, 0.25)
    experiment = Experiment([layer := Layer(FAINT, 0, 1.5, heights(1))], *angles)
    first = abs(experiment.slds[1]) ** 2 * np.exp(-((1.5 * experiment.q[2]) ** 2)) * experiment.spectrum(layer)
    np.testing.assert_allclose(image(False) / image(True), in_born_limit(experiment) / first, 2e-3)


def many_spectra(count):
    keys = {"hurst": 0.5, "vertical_correlation": 99}
    pairs = [(jobs.POLYMER, jobs.SILICON)[n % 2] for n in range(count)]
    return [surface(each, 1, lateral_correlation=10 + n, **keys) | {"thickness": 5} for n, each in enumerate(pairs)]


@pytest.mark.parametrize(
    ("layers", "phrase"),
    [
        ([surface(jobs.GOLD, 6)], r"layers\[1\].roughness is 6 nm, but .* Nevot-Croce factors hold only up to 5.1 nm"),
        ([surface(jobs.SILICON, 13, hurst=1)], r"layers\[1\].roughness is 13 nm, but .* hold only up to 12.6 nm"),
        ([surface({"delta": 1e-12, "beta": 0}, 900, hurst=1)], "roughness times q_z reaches more than 1,000"),
        ([*many_spectra(33), {"material": jobs.GOLD}], "more than 32 different pairs of hurst and lateral_correlation"),
        ([*many_spectra(1), surface(jobs.GOLD, 1, first_order=True)], r"layers\[1\].diffuse.first_order must be true"),
    ],
)
def test_refusals(layers, phrase):
    with pytest.raises(InputError, match=phrase):
        jobs.image(jobs.job(layers=[jobs.VACUUM, *layers]))


def test_a_warning_depends_on_the_contrast_and_not_on_the_thickness():
    def run(material):
        layers = [jobs.VACUUM, surface(material, 2, hurst=1) | {"thickness": 0.5}, surface(jobs.SILICON, 2)]
        return jobs.image(jobs.job(jobs.gold(jobs.CYLINDER), layers=layers))

    with warnings.catch_warnings(action="error"):
        run(jobs.POLYMER)
    with pytest.warns(UserWarning, match=r"layers\[[12]\].roughness is 2 nm, but .* near the critical angle"):
        run(jobs.GOLD)
