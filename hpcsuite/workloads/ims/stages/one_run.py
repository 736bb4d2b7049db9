"""The stages of one run, from its input to its linked peaks. They know nothing of a job's other runs."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import chain, count

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import ChunkIndex, ChunkRef
from hpcsuite.framework.stage import Stage
from hpcsuite.messages import nearest_hint, quoted
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.peaks import LinkedBlock
from hpcsuite.workloads.ims.plan import Plan
from hpcsuite.workloads.ims.settings import Settings
from hpcsuite.workloads.ims.stages.detect import DetectStages
from hpcsuite.workloads.ims.stages.estimate import EstimateStages
from hpcsuite.workloads.ims.stages.fragments import RunSpectra, fragment_stages
from hpcsuite.workloads.ims.stages.ingest import Ingest
from hpcsuite.workloads.ims.stages.link import LinkStages
from hpcsuite.workloads.ims.stages.lock_mass import LockFactors, lock_mass_stages
from hpcsuite.workloads.ims.store.run import Run


@dataclass(frozen=True)
class LinkedRun:
    """What a run's stages leave for the result. Streams are numbered within the run."""

    run: Run
    parameters: Sequence[StreamParameters] = ()
    blocks: Sequence[LinkedBlock] = ()
    lock: LockFactors | None = None
    detection_chunks: Callable[[str], Sequence[ChunkRef]] = lambda kind: ()
    stall: str | None = None  # how a followed input stopped short of its end, if it did
    spectra: RunSpectra | None = None


def run_stages(
    settings: Settings, ingest: Ingest, plan: Plan, chunk_index: ChunkIndex
) -> Generator[Stage, None, LinkedRun]:
    """Several runs' stages are merged. So these add no arrays, and any rank may get their first units."""
    estimation = EstimateStages(settings, plan, chunk_index)
    detection = DetectStages(plan, chunk_index)
    linkage = LinkStages(settings, chunk_index)
    suffixes = chain([""], (f" {number}" for number in count(2)))
    # A finished input gives one snapshot, and a followed one a snapshot each time that it grows.
    for step in ingest.stages(chunk_index):
        if isinstance(step, Stage):
            yield step
            continue
        run, is_complete, stall = step.run, step.is_complete, step.stall
        suffix = next(suffixes)
        if is_complete:
            _check_streams(settings, run)
        parameters = yield from estimation.stages(suffix, run, is_complete)
        warnings = _warnings_of(parameters) + estimation.warnings
        yield from detection.stages(suffix, run, parameters, is_complete, warnings)
        yield from linkage.stages(parameters, detection.detected, is_complete)
    lock = None
    if settings.lock_mass:
        lock = yield from lock_mass_stages(settings.lock_mass, run, parameters[0], chunk_index)
    spectra = yield from fragment_stages(run, parameters, linkage.blocks(), plan, chunk_index)
    return LinkedRun(run, parameters, linkage.blocks(), lock, detection.chunk_refs, stall, spectra)


def _warnings_of(parameters: Sequence[StreamParameters]) -> list[str]:
    roles = {each.stream.channel.role for each in parameters}
    if "survey" in roles or "fragments" not in roles:
        return []
    return [
        "only scans of fragments were found, and no MS1; their peaks are listed, but no precursors or MS/MS spectra"
    ]


def _check_streams(settings: Settings, run: Run) -> None:
    if not any(stream.points for stream in run.streams):
        raise InputError(f"{settings.input}: holds no counts")
    names = [stream.channel.name for stream in run.streams]
    lock_stream = settings.lock_mass.stream if settings.lock_mass else None
    for name in filter(None, [*(stream.name for stream in settings.streams), lock_stream]):
        if name not in names:
            hint = nearest_hint(name, names) or f"; its first is {quoted(names[0])}"
            raise InputError(f"{settings.input}: has no stream {quoted(name)}, which the job names{hint}")
