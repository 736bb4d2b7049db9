import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpcsuite
from hpcsuite.cli.example import examples
from tests.memory import within_memory
from tests.workloads.scattering import oracle
from tests.workloads.scattering.formfactor.jobs import even, mesh_of, solve

SIZES = np.array([30.0, 20, 12])
VOLUME = {"x": even(-0.05, 0.05, 23), "y": even(-1, 1, 161), "z": even(0, 2, 130)}
KNOT = {"type": "mesh", "file": examples()["formfactor"].with_name("knot.obj"), "scale": 3}


def within_the_stated_bound(values, points, sizes, tolerance):
    bound = tolerance * sizes.prod() / (1 + (points**2).sum(-1) * (sizes**2).sum() / 4)
    return (np.abs(values - oracle.box(sizes, points)) <= bound).all()


def test_a_large_grid_is_interpolated_and_a_small_one_summed(backend_name, tmp_path):
    mesh = mesh_of(tmp_path, oracle.box_corners(SIZES, 6))
    values, points, result = solve(backend_name, mesh, VOLUME)
    assert result.attributes()["method"] == "interpolated"
    assert (result.attributes()["nodes"][0] < values.shape).all()
    assert max(oracle.relative_errors(values, oracle.box(SIZES, points), points)) < 5e-6
    assert solve(backend_name, mesh)[2].attributes()["method"] == "direct"


def test_the_direct_sum_can_be_forced(backend_name):
    q = {**VOLUME, "x": [0]}
    direct, points, result = solve(backend_name, KNOT, q, rule="centroid", method="direct")
    assert result.attributes()["method"] == "direct" and "nodes" not in result.attributes()
    values, _, result = solve(backend_name, KNOT, q, rule="centroid")
    assert result.attributes()["method"] == "interpolated"
    assert max(oracle.relative_errors(values, direct, points)) < 1e-5
    assert values[0, 80, 0] == direct[0, 80, 0] == np.float32(result.attributes()["volume"])


@pytest.mark.parametrize("sizes", [(1000, 1000, 1), (5, 5, 400), (0.01, 0.01, 0.01)])
def test_every_point_is_good_on_the_way_to_the_origin(backend_name, tmp_path, sizes):
    sizes = np.array(sizes, float)
    q = {"x": [0, 1e-4], "y": [0, -2e-5], "z": np.geomspace(1e-9, 2, 3000)}
    values, points, _ = solve(backend_name, mesh_of(tmp_path, oracle.box_corners(sizes, 12)), q, method="interpolated")
    envelope = sizes.prod() / (1 + points[..., 2] * sizes[2] / 2)
    assert (np.abs(values - oracle.box(sizes, points)) < 1e-4 * envelope).all()


@st.composite
def axes(draw):
    low, span = draw(st.sampled_from([-1, -0.3, 0, 1e-7, 0.5])), draw(st.sampled_from([1e-9, 1e-3, 0.1, 1.5]))
    count, seed = draw(st.sampled_from([1, 2, 17, 33, 70])), draw(st.integers(0, 9))
    scattered = np.random.default_rng(seed).choice(np.random.default_rng(seed).random(count), count)
    return low + span * (scattered if seed % 2 else np.linspace(0, 1, count))


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    st.tuples(axes(), axes(), axes()), st.tuples(*[st.sampled_from([0.5, 4, 25])] * 3), st.sampled_from([None, "256K"])
)
def test_any_grid_keeps_to_the_error_bound(backend_name, q, sizes, memory):
    box = {"type": "box", **dict(zip(("length", "width", "height"), sizes, strict=True))}
    grid = dict(zip("xyz", q, strict=True))
    values, points, _ = solve(backend_name, box, grid, memory, method="interpolated", precision="double")
    assert within_the_stated_bound(values, points, np.array(sizes), 1e-11)  # rounding comes on top of 1e-12


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(st.tuples(*[st.sampled_from([1, 2, 3, 5, 9])] * 3), st.sampled_from([1, 5, 7]), st.sampled_from([None, "256K"]))
def test_the_centroid_sum_takes_grids_of_any_shape(backend_name, tmp_path_factory, shape, cuts, memory):
    corners = oracle.box_corners(SIZES, cuts)
    q = {
        name: np.linspace(0.1 * axis + 0.02, 1, side)
        for axis, (name, side) in enumerate(zip("xyz", shape, strict=True))
    }
    mesh = mesh_of(tmp_path_factory.mktemp("box"), corners)
    values, points, _ = solve(backend_name, mesh, q, memory, rule="centroid", method="direct")
    expected = oracle.centroid_rule(corners, points.reshape(-1, 3))
    np.testing.assert_allclose(values.ravel(), expected, rtol=0, atol=1e-6 * SIZES.prod())


@pytest.mark.parametrize("rule", ["exact", "centroid"])
@pytest.mark.parametrize("method", ["direct", "interpolated"])
def test_the_smallest_budget_gives_the_same_values(backend_name, rule, method):
    q = {"x": even(-0.05, 0.05, 3), "y": even(-1, 1, 71), "z": even(0, 2, 90)}
    roomy, points, _ = solve(backend_name, KNOT, q, rule=rule, method=method)
    tight, _, result = solve(backend_name, KNOT, q, "256K", rule=rule, method=method)
    assert max(oracle.relative_errors(tight, roomy, points)) < 1e-6
    assert result["/run/peak_gpu_bytes"][0] <= result["/run/budget_bytes"][0] == 256 << 10


@pytest.mark.parametrize("shape", [{"type": "sphere", "radius": 5}, KNOT])
def test_host_memory_follows_the_budget_and_not_the_grid(tmp_path, shape):
    job = {"workload": "formfactor", "shape": shape, "q": {"x": [0], "y": [0], "z": [0]}}
    hpcsuite.run(job, tmp_path / "warm.h5", backend="cpu")
    q = {"x": even(-0.01, 0.01, 4), "y": even(-1, 1, 1000), "z": even(0, 2, 1000)}
    within_memory(4 << 20, lambda: hpcsuite.run(job | {"q": q}, tmp_path / "out.h5", backend="cpu", memory="4M"))
    assert (tmp_path / "out.h5").stat().st_size > 32e6
