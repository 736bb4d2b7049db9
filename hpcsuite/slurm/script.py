"""Puts a batch script together from its directives, its values, and the fixed shell text in parts/."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcsuite.slurm.quoting import quoted, words
from hpcsuite.slurm.sites import Site

WARNING_SECONDS = 120
_PARTS = Path(__file__).parent / "parts"


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What to ask SLURM for. The texts go into directives, which have no quoting, so the caller checks them."""

    site: Site
    backend: str
    nodes: int
    ranks_per_node: int
    name: str = "hpcsuite"
    time: str = "00:30:00"
    is_array: bool = False
    series: Sequence[int] = ()
    """The rising numbers of ranks of a scaling series."""
    directives: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Files:
    """What a generated script runs. A template has its arguments instead."""

    jobs: Sequence[str]
    options: Sequence[str]
    python: str
    folder: str
    cache: str


def script_for(batch: Batch, files: Files | None, remarks: Sequence[str]) -> str:
    head = [
        "#!/bin/bash",
        *(f"# {remark}".rstrip() for remark in (*remarks, *batch.site.remarks)),
        *(f"#SBATCH {directive}" for directive in _directives(batch, files)),
    ]
    values = [
        *([] if batch.series else ["time_is_up=", "trap 'time_is_up=1' USR1"]),
        *(_given_values(batch, files) if files else _values_from_arguments(batch)),
        *([f"series=({' '.join(map(str, batch.series))})"] if batch.series else []),
        *(f"export {name}={quoted(value)}" for name, value in batch.site.variables.items()),
    ]
    parts = [
        (_PARTS / name).read_text().splitlines() for name in ("launch.sh", "series.sh" if batch.series else "run.sh")
    ]
    return "\n\n".join(map("\n".join, [head, values, *parts])) + "\n"


def _directives(batch: Batch, files: Files | None) -> list[str]:
    on_gpu = batch.backend == "gpu"
    is_shared = on_gpu and batch.nodes * batch.ranks_per_node == 1
    # A resumed run would be no measurement.
    requeueing = ["--no-requeue"] if batch.series else [f"--signal=B:USR1@{WARNING_SECONDS}", "--requeue"]
    return [
        f"--job-name={batch.name}",
        f"--nodes={batch.nodes}",
        f"--ntasks-per-node={batch.ranks_per_node}",
        *([f"--gpus-per-node={batch.ranks_per_node}"] if on_gpu else []),
        *batch.site.directives["shared" if is_shared else batch.backend],
        f"--time={batch.time}",
        *([f"--array=0-{len(files.jobs) - 1}"] if batch.is_array and files else []),
        *requeueing,
        f"--output=%x-{'%A_%a' if batch.is_array else '%j'}.out",
        "--open-mode=append",
        *batch.directives,
    ]


def _given_values(batch: Batch, files: Files) -> list[str]:
    jobs = [f"jobs=({words(files.jobs)})", "job=${jobs[SLURM_ARRAY_TASK_ID]:?the array has more tasks than jobs}"]
    return [
        f"cd {quoted(files.folder)} || exit",
        f"python={quoted(files.python)}",
        *(jobs if batch.is_array else [f"job={quoted(files.jobs[0])}"]),
        f"options=({words([f'--backend={batch.backend}', *files.options])})",
        f"export HPCSUITE_CACHE={quoted(files.cache)}",
    ]


def _values_from_arguments(batch: Batch) -> list[str]:
    if batch.is_array:
        jobs = ['jobs=("$@")', "job=${jobs[${SLURM_ARRAY_TASK_ID:?give sbatch --array}]:?this task has no job file}"]
        return ["python=python3", *jobs, f"options=(--backend={batch.backend})"]
    return ["python=python3", "job=${1:?name the job file}", f'options=(--backend={batch.backend} "${{@:2}}")']
