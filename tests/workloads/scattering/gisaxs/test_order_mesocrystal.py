"""3D lattices with an outer shape or with displaced sites, against explicit sums over the sites."""

import itertools

import numpy as np
import pytest
from scipy import special

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.sample.mesocrystal import blocks_of
from hpcsuite.workloads.scattering.gisaxs.sample.unit_shapes import UnitShapes
from tests.workloads.scattering.gisaxs import oracle, peer
from tests.workloads.scattering.gisaxs.jobs import GOLD, VACUUM, angular, assert_close, film, gold, image, job
from tests.workloads.scattering.gisaxs.test_order import decoded
from tests.workloads.scattering.gisaxs.test_structures import BEAM, EXITS, SIZES, SPHERE, Q, listed

ROOT_3 = 3**0.5
# Each shape, and how far a point lies outside it.
SHAPES = {
    "sphere": ({"type": "sphere", "radius": 20}, lambda x, y, z: np.sqrt(x**2 + y**2 + (z - 20) ** 2) - 20),
    "box": (
        {"type": "box", "length": 40, "width": 20, "height": 30},
        lambda x, y, z: np.max([abs(x) - 20, abs(y) - 10, abs(z - 15) - 15], 0),
    ),
    "cylinder": (
        {"type": "cylinder", "radius": 25, "height": 20},
        lambda x, y, z: np.maximum(np.hypot(x, y) - 25, abs(z - 10) - 10),
    ),
    "cone": ({"type": "cone", "radius": 30, "height": 30}, lambda x, y, z: np.maximum(np.hypot(x, y) + z - 30, -z)),
    "pyramid": (
        {"type": "pyramid4", "base_edge": 60, "height": 20, "base_angle": 45},
        lambda x, y, z: np.max([abs(x) + z - 30, abs(y) + z - 30, abs(z - 10) - 10], 0),
    ),
    "cap": (
        {"type": "truncated_sphere", "radius": 25, "height": 30, "removed_top": 10},
        lambda x, y, z: np.maximum(np.sqrt(x**2 + y**2 + (z - 15) ** 2) - 25, abs(z - 15) - 15),
    ),
    "hemisphere": (
        {"type": "hemisphere", "radius": 30},
        lambda x, y, z: np.maximum(np.hypot(np.hypot(x, y), z) - 30, -z),
    ),
    "lying": (
        {"type": "horizontal_cylinder", "radius": 15, "length": 50},
        lambda x, y, z: np.maximum(np.hypot(y, z - 15) - 15, abs(x) - 25),
    ),
    "lying and cut": (
        {"type": "horizontal_cylinder", "radius": 20, "length": 50, "height": 27},
        lambda x, y, z: np.max([np.hypot(y, z - 7) - 20, abs(x) - 25, -z], 0),
    ),
    "ripple": (
        {"type": "cosine_ripple", "length": 40, "width": 63, "height": 27},
        lambda x, y, z: np.max([z - 27 * np.cos(np.pi * y / 63) ** 2, abs(x) - 20, abs(y) - 31.5, -z], 0),
    ),
    "soft ends": (
        {"type": "box", "length": 40, "width": 20, "height": 30, "ends": "gaussian"},
        lambda x, y, z: np.max([abs(x) - 20, abs(y) - 10, abs(z - 15) - 15], 0),
    ),
    "undercut": (
        {"type": "grating_line", "length": 40, "width": 50, "height": 30, "undercut": {"depth": 14, "height": 17.5}},
        lambda x, y, z: np.max([abs(x) - 20, abs(y) - np.where(z < 17.5, 11, 25), abs(z - 15) - 15], 0),
    ),
}
CELLS = {
    "cubic": {"cell": "cubic", "a": 10},
    "fcc": {"cell": "fcc", "a": 10, "xi": 25},
    "hcp": {"cell": "hcp", "a": 9},
    "oblique": {"vectors": [[9, 1, -2], [0, 10, 3], [2, 1, 8]], "basis": [[0, 0, 0], [4, 3, 1]]},
    "along a cone's side": {"vectors": [[-5, 0, 5], [0, 10, 0], [-10, 0, 0]]},
    "upright rows": {"vectors": [[0, 0, 10], [10, 0, 0], [5, 5 * ROOT_3, 0]]},
}
GRAIN = {"type": "lattice_3d", "cell": "bcc", "a": 10, "shape": SHAPES["sphere"][0]}


def sites_within(keys, outside):
    unturned, order = decoded(**keys | {"xi": 0}), decoded(**keys)
    cells = np.indices([25] * 3).reshape(3, -1).T - 12
    plain, turned = (
        ((cells @ each.cell_vectors())[:, None] + each.sites()).reshape(-1, 3) for each in (unturned, order)
    )
    return turned[outside(*plain.T) < 1e-9]


def assert_same_sites(keys, outside):
    order = decoded(**keys)
    origins, repeats = blocks_of(order, UnitShapes())
    cells = (np.indices(counts).reshape(3, -1).T for counts in repeats.astype(int))
    found = np.concatenate([origin + each @ order.cell_vectors() for origin, each in zip(origins, cells, strict=True)])
    assert sorted(found.round(6).tolist()) == sorted(sites_within(keys, outside).round(6).tolist())


@pytest.mark.parametrize(("shape", "cell"), list(itertools.product(SHAPES, CELLS)))
def test_the_blocks_hold_the_sites_within_the_shape(shape, cell):
    assert_same_sites({"type": "lattice_3d", "shape": SHAPES[shape][0], **CELLS[cell]}, SHAPES[shape][1])


def test_a_hollow_voxel_volume_as_the_shape(tmp_path):
    values = np.ones((3, 3, 3), np.uint8)
    values[1, 1, 1] = 0
    np.save(tmp_path / "hollow.npy", values)
    shape = {"type": "voxels", "file": str(tmp_path / "hollow.npy"), "voxel_size": 13}

    def outside(x, y, z):
        return abs(np.max([abs(x), abs(y), abs(z - 19.5)], 0) - 13) - 6.5

    assert_same_sites({"type": "lattice_3d", "shape": shape, **CELLS["fcc"]}, outside)


def test_a_box_along_the_cell_is_one_block_for_each_site_of_the_cell():
    shape = {"type": "box", "length": 3000, "width": 2000, "height": 500}
    _, repeats = blocks_of(decoded(**GRAIN | {"shape": shape}), UnitShapes())
    assert repeats.tolist() == [[301, 201, 51], [300, 200, 50]]


def explicit(sites, radius=3, **keys):
    return {"group": [gold(SPHERE | {"radius": radius}, positions=sites.tolist())], **keys}


@pytest.mark.parametrize("averaging", [False, {"slices": 3}])
@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-8), ("single", 1e-3)])
def test_a_grain_through_interfaces_is_its_sites(backend_name, precision, tolerance, averaging):
    keys = {"layers": film(25), "beam": {"alpha_i": 0.12}, "averaging": averaging}
    grain = job(gold(SPHERE, z=-28), structure={"order": GRAIN, "density": 1e-4}, precision=precision, **keys)
    sites = job(explicit(sites_within(GRAIN, SHAPES["sphere"][1]), z=-28), structure={"density": 1e-4}, **keys)
    assert_close(image(grain, backend_name), image(sites), tolerance)


def test_a_powder_is_the_mean_over_turns(backend_name):
    order = GRAIN | {"shape": SHAPES["pyramid"][0], "position_variance": 0.3}
    keys = {"detector": angular(5, 6, phi=(-0.5, 0.6))}
    turns = {"rotation": {"min": 0, "max": 88, "points": 45}}
    expected = image(job(gold(SPHERE), structure={"order": order}, sample=turns, **keys), backend_name).mean(0)
    found = image(job(gold(SPHERE), structure={"order": order | {"powder": True}}, **keys), backend_name)
    assert_close(found, expected, 1e-6)


@pytest.mark.parametrize("variance", [0, 0.8, 30])
@pytest.mark.parametrize("approximation", ["decoupling", "local_monodisperse"])
def test_sizes_and_displacements_in_the_born_approximation(backend_name, approximation, variance):
    sites = sites_within(GRAIN, SHAPES["sphere"][1])
    lattice = abs(np.exp(1j * np.tensordot(sites, Q, 1)).sum(0)) ** 2
    forms = [oracle.form_factor(SPHERE | {"radius": radius}) for radius in (2, 3)]
    amplitudes = np.array([oracle.amplitude([VACUUM], BEAM, EXITS, form, GOLD, 0, 0) for form in forms])
    power = np.average(abs(amplitudes) ** 2, 0, [1, 2])
    coherent = abs(np.average(amplitudes, 0, [1, 2])) ** 2 if approximation == "decoupling" else power
    expected = len(sites) * power + coherent * np.exp(-variance * (Q**2).sum(0)) * (lattice - len(sites))
    particle = gold(SPHERE, distributions={"shape.radius": listed(2, 3, weights=[1, 2])})
    structure = {"order": GRAIN | {"position_variance": variance}, "approximation": approximation}
    found = image(job(particle, layers=[VACUUM], structure=structure), backend_name, memory="256K")
    assert_close(found, 1e-3 * expected * SIZES / -BEAM[2], 1e-7)


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-5), ("single", 1e-3)])
@pytest.mark.parametrize(("layer", "z", "alpha_i"), [(0, 20, 0.3), (1, -50, 0.1)], ids=["standing", "evanescent"])
def test_displacements_in_the_waves_of_a_film(backend_name, precision, tolerance, layer, z, alpha_i):
    """Each site's amplitude is averaged over its height by quadrature."""
    order, variance = GRAIN | {"shape": SHAPES["box"][0]}, 2.0
    sites, layers = sites_within(order, SHAPES["box"][1]), film(70)
    beam = oracle.beam_direction(alpha_i)
    q = oracle.K * (EXITS - beam[:, None, None])[:2]
    nodes, weights = special.roots_hermitenorm(40)
    weights = weights / weights.sum()
    heights = (z + sites[:, 2, None] + variance**0.5 * nodes)[..., None, None]
    amplitudes = oracle.amplitude(layers, beam, EXITS, oracle.form_factor(SPHERE), GOLD, layer, heights)
    means = np.einsum("n,snij->sij", weights, amplitudes) * np.exp(-variance * (q**2).sum(0) / 2)
    coherent = abs((means * np.exp(-1j * np.tensordot(sites[:, :2], q, 1))).sum(0)) ** 2
    diffuse = np.einsum("n,snij->ij", weights, abs(amplitudes) ** 2) - (abs(means) ** 2).sum(0)
    structure = {"order": order | {"position_variance": variance}}
    keys = {"layers": layers, "structure": structure, "precision": precision, "beam": {"alpha_i": alpha_i}}
    found = image(job(gold(SPHERE, z=z), **keys), backend_name)
    assert_close(found, 1e-3 * (coherent + diffuse) * SIZES / -beam[2], tolerance)


LEANING = {"type": "lattice_3d", "vectors": [[9, 1, 0], [2, 10, 0], [2, 1, 8]]}
FEW_PIXELS = angular(4, 3, alpha=(0.2, 2), phi=(-0.9, 1.3))


@pytest.mark.parametrize(
    ("shape", "form", "variance"),
    [
        ({"type": "cylinder", "radius": 24, "height": 35}, lambda ba: ba.Cylinder(24, 35), 0),
        ({"type": "sphere", "radius": 22}, lambda ba: ba.Sphere(22), 4),
        (
            {"type": "pyramid4", "base_edge": 65, "height": 25, "base_angle": 55},
            lambda ba: ba.Pyramid4(65, 25, 55 * ba.deg),
            0.25,
        ),
    ],
    ids=["cylinder", "sphere", "pyramid"],
)
def test_against_bornagains_mesocrystal(backend_name, shape, form, variance):
    ba = peer.bornagain()

    def fill(layers):
        lattice = ba.Lattice3D(*(ba.R3(*vector) for vector in LEANING["vectors"]))
        crystal = ba.Crystal(ba.Particle(peer.material(ba, GOLD), ba.Sphere(3)), lattice, variance**0.5)
        layers[0].deposit2D(ba.Dilute2D(1e-5, ba.Mesocrystal(crystal, form(ba))))

    order = LEANING | {"shape": shape, "position_variance": variance}
    description = job(gold(SPHERE), detector=FEW_PIXELS, structure={"order": order, "density": 1e-5})
    assert_close(image(description, backend_name), peer.image(ba, description, fill), 1e-4)


def test_an_averaged_grain_against_bornagains_compound(backend_name):
    ba, order = peer.bornagain(), LEANING | {"shape": SHAPES["cone"][0]}

    def fill(layers):
        compound = ba.Compound()
        for site in sites_within(order, SHAPES["cone"][1]).tolist():
            compound.addComponent(ba.Particle(peer.material(ba, GOLD), ba.Sphere(3)), ba.R3(*site))
        layers[0].deposit2D(ba.Dilute2D(2e-4, compound))
        layers[0].setNumberOfSlices(3)

    structure = {"order": order, "density": 2e-4}
    description = job(gold(SPHERE), detector=FEW_PIXELS, structure=structure, averaging={"slices": 3})
    assert_close(image(description, backend_name), peer.image(ba, description, fill), 1e-4)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ({"order": GRAIN, "density": None}, "density is missing; give the number of mesocrystals"),
        ({"order": GRAIN | {"shape": SPHERE | {"radius": 1e6}}}, "order.shape spans more than"),
        ({"order": GRAIN | {"position_variance": 1e9}}, "order.position_variance is so large"),
        (
            {
                "order": {
                    "type": "lattice_3d",
                    "shape": SPHERE,
                    "vectors": np.diag([20] * 3).tolist(),
                    "basis": [[9] * 3],
                }
            },
            "order.shape holds no site",
        ),
    ],
)
def test_refusals(structure, message):
    with pytest.raises(InputError, match=message):
        image(job(gold(SPHERE), structure=structure))
