"""Whole jobs with diffuse interfaces at real contrast, against the DWBA about the mean profile by brute force."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from hpcsuite.workloads.scattering.gisaxs.sample.layers import Diffuse
from tests.workloads.scattering.gisaxs import jobs
from tests.workloads.scattering.gisaxs.rough_oracle import in_born_limit, in_graded_profile
from tests.workloads.scattering.gisaxs.rough_stacks import GOLD, POLYMER, SILICON, VACUUM, Experiment, Layer

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*they cross")

PHI = 0, 0.4
NICKEL, CARBON = (1.7e-5, 1.4e-6), (4.6e-6, 4.7e-9)


def heights(hurst, length=25, depth=None):
    return Diffuse(hurst=hurst, lateral_correlation=length, vertical_correlation=depth)


def job_of(layers, alpha_i, detector, **keys):
    listed = [jobs.VACUUM]
    for layer in layers:
        material = dict(zip(("delta", "beta"), layer.material, strict=True))
        listed.append({"material": material, "roughness": layer.sigma, "thickness": layer.thickness or None})
        listed[-1] |= {"diffuse": asdict(layer.diffuse)} if layer.diffuse else {}
    return jobs.job(layers=listed, detector=detector, beam={"alpha_i": alpha_i}, **keys)


def cross_sections(layers, alpha_i, alpha, backend_name, rows=25, **options):
    """Those of a job at its pixels' centres, and the Experiment with the same rays."""
    counts = jobs.image(job_of(layers, alpha_i, jobs.angular(rows, 2, alpha, PHI)), backend_name, **options)
    edges = np.linspace(*alpha, rows + 1)
    solid_angles = np.diff(np.sin(np.radians(edges)))[:, None] * np.radians(0.2)
    experiment = Experiment(layers, alpha_i, (edges[1:] + edges[:-1]) / 2, (0.1, 0.3))
    return (counts / solid_angles * np.sin(np.radians(alpha_i))).ravel(), experiment


STACKS = {
    "silicon": [Layer(SILICON, 0, 2, heights(0.5))],
    "roughest silicon": [Layer(SILICON, 0, 12, heights(1))],
    "gold": [Layer(GOLD, 0, 1.3, heights(0.3))],
    "roughest gold": [Layer(GOLD, 0, 5, heights(0.7))],
    "film": [Layer(POLYMER, 30, 5, heights(0.7, 30, 50)), Layer(SILICON, 0, 0.6, heights(0.4, 15))],
    "under a rough cover": [Layer(GOLD, 4, 3), Layer(SILICON, 0, 0.2, heights(0.6))],
    "thin sublayers": [Layer((1e-6, 1e-8), 0.2), Layer((2e-6, 2e-8), 0.2), Layer(GOLD, 0, 2, heights(0.7))],
    "multilayer": [
        *[Layer(NICKEL, 3, 1.2, heights(0.7, 25, 40)), Layer(CARBON, 5, 1, heights(0.7, 25, 40))] * 3,
        Layer(SILICON, 0, 0.5),
    ],
}


@pytest.mark.parametrize("alpha_i", [0.1, 0.4])
@pytest.mark.parametrize("name", STACKS)
def test_the_waves_are_those_of_the_mean_profile(backend_name, name, alpha_i):
    found, experiment = cross_sections(STACKS[name], alpha_i, (0, 0.6), backend_name)
    expected = in_graded_profile(experiment, 250 if "roughest" in name else 70, 0.04)
    np.testing.assert_allclose(found, expected, 1e-3)


@pytest.mark.parametrize("alpha_i", [0.1, 0.17, 0.45])
@pytest.mark.parametrize("seed", range(4))
def test_smoother_interfaces_do_without_them(backend_name, seed, alpha_i):
    """Each is just smooth enough for the waves of its two layers."""
    random = np.random.default_rng(seed)
    materials = [VACUUM, *[(SILICON, POLYMER, GOLD, CARBON)[seed - n] for n in range(seed + 1)]]
    critical_ks = 50.68 * np.sqrt(2 * np.hypot(*np.diff(materials, axis=0).T))
    layers = [
        Layer(material, random.uniform(2, 20), 0.079 / critical_k, heights(random.uniform(0.2, 1), 25, 30))
        for material, critical_k in zip(materials[1:], critical_ks, strict=True)
    ]
    found, experiment = cross_sections([*layers[:-1], replace(layers[-1], thickness=0)], alpha_i, (0, 1), backend_name)
    np.testing.assert_allclose(found, in_graded_profile(experiment, 40, 0.04), 0.01)


@pytest.mark.parametrize("hurst", [0.2, 1])
def test_steep_rays_give_sinhas_integral(backend_name, hurst):
    """Roughness times q_z reaches 50, where the low orders must vanish by many powers of ten."""
    layers = [Layer((1e-6, 0), 6, 4, heights(hurst, 25, 30)), Layer((2e-6, 0), 0, 3, heights(hurst))]
    found, experiment = cross_sections(layers, 6, (4, 8), backend_name, rows=3)
    np.testing.assert_allclose(found, in_born_limit(experiment), 5e-3)  # refraction accounts for that much


def test_a_free_film_is_seen_from_below_as_its_mirror_image_is_from_above(backend_name):
    """By reciprocity, with the beam and the pixel swapped."""
    upper, lower = heights(0.5, 20), heights(0.8, 40)

    def below(sigmas, diffuse, alpha_i, alpha_f):
        layers = [Layer(GOLD, 8, sigmas[0], diffuse[0]), Layer(VACUUM, 0, sigmas[1], diffuse[1])]
        found, _ = cross_sections(layers, alpha_i, (-alpha_f - 0.01, -alpha_f + 0.01), backend_name, rows=1)
        return found

    np.testing.assert_allclose(below((3, 1), (upper, lower), 0.3, 0.5), below((1, 3), (lower, upper), 0.5, 0.3), 1e-4)


def test_a_thick_film_hides_what_lies_below_under_any_budget(backend_name):
    surface = Layer(GOLD, 0, 2, heights(0.5))
    layers = [replace(surface, thickness=1e7), Layer(SILICON, 0, 2, heights(0.5))]
    thick, _ = cross_sections(layers, 0.3, (0, 1), backend_name, memory="1M")
    np.testing.assert_allclose(thick, cross_sections([surface], 0.3, (0, 1), backend_name)[0], 1e-9)
