"""Runs the mapper's commands, and times them."""

import shutil
import statistics
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.sequences import parallel_gzip
from scripts.benchmarks import simulated
from scripts.benchmarks.harness import Bench, timed
from scripts.benchmarks.map_genome import write_fasta
from scripts.benchmarks.map_reads import noisy_reads, short_pairs

HPCSUITE = [sys.executable, "-m", "hpcsuite"]


def index_once(backend: str, reference: Path) -> float:
    return timed([*HPCSUITE, "index", "--backend", backend, str(reference)])[0]


def map_once(backend: str, output: Path, *words: object) -> float:
    output.unlink(missing_ok=True)
    return timed([*HPCSUITE, "map", "--backend", backend, *map(str, words), "-o", str(output)])[0]


@cache
def compile_kernels(backend: str) -> None:
    with TemporaryDirectory() as name:
        folder, bases = Path(name), simulated.random_genome(100_000)
        reference = write_fasta(folder / "tiny.fa", {"tiny": bases})
        index_once(backend, reference)
        pairs = short_pairs("tiny", bases).write(folder / "short", 1000)
        map_once(backend, folder / "pairs.bam", "--mark-duplicates", reference, *pairs)
        map_once(backend, folder / "long.sam", reference, *noisy_reads("tiny", bases).write(folder / "long", 100))
    CpuBackend(1).module(parallel_gzip.PROGRAM)  # which only large files need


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
