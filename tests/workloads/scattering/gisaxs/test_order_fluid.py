"""Hard spheres in three dimensions, whose positions count only once."""

from itertools import product

import numpy as np
import pytest
from scipy import special

from hpcsuite.errors import InputError
from tests.workloads.scattering.gisaxs import oracle
from tests.workloads.scattering.gisaxs.jobs import (
    GOLD,
    POLYMER,
    VACUUM,
    WAVELENGTH,
    angular,
    assert_close,
    film,
    gold,
    image,
    job,
)
from tests.workloads.scattering.gisaxs.test_structures import BEAM, EXITS, SIZES, Q, listed

FLUID = {"type": "percus_yevick", "dimensions": 3, "radius": 6, "fraction": 0.4}
THROUGH_FILM = {"z": {"type": "uniform", "min": -100, "max": -12, "samples": 9}}


def sphere(radius, **keys):
    return gold({"type": "sphere", "radius": radius}, **keys)


def percus_yevick(q, eta=0.4):
    """By Baxter's factorisation."""
    x, weights = special.roots_sh_legendre(60)
    factor = (1 + 2 * eta) / (1 - eta) ** 2 * (x**2 - 1) / 2 - 1.5 * eta / (1 - eta) ** 2 * (x - 1)
    return abs(1 - 12 * eta * np.exp(12j * np.multiply.outer(q, x)) @ (factor * weights)) ** -2


def terms_of(layers, exits, radius, heights, material=GOLD):
    """Of spheres in layer 1 whose centres have these heights: q [term, 3, ...], and A [term, height, ...]."""
    (kz_i, *incident), (kz_f, *leaving) = oracle.waves(layers, -BEAM[2])[1], oracle.waves(layers, exits[2])[1]
    contrast = np.pi / WAVELENGTH**2 * (oracle.n_squared(material) - oracle.n_squared(layers[1]["material"]))
    found = []
    for (sign_i, first), (sign_f, second) in product(zip((-1, 1), incident), zip((-1, 1), leaving)):  # noqa: B905
        q = np.array([oracle.K * (BEAM[0] - exits[0]), -oracle.K * exits[1], sign_i * kz_i + sign_f * kz_f])
        size = np.sqrt((q**2).sum(0))
        form = 4 * np.pi * radius**2 * special.spherical_jn(1, size * radius) / size
        found.append((q.real, contrast * first * second * form * np.exp(1j * np.multiply.outer(heights, q[2]))))
    return map(np.array, zip(*found, strict=True))


def of_like_spheres(q, terms):
    roots = percus_yevick(np.linalg.norm(q, axis=1)) ** 0.5
    return 1e-3 * (abs((terms * roots[:, None]).sum(0)) ** 2).mean(0) * SIZES / -BEAM[2]


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-8), ("single", 1e-3)])
@pytest.mark.parametrize("approximation", ["decoupling", "local_monodisperse"])
@pytest.mark.parametrize(
    "particles",
    [[sphere(5, distributions={"z": listed(-80, -47, -20)})], [sphere(5, z=z) for z in (-80, -47, -20)]],
    ids=["distributed", "listed"],
)
def test_each_term_has_s_at_its_own_refracted_q(backend_name, particles, approximation, precision, tolerance):
    structure = {"order": FLUID, "approximation": approximation}
    found = image(job(*particles, layers=film(100), structure=structure, precision=precision), backend_name)
    assert_close(found, of_like_spheres(*terms_of(film(100), EXITS, 5, np.array([-75, -42, -15]))), tolerance)


def test_a_thick_film_on_a_mirror_is_the_sum_over_pairs(backend_name):
    """The pairs of a slab of the bulk fluid, whose two surfaces add a little. One S for all terms errs by factors."""
    layers, thickness = [*film(1220)[:2], {"material": GOLD}], 1200
    detector = angular(7, 4, alpha=(0.16, 0.58), phi=(0.25, 0.85))
    exits, sizes = oracle.angular_pixels(detector)
    heights = -10 - (np.arange(thickness) + 0.5)
    q, terms = terms_of(layers, exits, 5, heights)
    p = 2 * np.pi * np.fft.fftfreq(2 * thickness)[:, None, None]
    pairs = np.fft.ifft(percus_yevick(np.sqrt(q[0, 0] ** 2 + q[0, 1] ** 2 + p**2)), axis=0).real
    amplitudes, steps = terms.sum(0), np.subtract.outer(range(thickness), range(thickness))
    expected = np.zeros(sizes.shape)
    for pixel in np.ndindex(sizes.shape):
        expected[pixel] = (amplitudes[:, *pixel] @ pairs[:, *pixel][steps] @ amplitudes[:, *pixel].conj()).real
    particle = sphere(5, distributions={"z": {"type": "uniform", "min": -1215, "max": -15}})
    found = image(job(particle, layers=layers, detector=detector, structure={"order": FLUID}), backend_name)
    assert_close(found, 1e-3 * expected / thickness * sizes / -BEAM[2], 0.025)


@pytest.mark.parametrize("memory", [None, "512K"])
def test_unlike_spheres_in_a_film_meet_at_their_centres_in_each_term(backend_name, memory):
    bases, radii, weights = np.array([-80, -47]), (3, 5), (1, 3)
    q, _ = terms_of(film(100), EXITS, 3, bases)
    terms = np.array([list(terms_of(film(100), EXITS, radius, bases + radius))[1] for radius in radii])
    phases = np.exp(1j * np.multiply.outer(radii, q[:, 2, None]))
    holes = np.average(terms / phases, 0, weights) * (percus_yevick(np.linalg.norm(q, axis=1))[:, None] ** 0.5 - 1)
    expected = np.average(abs((terms + holes * phases).sum(1)) ** 2, 0, weights).mean(0)
    particle = sphere(5, distributions={"shape.radius": listed(*radii, weights=[1, 3]), "z": listed(-80, -47)})
    found = image(job(particle, layers=film(100), structure={"order": FLUID}), backend_name, memory=memory)
    assert_close(found, 1e-3 * expected * SIZES / -BEAM[2], 1e-8)


def test_refraction_below_a_free_film(backend_name):
    """Seen from below, a particle's mirror image in the film's middle has the same exit wave."""
    layers, detector = [*film(100)[:2], VACUUM], angular(alpha=(-2, -0.2))
    exits, sizes = oracle.angular_pixels(detector)
    (kz_i, *incident), (kz_f, *leaving) = (oracle.waves(layers, -each[2])[1] for each in (BEAM, exits))
    across = oracle.K**2 * ((exits[0] - BEAM[0]) ** 2 + exits[1] ** 2)
    expected = 0
    for (sign_i, first), (sign_f, second) in product(zip((-1, 1), incident), zip((-1, 1), leaving)):  # noqa: B905
        qz = sign_i * kz_i - sign_f * kz_f
        size = np.sqrt(across + qz**2)
        waves = first * second * np.exp(-30j * sign_i * kz_i - 70j * sign_f * kz_f)
        expected += (
            waves * special.spherical_jn(1, 5 * size) / size * percus_yevick(np.sqrt(across + qz.real**2)) ** 0.5
        )
    expected *= 100 * np.pi**2 / WAVELENGTH**2 * (oracle.n_squared(GOLD) - oracle.n_squared(POLYMER))
    found = image(job(sphere(5, z=-35), structure={"order": FLUID}, layers=layers, detector=detector), backend_name)
    assert_close(found, 1e-3 * abs(expected) ** 2 * sizes / -BEAM[2], 1e-8)


def test_averaged_particles_refract_too(backend_name):
    """The spheres' one slice is a film of their mean index. The second structure gives the vacuum the first slot."""
    above = {"density": 1e-30, "particles": [sphere(5, z=3)]}
    fluid = job(sphere(5, z=-10), layers=film(10), averaging={"slices": 1}, structure={"order": FLUID})
    fluid["structures"].append(above)
    contrast = oracle.n_squared(GOLD) - oracle.n_squared(POLYMER)
    n_squared = oracle.n_squared(POLYMER) + 1e-3 * 4 / 3 * np.pi * 125 / 10 * contrast
    mean, particle = ({"delta": 1 - n.real, "beta": n.imag} for n in np.sqrt([n_squared, n_squared + contrast]))
    layers = [VACUUM, {"material": mean, "thickness": 10}, film(10)[2]]
    assert_close(image(fluid, backend_name), of_like_spheres(*terms_of(layers, EXITS, 5, [-5], particle)), 1e-7)


def test_pixels_follow_s_through_the_critical_angle_of_the_film(backend_name):
    def column(parts, integrate):
        detector = angular(3 * parts, 1, alpha=(0, 0.36), phi=(0.6, 0.6001), integrate=integrate)
        keys = {"layers": film(100), "detector": detector, "structure": {"order": FLUID | {"fraction": 0.5}}}
        return image(job(sphere(5, distributions=THROUGH_FILM), **keys), backend_name).reshape(3, parts).sum(1)

    assert_close(column(1, True), column(5000, False), 1e-3)


MIXTURES = {
    "sizes": [sphere(5, distributions={"shape.radius": listed(3, 5, weights=[1, 3])})],
    "sizes and heights": [sphere(5, distributions={"shape.radius": listed(3, 5, weights=[1, 3]), **THROUGH_FILM})],
    "kinds": [sphere(3, z=7, rotations=[{"axis": "x", "angle": 70}]), sphere(5, weight=3)],
    "kinds with their own heights": [
        sphere(3, distributions={"z": listed(-9, 4, 30, weights=[1, 2, 4])}),
        sphere(5, weight=3, distributions=THROUGH_FILM),
    ],
}


@pytest.mark.parametrize("memory", [None, "256K"])
@pytest.mark.parametrize("name", MIXTURES)
def test_unlike_spheres_give_the_beta_approximation(backend_name, name, memory):
    q, radii = np.linalg.norm(Q, axis=0), np.array([3, 5])[:, None, None]
    contrast = abs(np.pi / WAVELENGTH**2 * (oracle.n_squared(GOLD) - 1))
    amplitudes = contrast * 4 * np.pi * radii**2 * special.spherical_jn(1, q * radii) / q
    power, mean = (np.average(each, 0, [1, 3]) for each in (amplitudes**2, amplitudes))
    found = image(job(*MIXTURES[name], layers=[VACUUM], structure={"order": FLUID}), backend_name, memory=memory)
    assert_close(found, 1e-3 * (power + mean**2 * (percus_yevick(q) - 1)) * SIZES / -BEAM[2], 1e-8)


def test_in_transmission_only_the_sizes_count(backend_name):
    keys = {"layers": [VACUUM], "geometry": "transmission", "beam": {"alpha_i": 90}, "structure": {"order": FLUID}}
    expected = image(job(sphere(3, z=-3), sphere(5, z=-5, weight=3), **keys))
    assert_close(image(job(*MIXTURES["kinds with their own heights"], **keys), backend_name), expected, 1e-8)


def test_in_the_plane_heights_are_disorder(backend_name):
    keys = {"layers": [VACUUM], "structure": {"order": FLUID | {"dimensions": 2}}}
    alone, level = image(job(sphere(5), layers=[VACUUM])), image(job(sphere(5), **keys))
    found = image(job(sphere(5, distributions={"z": listed(-2, 2)}), **keys), backend_name)
    assert_close(found, alone + (level - alone) * np.cos(2 * Q[2]) ** 2, 1e-8)


def test_an_even_spread_of_heights_implies_the_density():
    particle = sphere(5, distributions=THROUGH_FILM)
    given = job(particle, layers=film(100), structure={"order": FLUID, "density": 0.4 * 88 / (4 / 3 * np.pi * 6**3)})
    implied = job(particle, layers=film(100), structure={"order": FLUID, "density": None})
    assert_close(image(implied), image(given), 1e-12)
    with pytest.raises(InputError, match="density is missing"):
        image(job(particle, sphere(3), structure={"order": FLUID, "density": None}))
