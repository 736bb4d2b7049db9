"""Mesocrystals and 3D fluids in the layers that they are averaged into by default."""

import numpy as np
import pytest
from scipy import special

from tests.workloads.scattering.gisaxs.jobs import angular, assert_close, film, gold, image, job
from tests.workloads.scattering.gisaxs.test_averaging import BOX, assert_converged, by_default, limit_of_slices
from tests.workloads.scattering.gisaxs.test_order_fluid import FLUID, THROUGH_FILM, sphere
from tests.workloads.scattering.gisaxs.test_order_mesocrystal import GRAIN, SHAPES, explicit, sites_within
from tests.workloads.scattering.gisaxs.test_structures import SPHERE, listed


def averaged(particle, structure, **keys):
    description = job(particle, structure=structure, detector=angular(8, 6), **keys)
    del description["averaging"]
    return description


def test_a_grain_refracts_as_its_sites(backend_name):
    sites = explicit(sites_within(GRAIN, SHAPES["sphere"][1]))
    found = image(averaged(gold(SPHERE), {"order": GRAIN, "density": 4e-4}), backend_name)
    assert_close(found, image(averaged(sites, {"density": 4e-4})), 1e-2)


def test_displacements_in_graded_slices_are_a_spread_of_heights(backend_name):
    """The cones only refract: their S is 0 at every pixel. The sites lie above each other, where Q does not matter."""
    cones = gold({"type": "cone", "radius": 9, "height": 30})
    dense = {"order": {"type": "infinite_lattice", "a": 1, "b": 1, "decay_length": 1e4}, "density": 3e-3}
    order = {"type": "lattice_3d", "cell": "cubic", "a": 8, "n_a": 1, "n_b": 1, "n_c": 2}
    nodes, weights = special.roots_hermitenorm(20)
    spread = {"z": listed(*(8 + 2**0.5 * nodes).tolist(), weights=weights.tolist())}

    def among_cones(particle, order):
        description = averaged(cones, dense) | {"detector": angular(12, 1, phi=(0.01, 0.02), integrate=False)}
        description["structures"].append({"particles": [particle], "order": order, "density": 1e-9})
        return image(description, backend_name)

    found = among_cones(gold(SPHERE, z=8), order | {"position_variance": 2})
    assert_close(found, among_cones(gold(SPHERE, distributions=spread), order), 3e-3)


def test_a_fluid_keeps_its_peak(backend_name):
    particle, keys = sphere(5, distributions=THROUGH_FILM), {"layers": film(100)}
    found = image(averaged(particle, {"order": FLUID, "density": 0.02}, **keys), backend_name)
    local = {"order": FLUID, "density": 0.02, "approximation": "local_monodisperse"}
    assert_close(found, image(averaged(particle, local, **keys)), 1e-8)
    assert np.max(found / image(averaged(particle, {"density": 0.02}, **keys))) > 1.5


@pytest.mark.parametrize("shape", [SPHERE, BOX], ids=["spheres", "boxes"])
def test_a_fluid_in_graded_slices_is_the_limit_of_many_slices(backend_name, shape):
    spreads = {"scale": listed(0.8, 1), "z": listed(-40, -33, -27, -19, -12)}
    keys = {"layers": film(40), "structure": {"order": FLUID}, "density": 0.02}
    description = by_default(gold(shape, distributions=spreads), **keys)
    assert_converged(image(description, backend_name), limit_of_slices(image, description))
