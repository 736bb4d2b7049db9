"""The cases behind every figure in the docs. Each workload has a process of its own, so a failure ends no other."""

import subprocess
import sys
import time

from scripts.benchmarks.harness import ROOT

DOCUMENTED = {
    "gpu": {
        "formfactor": "centroid-60 exact-60 centroid-600 exact-600 direct million accuracy",
        "lcs": "dna proteins words weighted local pruning scorers",
        "gisaxs": "cylinders icosahedron lattice elephant voxels scan",
        "fit": "speed recovery coverage galaxi",
        "mem": "reads genomes chr20 mono suis hs2 hs1",
        "map": "pairs stages long huge",
        "ims": "large accuracy",
        "scaling": "shared projection",
    },
    "cpu": {
        "formfactor": "centroid-60 direct accuracy",
        "lcs": "dna proteins words pruning scorers",
        "gisaxs": "cylinders icosahedron lattice",
        "fit": "recovery",
        "mem": "reads genomes",
        "map": "pairs accuracy accuracy_chr20 accuracy_bacterium real variants",
        "ims": "cpu mzml",
        "scaling": "cores many",
        "growth": "formfactor gisaxs fit lcs mem map ims",
    },
}


def run_all(backend: str, chosen: list[str], flags: list[str]) -> str | None:
    """With a GPU the CPU's rows follow. Returns what went wrong."""
    if unknown := set(chosen) - set(DOCUMENTED["cpu"]):
        return f"no workload {', '.join(unknown)}; choose from {', '.join(DOCUMENTED['cpu'])}"
    failed = []
    for device in dict.fromkeys((backend, "cpu")):
        for workload, cases in DOCUMENTED[device].items():
            if chosen and workload not in chosen:
                continue
            words, start = [workload, *cases.split(), "--backend", device, *flags], time.perf_counter()
            print(f"# scripts/benchmark {' '.join(words)}", flush=True)
            if subprocess.run([sys.executable, ROOT / "scripts" / "benchmark", *words]).returncode:
                failed.append(f"{workload} on the {device.upper()}")
            print(f"# took {time.perf_counter() - start:.0f} s\n", flush=True)
    return f"FAILED: {', '.join(failed)}" if failed else None
