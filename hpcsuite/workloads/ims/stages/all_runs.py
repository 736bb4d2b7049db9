"""Takes all of a job's runs through their stages together, and names them for /ims/runs."""

import os
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.merging import merged_stages
from hpcsuite.framework.stage import Stage
from hpcsuite.io.suffixes import COMPRESSED
from hpcsuite.messages import nearest_hint, one_line, quoted
from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.ims.plan import Plan
from hpcsuite.workloads.ims.settings import Settings
from hpcsuite.workloads.ims.stages.ingest import EmptyRunError, Ingest
from hpcsuite.workloads.ims.stages.one_run import LinkedRun, run_stages
from hpcsuite.workloads.ims.store.ranges import ChunkRangeReader
from hpcsuite.workloads.ims.store.run import Run


class Sample(NamedTuple):
    settings: Settings
    ingest: Ingest


def sample_names(paths: Sequence[Path]) -> list[str]:
    """Returns the files' names without their suffixes. Equal ones get their folders, and then their suffixes back."""
    runs = [path.parent if path.stem.lower() == "analysis" and path.parent.suffix == ".d" else path for path in paths]
    stems = [run.with_name(_stem(run)) for run in runs]
    root = os.path.commonpath([run.parent for run in runs])
    names = [stem.name for stem in stems]
    for longer in (stems, paths):
        counts = Counter(map(_printable, names))
        pairs = zip(names, longer, strict=True)
        names = [name if counts[_printable(name)] == 1 else str(path.relative_to(root)) for name, path in pairs]
    return list(map(_printable, names))


def _stem(run: Path) -> str:
    has_two_suffixes = run.suffix.lower() in COMPRESSED or run.name.lower().endswith(".raw.h5")
    return Path(run.stem).stem if has_two_suffixes else run.stem


def _printable(name: str) -> str:
    return one_line(os.fsencode(name).decode(errors="backslashreplace"))


def all_run_stages(
    samples: Mapping[str, Sample], plan: Plan, chunk_index: ChunkIndex
) -> Generator[Stage, None, list[LinkedRun]]:
    """`samples` is by name. Among several runs, one without a point is kept, with no streams."""
    settings, ingest = next(iter(samples.values()))
    if len(samples) == 1:
        ingest = replace(ingest, is_checkpointed=not (plan.on_gpu and ingest.is_quick_to_repeat))
        return [(yield from run_stages(settings, ingest, plan, chunk_index))]
    runs = yield from merged_stages({name: partial(_read, each.ingest) for name, each in samples.items()}, chunk_index)
    names = sorted({stream.channel.name for run in runs.values() for stream in run.streams})
    if not names:
        raise InputError(f"{settings.input}: holds no point with an intensity above 0, nor does any other run")
    for name in (stream.name for stream in settings.streams if stream.name not in names):
        hint = nearest_hint(name, names) or f"; one that they have is {quoted(names[0])}"
        raise InputError(f"no run has the stream {quoted(name)}, which the job names{hint}")
    tasks = {name: partial(_analyse, samples[name], run, plan) for name, run in runs.items()}
    return list((yield from merged_stages(tasks, chunk_index)).values())


def _read(ingest: Ingest, chunk_index: ChunkIndex) -> Generator[Stage, None, Run]:
    run = Run(ingest.input.name, [], [], ChunkRangeReader([]))
    try:
        for step in ingest.stages(chunk_index):
            if isinstance(step, Stage):
                yield step
            elif any(stream.points for stream in step.run.streams):
                run = step.run
    except EmptyRunError:
        pass
    return run


def _analyse(sample: Sample, run: Run, plan: Plan, chunk_index: ChunkIndex) -> Generator[Stage, None, LinkedRun]:
    if not run.streams:
        warnings = ["holds no point with an intensity above 0"]
        yield Stage("empty runs", 0, lambda _: lambda _: iter(()), "", int, 0, warnings=warnings, shows_progress=False)
        return LinkedRun(run)
    names = [stream.channel.name for stream in run.streams]
    settings = replace(sample.settings, streams=tuple(each for each in sample.settings.streams if each.name in names))
    return (yield from run_stages(settings, replace(sample.ingest, input=run), plan, chunk_index))


def runs_metadata(samples: Mapping[str, Sample], runs: Sequence[LinkedRun]) -> Metadata:
    paths = [_printable(str(sample.settings.input)) for sample in samples.values()]
    channels = [stream.stream.channel for each in runs for stream in each.parameters]
    datasets = {
        "ims/runs/name": np.array(list(samples), object),
        "ims/runs/path": np.array(paths, object),
        "ims/streams/run": np.repeat(np.arange(len(runs), dtype=np.int32), [len(each.parameters) for each in runs]),
        "ims/streams/negative": np.array([channel.is_negative for channel in channels], np.uint8),
    }
    return Metadata(datasets, {name: {"units": ""} for name in datasets})
