"""The mem workload, as the driver sees it."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcsuite import sequences
from hpcsuite.backend import Program
from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.outputs import OutputFile, Role
from hpcsuite.framework.stage import Stage
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.framework.workload import ResourceEstimate, Resources, Stages, Workload
from hpcsuite.io.index_file import IndexReader
from hpcsuite.io.index_sharing import clear_leftovers
from hpcsuite.job import Job
from hpcsuite.messages import counted, format_bytes
from hpcsuite.result.contents import Metadata
from hpcsuite.sequences import suffix_array
from hpcsuite.workloads.mem import alphabet, programs
from hpcsuite.workloads.mem.alignment.programs import ON_DEVICE
from hpcsuite.workloads.mem.index_file import IndexFile
from hpcsuite.workloads.mem.matcher.index import IndexSource, Reference
from hpcsuite.workloads.mem.plan import Plan, make_plan, shards_of
from hpcsuite.workloads.mem.settings import MummerLayout, Settings
from hpcsuite.workloads.mem.stages import align, alignment_tables, indexing, matching, tables
from hpcsuite.workloads.mem.stages.sequences import (
    check_reference,
    queries_stage,
    reference_stage,
    resolved_settings,
    stored_reference,
    stores_queries,
)

_LOADED_PER_BUILT = 2  # a segment that is only loaded may be this many times as long as one that is built
_RESULT_BYTES_PER_BASE = 0.3  # about two matches for a read of 150
_SEARCH_BYTES_PER_SHARD_BYTE = 20


class Mem(Workload[Settings, Plan]):
    name = "mem"
    settings_type = Settings
    plan_type = Plan
    timed_steps = ("indexing", "parsing", "matching", "post_processing", "transfer")

    def __init__(self, job: Job, layout: MummerLayout | None = None, keeps_index: bool = False) -> None:
        """With a `layout`, the matches are printed instead of stored. With `keeps_index`, a bad index is an error."""
        super().__init__(job)
        self._layout = layout
        index = self.settings.index
        self._index = IndexFile(Path(index), self.settings.reference, keeps_index) if index else None

    def output_files(self) -> list[OutputFile]:
        return [OutputFile("index", Role.SHARED, self._index.path)] if self._index else []

    def read_inputs(self, job: Job) -> list[str]:
        self._inputs = Inputs.of((self.settings.reference, *self.settings.queries), lines=False)
        self._inputs.check_formats()
        if self._index:
            clear_leftovers(self._index.path)
            self._index.examine()
        return []

    def migrated_settings(self, saved: dict[str, Any]) -> dict[str, Any] | None:
        """Release 0.1.0 took `acgt` by default, and no name from a header such as "> chr1"."""
        if self._layout is not None or not all(path.is_file() for path in self._inputs.paths):
            return saved
        heads = (next(sequences.decompressed(path, alphabet.SAMPLE_BYTES), b"") for path in self._inputs.paths)
        if not all(map(alphabet.is_plain_dna, heads)):
            return None
        return saved | {"letters": "auto"} if (saved["letters"], self.settings.letters) == ("acgt", "auto") else saved

    def plan(self, resources: Resources) -> Plan:
        return make_plan(resources.budget, resources.on_gpu, resources.cores, resources.pooled_budget)

    def describe(self, plan: Plan) -> dict[str, str]:
        settings = self.settings
        reference, *queries = self._inputs.estimated_sizes()
        about = "about " if self._inputs.streams else ""
        strands = "both strands" if settings.strands == "both" else f"the {settings.strands} strand"
        return {
            "inputs": f"{about}{format_bytes(reference)} of reference, {format_bytes(sum(queries))} of queries",
            "matches": f"{settings.matches}, of {settings.min_length} bases or more, on {strands}",
        }

    def estimate(self, plan: Plan) -> ResourceEstimate:
        sizes = self._inputs.estimated_sizes()
        segments = even_ranges(sizes[0], plan.segment_letters)
        shards = shards_of(plan, sizes)
        search_bytes = _SEARCH_BYTES_PER_SHARD_BYTE * max((len(shard.bytes) for shard in shards), default=0)
        return ResourceEstimate(
            units=f"segments: {len(segments):,}, then shards of the queries: {len(shards):,}",
            memory=suffix_array.BYTES_PER_LETTER * sizes[0] + search_bytes,
            output=int(_RESULT_BYTES_PER_BASE * sum(sizes[1:])),
        )

    def preload(self, plan: Plan) -> list[Program]:
        search = "all_matches" if self.settings.matches == "all" else "longest_matches"
        aligning = [programs.ALIGNMENT_TEXT, *ON_DEVICE] if self.settings.alignment else []
        return [*programs.common(), *sequences.reader_programs(), programs.find(search), *aligning]

    def stages(self, plan: Plan, chunk_index: ChunkIndex) -> Stages:
        try:
            return (yield from self._stages(plan, chunk_index))
        finally:
            if self._index:
                self._index.release()

    def _stages(self, plan: Plan, chunk_index: ChunkIndex) -> Stages:
        if self._inputs.streams:
            yield self._inputs.unpacking()
        inputs = self._inputs.after_unpacking(chunk_index)
        yield reference_stage(self.settings, plan, self._layout is not None, inputs, self._index)
        settings = resolved_settings(self.settings, chunk_index)
        reference = stored_reference(chunk_index)
        check_reference(reference, str(settings.reference))
        if stores_queries(settings, chunk_index):
            yield queries_stage(settings, plan, self._layout is not None, inputs)
        yield from self._stages_before_search(chunk_index)
        index, warnings = yield from self._indexing_stages(plan, reference, chunk_index)
        metadata = yield from self._search_stages(settings, plan, inputs, index, warnings, chunk_index)
        if self._index and reference.saved_segment_length and not self._index.index_of(reference.fingerprint):
            # The saved index has been lost since the checkpoint began. Stages are known by number, so these come last.
            yield from _building_stages(self.settings, plan, reference, chunk_index, self._index)
        return metadata

    def _search_stages(
        self, settings: Settings, plan: Plan, inputs: Inputs, index: IndexSource, warnings: list[str],
        chunk_index: ChunkIndex,
    ) -> Generator[Stage, None, Metadata]:  # fmt: skip
        count = len(index.segments)
        facts = {}
        if count > 1 or index.file:
            facts["index"] = counted(count, "segment") + (f", from {self.settings.index}" if index.file else "")
        search = matching.search_stages(settings, plan, self._layout, inputs, index, chunk_index)
        if settings.letters == "amino_acids":
            facts["letters"] = "amino acids, so only the forward strand is searched"
        yield replace(next(search), facts=facts, warnings=warnings)
        yield from search
        if not matching.query_count(chunk_index):
            raise InputError(f"{self.settings.queries[0]}: holds no sequences")
        if settings.alignment:
            yield from align.alignment_stages(settings.alignment, plan, chunk_index)
        used = {key: getattr(settings, key) for key in ("min_length", "matches", "strands", "letters")}
        metadata = Metadata(attributes={self.name: {"segments": count, **used}})
        if self._layout is None:
            metadata |= yield from self._output_stages(plan, chunk_index)
        return metadata

    def _stages_before_search(self, chunk_index: ChunkIndex) -> list[Stage]:
        return []

    def _output_stages(self, plan: Plan, chunk_index: ChunkIndex) -> Generator[Stage, None, Metadata]:
        writer = tables.table_writer(stored_reference(chunk_index), chunk_index)
        if not self.settings.alignment:
            yield writer.stage()
            return writer.metadata()
        summary = yield from alignment_tables.table_stages(plan, chunk_index, writer)
        yield replace(writer.stage(), facts=alignment_tables.summary_in_words(summary))
        return writer.metadata() | Metadata(attributes={"mem/summary": summary})

    def _indexing_stages(
        self, plan: Plan, reference: Reference, chunk_index: ChunkIndex
    ) -> Generator[Stage, None, tuple[IndexSource, list[str]]]:
        """Uses the saved index, or builds one. Returns where the index then is, and warnings."""
        file = self._index
        if not (file and reference.saved_segment_length):
            return (yield from _building_stages(self.settings, plan, reference, chunk_index, file))
        if min(reference.saved_segment_length, reference.size) > _LOADED_PER_BUILT * plan.segment_letters:
            index, _ = yield from _building_stages(self.settings, plan, reference, chunk_index, None)
            return index, [f"{file.path}: its segments are too long for this budget, so it is not used"]
        if saved := file.index_of(reference.fingerprint):
            return IndexSource(reference, saved.directory.facts["segment_letters"], IndexReader(saved)), []
        warning = f"{file.path}: is no longer the index that this run began with, so it is not used"
        return IndexSource(reference, plan.segment_letters), [warning]


def _building_stages(
    settings: Settings, plan: Plan, reference: Reference, chunk_index: ChunkIndex, file: IndexFile | None
) -> Generator[Stage, None, tuple[IndexSource, list[str]]]:
    """Builds the index in chunks, unless it is one segment with no `file`. With a `file`, it is then saved."""
    index = IndexSource(reference, plan.segment_letters)
    if len(index.segments) > 1 or file:
        yield indexing.indexing_stage(index, None if file else settings)
        index = indexing.stored_index(index, chunk_index)
    if file is None:
        return index, []
    if not index.chunk_refs:
        return index, [f"{file.path}: is not written, because this run resumed under too small a budget"]
    yield indexing.saving_stage(index, file)
    file.release()
    return index, []


create = Mem
