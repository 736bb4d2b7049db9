"""Ion detection on generated runs, scored against their truth and beside DEIMoS, and the conversion of mzML.

$HPCSUITE_BENCHMARK_CACHE may keep the runs, of which the largest takes 10 GB. The cases `large-inputs` and
`timstof-inputs` make them ahead.
"""

import statistics
import sys
import time
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from hpcsuite.backend import machine
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.messages import format_bytes
from hpcsuite.workloads.ims.axes import STRIP
from hpcsuite.workloads.ims.simulate.files import write_run
from hpcsuite.workloads.ims.simulate.ions import FULL_SIZE, Design, draw_ions
from hpcsuite.workloads.ims.store.raw_file import open_raw
from hpcsuite.workloads.ims.store.run import MAX_WINDOW
from scripts.benchmarks import ims_deimos as deimos
from scripts.benchmarks import ims_realistic
from scripts.benchmarks.harness import Bench, Run, timed
from tests.support.ims_scoring import MAX_SCATTER, MIN_SHARE, Score, read_peaks, score

LARGE = Design(frames=FULL_SIZE[0], masses=FULL_SIZE[1], drifts=FULL_SIZE[2])
FOR_CPU, FOR_MZML = replace(LARGE, frames=600), replace(LARGE, frames=1200)
FOR_ACCURACY = replace(LARGE, frames=1000, masses=8000)
FRAMES_COMPARED = 8
HOST = CpuBackend(len(machine.allowed_cores()))


def generated(bench: Bench, design: Design, ions: np.ndarray, suffix: str = ".h5") -> Path:
    path = bench.cache_folder() / f"ims_{'x'.join(map(str, design.shape))}_{zlib.crc32(ions):08x}{suffix}"
    if not path.exists():
        draft, start = path.with_stem("ims_partial"), time.perf_counter()
        points = write_run(HOST, draft, design, ions)
        draft.rename(path)
        print(f"generated {path.name}, {points:,} points, in {time.perf_counter() - start:.1f} s", file=sys.stderr)
    return path


def points_in(raw: Path) -> int:
    return open_raw(raw).streams[0].points


def job(raw: Path) -> dict:
    return {"workload": "ims", "input": str(raw)}


def costs(run: Run, points: int) -> str:
    return (
        f"{run}; {points / run.seconds['command'] / 1e6:.3g} M points/s; "
        f"{format_bytes(run.peak_host_bytes)} on the host, {format_bytes(int(run.peak_gpu_bytes))} on the GPU"
    )


def print_score(result: Score) -> None:
    print("\n".join(f"    {line}" for line in result.lines()), flush=True)


def detect(bench: Bench, design: Design, ions: np.ndarray) -> tuple[Path, Run]:
    raw = generated(bench, design, ions)
    run, points = bench.run(job(raw)), points_in(raw)
    result = score(design, ions, read_peaks(run.output))
    shares = result.recall, result.precision, result.isomers_split
    bench.report_exact(
        f"{' x '.join(f'{cells:,}' for cells in design.shape)}, {points:,} points, {design.ion_count:,} ions",
        costs(run, points),
        all(share.value >= MIN_SHARE for share in shares) and result.isolated_apexes.scatter.max() < MAX_SCATTER,
    )
    print_score(result)
    return raw, run


def tables(result: Path) -> dict[str, np.ndarray]:
    with h5py.File(result) as file:
        return {column.name: column[()] for table in ("peaks3d", "peaks4d") for column in file["ims"][table].values()}


def large(bench: Bench) -> None:
    raw, run = detect(bench, LARGE, draw_ions(LARGE))
    run.print_profile()
    free = tables(run.output)
    run = replace(bench, repeat=1).run(job(raw), "--memory", "4G")
    same = (np.array_equal(column, free[name], equal_nan=True) for name, column in tables(run.output).items())
    bench.report_exact("  with --memory 4G", costs(run, points_in(raw)), all(same))


def accuracy(bench: Bench) -> None:
    design, ions, points = FOR_ACCURACY, draw_ions(FOR_ACCURACY), bench.folder / "points.npz"
    raw, _ = detect(bench, design, ions)
    if python := deimos.python():
        deimos.write_points(HOST, points, design, ions)
        peer = deimos.run(python, HOST.threads, points, deimos.BEST, design, ions)
        print(
            f"  DEIMoS {peer.version}, {HOST.threads} processes, {deimos.BEST}, "
            f"heights from {peer.least_height:g}, persistence from {peer.least_persistence:.1%} of the height: "
            f"{peer.seconds:.2f} s without reading; {points_in(raw) / peer.seconds / 1e6:.3g} M points/s"
        )
        print_score(peer.score)


def sampled_points(raw: Path) -> np.ndarray:
    """The time, m/z, drift and count of each point of some frames. Two files may number their cells differently."""
    run, context, parts = open_raw(raw), SimpleNamespace(host=lambda: HOST), []
    stream = run.streams[0]
    frames = np.linspace(0, len(stream.times) - 1, FRAMES_COMPARED).astype(np.int64)
    for first in range(stream.masses.start // STRIP * STRIP, stream.masses.stop, MAX_WINDOW):
        window = run.window(context, 0, frames, range(first // STRIP, (first + MAX_WINDOW) // STRIP))
        points, times = window.points, np.repeat(stream.times[frames], np.diff(window.starts))
        mz = stream.mz.value_at(first + (points["mass"].astype(np.int64) - first) % (1 << 16))
        parts.append(np.column_stack([times, mz, stream.drift.value_at(points["drift"]), points["count"]]))
    rows = np.vstack(parts)
    return rows[np.argsort(rows[:, 0], kind="stable")]


def mzml(bench: Bench) -> None:
    ions, converted = draw_ions(FOR_MZML), bench.folder / "converted.h5"
    text, raw = generated(bench, FOR_MZML, ions, ".mzML"), generated(bench, FOR_MZML, ions)

    def convert() -> float:
        converted.unlink(missing_ok=True)
        return timed([sys.executable, "-m", "hpcsuite", "convert", str(text), "-o", str(converted)])[0]

    seconds, points = statistics.median_low(convert() for _ in range(bench.repeat)), points_in(raw)
    with h5py.File(converted) as file:
        stages = dict(zip(file["run/stages/name"].asstr()[...], file["run/stages/wall_seconds"][...], strict=True))
    reading = stages["surveying"] + stages["gridding"]
    ours, direct = sampled_points(converted), sampled_points(raw)
    bench.report_exact(
        f"convert {format_bytes(text.stat().st_size)} of mzML with combined spectra, {points:,} points",
        f"command {seconds:.2f} s, {points / seconds / 1e6:.3g} M points/s; reading and gridding {reading:.2f} s, "
        f"{points / reading / 1e6:.3g} M points/s; writing {stages['writing']:.2f} s; {len(direct):,} points checked",
        points_in(converted) == points and ours.shape == direct.shape and np.allclose(ours, direct, rtol=1e-7),
    )


CASES = {
    "large": large,
    "cpu": lambda bench: detect(bench, FOR_CPU, draw_ions(FOR_CPU)),
    "mzml": mzml,
    "accuracy": accuracy,
    "timstof": ims_realistic.timstof,
    "realistic": ims_realistic.realistic,
    "real": ims_realistic.real,
    # These only fill the cache.
    "large-inputs": lambda bench: generated(bench, LARGE, draw_ions(LARGE)),
    "timstof-inputs": ims_realistic.timstof_inputs,
}
USUAL_CASES = [name for name in CASES if not name.endswith("-inputs")]
