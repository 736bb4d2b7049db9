"""Whole genomes against their mutants, beside nucmer 4, minimap2 and FastGA. `--size` scales every input.

Times are of whole commands, with indexing and with the output in a file. A peer runs once, on all cores.
"""

import statistics
import sys
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scripts.benchmarks import nucmer_answers as answers
from scripts.benchmarks import scaling, simulated
from scripts.benchmarks.harness import Bench, timed
from scripts.benchmarks.map_genome import satellite_of, write_fasta
from scripts.benchmarks.mem import CHROMOSOME_20, MUMMER, compile_for_jobs, genome, in_temporary_folder
from scripts.benchmarks.mem_peers import ALIGNERS, Peer, installed
from scripts.benchmarks.nucmer_human import Inputs, load
from scripts.benchmarks.nucmer_mutant import Genome, Mutant, mutant_of

NUCMER = [sys.executable, "-m", "hpcsuite", "nucmer"]
MUM_LENGTH = 100
MUM_FLAGS = ["-mum", "-n", "-b", "-l", str(MUM_LENGTH)]
DRAFT_CONTIGS = 200
PEER_ATTEMPTS = 4
"""FastGA now and then crashes while it indexes."""
PERIODS, ARRAY_LETTERS, FLANK_LETTERS, GROWTH = (1, 11, 171, 2057), 1_000_000, 20_000, 4
NOISE_SECONDS, PATIENCE_SECONDS = 0.25, 60


def write_pair(folder: Path, reference: Genome, query: Genome) -> tuple[Path, Path]:
    return write_fasta(folder / "reference.fa", reference.contigs()), write_fasta(folder / "query.fa", query.contigs())


def run_once(backend: str, command: list[str], files: tuple[Path, Path], output: Path) -> float:
    """The seconds of `nucmer` or `mummer`, with its flags."""
    output.unlink(missing_ok=True)
    words = [*command, "--backend", backend, *map(str, files)]
    return (timed([*words, "--paf", str(output)]) if "nucmer" in command else timed(words, output=output))[0]


@cache
def compile_kernels(backend: str, *command: str) -> None:
    mutant = mutant_of(Genome.of({"one": simulated.random_genome(300_000)}).cut_into(2))
    with TemporaryDirectory() as name:
        run_once(backend, list(command), write_pair(Path(name), mutant.reference, mutant.genome), Path(name) / "out")


def run(bench: Bench, backend: str, command: list[str], files: tuple[Path, Path], output: Path) -> float:
    compile_kernels(backend, *command)
    bench.devices |= compile_for_jobs(backend)
    return statistics.median_low(run_once(backend, command, files, output) for _ in range(bench.repeat))


def align(bench: Bench, backend: str, files: tuple[Path, Path], mutant: Mutant, satellites: list[range]) -> float:
    output = bench.folder / "ours.paf"
    seconds = run(bench, backend, NUCMER, files, output)
    score = answers.score(output, mutant, satellites)
    figures = f"{seconds:.2f} s, {output.stat().st_size / 1e6:,.1f} MB of PAF"
    bench.report_exact(f"  hpcsuite nucmer, {backend.upper()}", f"{figures}; {score}", score.is_right)
    return seconds


def inputs(bench: Bench) -> None:
    """Only fills the cache for `human` and `mums`."""
    files = Inputs(bench)
    print(files.reference(), files.rearranged(), files.substituted(), sep="\n")


@in_temporary_folder
def human(bench: Bench) -> None:
    files = Inputs(bench)
    mutant = files.mutant()
    reference = mutant.reference
    satellites = [satellite_of(range(start, stop)) for start, stop in pairwise(reference.borders.tolist())]
    print(f"{len(reference.letters):,} bp of the generated genome against its rearranged mutant", flush=True)
    align(bench, bench.backend, (files.reference(), files.rearranged()), mutant, satellites)


@in_temporary_folder
def mums(bench: Bench) -> None:
    files = Inputs(bench)
    pair = files.reference(), files.substituted()
    output = bench.folder / "matches.txt"
    seconds = run(bench, bench.backend, [*MUMMER, *MUM_FLAGS], pair, output)
    reference, query = map(load, pair)
    last = query.names[-1]
    count, wrong, share = answers.check_mums(output, reference.contigs(), last, query.contigs()[last], MUM_LENGTH)
    bench.report_exact(
        f"{len(reference.letters):,} bp of the generated genome against its 1% mutant, mummer {' '.join(MUM_FLAGS)}",
        f"{seconds:.2f} s, {output.stat().st_size / 1e6:,.1f} MB of text; "
        f"on {last}, {count:,} matches, {wrong:,} false, {share:.2%} of the stretches between substitutions",
        not wrong and share >= answers.MIN_DIAGONAL,
    )


@in_temporary_folder
def chromosome_20(bench: Bench, contigs: int) -> None:
    """With a GPU it times both back ends, so that the peers run once. Most of them give a query record one thread."""
    letters = genome(CHROMOSOME_20)
    mutant = mutant_of(Genome.of({"chr20": letters[-round(min(1, bench.size) * len(letters)) :]}))
    mutant = replace(mutant, genome=mutant.genome.cut_into(contigs))
    files = write_pair(bench.folder, mutant.reference, mutant.genome)
    form = "in one piece" if contigs == 1 else f"in {contigs} contigs"
    print(f"{len(mutant.reference.letters):,} bp of chromosome 20 against its rearranged mutant, {form}", flush=True)
    ours = {backend: align(bench, backend, files, mutant, []) for backend in dict.fromkeys((bench.backend, "cpu"))}
    for peer in installed(*ALIGNERS):
        for _ in range(PEER_ATTEMPTS):
            try:
                seconds, score = run_peer(bench, peer, files, mutant)
            except SystemExit as failure:
                print(f"  {peer.name}: {failure}", flush=True)
                continue
            ratios = ", ".join(f"{seconds / own:.3g} times the {backend.upper()}'s" for backend, own in ours.items())
            print(f"  {peer.name}: {seconds:.2f} s ({ratios}); {score}", flush=True)
            break


def run_peer(bench: Bench, peer: Peer, files: tuple[Path, Path], mutant: Mutant) -> tuple[float, answers.Score]:
    """In a folder of its own, since FastGA would use the indexes that a failed run left beside the inputs."""
    with TemporaryDirectory(dir=bench.folder) as folder:
        links = [Path(folder, path.name) for path in files]
        for link, path in zip(links, files, strict=True):
            link.hardlink_to(path)
        output = Path(folder, "peer.delta" if peer.output_flag == "--delta" else "peer.paf")
        return peer.run([], *links, output), answers.score(output, mutant, [])


def ranks(bench: Bench) -> None:
    """On CPU cores, with one long query."""
    bench.only = bench.only or ["nucmer", "mums"]
    scaling.cores(bench)


def tandem_array(period: int, letters: int, divergence: float) -> np.ndarray:
    """Between flanks of unique sequence."""
    left, unit, right = np.split(simulated.random_genome(2 * FLANK_LETTERS + period), [FLANK_LETTERS, -FLANK_LETTERS])
    array, random = np.resize(unit, letters), np.random.default_rng(period)
    changed = random.random(letters) < divergence
    array[changed] = random.choice(np.frombuffer(b"ACGT", np.uint8), changed.sum())
    return np.concatenate([left, array, right])


@in_temporary_folder
def tandem_repeats(bench: Bench) -> None:
    """Start-up aside, the time may grow twice as much as the input or the output. A square would grow 16 times."""
    output, letters = bench.folder / "out", round(bench.size * ARRAY_LETTERS)

    def measure(command: list[str], period: int, length: int, divergence: float, mutated: bool) -> tuple[float, int]:
        reference = Genome.of({"array": tandem_array(period, length, divergence)})
        files = write_pair(bench.folder, reference, mutant_of(reference).genome if mutated else reference)
        seconds = run(bench, bench.backend, ["timeout", str(PATIENCE_SECONDS), *command], files, output)
        return seconds, output.stat().st_size

    kinds = {
        "exact, with itself": (0, False),
        "exact, with a mutant": (0, True),
        "diverged, with a mutant": (0.02, True),
    }
    for command in (MUMMER, NUCMER):
        idle, _ = measure(command, 1, 1, 0, True)
        print(
            f"{command[-1]} on {letters:,} and {GROWTH * letters:,} bp of tandem repeats; idle {idle:.2f} s", flush=True
        )
        for period, (name, kind) in product(PERIODS, kinds.items()):
            try:
                (before, written), (after, then_written) = (
                    measure(command, period, n * letters, *kind) for n in (1, GROWTH)
                )
            except SystemExit as failure:
                bench.report_exact(f"  period {period}, {name}", f"{failure} (it had {PATIENCE_SECONDS} s)", False)
                continue
            allowed = 2 * max(GROWTH, then_written / max(written, 1)) * max(before - idle, NOISE_SECONDS)
            bench.wrong |= after - idle > allowed
            print(
                f"  period {period}, {name}: {before:.2f} s, then {after:.2f} s; {written:,} bytes, then "
                f"{then_written:,}{'; PAST THE LIMIT' if after - idle > allowed else ''}",
                flush=True,
            )


CASES = {
    "inputs": inputs,
    "mums": mums,
    "human": human,
    "chr20": lambda bench: chromosome_20(bench, 1),
    "contigs": lambda bench: chromosome_20(bench, DRAFT_CONTIGS),
    "tandem": tandem_repeats,
    "ranks": ranks,
}
USUAL_CASES = [name for name in CASES if name != "inputs"]
