"""The search workload, as the driver sees it."""

from dataclasses import replace
from importlib import import_module

from hpcsuite.backend import Program, primitives
from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.workload import ResourceEstimate, Resources, Stages, Workload
from hpcsuite.job import Job
from hpcsuite.messages import counted, format_bytes
from hpcsuite.result.contents import Metadata
from hpcsuite.sequences.parser import MARKED_LINES
from hpcsuite.workloads.lcs.plan import UnitGrid
from hpcsuite.workloads.lcs.programs import FILL, WALK
from hpcsuite.workloads.lcs.search.alphabets import NAMES, Alphabet, alphabet_of
from hpcsuite.workloads.lcs.search.plan import Plan, make_plan
from hpcsuite.workloads.lcs.search.programs import LETTERS, TEXTS
from hpcsuite.workloads.lcs.search.records import BlockCache
from hpcsuite.workloads.lcs.search.scheme import Scheme, ScoringSystem, dna_scoring, frames_of, protein_scoring
from hpcsuite.workloads.lcs.search.settings import Settings, limit_of
from hpcsuite.workloads.lcs.search.stages import survey

# What `hpcsuite check` reckons with. How many hits there are is known only afterwards.
_USUAL_HITS = 50
_WORKING_BYTES = 256 << 20


class Search(Workload[Settings, Plan]):
    name = "search"
    settings_type = Settings
    plan_type = Plan
    late_modules = (f"{__package__}.stages.trace", f"{__package__}.stages.write")

    def read_inputs(self, job: Job) -> list[str]:
        settings = self.settings
        self._spelling = job.spelling
        # The alphabets are known only after the survey. Until then, a scoring that suits one of them is no error.
        self._scorings: dict[str, ScoringSystem] = {}
        self._objections: dict[str, str] = {}
        for alphabet, scoring_of in (("protein", protein_scoring), ("dna", dna_scoring)):
            try:
                self._scorings[alphabet] = scoring_of(job, settings.scoring)
            except InputError as error:
                self._objections[alphabet] = str(error)
        if not self._scorings:
            raise InputError(
                self._objections["dna" if settings.scoring.match or settings.scoring.mismatch else "protein"]
            )
        self._inputs = Inputs.of((settings.queries, *settings.database), lines=False)
        self._inputs.check_formats()
        # A GPU is starting meanwhile, so these imports cost no time here.
        for module in self.late_modules:
            import_module(module)
        return []

    def plan(self, resources: Resources) -> Plan:
        return make_plan(self.settings, resources)

    def describe(self, plan: Plan) -> dict[str, str]:
        settings = self.settings
        queries, *database = self._inputs.estimated_sizes()
        about = "about " if self._inputs.streams else ""
        kept = "all subjects" if settings.top == "all" else f"up to {counted(settings.top, 'subject')} a query"
        pairs = "every pair" if settings.exact else "the pairs with good seeds"
        return {
            "inputs": f"{about}{format_bytes(queries)} of queries, {format_bytes(sum(database))} of subjects",
            "search": f"{kept} with e-values of at most {settings.max_evalue:g}, from {pairs}",
        }

    def estimate(self, plan: Plan) -> ResourceEstimate:
        sizes = self._inputs.estimated_sizes()
        grid = UnitGrid(plan.grid, sizes)
        hits_for_a_query = min(limit_of(self.settings.top), _USUAL_HITS)
        return ResourceEstimate(
            units=f"search: {len(grid.batches):,} x {len(grid.shards):,}, batches of queries by shards",
            memory=_WORKING_BYTES
            + 8 * max(len(shard.bytes) for shard in grid.shards)
            + 64 * len(grid.batches[-1].bytes),
            output=sizes[0] * (1 + hits_for_a_query * (3 if self.settings.aligned_sequences else 1)),
        )

    def preload(self, plan: Plan) -> list[Program]:
        return [LETTERS, TEXTS, MARKED_LINES, FILL, WALK, *primitives.programs()]

    def stages(self, plan: Plan, chunk_index: ChunkIndex) -> Stages:
        from hpcsuite.workloads.lcs.search.stages import merge, search, trace, write

        if self._inputs.streams:
            yield self._inputs.unpacking()
        inputs = self._inputs.after_unpacking(chunk_index)
        grid = UnitGrid(plan.grid, inputs.sizes())
        cache: BlockCache = {}
        yield survey.survey_stage(inputs, grid, cache)
        queries, database = (survey.SurveyedSide(inputs, grid, chunk_index, each) for each in (False, True))
        scheme, warnings = self._scheme(queries, database)
        stage = search.search_stage(scheme, inputs, grid, queries, database, cache)
        yield replace(stage, facts={"sequences": _in_words(scheme, len(queries))}, warnings=warnings)
        kept = [block for blocks in cache.values() for block in blocks if block.text is not None]
        cache.clear()
        yield merge.merge_stage(scheme, plan, grid, queries, chunk_index)
        yield trace.trace_stage(scheme, inputs, chunk_index, kept)
        kept.clear()
        writer = write.table_writer(scheme, chunk_index)
        yield writer.stage()
        return lambda: self._metadata(scheme, database) | writer.metadata()

    def _alphabets(
        self, queries: survey.SurveyedSide, database: survey.SurveyedSide, faces_protein: bool
    ) -> tuple[list[Alphabet], list[str]]:
        alphabets: list[Alphabet] = []
        warnings = []
        for key, side in (("query_alphabet", queries), ("database_alphabet", database)):
            alphabet = getattr(self.settings, key)
            if alphabet == "auto":
                alphabet, doubts = alphabet_of(side.by_path, self._spelling(key), faces_protein)
                warnings += doubts
            alphabets.append(alphabet)
        return alphabets, warnings

    def _scheme(self, queries: survey.SurveyedSide, database: survey.SurveyedSide) -> tuple[Scheme, list[str]]:
        settings = self.settings
        alphabets, warnings = self._alphabets(queries, database, faces_protein=False)
        if "protein" in alphabets:
            # That is evidence on the other side, if its own letters leave a doubt.
            alphabets, warnings = self._alphabets(queries, database, faces_protein=True)
        compared = "protein" if "protein" in alphabets else "dna"
        if compared in self._objections:
            raise InputError(self._objections[compared])
        if settings.strands == "reverse" and "dna" not in alphabets:
            raise InputError(f"{self._spelling('strands', 'reverse')} needs DNA, but both sides are proteins")
        system = self._scorings[compared]
        query_frames, subject_frames = frames_of(settings, *alphabets)
        size = max(1, database.letters // subject_frames.width), len(database)
        return Scheme(settings, system.weights, system.statistics, query_frames, subject_frames, *size), warnings

    def _metadata(self, scheme: Scheme, database: survey.SurveyedSide) -> Metadata:
        facts = {
            "program": scheme.program,
            "exact": self.settings.exact,
            "database_letters": database.letters,
            "subject_count": len(database),
            "gap_open": scheme.weights.gap_open,
            "gap_extend": scheme.weights.gap_extend,
            "lambda": scheme.statistics.lambda_,
            "kappa": scheme.statistics.kappa,
        }
        of_scores = {"units": "1", "alphabet": scheme.query_frames.alphabet}
        return Metadata({"search/scores": scheme.scores()}, {self.name: facts, "search/scores": of_scores})


def _in_words(scheme: Scheme, queries: int) -> str:
    query, subject = (
        NAMES["dna" if each.is_dna else "protein"] for each in (scheme.query_frames, scheme.subject_frames)
    )
    sides = f"{counted(queries, 'query', 'queries')} of {query}, {counted(scheme.sequences, 'subject')} of {subject}"
    return f"{sides}, as in {scheme.program}"


create = Search
