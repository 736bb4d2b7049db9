"""Database search beside RapidFuzz, parasail and, on a GPU that has them, StringZilla and CUDASW++4.

Rates count true cells over the compute time, which includes encoding, selection and merging but not reading.
A peer is timed on a sample of the subjects, with every core, on strings already in memory.
CUDASW++4 is timed as a whole command, if its programs are found as cudasw-align and cudasw-makedb.
"""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from hpcsuite.backend import machine
from hpcsuite.workloads.lcs.scoring.matrix import named_matrix
from scripts.benchmarks import harness
from scripts.benchmarks.harness import Bench, Run, data_folder, outside_file
from tests.workloads.lcs import peers
from tests.workloads.lcs.jobs import linear, write_fasta

CORES = len(machine.allowed_cores())
LENGTH = 4096
WEIGHTED = linear(2, -3, -5)
LOCAL = {"matrix": "BLOSUM62", "gap_open": -11, "gap_extend": -1, "mode": "local"}


class RandomDna:
    """A FASTA file of uniform DNA, whose records are made into strings only when asked for."""

    def __init__(self, path: Path, count: int, seed: int) -> None:
        self.path = path
        self._count = count
        random = np.random.default_rng(seed)
        fours = np.frombuffer(b"ACGT", np.uint8)[np.indices([4] * 4).reshape(4, -1).T]
        with path.open("wb") as file:
            for first in range(0, count, 10_000):
                numbers = np.arange(first, min(first + 10_000, count))
                records = np.full((len(numbers), 9 + LENGTH + 1), ord("\n"), np.uint8)
                records[:, 0] = ord(">")
                records[:, 1:8] = numbers[:, None] // 10 ** np.arange(6, -1, -1) % 10 + ord("0")
                choices = random.integers(256, size=(len(numbers), LENGTH // 4), dtype=np.uint8)
                records[:, 9:-1] = np.ascontiguousarray(fours).view(np.uint32).ravel()[choices].view(np.uint8)
                file.write(records)
        self._records = np.memmap(path, np.uint8, "r", shape=(count, 9 + LENGTH + 1))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> str:
        return self._records[number, 9:-1].tobytes().decode()


def cells(queries: list[str], subjects: list[str]) -> float:
    return float(sum(map(len, queries))) * sum(map(len, subjects))


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(
    bench: Bench, name: str, job: dict, queries: list[str], subjects: list[str] | RandomDna, sample: int
) -> Run:
    """The peer scores hits again, and `sample` subjects in full: none of those may be missing from the hits."""
    scoring = job.get("scoring")
    run = bench.run({"workload": "lcs", **job})
    with h5py.File(run.output) as file:
        hits = peers.found_rows(file["lcs"]).reshape(len(queries), -1, 3)
        total = file["lcs"].attrs["cells"]
        lengths = file["lcs/subjects/length"][...] * (scoring is None)  # they break ties in the plain LCS alone
    chosen = np.random.default_rng(0).choice(len(subjects), min(sample, len(subjects)), replace=False)
    strings = [subjects[number] for number in chosen]
    scores, seconds = timed(lambda: peers.full_scan(queries, strings, scoring, CORES))
    last_subject, last_score = hits[:, -1:, 1], hits[:, -1:, 2]
    is_shorter, is_as_long = lengths[chosen] < lengths[last_subject], lengths[chosen] == lengths[last_subject]
    belongs = (scores > last_score) | ((scores == last_score) & (is_shorter | (is_as_long & (chosen <= last_subject))))
    right = all(np.isin(chosen[belongs[query]], hits[query, :, 1]).all() for query in range(len(queries)))
    for query in range(0, len(queries), max(1, len(queries) // 50)):
        again = peers.full_scan([queries[query]], [subjects[number] for number in hits[query, :, 1]], scoring, 1)
        right &= np.array_equal(again[0], hits[query, :, 2])

    peer_rate = cells(queries, strings) / seconds
    peer = "RapidFuzz" if scoring in (None, linear(0, -1, -1)) else "parasail"
    figures = (
        f"{total / run.seconds['compute'] / 1e12:.3g} TCUPS, command {total / run.seconds['command'] / 1e12:.3g}, "
        f"{peer} {peer_rate / 1e12:.3g} ({total / run.seconds['command'] / peer_rate:.3g} times); {run}"
    )
    bench.report_exact(name, figures, right)
    return run


def random_dna(bench: Bench, queries: int, subjects: int) -> tuple[dict, list[str], RandomDna]:
    asked, database = RandomDna(bench.folder / "queries.fa", queries, 1), RandomDna(bench.folder / "db.fa", subjects, 2)
    return {"queries": str(asked.path), "database": str(database.path)}, [asked[k] for k in range(queries)], database


def proteins(bench: Bench, copies: int) -> tuple[dict, list[str], list[str]]:
    files = [outside_file(f"sequences/{name}.fasta.gz") for name in ("QUERY", "DB")]
    queries, subjects = map(peers.read_fasta, files)
    paths = write_fasta(bench.folder / "queries.fa", queries), write_fasta(bench.folder / "db.fa", subjects * copies)
    return {"queries": str(paths[0]), "database": str(paths[1])}, queries, subjects * copies


def dna_lcs(bench: Bench) -> None:
    subjects = 720_000 if bench.backend == "gpu" else 250 * CORES
    measure(bench, f"LCS, 200 x {subjects:,} DNA of 4,096", *random_dna(bench, 200, subjects), 25 * CORES)


def protein_lcs(bench: Bench) -> None:
    job, queries, subjects = proteins(bench, 25 if bench.backend == "gpu" else 1 + CORES // 4)
    measure(bench, f"LCS, 500 x {len(subjects):,} proteins", job, queries, subjects, 500 * CORES)


def protein_local(bench: Bench) -> None:
    job, queries, subjects = proteins(bench, 25 if bench.backend == "gpu" else 1)
    name = f"BLOSUM62 local, 500 x {len(subjects):,} proteins"
    run = measure(bench, name, job | {"scoring": LOCAL}, queries, subjects, 100)
    if bench.backend == "gpu":
        cudasw(bench, job, run)


def cudasw(bench: Bench, job: dict, run: Run) -> None:
    """Making its database is not timed. Both programs then search one copy of the proteins, to compare the scores."""
    folders = f"{data_folder() / 'bin'}{os.pathsep}{os.environ['PATH']}"
    align, makedb = (shutil.which(f"cudasw-{name}", path=folders) for name in ("align", "makedb"))
    if not (align and makedb):
        print(f"CUDASW++4 is not installed: put cudasw-align and cudasw-makedb in {data_folder() / 'bin'} or on PATH")
        return
    table = bench.folder / "cudasw.tsv"

    def command(files: dict, top: int) -> list[str]:
        database = str(bench.folder / f"cudasw-{top}")
        harness.timed([makedb, files["database"], database])
        flags = ["--top", str(top), "--dpx", "--tsv", "--of", str(table)]
        return [align, "--query", files["queries"], "--db", database, *flags]

    words = command(job, 10)
    seconds = sorted(harness.timed(words)[0] for _ in range(bench.repeat))[(bench.repeat - 1) // 2]

    one_copy = proteins(bench, 1)[0]
    harness.timed(command(one_copy, 1))
    theirs = np.loadtxt(table, int, delimiter="\t", skiprows=1, usecols=4)
    check = bench.run({"workload": "lcs", **one_copy, "scoring": cudasw_scoring(bench), "top": 1})
    with h5py.File(check.output) as file:
        equal = theirs == peers.found_rows(file["lcs"])[:, 2]
    figures = (
        f"command {seconds:.3f} s, {seconds / run.seconds['command']:.2f} times ours; "
        f"equal top scores for {equal.sum()} of {len(equal)} queries"
    )
    bench.report_exact("CUDASW++4 --dpx on the same GPU", figures, equal.all())


def cudasw_scoring(bench: Bench) -> dict:
    """CUDASW++4 takes 11 for a gap's first residue, and 4 for any letter but the 20 amino acids."""
    letters = "ACDEFGHIKLMNPQRSTVWY"
    symbols = np.array(list(map(ord, letters)), np.uint32)
    table = np.pad(named_matrix("BLOSUM62").table(symbols, symbols), (0, 1), constant_values=-4)
    rows = [[*letters, "X"], *([letter, *row] for letter, row in zip(f"{letters}X", table, strict=True))]
    path = bench.folder / "cudasw-matrix.txt"
    path.write_text("".join(f"{' '.join(map(str, row))}\n" for row in rows))
    return LOCAL | {"matrix": str(path), "gap_open": -10}


def words(bench: Bench) -> None:
    path = outside_file("sequences/american-english")
    subjects = path.read_text(encoding="utf-8").splitlines()
    queries = subjects[:: 1 if bench.backend == "gpu" else max(1, 10 // CORES)]
    (bench.folder / "queries.txt").write_text("\n".join(queries), encoding="utf-8")
    job = {"queries": str(bench.folder / "queries.txt"), "database": str(path), "format": "lines"}
    measure(
        bench, f"LCS, {len(queries):,} x {len(subjects):,} words", job, queries, subjects, 200_000_000 // len(queries)
    )


def weighted(bench: Bench) -> None:
    job, queries, subjects = random_dna(bench, 16, 30_000 if bench.backend == "gpu" else 64 * CORES)
    name = f"global (2,-3,-5), 16 x {len(subjects):,} DNA of 4,096"
    run = measure(bench, name, job | {"scoring": WEIGHTED, "method": "dp"}, queries, subjects, 8)
    if bench.backend == "gpu":
        stringzilla(bench, queries, [subjects[number] for number in range(4000)], run)


def stringzilla(bench: Bench, queries: list[str], subjects: list[str], run: Run) -> None:
    try:
        import stringzilla as sz
        import stringzillas as szs
    except ImportError:
        print("StringZilla is not installed: pip install stringzillas-cuda")
        return
    classes = np.zeros(256, np.uint8)
    costs = np.full((32, 32), -3, np.int8)
    classes[list(b"ACGT")] = range(4)
    np.fill_diagonal(costs, 2)
    gpu = szs.DeviceScope(gpu_device=0)
    engine = szs.NeedlemanWunschScores(classes, costs, open=-5, extend=-5, capabilities=gpu)
    strings = sz.Strs(queries), sz.Strs(subjects)
    scores, seconds = min(
        (timed(lambda: np.array(engine(*strings, device=gpu))) for _ in range(2)), key=lambda pair: pair[1]
    )
    with h5py.File(run.output) as file:
        hits = peers.found_rows(file["lcs"])
    shared = hits[hits[:, 1] < len(subjects)]
    right = len(shared) > 0 and np.array_equal(scores[shared[:, 0], shared[:, 1]], shared[:, 2])
    bench.report_exact("StringZilla on the same GPU", f"{cells(queries, subjects) / seconds / 1e12:.3g} TCUPS", right)


def compare_methods(bench: Bench, name: str, job: dict, methods: tuple[str, str]) -> None:
    seconds, hits = [], []
    for method in methods:
        run = bench.run({"workload": "lcs", **job, "method": method})
        with h5py.File(run.output) as file:
            hits.append(peers.found_rows(file["lcs"]))
            total = file["lcs"].attrs["cells"]
        seconds.append(run.seconds["compute"])
    rates = (
        f"{method} {time:.3f} s, {total / time / 1e12:.3g} TCUPS" for method, time in zip(methods, seconds, strict=True)
    )
    bench.report_exact(name, f"{'; '.join(rates)}; {seconds[1] / seconds[0]:.2f} times", np.array_equal(*hits))


def pruning(bench: Bench) -> None:
    for copies in (1, 25) if bench.backend == "gpu" else (1,):
        job, _, subjects = proteins(bench, copies)
        name = f"exact top 10 by (2,-3,-5), 500 x {len(subjects):,} proteins"
        compare_methods(bench, name, job | {"scoring": WEIGHTED}, ("auto", "dp"))


def scorers(bench: Bench) -> None:
    job, _, _ = random_dna(bench, 16, 6000 if bench.backend == "gpu" else 32 * CORES)
    for weights in ((0, -1, -1), (1, -1, -1), (1, -1, -2), (1, -2, -3), (2, -3, -5)):
        compare_methods(
            bench, f"global {weights}, DNA of 4,096", job | {"scoring": linear(*weights)}, ("bitvector", "dp")
        )


CASES = {
    "dna": dna_lcs,
    "proteins": protein_lcs,
    "words": words,
    "weighted": weighted,
    "local": protein_local,
    "pruning": pruning,
    "scorers": scorers,
}
