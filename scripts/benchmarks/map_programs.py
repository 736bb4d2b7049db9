"""Runs the mapper and the programs that it is compared with. Those get every core."""

import shutil
import statistics
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hpcsuite.backend import machine
from scripts.benchmarks import simulated
from scripts.benchmarks.harness import Bench, data_folder, timed
from scripts.benchmarks.map_genome import write_fasta
from scripts.benchmarks.map_reads import noisy_reads, short_pairs

HPCSUITE = [sys.executable, "-m", "hpcsuite"]
CORES = len(machine.allowed_cores())
READ_GROUP = r"@RG\tID:sample\tSM:sample\tPL:ILLUMINA"


def program(name: str) -> str:
    found = shutil.which(name, path=data_folder() / "bin") or shutil.which(name)
    return found or sys.exit(f"{name} is missing: run scripts/fetch-data")


def run(name: str, *words: object, output: Path | None = None) -> float:
    return timed([program(name), *map(str, words)], output=output)[0]


def bwa_mem(output: Path, *words: object) -> float:
    return run("bwa", "mem", "-t", CORES, *words, output=output)


def minimap2(output: Path, preset: str, *words: object) -> float:
    return run("minimap2", "-t", CORES, "-ax", preset, *words, output=output)


def index_once(backend: str, reference: Path) -> float:
    return timed([*HPCSUITE, "index", "--backend", backend, str(reference)])[0]


def map_once(backend: str, output: Path, *words: object) -> float:
    output.unlink(missing_ok=True)
    return timed([*HPCSUITE, "map", "--backend", backend, *map(str, words), "-o", str(output)])[0]


@cache
def compile_kernels(backend: str) -> None:
    with TemporaryDirectory() as name:
        folder, letters = Path(name), simulated.random_genome(100_000)
        reference = write_fasta(folder / "tiny.fa", {"tiny": letters})
        index_once(backend, reference)
        map_once(backend, folder / "pairs.bam", reference, *short_pairs("tiny", letters).write(folder / "short", 1000))
        map_once(backend, folder / "long.sam", reference, *noisy_reads("tiny", letters).write(folder / "long", 100))


@cache
def gpu_name() -> str:
    words = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    return subprocess.check_output(words, text=True).splitlines()[0] if shutil.which(words[0]) else "a GPU"


def index(bench: Bench, reference: Path) -> float:
    """The time, without that of compiling kernels."""
    if bench.backend == "gpu":
        bench.devices.add(gpu_name())
    compile_kernels(bench.backend)
    return index_once(bench.backend, reference)


def indexed_copy(bench: Bench, reference: Path) -> Path:
    """A copy, so that no index of ours outlives the code that built it."""
    copy = Path(shutil.copy(reference, bench.folder)).resolve()
    index(bench, copy)
    return copy


def map_repeatedly(bench: Bench, output: Path, *words: object) -> float:
    return statistics.median_low(map_once(bench.backend, output, *words) for _ in range(bench.repeat))
