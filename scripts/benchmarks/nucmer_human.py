"""The generated genome and its two mutants. $HPCSUITE_BENCHMARK_CACHE names a folder that keeps them between runs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scripts.benchmarks import simulated
from scripts.benchmarks.harness import Bench
from scripts.benchmarks.map_genome import HUMAN_MBP, human_like, write_fasta
from scripts.benchmarks.nucmer_mutant import Genome, Mutant, mutant_of

HUMAN_LETTERS = sum(HUMAN_MBP) * 1_000_000


@cache
def _generated(letters: int) -> Genome:
    return Genome.of(human_like(letters))


class Inputs:
    """Each of the files is made when it is first asked for, if the cache lacks it."""

    def __init__(self, bench: Bench) -> None:
        self._letters = round(bench.size * HUMAN_LETTERS)
        self._folder = bench.cache_folder() / f"genomes-{self._letters}"
        self._folder.mkdir(exist_ok=True)

    def reference(self) -> Path:
        path = self._folder / "reference.fa"
        return path if path.exists() else _save(path, _generated(self._letters))

    def substituted(self) -> Path:
        path = self._folder / "substituted.fa"
        if path.exists():
            return path
        reference = _generated(self._letters)
        return _save(path, replace(reference, letters=simulated.mutant(reference.letters)))

    def rearranged(self) -> Path:
        path = self._folder / "rearranged.fa"
        if path.exists():
            return path
        mutant = mutant_of(_generated(self._letters))
        return _save(path, mutant.genome, blocks=mutant.blocks)

    def mutant(self) -> Mutant:
        blocks = np.load(self.rearranged().with_suffix(".npz"))["blocks"]
        return Mutant(load(self.reference()), load(self.rearranged()), blocks)


def _save(path: Path, genome: Genome, **arrays: np.ndarray) -> Path:
    """The FASTA file gets its name last, once all is complete."""
    with TemporaryDirectory(dir=path.parent) as work:
        np.savez(path.with_suffix(".npz"), names=genome.names, borders=genome.borders, **arrays)
        return write_fasta(Path(work) / path.name, genome.contigs()).rename(path)


def load(path: Path) -> Genome:
    records = np.load(path.with_suffix(".npz"))
    genome = Genome(np.empty(records["borders"][-1], np.uint8), records["names"].tolist(), records["borders"])
    text, width = np.memmap(path, np.uint8, "r"), simulated.LINE_LETTERS

    def copy_lines(letters: np.ndarray, start: int) -> None:
        lines, rest = divmod(len(letters), width)
        end = start + lines * (width + 1)
        letters[: lines * width].reshape(lines, width)[:] = text[start:end].reshape(lines, width + 1)[:, :width]
        letters[lines * width :] = text[end : end + rest]

    starts, end = [], 0
    for name, letters in genome.contigs().items():
        starts.append(end + len(f">{name}\n"))
        end = starts[-1] + len(letters) + max(1, -(-len(letters) // width))
    with ThreadPoolExecutor() as threads:
        list(threads.map(copy_lines, genome.contigs().values(), starts))
    return genome
