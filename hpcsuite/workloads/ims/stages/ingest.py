"""The stages "unpacking", "surveying" and "gridding" turn a job's input into a `Run`, at once or as it is written."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk, ChunkIndex
from hpcsuite.framework.inputs import Inputs, JoinedChunks
from hpcsuite.framework.prefetch import ReadAhead
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.io.text import is_utf16
from hpcsuite.sequences import is_plain
from hpcsuite.workloads.ims.crop import Crop, describe_ranges
from hpcsuite.workloads.ims.grid.gridder import GRIDDED, Gridder, RunBuilder, StreamGrids
from hpcsuite.workloads.ims.grid.inference import kind_of
from hpcsuite.workloads.ims.readers.files import RunFiles, head_of
from hpcsuite.workloads.ims.readers.formats import is_text, open_source
from hpcsuite.workloads.ims.settings import Follow, Grid, Settings
from hpcsuite.workloads.ims.spectra import UNBOUNDED, Source, Spectra
from hpcsuite.workloads.ims.stages.survey import RangeDigest, batch_bytes, check_digests, late_axes, survey
from hpcsuite.workloads.ims.store.dependent import DEPENDENT_CHUNK, DependentBuilder, dependent_chunk
from hpcsuite.workloads.ims.store.raw_file import is_raw, open_raw
from hpcsuite.workloads.ims.store.raw_source import RawSource
from hpcsuite.workloads.ims.store.run import Run

Opener: TypeAlias = Callable[[Context], Source]

_FACTS = "facts"  # the kind of a chunk that has only facts
_COMPRESSED_BYTES_PER_POINT, _TEXT_BYTES_PER_POINT = 4, 11  # rough figures, for the plan's description
_UNITS_IN_A_LATE_SAMPLE = 2
_CHUNKS_IN_FLIGHT = 3  # gridded chunks are large, so the driver holds fewer than usual


class EmptyRunError(InputError):
    """Every rank raises it between stages, so a job with other runs can go on."""


@dataclass(frozen=True)
class Snapshot:
    """The run so far. It has whole frames and at least one stream, and later ones only append frames and streams."""

    run: Run
    is_complete: bool  # whether nothing more will be read
    stall: str | None = None  # how a followed input stopped short of its end, if it did


@dataclass(frozen=True)
class RunInput:
    """An input that is not a raw file, in a form from which every rank can open it."""

    name: str
    files: RunFiles | None  # None for a compressed file or a pipe, which is first decompressed into chunks
    following: bool = False

    def stages(self, chunk_index: ChunkIndex) -> Generator[Stage, None, Opener]:
        path = Path(self.name)
        if self.files:
            return lambda _: open_source(path, self.files, self.following)
        inputs = Inputs.of((path,), lines=False)
        yield inputs.unpacking()
        chunk_refs = inputs.after_unpacking(chunk_index).chunk_refs[path]
        return lambda context: open_source(path, JoinedChunks(context, self.name, chunk_refs))


@dataclass(frozen=True)
class CroppedRaw:
    """A raw file whose cropped part is gridded again, on the axes that it has."""

    run: Run
    crop: Crop

    @property
    def name(self) -> str:
        return self.run.name

    def grids(self) -> StreamGrids:
        grids = {stream.channel: Grid(mz=stream.mz, drift=stream.drift) for stream in self.run.streams}
        by_name = {channel.name: grid for channel, grid in grids.items()}
        return StreamGrids(Grid(), by_name, {kind_of(channel): grid for channel, grid in grids.items()})

    def stages(self, chunk_index: ChunkIndex) -> Generator[Stage, None, Opener]:
        yield from ()
        return lambda _: RawSource(self.run, self.crop.masses_of)


@dataclass(frozen=True)
class Ingest:
    input: RunInput | CroppedRaw | Run
    grids: StreamGrids
    estimated_points: int = 0
    warnings: Sequence[str] = ()
    patience: float | None = None  # None unless the input is followed
    unit_bytes: int = 128 << 20
    crop: Crop | None = None
    is_checkpointed: bool = True  # if not, the points may stay in memory, and a resumed job grids them again

    @classmethod
    def of(cls, settings: Settings) -> "Ingest":
        whole = cls._of_whole(settings)
        if settings.crop and isinstance(whole.input, Run):
            raw = CroppedRaw(whole.input, settings.crop)
            whole = replace(whole, input=raw, grids=raw.grids())
        return replace(whole, crop=settings.crop)

    @classmethod
    def _of_whole(cls, settings: Settings) -> "Ingest":
        path = settings.input
        grids = StreamGrids(settings.grid, {stream.name: stream.grid for stream in settings.streams})
        if is_raw(path):
            run = open_raw(path)
            return cls(run, grids, sum(stream.points for stream in run.streams), _ignored_axes(run, grids))
        follow = Follow() if settings.follow is True else settings.follow
        # A table in UTF-16 would not show that it was read too early, so it goes on to be refused.
        if _needs_decompressing(path) and not (follow and path.is_file() and is_utf16(head_of(path, 2))):
            warning = f"{path}: is compressed or a pipe, so it is read to its end rather than followed"
            points = path.stat().st_size // _COMPRESSED_BYTES_PER_POINT
            return cls(RunInput(str(path), None), grids, points, [warning] if follow else [])
        run_input = RunInput(str(path), RunFiles.of(path, bool(follow)), bool(follow))
        source = open_source(path, run_input.files, run_input.following)
        size = int(source.extent().end * source.bytes_per_position)
        points = size // (_TEXT_BYTES_PER_POINT if is_text(path) else _COMPRESSED_BYTES_PER_POINT)
        return cls(run_input, grids, points, source.warnings(), follow.patience if follow else None)

    @property
    def unpacking_stages(self) -> int:
        return int(isinstance(self.input, RunInput) and self.input.files is None)

    @property
    def is_quick_to_repeat(self) -> bool:
        """A finished timsTOF run is decoded faster than its points are written to a file."""
        files = self.input.files if isinstance(self.input, RunInput) else None
        return bool(files and files.binary) and self.patience is None

    def units(self, survey_facts: dict[str, Any], done: int = 0) -> list[range]:
        """Divides the positions that a survey found, from `done` on."""
        length, end = max(1, int(self.unit_bytes / survey_facts["bytes_per_place"])), survey_facts["end"]
        return [range(at, min(at + length, end)) for at in range(done, end, length)]

    def stages(self, chunk_index: ChunkIndex) -> Iterator[Stage | Snapshot]:
        """The last item is the only snapshot that is complete."""
        if isinstance(self.input, Run):
            yield Snapshot(self.input, is_complete=True)
        else:
            opener = yield from self.input.stages(chunk_index)
            yield from _GriddingRounds(self, chunk_index, opener).stages()


def _needs_decompressing(path: Path) -> bool:
    return is_text(path) and not is_plain(path)


def can_be_followed(path: Path) -> bool:
    return not _needs_decompressing(path) and not is_raw(path)


def _ignored_axes(run: Run, grids: StreamGrids) -> list[str]:
    for stream in run.streams:
        given = grids.given_for(stream.channel)
        if given.mz not in (None, stream.mz) or (stream.drift and given.drift not in (None, stream.drift)):
            return [f"{run.name}: a raw file is on its grids already, so the job's m/z and drift grids are ignored"]
    return []


class _GriddingRounds:
    """A finished input takes one round of surveying and gridding, and a followed one a round each time it grows."""

    def __init__(self, ingest: Ingest, chunk_index: ChunkIndex, opener: Opener) -> None:
        self._ingest = ingest
        self._chunk_index = chunk_index
        self._open = opener
        self._grids = ingest.grids
        self._builder = RunBuilder(ingest.input.name)
        self._dependent = DependentBuilder()
        self._warned = set(ingest.warnings)

    def stages(self) -> Iterator[Stage | Snapshot]:
        name = self._ingest.input.name
        patience = self._ingest.patience
        done = 0
        digests: list[RangeDigest] = []
        for number in count(1):
            suffix = "" if patience is None else f" {number}"
            task = partial(survey, earlier=digests[-1:], needs_axes=not self._grids.inferred_by_kind, patience=patience)
            found = yield from self._on_one_rank(f"surveying{suffix}", task)
            self._grids = self._grids.extended(found["axes"])
            yield from self._grid_all(suffix, self._ingest.units(found, done))
            done = found["end"]
            if patience is not None:  # a checkpoint of release 0.1 has no digests
                digests += map(RangeDigest._make, found["stretches"])
            if found["is_last"]:
                break
            if (run := self._run(is_complete=False)).streams:
                yield Snapshot(run, is_complete=False)

        if digests:
            yield from self._on_one_rank("verifying", partial(check_digests, digests=digests))
        stall = None
        if found["gave_up"] and found["shortfall"]:
            stall = f"{name} has not grown for {patience:g} s, but {found['shortfall']}"
        elif found["gave_up"]:
            yield from self._warn("ending", [f"{name}: unchanged for {patience:g} s, so the run ends"])
        run = self._run(is_complete=True)
        yield from self._check_crop(run, done)
        if not run.streams:
            subject = f"{stall}, and" if stall else f"{name}:"
            if count_of_spectra := len(run.dependent_spectra):
                raise InputError(
                    f"{subject} holds only MS2 spectra of selected precursors ({count_of_spectra:,} of them), and no "
                    "MS1 scans in which to find ions; convert the run again with all its MS levels"
                )
            raise EmptyRunError(f"{subject} holds no point with an intensity above 0")
        yield Snapshot(run, True, stall)

    def _check_crop(self, run: Run, end: int) -> Iterator[Stage]:
        """Refuses a crop that has left no intact ions. Only then is the whole run read, to tell where they are."""
        crop, source = self._ingest.crop, self._ingest.input
        if not crop or any(stream.channel.role == "survey" or not crop.mz for stream in run.streams):
            return

        def measure(context: Context, opened: Source) -> str:
            whole = RawSource(source.run, lambda _: UNBOUNDED) if isinstance(source, CroppedRaw) else opened
            return describe_ranges(whole.read(context.host(), range(end), batch_bytes(context)))

        if ranges := (yield from self._on_one_rank("measuring the run", measure)):
            raise InputError(f"{source.name}: the crop leaves nothing; the run has {ranges}")

    def _run(self, is_complete: bool) -> Run:
        return replace(self._builder.build(self._grids, is_complete), dependent_spectra=self._dependent.build())

    def _grid_all(self, suffix: str, units: list[range]) -> Iterator[Stage]:
        """Kinds of stream that the sample missed get a sample and a pass of their own."""
        known_kinds = set(self._grids.inferred_by_kind)
        missed = yield from self._grid(f"gridding{suffix}", units, known_kinds, keeps_dependent=True)
        if missed:
            chosen = {unit for kind in missed for unit in missed[kind][:_UNITS_IN_A_LATE_SAMPLE]}
            task = partial(late_axes, ranges=[units[unit] for unit in sorted(chosen)], known_kinds=known_kinds)
            axes = yield from self._on_one_rank(f"sampling{suffix}", task)
            self._grids = self._grids.extended(axes)
            again = [units[unit] for unit in sorted(set().union(*missed.values()))]
            yield from self._grid(f"gridding{suffix} of rare streams", again, set(missed), keeps_dependent=False)

    def _grid(
        self, name: str, units: list[range], kinds: Collection[str], keeps_dependent: bool
    ) -> Generator[Stage, None, dict[str, Any]]:
        """Grids the streams of these kinds. Returns the units in which each other kind has points."""
        is_checkpointed = self._ingest.is_checkpointed

        def start(context: Context) -> Compute:
            source = self._open(context)
            crop = self._ingest.crop or Crop()
            gridder = Gridder(context.host(), self._ingest.input.name, self._grids, kinds)

            def read(unit: int) -> Iterator[Spectra | list[str]]:
                """The warnings come last."""
                yield from map(crop.applied, source.read(context.host(), units[unit], batch_bytes(context), crop.times))
                yield source.warnings()

            read_ahead = ReadAhead(context, read, len(units))

            def grid(unit: int) -> Iterator[Chunk]:
                for item in read_ahead.items(unit):
                    if isinstance(item, Spectra):
                        if len(item.time):
                            chunk = gridder.chunk(item)
                            yield chunk if is_checkpointed else replace(chunk, temporary=GRIDDED, may_be_held=True)
                        if keeps_dependent and item.dependent and len(item.dependent.mz):
                            yield dependent_chunk(item.dependent)
                    elif item:
                        yield Chunk(_FACTS, np.empty(0, np.uint8), facts=item)

            return grid

        stage = Stage(name, len(units), start, "parts", lambda _: 1, len(units), in_flight=_CHUNKS_IN_FLIGHT)
        yield replace(stage, checkpointed=is_checkpointed, shows_progress=self._ingest.patience is None)
        self._builder.add(self._chunk_index.find(name, GRIDDED))
        self._dependent.add(self._chunk_index.find(name, DEPENDENT_CHUNK))
        warnings = [warning for chunk_ref in self._chunk_index.find(name, _FACTS) for warning in chunk_ref.facts]
        yield from self._warn(f"{name}, warnings", warnings)
        missed: dict[str, list[int]] = {}
        for unit in range(len(units)):
            chunk_refs = self._chunk_index.find(name, GRIDDED, [unit])
            for kind in {kind for chunk_ref in chunk_refs for kind in chunk_ref.facts["left_out"]}:
                missed.setdefault(kind, []).append(unit)
        return missed

    def _on_one_rank(self, name: str, task: Callable[[Context, Source], Any]) -> Generator[Stage, None, Any]:
        """Runs a task as a stage of one unit, and returns its result on every rank."""

        def compute(context: Context, _: int) -> Iterator[Chunk]:
            yield Chunk(_FACTS, np.empty(0, np.uint8), facts=task(context, self._open(context)))

        yield Stage(name, 1, lambda context: partial(compute, context), "samples", lambda _: 1, 1, shows_progress=False)
        return self._chunk_index.find(name, _FACTS)[0].facts

    def _warn(self, name: str, warnings: list[str]) -> Iterator[Stage]:
        """Gives the new warnings to a stage without units."""
        if new := [warning for warning in dict.fromkeys(warnings) if warning not in self._warned]:
            self._warned.update(new)
            yield Stage(name, 0, lambda _: lambda _: iter(()), "", int, 0, warnings=new, shows_progress=False)
