"""The posterior of the six-parameter fit: its time, how often its intervals hold the truth, and its separate modes."""

import sys
import warnings

import numpy as np

import hpcsuite
from hpcsuite.backend import machine
from hpcsuite.cli.scale import find_mpiexec
from hpcsuite.job import to_yaml
from scripts.benchmarks.fit import NAMES, RADII, SIZE, saved, whole_image
from scripts.benchmarks.harness import Bench, timed
from tests.workloads.scattering.gisaxs import islands
from tests.workloads.scattering.gisaxs.islands import TRUTH
from tests.workloads.scattering.gisaxs.jobs import angular, gold, job

SMALL, FEW_RADII = 16, 5
DRAWS, SEEDS = 100, 10


def speed(bench: Bench) -> None:
    data = saved(bench, islands.noisy(whole_image(TRUTH), 0))
    run = bench.run(islands.fit_job(data, NAMES, SIZE, RADII, posterior=True))
    result = hpcsuite.load(run.output)
    widths = np.diff(result["/fit/posterior/interval_68"])[:, 0] / 2
    models, effective = result.attributes("/fit/posterior")["evaluations"], result["/fit/posterior/effective_samples"]
    figures = f"{run}; {models:,} models after the fit's, {effective.min():,.0f} effective samples"
    error = abs(widths / result["/fit/parameters/uncertainty"] - 1).max()
    bench.report(f"6 parameters on {SIZE} x {SIZE} pixels, against the fit's uncertainties", figures, error, 0.1)


def coverage(bench: Bench) -> None:
    """The image is our own, so that the intervals alone are judged. `--size` scales the number of draws.

    So small an image leaves the work to the host, and the draws are therefore spread over a rank on every core.
    """
    draws = max(2, round(DRAWS * bench.size))
    ideal = hpcsuite.run(islands.sample_job(TRUTH, SMALL, FEW_RADII), backend=bench.backend)["intensity"]
    frames = saved(bench, np.array([islands.noisy(ideal, 100 + seed) for seed in range(draws)]))
    description = islands.fit_job(frames, NAMES, SMALL, FEW_RADII, TRUTH, method="local", series=True, posterior=True)
    (path := bench.folder / "draws.yaml").write_text(to_yaml(description))
    ranks = max(bench.ranks or [len(machine.allowed_cores())])
    command = [sys.executable, "-m", "hpcsuite", "run", str(path), f"--backend={bench.backend}"]
    timed([find_mpiexec(), "-n", str(ranks), *command])
    result = hpcsuite.load(path.with_suffix(".h5"))
    bench.devices.add(result["/run/device"][0])
    truth = np.array([TRUTH[name] for name in NAMES])
    intervals = (result[f"/fit/posterior/interval_{level}"] for level in (68, 95))
    narrow, wide = ((each[..., 0] <= truth) & (truth <= each[..., 1]) for each in intervals)
    figures = f"{narrow.mean():.1%} of the 68% intervals hold the truth, and {wide.mean():.1%} of the 95% ones"
    figures += f"; by parameter {narrow.mean(axis=0).round(2)}; {result['/fit/posterior/converged'].sum()} converged"
    figures += f", after {result.attributes('/fit/posterior')['evaluations'] / draws:,.0f} models each"
    bench.report_exact(f"{draws} draws of the noise", figures, 0.62 <= narrow.mean() <= 0.74)


def modes(bench: Bench) -> None:
    """A box with its length and width exchanged and turned by a right angle is the same box."""
    box = {"type": "box", "length": 16, "width": 9, "height": 7}
    sample = job(gold(box), detector=angular(SMALL, SMALL), sample={"rotation": 30})
    ideal = hpcsuite.run(sample, backend=bench.backend)["intensity"]
    parameters = {f"{islands.PARTICLE}.shape.{name}": {"min": 3, "max": 30} for name in ("length", "width", "height")}
    parameters["sample.rotation"] = {"min": 0, "max": 180}
    weights = []
    for seed in range(SEEDS):
        data = saved(bench, islands.noisy(ideal, seed, brightest=1e5))
        fit = {"data": str(data), "parameters": parameters, "seed": seed, "posterior": True}
        with warnings.catch_warnings(action="ignore"):
            result = hpcsuite.run(sample | {"fit": fit}, backend=bench.backend)
        samples = result["/fit/posterior/samples/values"]
        weights.append((samples[:, 0] > samples[:, 1]).mean())
    bench.devices.add(result["/run/device"][0])
    figures = f"the longer side comes first in {min(weights):.1%} to {max(weights):.1%} of the samples"
    bench.report(f"twin boxes, {SEEDS} seeds", figures, abs(np.subtract(weights, 0.5)).max(), 0.04)


CASES = {"speed": speed, "coverage": coverage, "modes": modes}
