"""Particles averaged into the layers, with the slices that the program chooses."""

import warnings

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial import ConvexHull

import hpcsuite
from tests.workloads.scattering.gisaxs import oracle, peer
from tests.workloads.scattering.gisaxs.jobs import (
    CYLINDER,
    GOLD,
    ON_SILICON,
    POLYMER,
    SILICON,
    VACUUM,
    WAVELENGTH,
    angular,
    assert_close,
    film,
    gold,
    image,
    job,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*so every pixel is slow")  # of the references with many slices

ANGLES = np.linspace(0.03, 2.5, 80)
DETECTOR = angular(40, 3, (0, 2.2), (0.1, 1.3))
SPHERE = {"type": "sphere", "radius": 6}
CONE = {"type": "cone", "radius": 8, "height": 11, "base_angle": 62}
BOX = {"type": "box", "length": 8, "width": 6, "height": 10}
ISLAND = {"type": "truncated_sphere", "radius": 6, "height": 8}
RIPPLE = {"type": "cosine_ripple", "length": 16, "width": 10, "height": 7}
TILT = [{"axis": "x", "angle": 35}, {"axis": "z", "angle": 20}]
MEMBRANE = [VACUUM, {"material": SILICON, "thickness": 30}, VACUUM]


def by_default(*particles, density=4e-3, structure=None, **keys):
    made = job(*particles, structure={"density": density} | (structure or {}), **({"detector": DETECTOR} | keys))
    return {key: value for key, value in made.items() if key != "averaging"}


def crystal(particle, **order):
    lattice = {"type": "lattice_3d", "n_a": 2, "n_b": 3, "n_c": 2} | order
    return by_default(particle, density=None, structure={"order": lattice})


def curve(description):
    keys = {"detector": {"type": "specular"}, "beam": {"wavelength": WAVELENGTH, "alpha_i": ANGLES.tolist()}}
    return hpcsuite.run(description | keys, backend="cpu")["reflectivity"]


def assert_converged(found, expected, tolerance=5e-3):
    is_bright = expected > 1e-6 * expected.max()
    np.testing.assert_allclose(found[is_bright], expected[is_bright], tolerance, equal_nan=False)


def limit_of_slices(compute, description, slices=100):
    """Even slices err as the square of their thickness."""
    coarse, fine = (compute(description | {"averaging": {"slices": count}}) for count in (slices, 2 * slices))
    return fine + (fine - coarse) / 3


def exact_waves(filled, height, sines):
    """Integrates the wave equation up through a gold profile on silicon. Gives psi(z) and the reflected amplitude."""
    inside, outside = oracle.K * np.sqrt(sines**2 + oracle.n_squared(SILICON) - 1), oracle.K * sines

    def derivatives(z, state):
        squared = outside**2 + oracle.K**2 * filled(z) * (oracle.n_squared(GOLD) - 1)
        return np.append(state[len(sines) :], -squared * state[: len(sines)])

    start = np.append(np.ones(len(sines)), -1j * inside)
    solved = solve_ivp(derivatives, (0, height), start, "DOP853", rtol=1e-9, atol=1e-11, dense_output=True)
    value, slope = solved.y[:, -1].reshape(2, -1)
    down, up = (value - slope / (1j * outside)) / 2, (value + slope / (1j * outside)) / 2
    return lambda z: solved.sol(z)[: len(sines)] / down, up / down


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize(
    ("shape", "height", "radius_at", "density"),
    [
        (SPHERE, 12, lambda z: np.sqrt(abs(z * (12 - z))), 7.9e-3),
        (SPHERE, 12, lambda z: np.sqrt(abs(z * (12 - z))), 2e-4),
        (CONE, 11, lambda z: 8 - z / np.tan(np.radians(62)), 4e-3),
        (CYLINDER, 8, lambda z: 5, 6e-3),
    ],
    ids=["close spheres", "dilute spheres", "cones", "cylinders"],
)
def test_the_default_solves_the_wave_equation(backend_name, precision, shape, height, radius_at, density):
    def filled(z):
        return density * np.pi * radius_at(z) ** 2

    description = by_default(gold(shape), density=density, precision=precision)
    (exits, sizes), beam = oracle.angular_pixels(DETECTOR), oracle.beam_direction(0.3)
    psi, _ = exact_waves(filled, height, np.append(exits[2, :, 0], -beam[2]))
    q = oracle.K * (beam[:, None, None] - exits)

    def section(z):
        waves = psi(z)
        return oracle.disc(radius_at(z), q) * waves[:-1, None] * waves[-1]

    amplitudes = oracle.upward(section, height, (0, 0, 0)) * np.pi / WAVELENGTH**2 * (oracle.n_squared(GOLD) - 1)
    assert_converged(image(description, backend_name), density * abs(amplitudes) ** 2 * sizes / -beam[2], 2e-3)
    reflected = exact_waves(filled, height, np.sin(np.radians(ANGLES)))[1]
    assert_converged(curve(description), abs(reflected) ** 2, 2e-3)


def test_a_steep_beam(backend_name):
    description = by_default(gold(SPHERE), beam={"alpha_i": 10}, detector=angular(40, 2, (9, 11), (0, 1)))
    assert_converged(image(description, backend_name), limit_of_slices(image, description, 500))


def listed(key, *values):
    return {"distributions": {key: {"type": "listed", "values": list(values)}}}


SAMPLES = {
    "sunk spheres of many sizes": by_default(gold(SPHERE, z=-4, **listed("shape.radius", 3, 5, 6.5)), layers=film(20)),
    "a sliver in the substrate": by_default(gold(SPHERE, z=-1e-8)),
    "spheres throughout a film": by_default(
        gold(SPHERE | {"radius": 3}, **listed("z", -50, -41, -37, -20, -8)), layers=film(50), density=0.05
    ),
    "a core": by_default(
        {"shape": SPHERE, "material": POLYMER, "core": gold(SPHERE | {"radius": 4}, z_offset=2)}, density=6e-3
    ),
    "a tilted ellipsoid": by_default(
        gold({"type": "ellipsoid", "radius_x": 7, "radius_y": 3, "radius_z": 5}, z=-1, rotations=TILT), density=8e-3
    ),
    "a tilted box": by_default(gold(BOX, z=3, rotations=TILT), density=8e-3),
    "a hanging cone": by_default(gold(CONE, z=11, rotations=[{"axis": "x", "angle": 180}])),
    "islands": by_default(gold(ISLAND, **listed("shape.radius", 5, 6))),
    "a lying cylinder": by_default(gold({"type": "horizontal_cylinder", "radius": 4, "length": 14}), density=7e-3),
    "a ripple": by_default(gold(RIPPLE), density=5e-3),
    "a sawtooth": by_default(gold(RIPPLE | {"type": "sawtooth_ripple", "asymmetry": 2}), density=5e-3),
    "a group": by_default({"group": [gold(SPHERE | {"radius": 4}, positions=[[0, -5, 0], [3, 4, 5]])]}, density=6e-3),
    "a crystal": crystal(gold(SPHERE | {"radius": 4}), cell="bcc", distance=8.5),
    "displaced sites": crystal(gold(SPHERE | {"radius": 4}), cell="bcc", distance=10, position_variance=0.04),
    "an oblique crystal": crystal(gold(SPHERE | {"radius": 3}), vectors=[[0, 5, 5], [5, 0, 5], [5, 5, 0]]),
    "a membrane, from both sides": by_default(gold(SPHERE), layers=MEMBRANE, detector=angular(30, 2, (-1.5, 1.5))),
    "grazing transmission": by_default(
        gold(SPHERE), layers=MEMBRANE, geometry="transmission", beam={"alpha_i": 1}, detector=angular(20, 2, (-2, 0.4))
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_default_is_the_limit_of_many_slices(backend_name, name):
    assert_converged(image(SAMPLES[name], backend_name), limit_of_slices(image, SAMPLES[name]))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [CYLINDER, CONE, ISLAND, RIPPLE], ids=lambda shape: shape["type"])
def test_tilted_round_bodies(backend_name, shape):
    keys = {"detector": angular(15, 1, (0, 1.6), (0.3, 0.4)), "precision": "single"}
    description = by_default(gold(shape, z=6, rotations=TILT), **keys)
    assert_converged(image(description, backend_name), limit_of_slices(image, description, 30))


@pytest.mark.parametrize("shape", [CYLINDER, CONE, ISLAND, RIPPLE, BOX], ids=lambda shape: shape["type"])
def test_a_slight_tilt_keeps_the_profile(shape):
    """Upright and tilted bodies have different formulas for their volumes below a height."""
    upright = curve(by_default(gold(shape, z=1)))
    tilted = curve(by_default(gold(shape, z=1, rotations=[{"axis": "x", "angle": 0.01}])))
    np.testing.assert_allclose(np.sqrt(tilted), np.sqrt(upright), 1e-3, 2e-5)


@pytest.mark.slow
def test_a_large_mesh_and_voxels(backend_name, tmp_path):
    random = np.random.default_rng(0)
    points = random.normal(size=(300, 3))
    points *= (7, 5, 6) / np.linalg.norm(points, axis=1)[:, None]
    hull = ConvexHull(points)
    a, b, c = points[hull.simplices].swapaxes(0, 1)
    faces = np.where((np.cross(b - a, c - a) * a).sum(1)[:, None] > 0, hull.simplices, hull.simplices[:, ::-1]) + 1
    lines = [*(f"v {x} {y} {z + 6}" for x, y, z in points), *(f"f {i} {j} {k}" for i, j, k in faces)]
    (tmp_path / "egg.obj").write_text("\n".join(lines))
    np.save(tmp_path / "heap.npy", random.random((10, 8, 8)) < np.linspace(0.9, 0.1, 10)[:, None, None])
    mesh = {"type": "mesh", "file": str(tmp_path / "egg.obj")}
    voxels = {"type": "voxels", "file": str(tmp_path / "heap.npy"), "voxel_size": 1.2}
    for shape in (mesh, voxels):
        description = by_default(gold(shape), density=7e-3, detector=angular(150, 150), precision="single")
        small = description | {"detector": angular(10, 6, integrate=False), "precision": "double"}
        expected = limit_of_slices(image, small, 40)
        assert_converged(image(description, backend_name)[7::15, 12::25] * 375, expected)
        assert_converged(image(small, backend_name), expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_random_samples_converge(seed):
    uniform = np.random.default_rng(seed).uniform
    size = np.exp(uniform(0.5, 2.7))
    shape = [
        SPHERE | {"radius": size},
        CONE | {"radius": size, "height": size * uniform(0.4, 1.6)},
        {"type": "pyramid4", "base_edge": 1.7 * size, "height": size * uniform(0.4, 1), "base_angle": uniform(54, 88)},
    ][seed % 3]
    description = by_default(
        gold(shape, z=-size * max(0, uniform(-2, 2))),
        density=np.exp(uniform(-5, -0.2)) / (np.pi * size**2),
        layers=film(uniform(5, 60)) if seed % 2 else ON_SILICON,
        beam={"alpha_i": uniform(0.1, 0.7)},
        detector=angular(60, 4, (0, uniform(0.6, 3))),
    )
    assert_converged(image(description | {"precision": "single"}), limit_of_slices(image, description))
    assert_converged(curve(description), limit_of_slices(curve, description, 400))


def test_a_rough_interface_under_graded_particles(backend_name):
    """It takes the n^2 at its own height, which even slices reach only in proportion to their thickness."""
    rough = {"material": SILICON, "roughness": 0.6, "diffuse": {"hurst": 0.7, "lateral_correlation": 25}}
    description = by_default({"shape": SPHERE, "material": SILICON}, density=6e-3, layers=[VACUUM, rough])
    for compute, found in ((image, image(description, backend_name)), (curve, curve(description))):
        a, b, c = (compute(description | {"averaging": {"slices": count}}) for count in (100, 200, 400))
        assert_converged(found, (a - 6 * b + 8 * c) / 3)


@pytest.mark.parametrize("layer", [0, 1])
def test_bornagain_agrees_given_many_slices(backend_name, layer):
    ba = peer.bornagain()

    def fill(layers):
        layers[layer].deposit2D(ba.Dilute2D(4e-3, ba.Particle(peer.material(ba, GOLD), ba.Sphere(6))))
        layers[layer].setNumberOfSlices(150)

    description = by_default(gold(SPHERE, z=-20 * layer), layers=film(20), detector=angular(6, 1, (0, 1.2)))
    assert_converged(image(description, backend_name), peer.image(ba, description, fill), 1e-3)


def test_what_is_averaged_by_default():
    steep = by_default(gold(SPHERE), layers=MEMBRANE, geometry="transmission", beam={"alpha_i": 60})
    grazing = by_default(gold(SPHERE))
    for description, same in [
        (grazing, True),
        (grazing, {}),
        (steep, False),
        (by_default(gold(SPHERE), layers=[VACUUM], density=1), False),
    ]:
        assert_close(image(description), image(description | {"averaging": same}), 1e-12)
    assert abs(image(grazing) / image(grazing | {"averaging": False}) - 1).max() > 0.5
    with warnings.catch_warnings(action="error"):
        curve(grazing)


HEXAGONAL = 1 / (2 * 3**0.5 * 36)


@pytest.mark.parametrize("averaging", [None, {"slices": 1}, {"slices": 7}])
def test_particles_may_fill_the_volume_once(averaging):
    cored = gold(BOX, core={"shape": BOX | {"length": 7, "width": 5}, "material": SILICON, "z_offset": 0})
    full = by_default(gold(BOX), density=1 / 48)["structures"]
    stacked = by_default(gold(BOX, z=10), density=1 / 48)["structures"]
    for description in (
        by_default(gold(SPHERE), density=HEXAGONAL),
        by_default(cored, density=0.02084),
        by_default() | {"structures": full + stacked},
        crystal(gold(SPHERE), cell="fcc", distance=12, plane="111"),
        crystal(gold(BOX), vectors=[[8, 0, 0], [0, 6, 0], [0, 0, 9.99999]]),
    ):
        assert np.isfinite(
            image(description | {"averaging": averaging, "detector": angular(2, 2, integrate=False)})
        ).all()

    # On average over their height these spheres fill only 73%.
    overfull = by_default(gold(SPHERE), density=1.1 / (36 * np.pi))
    some = by_default(gold(BOX, z=3), density=0.2 / 48)["structures"]
    for description, phrase in [
        (overfull, r"structures\[0\].density is too high: at z = (5.9|6).* fill the volume 1.1 times over"),
        (by_default() | {"structures": some + full}, r"structures\[1\].density .* other structures, .* 1.2 times"),
        (crystal(gold(SPHERE), cell="fcc", distance=10), r"structures\[0\].density is too high"),
    ]:
        with pytest.raises(hpcsuite.InputError, match=phrase):
            image(description | {"averaging": averaging})


def test_without_averaging_the_density_is_a_factor():
    dilute, dense = (image(job(gold(SPHERE), structure={"density": density})) for density in (1e-3, 1))
    assert_close(dense, 1000 * dilute, 1e-12)


@pytest.mark.parametrize("planes", [300, 1_000_000])
def test_in_one_slice_a_thick_crystal_refracts_as_a_film(planes):
    polymer = {"shape": SPHERE | {"radius": 5}, "material": POLYMER}
    basis = [[0, 0, 0], [10, 0, 1e-6]]
    contrasts = np.array([0, np.pi / 6 * (oracle.n_squared(POLYMER) - 1), oracle.n_squared(SILICON) - 1])
    kz = oracle.K * np.sqrt(np.sin(np.radians(ANGLES)) ** 2 + contrasts[:, None])
    top, bottom = (kz[:-1] - kz[1:]) / (kz[:-1] + kz[1:])
    echo = bottom * np.exp(20j * planes * kz[1])
    expected = abs((top + echo) / (1 + top * echo)) ** 2
    description = crystal(polymer, vectors=[[20, 0, 0], [0, 10, 0], [0, 0, 10]], basis=basis, n_c=planes)
    assert_converged(curve(description | {"averaging": {"slices": 1}}), expected, 1e-4)


def test_the_image_is_smooth_in_a_size():
    """A fit takes differences of images."""
    radii = np.linspace(5.5, 6.5, 21)
    detector = angular(6, 1, (0.1, 0.5), (0.1, 0.2))
    values = np.log([image(by_default(gold(SPHERE | {"radius": r}), detector=detector)).ravel() for r in radii])
    smooth = np.polynomial.polynomial.polyval(radii - 6, np.polynomial.polynomial.polyfit(radii - 6, values, 8))
    assert abs(values - smooth.T).max() < 2e-4


@pytest.mark.slow
def test_a_fit_finds_the_density_from_the_refraction(tmp_path):
    def spheres(radius, density):
        return by_default(gold(SPHERE | {"radius": radius}), density=density, detector=angular(40, 12, (0, 1)))

    ideal = image(spheres(6, 4e-3) | {"averaging": {"slices": 100}})
    np.save(tmp_path / "data.npy", ideal * (1e6 / ideal.max()))
    parameters = {
        "structures.0.particles.0.shape.radius": {"min": 4, "max": 8},
        "structures.0.density": {"min": 1e-3, "max": 8e-3},
    }
    fit = {"data": str(tmp_path / "data.npy"), "parameters": parameters, "method": {"type": "local"}}
    start = spheres(5.6, 3e-3)
    result = hpcsuite.run(start | {"beam": start["beam"] | {"intensity": 1e12}, "fit": fit}, backend="cpu")
    np.testing.assert_allclose(result["/fit/parameters/value"], [6, 4e-3], 2e-3)
