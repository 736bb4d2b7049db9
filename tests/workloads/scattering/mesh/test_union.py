import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from scipy.spatial import ConvexHull, HalfspaceIntersection

import hpcsuite
from hpcsuite.job import load_job
from hpcsuite.workloads.scattering.formfactor.workload import FormFactor
from hpcsuite.workloads.scattering.mesh.solid import read_solid

from .bodies import U_OUTLINE, box, flipped, join, moved, octahedron, prism, soup, volume, voxels
from .writers import binary_stl, off

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

HOLLOW = join(box(0, 5), flipped(box(1, 3)))
# Each scene is its shells and its volume.
OVERLAPS = {
    "corner": (box(0, 2), box(1, 2), 15),
    "flush": (box(0, 2), box([1, 0, 0], 2), 12),
    "on one edge": (box(0, [2, 1, 1]), box(0, [1, 2, 1]), 3),
    "corners stick out": (octahedron(3), box(-1.1, 2.2), 36 + 8 * 0.3**3 / 6),
    "bridge with all vertices inside": (prism(U_OUTLINE, 3), box([1, 2, 1], [3, 1, 1]), 64),
    "flush bridge": (prism(U_OUTLINE, 3), box([0, 2, 0], [5, 1, 3]), 66),
    "three, and one apart": (box(0, 2), box(1, 2), box(0.5, 2), box(9), 16 + 8 - 1 - 2 * 1.5**3 + 1 + 1),
    "into a cavity": (HOLLOW, box([2, 2, 3], [1, 1, 3]), 98 + 2),
    "beside an island": (HOLLOW, box(2), box(4.5), 98 + 1 + 0.875),
    "cavities": (box(0, 5), flipped(box(1, 2)), flipped(box(2, 2)), 125 - 15),
    "islands": (HOLLOW, box(1.5), box(2), 98 + 1.875),
    "cavity within both": (box(0, 4), box(1, 4), flipped(box(2)), 128 - 27 - 1),
    "buried in a cluster": (box(0, 4), box(3, 4), box(1), 127),
    "dowel": (box(0, 2), box([2, 0, 0], 2), box([1.5, 0.5, 0.5]), 16),
    "voxels": (voxels([(0, 0, 0), (1, 1, 0), (1, 1, 1)], False), box(0.5), 4 - 3 / 8),
    "voxels with walls": (voxels([(0, 0, 0), (1, 0, 0), (1, 1, 0)], True), box(0.5), 4 - 3 / 8),
}


@pytest.mark.parametrize(("shift", "seed"), [(0, None), (0, 1), (1e6, None), (-1e7, 2)])
@pytest.mark.parametrize("scene", OVERLAPS)
@pytest.mark.parametrize("form", [tuple, soup])
def test_shared_volume_counts_once(read, scene, form, shift, seed):
    *shells, expected = OVERLAPS[scene]
    solid = read(off(form(moved(join(*shells), shift, seed))))
    assert volume(solid) == pytest.approx(expected, rel=1e-7)
    (warning,) = solid.warnings
    assert "overlap" in warning


@pytest.mark.parametrize("inside_out", [[0], [0, 1]])
def test_bodies_are_turned_before_they_are_united(read, inside_out):
    bodies = [flipped(body) if n in inside_out else body for n, body in enumerate([box(0, 2), box(1, 2)])]
    assert volume(read(off(join(*bodies)))) == pytest.approx(15)


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(
    ("corner", "shared"), [([1 - 1e-5, 0, 0], 1e-5), ([1 - 1e-5, 0.5, 0.5], 2.5e-6), (0.999, 1e-9)]
)
def test_slight_overlaps(read, corner, shared, seed):
    assert 2 - volume(read(off(moved(join(box(), box(corner)), seed=seed)))) == pytest.approx(shared, rel=1e-4)


def test_one_overlap_among_many_bodies(read):
    grid = 1.01 * np.array(list(product(range(7), repeat=3)))
    solid = read(off(moved(join(*map(box, grid), box(-0.99)), seed=1)))
    assert 344 - volume(solid) == pytest.approx(1e-6, rel=1e-4)


@pytest.mark.parametrize("apex", [[2, 0, 6], [0.5, 1, 6]], ids=["crossing", "buried"])
def test_bodies_on_one_base(read, apex):
    base = [[0, 0, 0], [4, 0, 0], [0, 4, 0]]
    faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    points = [np.array([*base, top]) for top in ([0.5, 1, 3], apex)]
    planes = np.vstack([ConvexHull(each).equations for each in points])
    shared = ConvexHull(HalfspaceIntersection(planes, np.array([1, 1, 0.1])).intersections).volume
    solid = read(off(soup(join(*((each, faces) for each in points)))))
    assert volume(solid) == pytest.approx(8 + 16 - shared)


@pytest.mark.parametrize("seed", range(40))
def test_random_bars_fill_their_cells_once(read, seed):
    """Bars of one volume cannot lie within each other. On a grid they share vertices, edges and faces."""
    random = np.random.default_rng(seed)
    bars = sorted({(*random.integers(0, 3, 3), *random.permutation([1, 2, 3])) for _ in range(2 + seed % 7)})
    cells = {tuple(np.add(bar[:3], cell)) for bar in bars for cell in np.ndindex(bar[3:])}
    mesh = moved(join(*(box(bar[:3], bar[3:]) for bar in bars)), seed=seed if seed % 2 else None)
    for solid in (read(off(mesh)), read(binary_stl(mesh), "a.stl")):
        assert volume(solid) == pytest.approx(len(cells), rel=1e-5)


def test_the_form_factor_is_that_of_the_union(tmp_path):
    (tmp_path / "a.stl").write_bytes(binary_stl(join(box(0, 2), box([1, 0, 0], 2))))
    job = {"workload": "formfactor", "precision": "double", "q": {"x": 1.3, "y": 0.4, "z": 2.1}}
    with pytest.warns(UserWarning, match="overlap"):
        found = hpcsuite.run(job | {"shape": {"type": "mesh", "file": str(tmp_path / "a.stl")}}, backend="cpu")["F"]
    assert abs(found.item()) == pytest.approx(abs(12 * np.sinc(np.array([3.9, 0.8, 4.2]) / 2 / np.pi).prod()))


@pytest.mark.parametrize(("offset", "is_resumed"), [(1, False), (3, True)])
def test_a_checkpoint_that_counted_an_overlap_twice_is_not_resumed(tmp_path, offset, is_resumed):
    (tmp_path / "a.off").write_text(off(join(box(0, 2), box(offset, 2))))
    keys = {"shape": {"type": "mesh", "file": str(tmp_path / "a.off")}, "q": {"x": [0.0], "y": [0.0], "z": [0.0]}}
    workload = FormFactor(job := load_job({"workload": "formfactor", **keys}))
    workload.read_inputs(job)
    assert workload.migrated_settings(keys) == (keys if is_resumed else None)


def test_separate_bodies_need_no_library(tmp_path):
    (tmp_path / "a.off").write_text(
        off(moved(join(octahedron(1), moved(octahedron(1), 0.7), box(3), box([4, 3, 3])), seed=1))
    )
    code = (
        "import sys, pathlib; from hpcsuite.workloads.scattering.mesh.solid import read_solid; "
        "read_solid(pathlib.Path(sys.argv[1])); sys.exit('manifold3d' in sys.modules or 'scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.off"], check=True)


@pytest.mark.slow
def test_a_real_mesh_and_its_copy_unite_alike_at_any_angle(read, cgal_mesh):
    solid = read_solid(cgal_mesh("cheese.off"))
    mesh = solid.vertices, solid.triangles.tolist()
    pair = join(mesh, moved(mesh, 0.003))
    first, again, turned = (read(binary_stl(moved(pair, seed=seed)), "a.stl") for seed in (None, None, 1))
    assert 1.05 * volume(solid) < volume(first) < 1.95 * volume(solid)
    assert volume(turned) == pytest.approx(volume(first), rel=1e-5)
    np.testing.assert_array_equal(first.vertices[first.triangles], again.vertices[again.triangles])
