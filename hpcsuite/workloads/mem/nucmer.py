"""The mem workload as `hpcsuite nucmer` runs it: it writes the alignments as text, and no tables."""

from collections.abc import Generator
from pathlib import Path

from hpcsuite.framework.chunks import ChunkIndex
from hpcsuite.framework.outputs import Companion, OutputFile, Role, head_of
from hpcsuite.framework.stage import Stage
from hpcsuite.io.compression import compression_of
from hpcsuite.io.outputs import not_replaced
from hpcsuite.job import Job
from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.mem.output import delta_paths
from hpcsuite.workloads.mem.output.selection import SIDES
from hpcsuite.workloads.mem.plan import Plan
from hpcsuite.workloads.mem.settings import NucmerSettings
from hpcsuite.workloads.mem.stages import alignment_text
from hpcsuite.workloads.mem.workload import Mem


class Nucmer(Mem):
    settings_type = NucmerSettings
    settings: NucmerSettings

    def __init__(self, job: Job, command_line: str, keeps_index: bool) -> None:
        super().__init__(job, keeps_index=keeps_index)
        settings = self.settings
        self._command_line = command_line
        self._output = Path(settings.output) if settings.output else None
        if settings.format == "delta":
            self._files = delta_paths.of_inputs(settings.reference, settings.queries, self._output)
        else:
            self._files = delta_paths.unexamined(settings.reference, settings.queries)

    def output_files(self) -> list[OutputFile]:
        companions = [Companion(file.copy, side) for side, file in zip(SIDES, self._files, strict=True) if file.copy]
        if self.settings.coords:
            companions.append(Companion(Path(self.settings.coords), alignment_text.COORDS))
        return [*super().output_files(), OutputFile("output", Role.TEXT, self._output, companions=companions)]

    def read_inputs(self, job: Job) -> list[str]:
        if self._output and self._output.is_file() and _holds_sequences(self._output):
            raise not_replaced(self._output, "holds sequences or compressed data")  # the flag's value was forgotten
        return [*super().read_inputs(job), *delta_paths.warnings_of(self._files)]

    def describe(self, plan: Plan) -> dict[str, str]:
        copies = [str(file.copy) for file in self._files if file.copy]
        return super().describe(plan) | ({"plain FASTA for dnadiff": ", ".join(copies)} if copies else {})

    def _stages_before_search(self, chunk_index: ChunkIndex) -> list[Stage]:
        return [alignment_text.header_stage(self.settings, self._files, self._command_line, chunk_index)]

    def _output_stages(self, plan: Plan, chunk_index: ChunkIndex) -> Generator[Stage, None, Metadata]:
        yield from alignment_text.text_stages(self.settings, self._files, plan, chunk_index)
        return Metadata()


class IndexSaver(Mem):
    """For `--save` without a query: it ends where the search would begin."""

    def _search_stages(self, *arguments: object) -> Generator[Stage, None, Metadata]:
        yield from ()
        return Metadata()


def _holds_sequences(path: Path) -> bool:
    head = head_of(path)
    return bool(compression_of(head)) or (head.startswith((b">", b"@")) and not head.startswith((b"@HD", b"@SQ")))
