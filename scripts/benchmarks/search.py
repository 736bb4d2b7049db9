"""The command `hpcsuite search` beside BLAST and DIAMOND's most sensitive mode, which get all the cores.

Each program is timed with up to 250 subjects a query. A second run without that cap tells which of BLAST's hits it
finds, since the programs may keep different subjects among equals. `--size` scales the number of queries.

On the database for a GPU, blastp would take minutes. It gets every 20th query there, and its time is projected. Most of
DIAMOND's time does not depend on the queries, so it gets all of them, and runs only with the cap.
The case `protein_inputs` only prepares that database, in the folder that HPCSUITE_BENCHMARK_CACHE names.
"""

import statistics
import sys
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from hpcsuite.backend import machine
from scripts.benchmarks.harness import Bench, outside_file, timed
from tests.workloads.lcs import peers
from tests.workloads.lcs.jobs import write_fasta

CORES = str(len(machine.allowed_cores()))
SIGNIFICANT = 1e-5
LEAST_SHARE = 0.99
GPU_COPIES = 25
GPU_SAMPLE_STEP = 20


@dataclass(frozen=True)
class Queries:
    """BLAST is timed and consulted on `sample`, which may be all of them."""

    path: Path
    count: int
    sample: Path
    sample_count: int

    def timing(self, seconds: float) -> str:
        if self.sample_count == self.count:
            return f"{seconds:.2f} s"
        projected = seconds * self.count / self.sample_count
        return f"{seconds:.2f} s for {self.sample_count} queries, projected to {projected:.0f} s for all"


def program(name: str) -> str:
    return str(outside_file(f"bin/{name}"))


def pairs_in(table: Path, max_evalue: float = float("inf")) -> set[tuple[str, str]]:
    with table.open() as lines:
        return {(row[0], row[1]) for row in map(str.split, lines) if float(row[10]) <= max_evalue}


def share_of(wanted: set[tuple[str, str]], table: Path) -> float:
    return len(wanted & pairs_in(table)) / max(1, len(wanted))


def built(words: list[str], record: Path) -> float:
    """Builds a peer's database, unless an earlier run has. Returns the seconds that it took."""
    if not record.exists():
        record.write_text(str(timed(words)[0]))
    return float(record.read_text())


def build_for_blast(database: Path, kind: str) -> float:
    return built([program("makeblastdb"), "-in", str(database), "-dbtype", kind], database.with_suffix(".blast"))


def build_for_diamond(database: Path) -> float:
    files = ["--in", str(database), "--db", str(database.with_suffix(".dmnd"))]
    return built([program("diamond"), "makedb", *files, "--threads", CORES], database.with_suffix(".diamond"))


def run_blast(bench: Bench, words: list[str], queries: Queries, database: Path) -> set[tuple[str, str]]:
    """Returns its significant pairs."""
    building = build_for_blast(database, "prot" if words[0] == "blastp" else "nucl")
    table = bench.folder / "blast.tsv"
    files = ["-query", str(queries.sample), "-db", str(database)]
    flags = ["-outfmt", "6", "-max_target_seqs", "250", "-num_threads", CORES]
    seconds, _ = timed([program(words[0]), *words[1:], *files, *flags], table)
    print(f"    {' '.join(words)}: {queries.timing(seconds)}, and {building:.2f} s to build its database", flush=True)
    return pairs_in(table, SIGNIFICANT)


def run_diamond(bench: Bench, queries: Queries, database: Path, wanted: set[tuple[str, str]]) -> None:
    building = build_for_diamond(database)
    table = bench.folder / "diamond.tsv"
    files = ["--query", str(queries.path), "--db", str(database.with_suffix(".dmnd"))]
    words = [program("diamond"), "blastp", *files, "--threads", CORES, "--ultra-sensitive", "--evalue", "10"]
    seconds, _ = timed([*words, "--max-target-seqs", "250"], table, bench.folder)
    if is_whole := queries.sample_count == queries.count:
        timed([*words, "--max-target-seqs", "0"], table, bench.folder)
    print(
        f"    DIAMOND --ultra-sensitive: {seconds:.2f} s, and {building:.2f} s to build its database; "
        f"finds {share_of(wanted, table):.2%}{'' if is_whole else ' within its cap'}",
        flush=True,
    )


def run_ours(bench: Bench, queries: Queries, database: Path, wanted: set[tuple[str, str]]) -> None:
    def search(path: Path, table: Path, *flags: str) -> float:
        words = [sys.executable, "-m", "hpcsuite", "search", str(path), str(database), "--backend", bench.backend]
        return timed([*words, *flags], table)[0]

    table, uncapped = bench.folder / "ours.tsv", bench.folder / "uncapped.tsv"
    seconds = statistics.median_low(search(queries.path, table) for _ in range(bench.repeat))
    keys = {"queries": str(queries.path), "database": str(database), "aligned_sequences": False}
    bench.run({"workload": "search", **keys}).print_profile()
    search(queries.sample, uncapped, "--top", "all")
    share = share_of(wanted, uncapped)

    # For each query of the sample, the timed run must have the first of the uncapped rows.
    rows, all_rows = rows_by_query(table), rows_by_query(uncapped)
    agree = all(name in rows and rows[name] == each[: len(rows[name])] for name, each in all_rows.items())
    hits = f"{sum(map(len, rows.values())):,} hits of all {queries.count:,} queries"
    found = f"finds {share:.2%} of BLAST's {len(wanted):,} pairs at E <= {SIGNIFICANT:g}"
    bench.report_exact("    hpcsuite search", f"{seconds:.2f} s for {hits}; {found}", agree and share >= LEAST_SHARE)


def rows_by_query(table: Path) -> dict[str, list[str]]:
    return {name: list(rows) for name, rows in groupby(table.read_text().splitlines(), lambda row: row.split()[0])}


def some_queries(bench: Bench, sequences: list[str], count: int, sample_step: int = 1) -> Queries:
    count = max(1, min(len(sequences), round(count * bench.size)))
    path = write_fasta(bench.folder / "some.fa", sequences[:: len(sequences) // count][:count], "q")
    records = path.read_text().split(">")[1::sample_step]
    sample = bench.folder / "sample.fa"
    sample.write_text("".join(f">{record}" for record in records))
    return Queries(path, count, sample, len(records))


def protein_database(bench: Bench) -> tuple[Path, int]:
    """Returns the file and the number of its proteins."""
    subjects = peers.read_fasta(outside_file("sequences/DB.fasta.gz")) * (GPU_COPIES if bench.backend == "gpu" else 1)
    path = bench.cache_folder() / f"search-proteins-{len(subjects)}.fa"
    if not path.exists():
        write_fasta(path.with_suffix(".partial"), subjects).rename(path)
    return path, len(subjects)


def protein_inputs(bench: Bench) -> None:
    database, _ = protein_database(bench)
    build_for_blast(database, "prot")
    build_for_diamond(database)


def proteins(bench: Bench) -> None:
    sequences = peers.read_fasta(outside_file("sequences/QUERY.fasta.gz"))
    step = GPU_SAMPLE_STEP if bench.backend == "gpu" else 1
    queries = some_queries(bench, sequences, len(sequences), step)
    database, subjects = protein_database(bench)
    sampled = f"; blastp and the shares found are for every {step}th query" if step > 1 else ""
    print(f"search, {queries.count:,} x {subjects:,} proteins, whole commands{sampled}", flush=True)
    wanted = run_blast(bench, ["blastp"], queries, database)
    run_diamond(bench, queries, database, wanted)
    run_ours(bench, queries, database, wanted)


def genes(bench: Bench) -> None:
    subjects = peers.read_fasta(outside_file("sequences/rRNA16S.gold.fasta"))
    queries = some_queries(bench, subjects, 100 if bench.backend == "gpu" else 5 * int(CORES))
    database = write_fasta(bench.folder / "genes.fa", subjects)
    print(f"search, {queries.count:,} x {len(subjects):,} 16S genes, whole commands", flush=True)
    run_blast(bench, ["blastn", "-task", "megablast"], queries, database)
    run_ours(bench, queries, database, run_blast(bench, ["blastn", "-task", "blastn"], queries, database))


CASES = {"proteins": proteins, "genes": genes, "protein_inputs": protein_inputs}
USUAL_CASES = ("proteins", "genes")
