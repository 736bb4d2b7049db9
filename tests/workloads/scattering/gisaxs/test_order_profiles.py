"""3D lattices in the waves of their own mean profile, against sums over thin sheets of every site."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

from hpcsuite.errors import InputError
from tests.workloads.scattering.gisaxs import oracle
from tests.workloads.scattering.gisaxs.jobs import GOLD, POLYMER, SILICON, WAVELENGTH, angular, gold, image
from tests.workloads.scattering.gisaxs.test_averaging import ANGLES, assert_converged, by_default, crystal, curve

pytestmark = pytest.mark.filterwarnings("ignore:.*so every pixel is slow")

DETECTOR = angular(24, 3, (0, 2.2), (0.1, 1.3), integrate=False)
(EXITS, SIZES), BEAM = oracle.angular_pixels(DETECTOR), oracle.beam_direction(0.3)
Q = oracle.K * (BEAM[:, None, None] - EXITS)
SHAPES = {
    "sphere": ({"type": "sphere", "radius": 4.5}, 9, lambda z: np.sqrt(z * (9 - z))),
    "cylinder": ({"type": "cylinder", "radius": 4, "height": 6}, 6, lambda z: 4 + 0 * z),
}


SINES = np.concatenate([EXITS[2, :, 0], [-BEAM[2]], np.sin(np.radians(ANGLES))])
ROWS = len(SIZES)
LATERAL = sum(np.exp(10j * (a * Q[0] + b * Q[1])) for a in range(2) for b in range(3))
IN_SILICON = np.array([np.ones(len(SINES)), -1j * oracle.K * np.sqrt(SINES**2 + oracle.n_squared(SILICON) - 1)])


def climb(n_squared, step, value, slope):
    """Carries psi up through thin sheets. Gives it at their middles, and its value and slope at the top."""
    kz = oracle.K * np.sqrt(SINES**2 + n_squared[:, None] - 1)
    cosines, reaches = np.cos(kz * step / 2), np.sin(kz * step / 2) / kz
    halves = []
    for cosine, reach, squared in zip(*(each.repeat(2, 0) for each in (cosines, reaches, kz**2)), strict=True):
        value, slope = value * cosine + slope * reach, slope * cosine - value * squared * reach
        halves.append(value)
    return np.array(halves[::2]), np.array([value, slope])


def in_vacuum(value, slope):
    """The amplitude of the wave that comes down, and the reflectivity at ANGLES."""
    down, up = ((value + sign * slope / (1j * oracle.K * SINES)) / 2 for sign in (-1, 1))
    return down, abs(up / down)[ROWS + 1 :] ** 2


def displaced_columns(name, base, variance, step=0.02):
    """The image and the reflectivity of 2 x 3 x 2 cubic cells of 10 nm."""
    _, height, radius_at = SHAPES[name]
    z = np.arange(-12, 44, step) + step / 2
    radii = radius_at(np.arange(0, height - step / 2, step) + step / 2)
    chances = np.array([np.exp(-((z - step / 2 - site) ** 2) / (2 * variance)) for site in (base, base + 10)])
    chances /= chances.sum(1, keepdims=True)
    hosts = np.where(z < 0, oracle.n_squared(SILICON), 1)
    contrasts = oracle.n_squared(GOLD) - hosts
    n_squared = hosts + contrasts * np.convolve(chances.sum(0), np.pi * radii**2 / 100)[: len(z)]
    psi, top = climb(n_squared, step, *IN_SILICON)
    down, reflectivity = in_vacuum(*top)
    psi /= down

    sources = psi[:, :ROWS] * psi[:, ROWS, None] * contrasts[:, None] * np.pi / WAVELENGTH**2 * step
    sheets = oracle.disc(radii[::-1, None, None], Q)
    amplitudes = fftconvolve(sources[..., None], sheets, axes=0)[len(radii) - 1 :]  # by the height of the base
    means = np.tensordot(chances, amplitudes, 1) * np.exp(-variance * (Q[0] ** 2 + Q[1] ** 2) / 2)
    diffuse = (np.tensordot(chances, abs(amplitudes) ** 2, 1) - abs(means) ** 2).sum(0)
    return (abs(means.sum(0) * LATERAL) ** 2 / 6 + diffuse) / 100 * SIZES / -BEAM[2], reflectivity


@pytest.mark.parametrize("variance", [0.1, 3])
@pytest.mark.parametrize("base", [0, 8], ids=["on the substrate", "above it"])
@pytest.mark.parametrize("name", SHAPES)
def test_displaced_sites(backend_name, name, base, variance):
    description = crystal(gold(SHAPES[name][0], z=base), cell="cubic", a=10, position_variance=variance)
    description |= {"detector": DETECTOR, "precision": "single"}
    intensity, reflectivity = displaced_columns(name, base, variance)
    assert_converged(image(description, backend_name), intensity)
    assert_converged(curve(description), reflectivity, 1e-2)


def test_displaced_sites_that_are_cut_at_slices(backend_name, tmp_path):
    """Voxels never lie whole in the waves."""
    np.save(tmp_path / "box.npy", np.ones((2, 2, 2), np.uint8))
    voxels = {"type": "voxels", "file": str(tmp_path / "box.npy"), "voxel_size": 3.5}
    box = {"type": "box", "length": 7, "width": 7, "height": 7}
    cut, whole = (crystal(gold(shape, z=8), cell="cubic", a=10, position_variance=2) for shape in (voxels, box))
    assert_converged(image(cut | {"detector": DETECTOR}, backend_name), image(whole | {"detector": DETECTOR}), 2e-3)


def test_displaced_sites_in_even_slices(backend_name):
    description = crystal(gold(SHAPES["sphere"][0]), cell="cubic", a=10, position_variance=1)
    found = image(description | {"detector": DETECTOR, "averaging": {"slices": 300}}, backend_name)
    assert_converged(found, displaced_columns("sphere", 0, 1)[0])


def tall_columns(name, material, planes, step=0.01):
    """The image and the reflectivity of 2 x 3 columns of cubic cells, by the transfer matrix of one cell."""
    _, height, radius_at = SHAPES[name]
    z = np.arange(0, 10, step) + step / 2
    radii = radius_at(np.minimum(z, height)) * (z < height)
    contrast = oracle.n_squared(material) - 1
    within, across = climb(1 + contrast * np.pi * radii**2 / 100, step, *np.eye(2)[:, :, None] * np.ones(len(SINES)))
    states, growths = [IN_SILICON], []
    for _ in range(planes):
        state = (across * states[-1]).sum(1)
        growths.append(abs(state).sum(0))
        states.append(state / growths[-1])
    down, reflectivity = in_vacuum(*states.pop())
    bottoms = np.array(states) * np.cumprod(1 / np.array(growths[::-1]), 0)[::-1, None] / down
    pairs = np.einsum("nas,nb->abs", bottoms[..., :ROWS], bottoms[..., ROWS])
    products = np.einsum("zas,zb,abs->zs", within[..., :ROWS], within[..., ROWS], pairs)[z < height]
    amplitudes = (products[..., None] * oracle.disc(radii[z < height, None, None], Q)).sum(0) * step
    return abs(amplitudes * contrast * np.pi / WAVELENGTH**2 * LATERAL) ** 2 / 600 * SIZES / -BEAM[2], reflectivity


@pytest.mark.parametrize("planes", [100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("material", [GOLD, POLYMER], ids=["gold", "polymer"])
@pytest.mark.parametrize("name", SHAPES)
def test_a_tall_crystal_reflects_from_every_plane(backend_name, name, material, planes):
    description = crystal({"shape": SHAPES[name][0], "material": material}, cell="cubic", a=10, n_c=planes)
    description |= {"detector": DETECTOR, "precision": "single"}
    intensity, reflectivity = tall_columns(name, material, planes)
    assert_converged(image(description, backend_name), intensity, 1e-2)
    assert_converged(curve(description), reflectivity)


def test_planes_at_listed_heights_reflect_as_a_crystal():
    heights = {"z": {"type": "listed", "values": list(range(0, 3000, 10))}}
    found = curve(by_default(gold(SHAPES["sphere"][0], distributions=heights), density=3))
    assert_converged(found, tall_columns("sphere", GOLD, 300)[1])


def test_a_large_tilted_grain_reflects_as_its_sites():
    """Its 216,000 sites all have different heights. The profile is the sum of their cylinders' steps."""
    vectors, step = np.array([[9, 0, 2**0.5], [0, 9, -(0.3**0.5)], [-1, 1, np.pi**2]]), 0.1
    bases = 40 + np.indices([60] * 3).reshape(3, -1).T @ vectors[:, 2]
    edges = np.arange(0, bases.max() + 7, step)
    below = 0
    for sign, faces in ((1, np.sort(bases)), (-1, np.sort(bases) + 6)):
        passed = faces.searchsorted(edges)
        below += sign * (passed * edges - np.append(0, faces.cumsum())[passed])
    filled = np.diff(below) / step * 16 * np.pi * 2e-6
    _, top = climb(1 + filled * (oracle.n_squared(GOLD) - 1), step, *IN_SILICON)
    order = {"type": "lattice_3d", "vectors": vectors.tolist(), "n_a": 60, "n_b": 60, "n_c": 60}
    found = curve(by_default(gold(SHAPES["cylinder"][0], z=40), density=2e-6 * 3600, structure={"order": order}))
    assert_converged(found, in_vacuum(*top)[1], 1e-2)


@pytest.mark.parametrize(("name", "cells"), [("sphere", 8000), ("cylinder", 30_000), ("sphere", 1_000_000)])
def test_too_many_planes_are_refused(name, cells):
    with pytest.raises(InputError, match=r"structures\[0\] has too many planes .* averaging: \{slices: 1\}"):
        curve(crystal(gold(SHAPES[name][0]), cell="bcc", a=14, n_c=cells))
