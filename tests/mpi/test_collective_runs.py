"""Run on every rank, by tests/driver/test_ranks.py."""

import numpy as np
import pytest

import hpcsuite
from hpcsuite.driver.team import join_team
from tests.workloads.scattering import oracle

pytestmark = pytest.mark.mpi(min_size=2)

JOB = {
    "workload": "formfactor",
    "shape": {"type": "box", "length": 8, "width": 5, "height": 3},
    "method": "interpolated",
    "q": {"x": [0, 0.1], "y": {"min": -1, "max": 1, "points": 3000}, "z": {"min": 0, "max": 2, "points": 2000}},
}


@pytest.fixture
def world():
    from mpi4py import MPI  # not at the top: the pytest that launches mpiexec must not start MPI

    return MPI.COMM_WORLD


def assert_is_box(result, height=3):
    points = oracle.grid_points([result[name] for name in ("qx", "qy", "qz")])[:, ::7, ::7]
    np.testing.assert_allclose(result["F"][:, ::7, ::7], oracle.box(np.array([8, 5, height]), points), atol=1e-3)


def test_every_rank_gets_the_arrays(world):
    result = hpcsuite.run(JOB, backend="cpu")
    assert_is_box(result)
    assert len(result["/run/units_computed"]) == world.size and result["/run/units_computed"].all()


def test_every_rank_can_read_the_file(world, tmp_path):
    assert_is_box(hpcsuite.run(JOB, world.bcast(tmp_path) / "out.h5", backend="cpu"))


def test_groups_of_ranks_run_jobs_of_their_own(world):
    height = 3 + world.rank % 2
    result = hpcsuite.run(JOB, backend="cpu", overrides={"shape.height": height}, comm=world.Split(height))
    assert_is_box(result, height)
    assert result.attributes("/run")["ranks"] == world.size // 2


def test_every_rank_gets_the_error_and_can_go_on(world):
    with pytest.raises(hpcsuite.InputError, match="height must be positive"):
        hpcsuite.run(JOB, overrides={"shape.height": -1})
    assert world.allreduce(1) == world.size


def test_the_last_rank_s_failure_reaches_all(world):
    with pytest.raises(hpcsuite.HpcsuiteError, match=f"rank {world.size - 1} failed"), join_team() as team:
        team.together(lambda: 1 / (team.size - 1 - team.rank))
