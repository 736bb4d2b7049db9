"""Ion detection on realistic generated runs, and on real ones beside OpenMS. ims.py lists the cases."""

import multiprocessing
import shutil
import sqlite3
import statistics
import sys
import time
import zlib
from contextlib import closing
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import h5py
import numpy as np

import hpcsuite
from hpcsuite.backend import machine
from hpcsuite.workloads.ims.simulate.realistic.design import HDMSE, ORBITRAP, TIMSTOF, Experiment
from hpcsuite.workloads.ims.simulate.realistic.mzml import write_mzml
from hpcsuite.workloads.ims.simulate.realistic.run import SimulatedRun, simulate
from hpcsuite.workloads.ims.simulate.realistic.tdf import Block, draw_blocks, write_blocks
from scripts.benchmarks.harness import Bench, Run, data_folder, outside_file, timed
from tests.support.ims_realistic_scoring import PeakScore, score_mgf, score_peaks
from tests.support.ims_scoring import Share
from tests.workloads.ims import real_runs

DIA_CYCLES = {"gpu": 1000, "cpu": 100}
DIA_DENSITY = 0.92  # gives a cycle the 290,000 points of the real one
GPU_TARGETS = "; the targets are 6 s and 10 s"
MIN_RIGHT = 0.9
"""Of precision, and of the recall of the ions that are high."""
HIGH = "height 10 to 100"
FOR_ACCURACY = {
    "orbitrap": Experiment(instrument=ORBITRAP, cycles=2000),
    "timstof": Experiment(instrument=TIMSTOF, cycles=300, density=0.2),
    "hdmse": Experiment(instrument=HDMSE, acquisition="all-ions", cycles=400),
}
REAL_RUNS = {
    **dict.fromkeys(["BSA1.mzML", "BSA2.mzML", "BSA3.mzML", "silac.mzML.gz"], "peptides"),
    **dict.fromkeys(["qc_04.mzML.gz", "qc_05.mzML.gz", "hilic_ab.mzML.gz", "hilic_ef.mzML.gz"], "metabolites"),
}

CYCLES_PER_TASK = 10
being_drawn: list[SimulatedRun] = []  # forked processes inherit it, which spares a copy for each task


def blocks_of(first_cycle: int) -> list[Block]:
    (run,) = being_drawn
    is_own = run.spectra["cycle"] // CYCLES_PER_TASK == first_cycle // CYCLES_PER_TASK
    return list(draw_blocks(replace(run, spectra=run.spectra[is_own])))


def write_tdf(path: Path, run: SimulatedRun, cores: int) -> int:
    """Draws the frames in processes, since threads would mostly wait for the GIL."""
    being_drawn[:] = [run]
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        parts = pool.imap(blocks_of, range(0, run.experiment.cycles, CYCLES_PER_TASK))
        return write_blocks(path, run, chain.from_iterable(parts))


def generated(bench: Bench, run: SimulatedRun) -> Path:
    suffix, write = (".d", write_tdf) if run.experiment.instrument is TIMSTOF else (".mzML", write_mzml)
    digest = zlib.crc32(run.truth, zlib.crc32(repr(run.experiment).encode()))
    path = bench.cache_folder() / f"ims_{run.experiment.cycles}_{digest:08x}{suffix}"
    if not path.exists():
        draft, start = path.with_stem("ims_partial"), time.perf_counter()
        points = write(draft, run, len(machine.allowed_cores()))
        draft.rename(path)
        print(f"generated {path.name}, {points:,} points, in {time.perf_counter() - start:.1f} s", file=sys.stderr)
    return path


def repeated_cycle(bench: Bench, source: Path, cycles: int) -> Path:
    path = bench.cache_folder() / f"ims_real_cycle_{cycles}.d"
    if path.exists():
        return path
    draft, blocks = bench.cache_folder() / "ims_partial.d", (source / "analysis.tdf_bin").read_bytes()
    draft.mkdir(exist_ok=True)
    with (draft / "analysis.tdf_bin").open("wb") as file:
        file.writelines([blocks] * cycles)
    database = shutil.copyfile(source / "analysis.tdf", draft / "analysis.tdf")
    with closing(sqlite3.connect(database)) as connection, connection:
        frames, span = connection.execute("SELECT count(*), max(Time) - min(Time) FROM Frames").fetchone()
        connection.execute("CREATE TEMP TABLE cycle AS SELECT * FROM Frames")
        steps = frames, span * frames / (frames - 1), len(blocks)
        for number in range(1, cycles):
            connection.execute("UPDATE cycle SET Id = Id + ?, Time = Time + ?, TimsId = TimsId + ?", steps)
            connection.execute("INSERT INTO Frames SELECT * FROM cycle")
            windows = (
                "INSERT INTO DiaFrameMsMsInfo SELECT Frame + ?, WindowGroup FROM DiaFrameMsMsInfo WHERE Frame <= ?"
            )
            connection.execute(windows, (number * frames, frames))
    return draft.rename(path)


def detect(bench: Bench, path: Path) -> Run:
    return bench.run({"workload": "ims", "input": str(path)})


def median_seconds(bench: Bench, words: list[str], output: Path | None = None) -> float:
    return statistics.median_low(timed([sys.executable, *words], output)[0] for _ in range(bench.repeat))


def export_mgf(bench: Bench, run: Run) -> tuple[Path, float]:
    mgf = bench.folder / "spectra.mgf"
    mgf.unlink(missing_ok=True)
    return mgf, timed([sys.executable, "-m", "hpcsuite", "export", str(run.output), "-o", str(mgf)])[0]


def feature_count(run: Run) -> int:
    with h5py.File(run.output) as file:
        return len(file["ims/features/time"])


def report(bench: Bench, name: str, figures: str, score: PeakScore) -> None:
    bench.report_exact(name, figures, score.precision.value >= MIN_RIGHT and score.recall(HIGH).value >= MIN_RIGHT)
    print("\n".join(f"    {line}" for line in score.lines()), flush=True)


def print_fragments(simulated: SimulatedRun, mgf: Path) -> None:
    recall, precision = score_mgf(simulated, mgf)
    print(f"    fragments in the MGF: recall {recall}, precision {precision}", flush=True)


def timstof_inputs(bench: Bench) -> tuple[SimulatedRun, Path, Path | None]:
    """Returns the generated run's truth and folder, and the repeated real cycle if the test data has that."""
    cycles = round(DIA_CYCLES[bench.backend] * bench.size)
    simulated = simulate(Experiment(instrument=TIMSTOF, acquisition="dia", cycles=cycles, density=DIA_DENSITY))
    source = data_folder() / "ims" / "diaPASEF.d"
    return simulated, generated(bench, simulated), repeated_cycle(bench, source, cycles) if source.exists() else None


def timstof(bench: Bench) -> None:
    simulated, path, repeated = timstof_inputs(bench)
    cycles = simulated.experiment.cycles
    run = detect(bench, path)
    mgf, seconds = export_mgf(bench, run)
    figures = f"{run}; {feature_count(run):,} features; to an MGF {run.seconds['command'] + seconds:.2f} s"
    figures += GPU_TARGETS if cycles == DIA_CYCLES["gpu"] else ""
    report(bench, f"{cycles:,} generated cycles of diaPASEF", figures, score_peaks(simulated, run.output))
    print_fragments(simulated, mgf)
    run.print_profile()
    # Nothing elutes in a repeated cycle, so it has no spectra to export.
    if repeated:
        run = detect(bench, repeated)
        print(f"a real cycle, {cycles:,} times: {run}; {feature_count(run):,} features")
        run.print_profile()


def realistic(bench: Bench) -> None:
    for name, experiment in FOR_ACCURACY.items():
        simulated = simulate(replace(experiment, cycles=round(experiment.cycles * bench.size)))
        run = detect(replace(bench, repeat=1), generated(bench, simulated))
        report(
            bench, f"like {name}, {simulated.experiment.cycles:,} cycles", str(run), score_peaks(simulated, run.output)
        )
        if experiment.acquisition != "ms1":
            print_fragments(simulated, export_mgf(bench, run)[0])


def real_figures(path: Path, output: Path) -> dict[str, object]:
    """Holds a result against the raw chromatograms, and against what other programs found in the run."""
    name, raw = path.name.split(".")[0], real_runs.raw_run(path)
    result = hpcsuite.load(output)
    rows, features = real_runs.survey_rows(result), real_runs.survey_rows(result, "features")
    figures: dict[str, object] = {
        "rows that are peaks": Share.where(real_runs.are_peaks(rows, raw)),
        "heights within 20% of the raw apex": Share.where(np.abs(real_runs.heights_over_raw(rows, raw) - 1) <= 0.2),
    }
    if name.startswith("BSA"):
        ions = real_runs.identified_ions(outside_file(f"lcms/{name}_OMSSA.idXML"), raw)
        is_right = real_runs.has_right_envelope(features, raw, ions)
        figures["identified ions with the right monoisotope and charge"] = Share.where(is_right)
        known = real_runs.openms_features([outside_file(f"lcms/{name}_F{part}.featureXML") for part in (1, 2)], raw)
        counts = real_runs.clean_recall(rows, raw, known).T.astype(int)
        for (low, high), share in zip(pairwise(real_runs.WIDTH_CLASSES), counts, strict=True):
            figures[f"OpenMS's clean features of {low:g} to {high:g} median widths"] = Share(*share)
    elif name == "silac":
        known = real_runs.silac_features(outside_file("lcms/silac.consensusXML.gz"), raw)
        figures["OpenMS's features"] = Share.where(real_runs.is_found(rows, raw, known))
    elif name.startswith("qc_"):
        known = real_runs.mzmine_features(outside_file("lcms/qc.mzmine.csv.gz"), name.removeprefix("qc_"), raw)
        figures["MZmine's features"] = Share.where(real_runs.is_found(rows, raw, known))
    return figures


def real(bench: Bench, runs: dict[str, str] = REAL_RUNS) -> None:
    """Both sides are whole commands on the CPU, from the start of Python."""
    printed = bench.folder / "openms.txt"
    for name, kind in runs.items():
        path = outside_file(f"lcms/{name}")
        run = detect(replace(bench, backend="cpu"), path)
        seconds = median_seconds(bench, [str(Path(__file__).with_name("ims_openms.py")), kind, str(path)], printed)
        count = int(printed.read_text().partition("count=")[2].split()[0])  # among the lines of OpenMS's log
        print(
            f"{name}: {run}; {feature_count(run):,} features; OpenMS for {kind} {seconds:.2f} s, "
            f"{count:,} features; {seconds / run.seconds['command']:.1f} times as fast, "
            "and the target is 5",
        )
        for title, figure in real_figures(path, run.output).items():
            print(f"    {title}: {figure}", flush=True)
