"""The map workload, as the driver sees it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from hpcsuite import sequences
from hpcsuite.backend import Program
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.outputs import OutputFile, Role
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.framework.workload import ResourceEstimate, Resources, Stages, Workload
from hpcsuite.io.index_file import IndexReader
from hpcsuite.io.inputs import files_of
from hpcsuite.job import Job
from hpcsuite.messages import format_bytes
from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.aligner.aligner import TIMED_STEPS
from hpcsuite.workloads.map.cram.htslib import require_pysam
from hpcsuite.workloads.map.index.alt import alt_file_of, read_alt_names
from hpcsuite.workloads.map.index.builder import check_reference, omissions
from hpcsuite.workloads.map.index.fm_index import SUFFIX
from hpcsuite.workloads.map.output.header import ProgramLine
from hpcsuite.workloads.map.plan import Plan, make_plan
from hpcsuite.workloads.map.settings import Settings
from hpcsuite.workloads.map.sorting.runs import RUN
from hpcsuite.workloads.map.stages.align import Mapper
from hpcsuite.workloads.map.stages.cram import cram_stage
from hpcsuite.workloads.map.stages.index import IndexStage
from hpcsuite.workloads.map.stages.insert_size import InsertEstimator
from hpcsuite.workloads.map.stages.rounds import Rounds
from hpcsuite.workloads.map.stages.single_round import single_round_stages
from hpcsuite.workloads.map.stages.sort import MERGING_STAGE, companions_of, companions_of_cram, sorting_stages
from hpcsuite.workloads.map.stages.summary import summary_stages
from hpcsuite.workloads.map.stages.unpack import Unpacker, read_groups_of

# Rough ratios of bytes, for the estimates of `hpcsuite check`.
_SAM_PER_FASTQ, _BAM_PER_FASTQ, _RUNS_PER_FASTQ = 1.25, 0.35, 1.2
_MEMORY_PER_REFERENCE_BYTE, _MEMORY_PER_UNIT_BYTE = 8, 16


class Map(Workload[Settings, Plan]):
    name = "map"
    settings_type = Settings
    plan_type = Plan
    timed_steps = ("indexing", "unpacking", "counting", "loading", "parsing", *TIMED_STEPS)

    def __init__(self, job: Job, command_line: str | None = None, warnings: Sequence[str] = ()) -> None:
        """The `command_line` goes into the header, and the `warnings` are about it."""
        super().__init__(job)
        self._program_line = ProgramLine(command_line) if command_line else ProgramLine.of_job(self.settings, job.path)
        self._index = IndexStage(self.settings.reference, self.settings.index)
        self._alt_file = None if self.settings.ignore_alt else alt_file_of(self.settings.reference)
        self._warnings = warnings

    def files_of(self, path: Path) -> list[Path] | None:
        return [path, self._alt_file] if self._alt_file and path == self.settings.reference else files_of(path)

    def inputs_grow(self) -> bool:
        return False

    def output_files(self) -> list[OutputFile]:
        path = Path(self.settings.alignments) if self.settings.alignments else None
        format = self.settings.format()
        companions = []
        if path and format.is_bam:
            companions = companions_of_cram(path) if format.is_cram else companions_of(path)
        return [OutputFile("alignments", Role.TEXT, path, ".sam", self._program_line.is_in, companions)]

    def use_scratch(self, folder: Callable[[], Path]) -> None:
        self._index.use_scratch(folder)

    def read_inputs(self, job: Job) -> list[str]:
        settings = self.settings
        if settings.format().is_cram:
            if settings.reference.suffix == SUFFIX:
                raise job.error("reference", "is an index, but CRAM needs the FASTA file that it was made from")
            require_pysam()
        self._unpacker = Unpacker(settings)
        self._unpacker.check()
        self._inputs = self._unpacker.inputs
        warnings = [*self._warnings, *self._index.find()]
        if self._index.builds:
            check_reference(sequences.SequenceFile(sequences.opening_of(settings.reference), lines=False))
        self._alt_names = read_alt_names(self._alt_file) if self._alt_file else frozenset()
        return warnings

    def plan(self, resources: Resources) -> Plan:
        streams = bool(self._inputs.streams) and not self.settings.unpack_first
        return make_plan(resources.on_gpu, resources.cores, streams)

    def describe(self, plan: Plan) -> dict[str, str]:
        lanes = self.settings.all_lanes()
        words = "pairs" if len(lanes[0].reads) == 2 else "single reads"
        if self.settings.interleaved:
            words = "interleaved pairs"
        if len(lanes) > 1:
            words = f"reads in {len(lanes)} lanes"
        elif self._unpacker.has_bam:
            words = "reads from BAM"
        if all(path.is_file() for path in self._inputs.paths):
            about = "about " if self._inputs.streams else ""
            words = f"{about}{format_bytes(sum(self._inputs.estimated_sizes()))} of {words}"
        topics = {"reads": words}
        if self.settings.format().is_sorted:
            topics["sorting"] = "by coordinate" + (", with duplicates marked" if self.settings.mark_duplicates else "")
            if all(path.is_file() for path in self._inputs.paths):
                runs = format_bytes(int(_RUNS_PER_FASTQ * sum(self._inputs.estimated_sizes())))
                topics["sorting"] += f", through about {runs} in the checkpoint"
        return topics

    def estimate(self, plan: Plan) -> ResourceEstimate:
        size = sum(self._inputs.estimated_sizes())
        (reference_size,) = Inputs.of((self.settings.reference,), lines=False).estimated_sizes()
        unit = plan.bytes_per_unit(min(size, plan.window_bytes or size))
        return ResourceEstimate(
            units=f"reads: {max(1, ceil_div(size, unit)):,}",
            memory=_MEMORY_PER_REFERENCE_BYTE * reference_size + _MEMORY_PER_UNIT_BYTE * unit,
            output=int(size * (_BAM_PER_FASTQ if self.settings.format().is_bam else _SAM_PER_FASTQ)),
        )

    def preload(self, plan: Plan) -> list[Program]:
        return programs.for_run(self.settings.format().is_bam, self._index.builds, **self.settings.scoring.macros())

    def stages(self, plan: Plan, chunk_index: ChunkIndex) -> Stages:
        # Find or build the index.
        yield self._index.stage()
        saved = self._index.shared.index
        assert saved
        index_file = IndexReader(saved)

        # Map the reads: streams in rounds, and otherwise all at once.
        settings = self.settings
        with contextlib.ExitStack() as cleanup:
            rounds = None
            if plan.window_bytes:
                rounds = cleanup.enter_context(contextlib.closing(Rounds(self._unpacker, plan, chunk_index)))
                sources = yield from rounds.opening_stages()
            else:
                sources = yield from self._unpacker.stages(chunk_index, plan.pairs_per_section)
            format = replace(settings.format(), read_groups=read_groups_of(sources))
            mapper = Mapper(index_file, settings, format, self._alt_names, self._program_line, plan.sorters)
            cleanup.callback(mapper.close)
            suffixes = [f" in lane {number + 1}" if len(sources) > 1 else "" for number in range(len(sources))]
            estimators = [InsertEstimator(mapper, settings, suffix, plan, chunk_index) for suffix in suffixes]
            if rounds:
                stages = rounds.stages(mapper, estimators)
            else:
                stages = single_round_stages(sources, mapper, estimators, plan, chunk_index)
            first = next(stages)
            yield replace(first, warnings=[*omissions(settings.reference, saved), *first.warnings])
            yield from stages

        # Mark duplicates, merge the sorted runs, and index.
        duplicates = Metadata()
        if settings.alignments and format.is_sorted:
            file = mapper.sorted_file(Path(settings.alignments).name)
            duplicates = yield from sorting_stages(plan, chunk_index, mapper.chunks(chunk_index, RUN), file)

        # Encode the BAM records as CRAM.
        if settings.alignments and format.is_cram:
            kind = format.record_kind
            record_refs = (
                chunk_index.find(MERGING_STAGE, kind) if format.is_sorted else mapper.chunks(chunk_index, kind)
            )
            yield cram_stage(mapper.cram_file(Path(settings.alignments), settings.reference), record_refs)

        make_metadata = yield from summary_stages(mapper, chunk_index, duplicates)
        sizes = next((asdict(each.commonest) for each in estimators if each.commonest), {})
        attributes = {f"insert_{name}": value for name, value in sizes.items()}
        return lambda: make_metadata() | Metadata(attributes={self.name: attributes})


create = Map
