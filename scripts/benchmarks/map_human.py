"""The mapper on a genome of human size, with reads from every contig.

`python -m scripts.benchmarks.map_human gpu` only makes the inputs, in $HPCSUITE_BENCHMARK_CACHE. It uses no GPU.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.benchmarks import map_programs as programs
from scripts.benchmarks.harness import Bench
from scripts.benchmarks.map_genome import human_like, write_fasta
from scripts.benchmarks.map_reads import short_pairs, write_from_all
from scripts.benchmarks.map_speed import SCORED_READS, gigabytes, rate, score_first, time_unpackaged
from scripts.benchmarks.mem import in_temporary_folder, scaled
from tests.support import map_peers as peers

# No peer indexes a whole genome in the time of a benchmark. These limits allow for satellites and duplications.
MIN_CORRECT, MIN_CONFIDENT, MAX_CONFIDENT_BUT_WRONG = 0.995, 0.985, 0.00025


class Inputs:
    """Made if the cache lacks them. The first reads are scored, and they too come from every contig."""

    def __init__(self, bench: Bench) -> None:
        self._bases = scaled(bench, 3_100_000_000, 25_000_000)
        self.reads = scaled(bench, 40_000_000, 200_000)
        self.scored = 4 * SCORED_READS if bench.backend == "gpu" else SCORED_READS
        self.peer_reads = max(self.scored, self.reads // 8)
        folder = bench.cache_folder() / f"human-{self._bases}-{self.reads}"
        self.reference = folder / "genome.fa"
        self.plain, self.compressed, self.for_peer = (
            [folder / name.format(mate) for mate in (1, 2)] for name in ("reads.{}.fq", "reads.{}.fq.gz", "share.{}.fq")
        )
        if not folder.exists():
            with TemporaryDirectory(dir=folder.parent) as work:
                self._write(Path(work) / folder.name).rename(folder)

    def _write(self, folder: Path) -> Path:
        folder.mkdir()
        contigs = human_like(self._bases)
        libraries = [short_pairs(name, bases) for name, bases in contigs.items()]
        parts = [self.scored, self.reads - self.scored]
        with ThreadPoolExecutor() as threads:
            files = [
                threads.submit(write_fasta, folder / self.reference.name, contigs),
                threads.submit(write_from_all, libraries, folder / "reads", parts),
                threads.submit(write_from_all, libraries, folder / "reads", parts, compressed=True),
                threads.submit(write_from_all, libraries, folder / "share", [self.peer_reads]),
            ]
        for file in files:
            file.result()
        return folder


@in_temporary_folder
def human_size(bench: Bench) -> None:
    inputs = Inputs(bench)
    reads, scored, reference = inputs.reads, inputs.scored, inputs.reference
    programs.index(bench, reference)
    os.sync()  # or the inputs would be written while the runs need the disk

    sam = bench.folder / "ours.sam"
    seconds = programs.map_repeatedly(bench, sam, reference, *inputs.plain)
    ours = score_first(sam, scored)
    sizes = f"{gigabytes(*inputs.plain)} to {gigabytes(sam)}"
    bench.report_exact(
        f"{reads:,} paired reads of 150 nt from every contig, FASTQ to SAM",
        f"{rate(reads, seconds)}, {sizes}; of the first {ours.reads:,}, {ours}",
        ours.correct >= MIN_CORRECT * scored
        and ours.confident >= MIN_CONFIDENT * scored
        and ours.confident_but_wrong <= MAX_CONFIDENT_BUT_WRONG * ours.confident,
    )
    sam.unlink()

    bam = bench.folder / "ours.bam"
    bam_seconds = programs.map_repeatedly(bench, bam, "--mark-duplicates", reference, *inputs.compressed)
    peers.run("samtools", "idxstats", bam, output=bench.folder / "counts.txt")
    rows = [line.split("\t") for line in (bench.folder / "counts.txt").read_text().splitlines()]
    records = sum(int(mapped) + int(unmapped) for _, _, mapped, unmapped in rows)
    bench.report_exact(
        "  gzip to a sorted, marked and indexed BAM",
        f"{rate(reads, bam_seconds)}, {gigabytes(*inputs.compressed)} to {gigabytes(bam)} with {records:,} records",
        reads <= records < 1.001 * reads,
    )
    bam.unlink()

    link = bench.folder / reference.name  # keeps the peer's large index out of the cache
    link.symlink_to(reference)
    time_unpackaged(bench, "strobealign", link, inputs.for_peer, inputs.peer_reads, reads / seconds)


if __name__ == "__main__":
    print(Inputs(Bench(sys.argv[1], Path.cwd(), repeat=1)).reference.parent)
