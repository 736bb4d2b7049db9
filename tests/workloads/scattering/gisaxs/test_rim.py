"""Grids in q that reach the rim of the Ewald sphere, against sums over the directions that fall into each pixel."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special

from tests.workloads.scattering.gisaxs.jobs import CYLINDER, VACUUM, angular, film, gold, image, job
from tests.workloads.scattering.gisaxs.subpixels import assert_converged, binned, divided, integrated

WAVELENGTH, ALPHA_I = 4.4, 5
K = 2 * np.pi / WAVELENGTH
BEAM = {"wavelength": WAVELENGTH, "alpha_i": ALPHA_I}
OFFSET = np.sin(np.radians(ALPHA_I))
MEMBRANE = [VACUUM, {"material": {"delta": 1e-3, "beta": 2e-4}, "thickness": 100}, VACUUM]
# The sines of the exit direction: least, greatest and bins, along the rows and along the columns.
GRIDS = {
    "whole": ((-1.03, 1.1, 7), (-1.2, 1.07, 9)),
    "on the edges": ((0, 1, 4), (-1, 1, 8)),
    "narrow top": ((0.5, 1.2, 20), (-0.004, 0.003, 3)),
    "low side": ((0.01, 0.05, 4), (0.7, 1.1, 40)),
    "just short": ((0.4, 0.599, 17), (0.6, 0.8, 17)),
    "one pixel": ((-2, 2, 1), (-2, 3, 1)),
    "bands": ((0.6, 1.1, 230), (0.3, 0.4, 2)),
}


def detector(rows, columns):
    qz = {"min": K * (rows[0] + OFFSET), "max": K * (rows[1] + OFFSET), "bins": rows[2]}
    return {"type": "q", "qz": qz, "qy": {"min": K * columns[0], "max": K * columns[1], "bins": columns[2]}}


def by_directions(intensity, rows, columns):
    """The solid angle is the area on a cylinder about the vertical, as Archimedes found."""
    nodes, weights = special.roots_sh_legendre(60)
    edges = np.linspace(*columns[:2], columns[2] + 1)

    def along_row(up):
        radius = np.sqrt(1 - up * up)
        limits = np.arcsin(np.clip(edges / radius, -1, 1))
        angles = limits[:-1, None] + np.diff(limits)[:, None] * nodes
        return np.diff(limits) * (intensity(radius * np.cos(angles), radius * np.sin(angles), up) @ weights)

    kinks = np.sqrt(np.clip(1 - edges**2, 0, 1))
    found = np.zeros((rows[2], columns[2]))
    for row, (low, high) in enumerate(itertools.pairwise(np.linspace(*rows[:2], rows[2] + 1).clip(-1, 1))):
        if high > low:
            found[row] = integrate.quad_vec(along_row, low, high, epsrel=1e-4, points=np.append(kinks, -kinks))[0]
    return found


@pytest.mark.parametrize("radius", [0.01, 9])
@pytest.mark.parametrize("name", GRIDS)
def test_each_pixel_holds_what_leaves_into_it(backend_name, name, radius):
    """The smaller sphere scatters evenly, so its pixels measure their solid angles."""

    def intensity(x, y, z):
        phase = radius * K * np.sqrt((x - np.cos(np.radians(ALPHA_I))) ** 2 + y**2 + (z + OFFSET) ** 2)
        return (special.spherical_jn(1, phase) / phase) ** 2

    description = job(gold({"type": "sphere", "radius": radius}), layers=[VACUUM], beam=BEAM)
    found = image(integrated(description | {"detector": detector(*GRIDS[name])}), backend_name)
    centre = image(description | {"detector": detector((0, 0.002, 1), (0, 0.002, 1)) | {"integrate": False}}).item()
    scale = centre / 0.002**2 / intensity(np.sqrt(1 - 2e-6), 0.001, 0.001)
    expected = scale * by_directions(intensity, *GRIDS[name])
    assert_converged(found, expected, 0.003)
    assert found[expected == 0].max(initial=0) < 1e-9 * found.max()


@pytest.mark.parametrize(
    "keys",
    [
        {"layers": film(20, roughness=1, diffuse={"hurst": 0.5, "lateral_correlation": 10})},
        {"sample": {"rotation": 20}},
        {"beam": BEAM | {"divergence": {"phi": 1}}},
        {"geometry": "transmission", "layers": MEMBRANE, "beam": BEAM | {"alpha_i": 90}},
        {"geometry": "transmission", "layers": [*film(100)[:2], VACUUM], "beam": BEAM | {"alpha_i": 90}},
    ],
    ids=["film", "turned", "divergent", "membrane", "clear membrane"],
)
def test_a_pixel_is_the_sum_of_its_parts(backend_name, keys):
    grid = detector((-0.1, 1.1, 5), (-0.3, 1.1, 6))
    whole, parts = (
        image(integrated(job(gold(CYLINDER, z=-15), detector=each, **{"beam": BEAM} | keys)), backend_name)
        for each in (grid, divided(grid, 3, 4))
    )
    assert_converged(whole, binned(parts, 3, 4), 0.005)


def test_rays_that_graze_a_membrane_add_up_as_on_a_grid_of_angles(backend_name):
    """The slice of the sphere above one row's edge is a range of alpha_f."""
    keys = {"geometry": "transmission", "layers": MEMBRANE, "beam": BEAM | {"alpha_i": 90}}
    grid = {"type": "q", "qz": {"min": 0.9 * K, "max": 1.1 * K, "bins": 3}, "qy": {"min": 0, "max": K, "bins": 9}}
    found = image(integrated(job(gold(CYLINDER), detector=grid, **keys)), backend_name)
    cap = angular(200, 400, (np.degrees(np.arcsin(0.9)), 90), (0, 90))
    assert found.sum() == pytest.approx(image(job(gold(CYLINDER), detector=cap, **keys), backend_name).sum(), 1e-3)
