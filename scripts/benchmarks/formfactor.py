"""Form factors of real meshes on 22 x 2048 x 2020 points. No peer program takes meshes, so the check is the oracle."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import h5py
import numpy as np

import hpcsuite
from hpcsuite.backend import machine
from scripts.benchmarks.harness import Bench, outside_file
from tests.workloads.scattering import oracle

MESHES = {"elephant": ("refined_elephant.off", 1), "cheese": ("cheese.off", 0.1)}  # with their sizes in file units
ELEPHANT_TRIANGLES = 88_928
TOLERANCE = {"single": 1e-4, "double": 1e-9}


def grid(nx: int = 22, ny: int = 2048, nz: int = 2020) -> dict:
    ranges = {"x": (-0.05, 0.05, nx), "y": (-1, 1, ny), "z": (0, 2, nz)}
    return {name: dict(zip(("min", "max", "points"), axis, strict=True)) for name, axis in ranges.items()}


def mesh_job(mesh: str, size: float, rule: str, **keys: object) -> dict:
    name, across = MESHES[mesh]
    shape = {"type": "mesh", "file": str(outside_file(f"meshes/{name}")), "scale": size / across}
    return {"workload": "formfactor", "shape": shape, "rule": rule, "q": grid(), **keys}


def sample(result: h5py.Group | hpcsuite.Result) -> tuple[np.ndarray, np.ndarray]:
    """F and q on a sub-grid that has the ends of each axis and thickens towards 0, as the levels do."""
    axes, picks = [result[f"q{name}"][...] for name in "xyz"], []
    for axis, fractions in zip(axes, ([-1, 0, 0.3], *[[-1, -0.37, 0, 0.003, 0.02, 0.1, 0.62, 1]] * 2), strict=True):
        picks.append(np.unique([np.abs(axis - fraction * axis.max()).argmin() for fraction in fractions]))
    values = result["F"]
    planes = np.stack([values[x][np.ix_(*picks[1:])] for x in picks[0]])
    return planes, oracle.grid_points([axis[pick] for axis, pick in zip(axes, picks, strict=True)])


@cache
def _oracle(file: str, scale: float, rule: str, points: bytes) -> np.ndarray:
    corners, formula = oracle.off_corners(file) * scale, getattr(oracle, f"{rule}_rule")
    parts = np.array_split(np.frombuffer(points).reshape(-1, 3), len(machine.allowed_cores()))
    with ThreadPoolExecutor(len(parts)) as pool:
        return np.concatenate(list(pool.map(lambda part: formula(corners, part), parts)))


def error_of(job: dict, values: np.ndarray, points: np.ndarray) -> float:
    expected = _oracle(job["shape"]["file"], job["shape"]["scale"], job["rule"], points.tobytes())
    return max(oracle.relative_errors(values, expected.reshape(values.shape), points))


def error_in(job: dict, output: Path) -> float:
    with h5py.File(output) as file:
        return error_of(job, *sample(file["formfactor"]))


def elephant(size: int, rule: str) -> Callable[[Bench], None]:
    def case(bench: Bench) -> None:
        job = mesh_job("elephant", size, rule)
        run = bench.run(job)
        bench.report(f"elephant, {size} nm, {rule}", str(run), error_in(job, run.output), TOLERANCE["single"])

    return case


def direct(bench: Bench) -> None:
    shape = (22, 512, 505) if bench.backend == "gpu" else (22, 16 * len(machine.allowed_cores()), 101)
    job = mesh_job("elephant", 60, "centroid", method="direct", q=grid(*shape))
    run = bench.run(job)
    rate = np.prod(shape) * ELEPHANT_TRIANGLES / run.seconds["compute"]
    bench.report(
        f"direct centroid sum, {shape}", f"{rate:.3g} terms/s; {run}", error_in(job, run.output), TOLERANCE["single"]
    )


def million(bench: Bench) -> None:
    sizes = np.array([60.0, 50, 40])
    corners = oracle.box_corners(sizes, 289)
    facets = np.zeros(len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("flags", "<u2")])
    facets["corners"] = corners
    mesh = bench.folder / "box.stl"
    mesh.write_bytes(bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes())
    job = {"workload": "formfactor", "shape": {"type": "mesh", "file": str(mesh)}, "q": grid(25, 2000, 2000)}
    run = bench.run(job, "--memory", "2G")
    with h5py.File(run.output) as file:
        values, points = sample(file["formfactor"])
    peaks = f"peak {run.peak_gpu_bytes >> 20} MiB on the GPU and {run.peak_host_bytes >> 20} MiB on the host; {run}"
    error = max(oracle.relative_errors(values, oracle.box(sizes, points), points))
    bench.report(f"{len(corners):,} triangles, 1e8 points, --memory 2G", peaks, error, TOLERANCE["single"])


def accuracy(bench: Bench) -> None:
    for mesh, size, rule, precision in itertools.product(MESHES, (60, 600), ("exact", "centroid"), TOLERANCE):
        # At 600 nm, x is not interpolated, so fewer planes are the same test and spare a CPU many minutes.
        planes = 4 if size == 600 and bench.backend == "cpu" else 22
        job = mesh_job(mesh, size, rule, precision=precision, method="interpolated", q=grid(planes))
        values, points = sample(hpcsuite.run(job, backend=bench.backend))
        few = {"x": points[:, 0, 0, 0], "y": points[0, :, 0, 1], "z": points[0, 0, :, 2]}
        summed = hpcsuite.run(job | {"method": "direct", "q": few}, backend=bench.backend)["F"]
        for method, found in (("interpolated", values), ("direct", summed)):
            bench.report(
                f"{mesh}, {size} nm, {rule}",
                f"{precision}, {method}",
                error_of(job, found, points),
                TOLERANCE[precision],
            )


CASES = {
    **{f"{rule}-{size}": elephant(size, rule) for size in (60, 600) for rule in ("centroid", "exact")},
    "direct": direct,
    "million": million,
    "accuracy": accuracy,
}
