"""3D lattices in the waves of their own mean profile, against sums over thin sheets of every site."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

from tests.workloads.scattering.gisaxs import oracle
from tests.workloads.scattering.gisaxs.jobs import GOLD, SILICON, WAVELENGTH, angular, gold, image
from tests.workloads.scattering.gisaxs.test_averaging import ANGLES, assert_converged, crystal, curve

pytestmark = pytest.mark.filterwarnings("ignore:.*so every pixel is slow")

DETECTOR = angular(24, 3, (0, 2.2), (0.1, 1.3), integrate=False)
(EXITS, SIZES), BEAM = oracle.angular_pixels(DETECTOR), oracle.beam_direction(0.3)
Q = oracle.K * (BEAM[:, None, None] - EXITS)
SHAPES = {
    "sphere": ({"type": "sphere", "radius": 4.5}, 9, lambda z: np.sqrt(z * (9 - z))),
    "cylinder": ({"type": "cylinder", "radius": 4, "height": 6}, 6, lambda z: 4 + 0 * z),
}


def waves_in(n_squared, step, sines):
    """psi [sheet, sine] at the middles of sheets that rise from silicon, and the reflected amplitude."""
    kz = oracle.K * np.sqrt(sines**2 + n_squared[:, None] - 1)
    cosines, reaches = np.cos(kz * step / 2), np.sin(kz * step / 2) / kz
    value, slope = np.ones(len(sines)), -1j * oracle.K * np.sqrt(sines**2 + oracle.n_squared(SILICON) - 1)
    halves = []
    for cosine, reach, squared in zip(*(each.repeat(2, 0) for each in (cosines, reaches, kz**2)), strict=True):
        value, slope = value * cosine + slope * reach, slope * cosine - value * squared * reach
        halves.append(value)
    down, up = (value - slope / (1j * oracle.K * sines)) / 2, (value + slope / (1j * oracle.K * sines)) / 2
    return np.array(halves[::2]) / down, up / down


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
    psi, reflected = waves_in(n_squared, step, np.concatenate([EXITS[2, :, 0], [-BEAM[2]], np.sin(np.radians(ANGLES))]))

    rows = len(SIZES)
    sources = psi[:, :rows] * psi[:, rows, None] * contrasts[:, None] * np.pi / WAVELENGTH**2 * step
    sheets = oracle.disc(radii[::-1, None, None], Q)
    amplitudes = fftconvolve(sources[..., None], sheets, axes=0)[len(radii) - 1 :]  # by the height of the base
    means = np.tensordot(chances, amplitudes, 1) * np.exp(-variance * (Q[0] ** 2 + Q[1] ** 2) / 2)
    lateral = sum(np.exp(10j * (a * Q[0] + b * Q[1])) for a in range(2) for b in range(3))
    diffuse = (np.tensordot(chances, abs(amplitudes) ** 2, 1) - abs(means) ** 2).sum(0)
    return (abs(means.sum(0) * lateral) ** 2 / 6 + diffuse) / 100 * SIZES / -BEAM[2], abs(reflected[rows + 1 :]) ** 2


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
