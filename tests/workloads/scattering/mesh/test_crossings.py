"""Single surfaces that pass through themselves."""

import numpy as np
import pytest

import hpcsuite
from hpcsuite.workloads.scattering.mesh import outer_surface
from hpcsuite.workloads.scattering.mesh.solid import read_solid
from tests.workloads.scattering.gisaxs import jobs

from .bodies import box, fanned, flipped, join, moved, prism, volume
from .writers import binary_stl, off

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# A strip of width 1 runs round a square hole, and then across its own start. It covers 10 cells, one of them twice.
LOOP = [(0, 1), (4, 1), (4, 4), (1, 4), (1, 0), (2, 0), (2, 3), (3, 3), (3, 2), (0, 2)]
LOOP_CELLS = [(0, 1), (1, 1), (2, 1), (3, 1), (3, 2), (3, 3), (2, 3), (1, 3), (1, 2), (1, 0)]
STAR = [(np.cos(angle), np.sin(angle)) for angle in 0.8 * np.pi * np.arange(5)]
STAR_AREA = 5 * np.sin(np.pi / 5) * np.sin(np.pi / 10) / np.sin(0.3 * np.pi)
SCENES = {
    "loop": (prism(LOOP, 2), 20),
    "star": (prism(STAR, 3), 3 * STAR_AREA),
    "one lobe inside out": (prism([(0, 0), (3, 3), (3, 1), (0, 4)], 1), 4 + 1),
    "with a cavity and a neighbour": (join(prism(LOOP, 2), flipped(box([3.2, 3.2, 1], 0.5)), box(1e3)), 21 - 0.125),
    "through another body": (join(prism(LOOP, 2), box([3.5, 3.5, 1.5])), 21 - 0.125),
}


def tube(radius, around, along):
    """Along a trefoil knot, whose strands come within 1.2 of each other."""
    t = 2 * np.pi * np.arange(along) / along
    path = np.column_stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)])
    tangents = np.roll(path, -1, 0) - np.roll(path, 1, 0)
    first = np.cross(tangents, [0, 0, 1])
    axes = [each / np.linalg.norm(each, axis=1)[:, None] for each in (first, np.cross(tangents, first))]
    angles = 2 * np.pi * np.arange(around)[:, None, None] / around
    vertices = path + radius * (np.cos(angles) * axes[0] + np.sin(angles) * axes[1])
    i, j = np.indices([around, along]).reshape(2, -1)
    faces = [(i + a) % around * along + (j + b) % along for a, b in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return fanned((vertices.reshape(-1, 3), np.transpose(faces).tolist()))


def enclosed(mesh, points):
    """By the solid angle that the surface subtends (Van Oosterom and Strackee 1983)."""
    a, b, c = (mesh[0][corner] - points[:, None] for corner in np.transpose(mesh[1]))
    la, lb, lc = (np.linalg.norm(each, axis=2) for each in (a, b, c))
    below = la * lb * lc + (a * b).sum(2) * lc + (b * c).sum(2) * la + (c * a).sum(2) * lb
    return np.rint(np.arctan2((a * np.cross(b, c)).sum(2), below).sum(1) / (2 * np.pi))


@pytest.mark.parametrize(("shift", "seed"), [(0, None), (0, 1), (1e5, 2)])
@pytest.mark.parametrize("scene", SCENES)
def test_what_is_enclosed_counts_once(read, scene, shift, seed):
    mesh, expected = SCENES[scene]
    solid = read(off(moved(mesh, shift, seed)))
    assert volume(solid) == pytest.approx(expected, rel=1e-4)
    assert "passes through itself" in solid.warnings[-1]


def test_a_thick_knot_encloses_the_same_points_but_each_once(read):
    mesh = tube(1.0, 8, 60)
    solid = read(binary_stl(mesh), "a.stl")
    points = np.random.default_rng(0).uniform([-2, -2, -1], [2, 2, 1], (300, 3))
    before = abs(enclosed(mesh, points))
    assert set(before) == {0, 1, 2}
    np.testing.assert_array_equal(enclosed((solid.vertices, solid.triangles), points), before > 0)


def test_a_slight_crossing_keeps_its_triangles(read):
    outline = [(0, 0), (9, 0), (9, 9), (5, 9), (4.9, 9.1), (5.1, 9.1), (4.95, 8.95), (0, 9)]
    solid = read(off(prism(outline, 1)))
    assert not solid.warnings and len(solid.triangles) == 28


@pytest.mark.parametrize("name", ["refined_elephant.off", "cheese.off"])
def test_real_meshes_are_read_as_they_are(cgal_mesh, name):
    assert not read_solid(cgal_mesh(name)).warnings


def test_too_many_crossings_are_refused(refusal, monkeypatch):
    monkeypatch.setattr(outer_surface, "MAX_CROSSINGS", 5)
    message = refusal(off(prism(LOOP, 2)))
    assert "cross more than the limit of 5 times" in message
    x, y, z = map(float, message.split("(")[1].split(")")[0].split(","))
    assert 1 < x < 2 and 1 < y < 2 and 0 < z < 2


def test_the_form_factor_is_that_of_the_cells(tmp_path):
    (tmp_path / "a.off").write_text(off(prism(LOOP, 2)))
    q = np.array([1.3, 0.4, 2.1])
    job = {"workload": "formfactor", "precision": "double", "q": dict(zip("xyz", q.tolist(), strict=True))}
    with pytest.warns(UserWarning, match="passes through itself"):
        found = hpcsuite.run(job | {"shape": {"type": "mesh", "file": str(tmp_path / "a.off")}}, backend="cpu")["F"]
    phases = np.exp(1j * (np.add(LOOP_CELLS, 0.5) @ q[:2] + q[2]))
    assert found.item() == pytest.approx(2 * np.sinc(q * [1, 1, 2] / 2 / np.pi).prod() * phases.sum(), rel=1e-4)


@pytest.mark.filterwarnings("ignore:.*(passes through itself|overlap)")
@pytest.mark.parametrize("averaging", [False, None])
def test_an_interface_cuts_it_as_it_cuts_a_union(tmp_path, averaging):
    def image(name, mesh):
        (tmp_path / name).write_text(off(mesh))
        shape = {"type": "mesh", "file": str(tmp_path / name), "scale": 3}
        particle = jobs.gold(shape, z=-4, rotations=[{"axis": "x", "angle": 20}])
        return jobs.image(jobs.job(particle, layers=jobs.film(20), averaging=averaging))

    cells = join(*(box([x, y, 0], [1, 1, 2]) for x, y in LOOP_CELLS))
    jobs.assert_close(image("loop.off", prism(LOOP, 2)), image("cells.off", cells), 2e-3)
