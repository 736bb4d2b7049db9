import hpcsuite
from tests.workloads.scattering import oracle

GRID = {"x": [0, 0.03], "y": {"min": -1, "max": 1, "points": 21}, "z": {"min": 0, "max": 2, "points": 18}}


def solve(backend, shape, q=GRID, memory=None, **keys):
    """F, its points, and the result."""
    result = hpcsuite.run({"workload": "formfactor", "shape": shape, "q": q, **keys}, backend=backend, memory=memory)
    assert result.attributes("/run")["backend"] == backend
    return result["F"], oracle.grid_points([result[f"q{name}"] for name in "xyz"]), result


def mesh_of(folder, corners):
    return {"type": "mesh", "file": oracle.write_off(folder / "mesh.off", corners)}


def even(low, high, points):
    return {"min": low, "max": high, "points": points}
