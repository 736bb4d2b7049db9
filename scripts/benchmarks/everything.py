"""The cases behind every figure in the docs. Each group has a process of its own, so a failure ends no other."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hpcsuite.backend import machine
from scripts.benchmarks.harness import ROOT

UNTIMED = {
    "gpu": ["fit recovery_6", "fit recovery_3", "fit coverage", "fit_posterior coverage modes", "formfactor accuracy"],
    "cpu": [
        "map accuracy",
        "map accuracy_chr20",
        "map accuracy_bacterium real variants",
        "formfactor accuracy",
        "scaling many",
    ],
}
"""Their figures do not depend on the machine's load, so they go side by side."""
TIMED = {
    "gpu": [
        "scaling shared projection",
        "mem reads genomes chr20 mono suis hs2 hs1",
        "nucmer mums human chr20 contigs",
        "formfactor centroid-60 exact-60 centroid-600 exact-600 direct million",
        "lcs dna proteins words weighted local pruning scorers",
        "search proteins genes",
        "gisaxs cylinders icosahedron lattice elephant voxels scan",
        "fit speed galaxi",
        "fit_mesh speed sizes",
        "fit_posterior speed",
        "map pairs stages long huge human",
        "ims large accuracy timstof",
    ],
    "cpu": [
        "scaling cores copies",
        "mem reads genomes",
        "nucmer tandem",
        "formfactor centroid-60 direct",
        "lcs dna proteins words pruning scorers",
        "search proteins genes",
        "gisaxs cylinders icosahedron lattice",
        "reduce cbf hdf5",
        "map pairs na12878",
        "ims cpu mzml timstof realistic real",
        "growth formfactor gisaxs fit lcs mem mums nucmer map ims",
    ],
}
PARTS = [f"{kind}-{device}" for kind in ("untimed", "timed") for device in TIMED]


def run_all(backend: str, chosen: list[str], parts: list[str], flags: list[str], folder: Path | None) -> str | None:
    """With a GPU the CPU's rows follow. Returns what went wrong."""
    known = sorted({group.split()[0] for groups in TIMED.values() for group in groups})
    if unknown := set(chosen) - set(known):
        return f"no workload {', '.join(unknown)}; choose from {', '.join(known)}"
    untimed, timed = (
        [
            [*group.split(), "--backend", device, *flags]
            for device in dict.fromkeys((backend, "cpu"))
            for group in table[device]
            if f"{kind}-{device}" in parts and (not chosen or group.split()[0] in chosen)
        ]
        for kind, table in (("untimed", UNTIMED), ("timed", TIMED))
    )
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        os.environ.setdefault("HPCSUITE_BENCHMARK_CACHE", cache)
        with ThreadPoolExecutor(max(1, len(machine.allowed_cores()) // 2)) as pool:
            compiled = pool.submit(run_command, [sys.executable, "-m", "hpcsuite"], ["compile"])
            faults = [*pool.map(run_group, untimed), compiled.result()]
        faults += map(run_group, timed)
    return f"FAILED: {', '.join(filter(None, faults))}" if any(faults) else None


def run_group(words: list[str]) -> str | None:
    return run_command([sys.executable, str(ROOT / "scripts" / "benchmark")], words)


def run_command(program: list[str], words: list[str]) -> str | None:
    """Returns its words if it fails."""
    start, title = time.perf_counter(), " ".join(words)
    done = subprocess.run([*program, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"# {title}\n{done.stdout}# took {time.perf_counter() - start:.0f} s\n", flush=True)
    return title if done.returncode else None
