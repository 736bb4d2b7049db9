"""The mapper's rate on millions of reads, with its accuracy in the same run. The CPU back end gets fewer reads."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

from scripts.benchmarks import map_programs as programs
from scripts.benchmarks.harness import Bench, outside_file
from scripts.benchmarks.map_accuracy import report_beside_bwa
from scripts.benchmarks.map_cache import BWA_BATCH, SLICES_OF_CHROMOSOME_20, Cache
from scripts.benchmarks.map_genome import human_like, write_fasta
from scripts.benchmarks.map_reads import Library, noisy_reads, short_pairs
from scripts.benchmarks.mem import CHROMOSOME_20, genome, in_temporary_folder, scaled
from tests.support import map_peers as peers
from tests.support.map_scoring import (
    Score,
    bam_records,
    last_sam_record,
    primary,
    sam_records,
    score,
)

SCORED_READS = 100_000
# bwa mem 0.7.17 on the first 100,000 reads of `pairs`, for runs that have no minute to spare for its index.
# Measure it again when the reads change.
RECORDED_BWA_SCORE = Score(SCORED_READS, correct=99_851, confident=99_681, confident_but_wrong=0)
# No peer indexes a whole genome in the time of a benchmark. These limits allow for satellites and duplications.
HUGE_MIN_CORRECT, HUGE_MAX_CONFIDENT_BUT_WRONG = 0.97, 0.0005
UNPACKAGED_PEERS = {
    "minibwa": (["index"], ["map"]),
    "strobealign": (["--create-index", "-r", "150"], ["--use-index", "-r", "150"]),
}


def rate(reads: int, seconds: float) -> str:
    return f"{seconds:.2f} s, {reads / seconds / 1e6:.3g} M reads/s"


def score_first(sam: Path, reads: int = SCORED_READS) -> Score:
    return score(islice(primary(sam_records(sam)), reads))


def time_to_sam(bench: Bench, name: str, library: Library, reads: int, reference: Path) -> tuple[Path, float]:
    sam, inputs = bench.folder / "ours.sam", library.write(bench.folder / "reads", reads)
    seconds = programs.map_repeatedly(bench, sam, reference, *inputs)
    last_number = int(last_sam_record(sam).name.rsplit("_", 1)[1])
    bench.report_exact(
        f"{reads:,} {name}, FASTQ to SAM",
        f"{rate(reads, seconds)}, {gigabytes(*inputs)} to {gigabytes(sam)}",
        last_number == reads // len(inputs) - 1,
    )
    for path in inputs:
        path.unlink()
    return sam, seconds


def gigabytes(*paths: Path) -> str:
    return f"{sum(path.stat().st_size for path in paths) / 1e9:.2f} GB"


def time_minimap2(bench: Bench, preset: str, library: Library, reads: int, reference: Path, our_rate: float) -> Path:
    sam, index = bench.folder / "minimap2.sam", bench.folder / "reference.mmi"
    peers.run("minimap2", "-t", peers.CORES, "-x", preset, "-d", index, reference)
    seconds = peers.minimap2(sam, preset, index, *library.write(bench.folder / "share", reads))
    loading = peers.minimap2(bench.folder / "few.sam", preset, index, *library.write(bench.folder / "few", 2))
    report_peer(f"minimap2 -ax {preset}", reads, seconds, loading, our_rate)
    return sam


def time_bwa(bench: Bench, name: str, library: Library, reads: int, index: Path, our_rate: float) -> Path:
    sam = bench.folder / "bwa.sam"
    seconds = peers.bwa_mem(sam, *BWA_BATCH, index, *library.write(bench.folder / "share", reads))
    loading = peers.bwa_mem(bench.folder / "few.sam", index, *library.write(bench.folder / "few", 2))
    report_peer(name, reads, seconds, loading, our_rate)
    return sam


def time_unpackaged(bench: Bench, name: str, reference: Path, inputs: list[Path], reads: int, our_rate: float) -> None:
    """Debian has neither minibwa nor this strobealign, so each is timed only if it is on the PATH."""
    if not shutil.which(name):
        print(f"  {name} is missing: build it, and put it on the PATH", flush=True)
        return
    index, align = UNPACKAGED_PEERS[name]
    few = [bench.folder / f"few_{path.name}" for path in inputs]
    for source, path in zip(inputs, few, strict=True):
        with source.open("rb") as file:
            path.write_bytes(b"".join(islice(file, 4)))
    peers.run(name, *index, "-t", peers.CORES, reference)
    sam = bench.folder / "peer.sam"
    loading, seconds = (
        peers.run(name, *align, "-t", peers.CORES, reference, *each, output=sam) for each in (few, inputs)
    )
    report_peer(name, reads, seconds, loading, our_rate)
    print(f"    of the first {SCORED_READS:,}, {score_first(sam)}", flush=True)
    sam.unlink()


def report_peer(name: str, reads: int, seconds: float, loading: float, our_rate: float) -> None:
    """A share of the reads makes the loading of the index weigh more than it would, so the ratio leaves it out."""
    ratio = our_rate * (seconds - loading) / reads
    figures = f"{rate(reads, seconds)}, {loading:.2f} s of it loading; ours is {ratio:.3g} times as fast as the rest"
    print(f"  {name}, first {reads:,} reads: {figures}", flush=True)


@in_temporary_folder
def pairs(bench: Bench) -> None:
    cache, library = Cache(bench), short_pairs("20", genome(CHROMOSOME_20))
    reads = scaled(bench, 20_000_000, 200_000)
    on_chromosome = bench.backend == "cpu" or cache.has_bwa_index("chr20")
    chromosome = cache.reference("chr20")  # first, or both threads would write it
    with ThreadPoolExecutor(1) as pool:  # bwa indexes on one core, so the work that is not timed goes on beside it
        bwa_index = pool.submit(cache.bwa_index, "chr20" if on_chromosome else "h20")
        reference = programs.indexed_copy(bench, chromosome)
        compressed = library.write(bench.folder / "reads", reads, compressed=True)

    sam, seconds = time_to_sam(bench, "paired reads of 150 nt on chromosome 20", library, reads, reference)
    ours, first_records = score_first(sam), list(islice(sam_records(sam), SCORED_READS))
    sam.unlink()
    bam = bench.folder / "ours.bam"
    bam_seconds = programs.map_repeatedly(bench, bam, reference, *compressed)
    bench.report_exact(
        "  gzip to BAM",
        f"{rate(reads, bam_seconds)}, {gigabytes(*compressed)} to {gigabytes(bam)}",
        list(islice(bam_records(bam), SCORED_READS)) == first_records,
    )

    share = scaled(bench, 4_000_000, 200_000)
    for name in UNPACKAGED_PEERS:
        time_unpackaged(bench, name, reference, library.write(bench.folder / "share", share), share, reads / seconds)
    time_minimap2(bench, "sr", library, scaled(bench, 1_000_000, 100_000), reference, reads / seconds)
    share, name = max(SCORED_READS, scaled(bench, 200_000, 50_000)), f"  first {SCORED_READS:,} reads"
    if on_chromosome:
        theirs = score_first(time_bwa(bench, "bwa mem", library, share, bwa_index.result(), reads / seconds))
        report_beside_bwa(bench, name, ours, theirs)
    else:
        of_slice = short_pairs("h20", library.contig[SLICES_OF_CHROMOSOME_20["h20"]])
        time_bwa(bench, "bwa mem on a 20 Mbp slice", of_slice, share, bwa_index.result(), reads / seconds)
        report_beside_bwa(bench, f"{name}, beside bwa's recorded score", ours, RECORDED_BWA_SCORE)


@in_temporary_folder
def na12878(bench: Bench) -> None:
    """Real pairs on chromosome 20. Starting weighs much with so few, so they are also mapped many times over."""
    cache = Cache(bench)
    reference, index = programs.indexed_copy(bench, cache.reference("chr20")), cache.bwa_index("chr20")
    sources = [outside_file(f"reads/na12878_{mate}.fq.gz") for mate in (1, 2)]
    inputs = [bench.folder / source.name for source in sources]
    ours, theirs = bench.folder / "ours.sam", bench.folder / "bwa.sam"
    for copies in (1, 2 * peers.CORES):
        for source, path in zip(sources, inputs, strict=True):
            path.write_bytes(source.read_bytes() * copies)
        seconds = programs.map_repeatedly(bench, ours, reference, *inputs)
        peer_seconds = peers.bwa_mem(theirs, index, *inputs)
        places = [[record.position for record in islice(primary(sam_records(sam)), 50_000)] for sam in (ours, theirs)]
        same = np.equal(*places).mean()
        figures = f"{seconds:.2f} s, bwa mem {peer_seconds:.2f} s; {same:.2%} at the same position"
        bench.report_exact(f"the NA12878 reads, {copies} times", figures, same >= 0.99)


@in_temporary_folder
def stages(bench: Bench) -> None:
    """The reads of `pairs` as a job, whose result tells where the time goes."""
    library, reads = short_pairs("20", genome(CHROMOSOME_20)), scaled(bench, 20_000_000, 200_000)
    reference, sam = programs.indexed_copy(bench, Cache(bench).reference("chr20")), bench.folder / "ours.sam"
    inputs = list(map(str, library.write(bench.folder / "reads", reads)))
    run = bench.run({"workload": "map", "reference": str(reference), "reads": inputs, "alignments": str(sam)})
    title = f"{reads:,} paired reads, {run}; the first, beside bwa's recorded score"
    report_beside_bwa(bench, title, score_first(sam), RECORDED_BWA_SCORE)
    run.print_profile()


@in_temporary_folder
def long_reads(bench: Bench) -> None:
    cache, library = Cache(bench), noisy_reads("20", genome(CHROMOSOME_20))
    reads, share = scaled(bench, 2_000_000, 20_000), scaled(bench, SCORED_READS, 5_000)
    reference = programs.indexed_copy(bench, cache.reference("chr20"))
    sam, seconds = time_to_sam(bench, "reads of 1000 nt on chromosome 20", library, reads, reference)
    theirs = time_minimap2(bench, "map-ont", library, share, reference, reads / seconds)
    name, ours = f"  first {share:,} reads", score_first(sam, share)
    if bench.backend == "cpu":
        theirs = time_bwa(bench, "bwa mem", library, share, cache.bwa_index("chr20"), reads / seconds)
        report_beside_bwa(bench, name, ours, score_first(theirs))
    else:
        peer = score_first(theirs)
        bench.report_exact(name, f"{ours}; minimap2 {peer}", not ours.shortfalls(peer))


@in_temporary_folder
def huge_genome(bench: Bench) -> None:
    length, reads = scaled(bench, 3_100_000_000, 25_000_000), scaled(bench, 1_000_000, 50_000)
    contigs = human_like(length)
    reference, last = write_fasta(bench.folder / "genome.fa", contigs), list(contigs)[-1]
    library = short_pairs(last, contigs[last].copy())
    del contigs
    seconds, stored = programs.index(bench, reference), set(bench.folder.rglob("*")) - {reference}
    print(f"{length:,} bp with human-like repeats: index {seconds:.1f} s, {gigabytes(*stored)}", flush=True)

    sam, flags = bench.folder / "ours.sam", ["--memory", "8G", reference]
    loading = programs.map_once(bench.backend, sam, *flags, *library.write(bench.folder / "few", 2))
    seconds = programs.map_repeatedly(bench, sam, *flags, *library.write(bench.folder / "reads", reads))
    ours = score_first(sam)
    bench.report_exact(
        f"  {reads:,} paired reads of 150 nt from its last contig, --memory 8G",
        f"{rate(reads, seconds)}; one pair takes {loading:.2f} s; of the first {ours.reads:,}, {ours}",
        ours.correct >= HUGE_MIN_CORRECT * min(reads, SCORED_READS)
        and ours.confident_but_wrong <= HUGE_MAX_CONFIDENT_BUT_WRONG * ours.reads,
    )
