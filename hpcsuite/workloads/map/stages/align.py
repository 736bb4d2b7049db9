"""The stage that maps a range of the reads in each unit."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef, LazyChunk
from hpcsuite.framework.prefetch import Staging
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.io.index_file import IndexReader
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map.aligner.aligner import BYTES_PER_BASE, BYTES_PER_READ, Aligner
from hpcsuite.workloads.map.aligner.insert_size import InsertModel
from hpcsuite.workloads.map.index.fm_index import FmIndex
from hpcsuite.workloads.map.lanes import Lane, Share
from hpcsuite.workloads.map.output.header import ProgramLine, footer, header
from hpcsuite.workloads.map.output.writer import BgzfCompressor, RecordWriter
from hpcsuite.workloads.map.plan import CHUNKS_IN_FLIGHT, MemoryBudget
from hpcsuite.workloads.map.reads import BatchLimits, BatchReader
from hpcsuite.workloads.map.settings import Format, Settings
from hpcsuite.workloads.map.sorting.runs import RUNS_IN_FLIGHT, RunWriter
from hpcsuite.workloads.map.stages.cram import CramFile
from hpcsuite.workloads.map.stages.sort import SortedFile

_STAGE = "mapping"
STATISTICS, TALLY = "statistics", "tally"  # kinds of chunk
_WRITER_BYTES_PER_READ = 128
_CONTIGS_AT_ONCE = 1024
_NO_ROWS = np.empty(0, np.uint8)


class _Writers(NamedTuple):
    records: RecordWriter
    compressor: BgzfCompressor | None
    sorter: RunWriter | None


class Mapper:
    """Makes the stage of each round, and holds what a rank keeps between stages: the loaded index and its buffers."""

    def __init__(
        self, index_file: IndexReader, settings: Settings, format: Format, alt_names: frozenset[bytes],
        program_line: ProgramLine, sorters: int,
    ) -> None:  # fmt: skip
        self._index_file = index_file
        self._options = settings
        self._format = format
        self._alt_names = alt_names
        self._program_line = program_line
        self._sorters = sorters
        self._staging: Staging | None = None
        self._loader = ThreadPoolExecutor(1, "loading")
        self._loading: Future[FmIndex] | None = None
        self._index: FmIndex | None = None
        self._writers: _Writers | None = None
        self._stages: list[str] = []
        self._units = 0
        self.read_groups = format.read_groups

    def staging(self, context: Context) -> Staging:
        """A scan asks for it first, so the index is then loaded meanwhile."""
        self.start_loading(context)
        if self._staging is None:
            self._staging = Staging(context.backend, MemoryBudget(context.budget, context.backend).text)
        return self._staging

    def mapping_stage(self, units: Sequence[Share], inserts: Mapping[Lane, InsertModel], is_last: bool) -> Stage:
        """The records of a round follow those of the round before."""
        format = self._format
        kind = format.record_kind
        units_before = self._units
        self._units += len(units)
        self._stages.append(_STAGE if is_last and not self._stages else f"{_STAGE} {len(self._stages) + 1}")

        def start(context: Context) -> Compute:
            for lane in inserts:
                lane.check_mates(context)
            index, aligner, reader = self.set_up(context, units)
            writers = self._writers or self._make_writers(context, index)
            self._writers = None if is_last else writers  # the sort needs their memory
            writer, compressor, sorter = writers

            def output(data: Bytes) -> Chunk | LazyChunk:
                return partial(_compress, context, compressor, kind, data) if compressor else Chunk(kind, data)

            def windows(unit: int) -> Iterator[Bytes]:
                for reads in reader.batches(unit):
                    for window in writer.windows(reads, aligner.align(reads, inserts[units[unit].lane])):
                        index.check()
                        yield window
                        del window
                    del reads

            def in_input_order(unit: int) -> Iterator[Chunk | LazyChunk]:
                if units_before + unit == 0:
                    yield from map(output, self._header(writer.window_bytes))
                yield from map(output, windows(unit))
                if is_last and unit == len(units) - 1:
                    yield Chunk(kind, np.frombuffer(footer(format), np.uint8))

            def map_range(unit: int) -> Iterator[Chunk | LazyChunk]:
                aligner.tally.clear()
                yield from sorter.runs(units_before + unit, windows(unit)) if sorter else in_input_order(unit)
                yield Chunk(STATISTICS, writer.take_statistics())
                yield Chunk(TALLY, _NO_ROWS, dict(aligner.tally))

            return map_range

        counts = [sum(map(lane.reads_in, templates)) for lane, templates in units]
        in_flight = RUNS_IN_FLIGHT * self._sorters if format.is_sorted else CHUNKS_IN_FLIGHT
        return Stage(self._stages[-1], len(units), start, "reads", counts.__getitem__, sum(counts), in_flight=in_flight)

    def chunks(self, chunk_index: ChunkIndex, kind: str) -> list[ChunkRef]:
        """Returns those of all the rounds."""
        return [chunk_ref for stage in self._stages for chunk_ref in chunk_index.find(stage, kind)]

    def sorted_file(self, name: str) -> SortedFile:
        """Every rank has loaded the index by the end of the mapping."""
        assert self._index
        contigs = self._index.contigs
        return SortedFile(
            name=name,
            header=self._header,
            contigs=contigs.count,
            longest_contig=lambda: max(int(batch.lengths.max()) for batch in contigs.batches(_CONTIGS_AT_ONCE)),
            marks_duplicates=self._format.marks_duplicates,
            libraries=self._format.libraries(),
            record_kind=self._format.record_kind,
        )

    def cram_file(self, path: Path, reference: Path) -> CramFile:
        assert self._index
        return CramFile(
            path=path,
            reference=reference,
            reference_bases=self._index_file.facts["size"],
            header=partial(header, self._index.contigs, self._format, self._program_line),
            is_sorted=self._format.is_sorted,
        )

    def start_loading(self, context: Context) -> Future[FmIndex]:
        """Has the index loaded on another thread, while the reads are unpacked and scanned."""

        def load() -> FmIndex:
            context.backend.bind_thread()
            capacity = MemoryBudget(context.budget, context.backend).index
            with context.timer.timing("loading"):
                return FmIndex(context.backend, self._index_file, capacity, self._alt_names)

        self._loading = self._loading or self._loader.submit(load)
        return self._loading

    def close(self) -> None:
        self._loader.shutdown()

    def set_up(self, context: Context, units: Sequence[Share]) -> tuple[FmIndex, Aligner, BatchReader]:
        budget = MemoryBudget(context.budget, context.backend)
        with context.reading():
            index = self._index = self.start_loading(context).result()
        aligner = Aligner(context.backend, index, budget.scratch, context.timer, context.check_stop, self._options)
        limits = BatchLimits(budget.batch, BYTES_PER_READ + _WRITER_BYTES_PER_READ, BYTES_PER_BASE)
        reader = BatchReader(context, units, self.staging(context), limits, self._format.comments)
        return index, aligner, reader

    def _make_writers(self, context: Context, index: FmIndex) -> _Writers:
        format = self._format
        window_bytes = MemoryBudget(context.budget, context.backend).window
        writer = RecordWriter(context.backend, index, format, window_bytes, context.timer)
        sorter = None
        if format.is_sorted:
            sorter = RunWriter(context, self._sorters, index.contigs.count, format.marks_duplicates, format.libraries())
        return _Writers(writer, BgzfCompressor(context.host()) if format.is_bam else None, sorter)

    def _header(self, window_bytes: int) -> Iterator[Bytes]:
        if self._format.is_cram:
            return iter(())  # its own stage adds the header, once it has the contigs' checksums
        assert self._index
        return header(self._index.contigs, self._format, self._program_line, window_bytes)


def _compress(context: Context, compressor: BgzfCompressor, kind: str, data: Bytes) -> Chunk:
    """Runs on the writing thread, so that the device goes on to the next batch."""
    with context.timer.timing("compression", on_device=False):
        return Chunk(kind, compressor.compress(data))
