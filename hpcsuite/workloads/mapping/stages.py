"""The stages that align: one learns the insert sizes, and one maps a range of the reads in each unit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from hpcsuite.workloads.clock import Clock
from hpcsuite.workloads.contract import Compute, Context, Stage
from hpcsuite.workloads.mapping.aligner import BYTES_PER_LETTER, BYTES_PER_READ, Aligner, Inserts
from hpcsuite.workloads.mapping.index import Genome
from hpcsuite.workloads.mapping.output import Format, Writer, footer, header
from hpcsuite.workloads.mapping.plan import IN_FLIGHT, Room
from hpcsuite.workloads.mapping.reads import BatchLimits, Library, Reader, Staging
from hpcsuite.workloads.parcels import PRINTED, Catalog, Parcel

PAIRING, MAPPING = "pairing", "mapping"
STATISTICS, TALLY = "statistics", "tally"
SAMPLED_PAIRS = 100_000
_INSERTS = "inserts"
_WRITER_BYTES_PER_READ = 128
_NO_ROWS = np.empty(0, np.uint8)


class Mapper:
    """What a rank keeps from stage to stage."""

    def __init__(self, index: Path, form: Format, command_line: str) -> None:
        self._index, self._format, self._command_line = index, form, command_line
        self._staging: Staging | None = None
        self._loaded: tuple[Genome, Clock] | None = None

    def staging(self, context: Context) -> Staging:
        if self._staging is None:
            self._staging = Staging(context.backend, Room.of(context.budget, context.backend).text_bytes)
        return self._staging

    def pairing_stage(self, library: Library) -> Stage:
        sample = range(min(SAMPLED_PAIRS, library.templates))

        def start(context: Context) -> Compute:
            library.check_mates(context)
            _, clock = self._load(context)

            def estimate(_: int) -> Iterator[Parcel]:
                aligner, reader = self._aligner(context), self._reader(context, library, [sample])
                sizes = [np.empty(0, np.int64), *map(np.array, map(aligner.insert_sizes, reader.batches(0)))]
                inserts = Inserts.estimate(np.concatenate(sizes))
                notes = {key: int(value) for key, value in asdict(inserts).items()} if inserts else {}
                yield Parcel(_INSERTS, _NO_ROWS, notes)
                yield clock.parcel()

            return estimate

        return Stage(PAIRING, 1, start, "pairs", lambda _: len(sample), len(sample))

    def mapping_stage(self, library: Library, ranges: Sequence[range], inserts: Inserts | None) -> Stage:
        def start(context: Context) -> Compute:
            backend, form, (genome, clock) = context.backend, self._format, self._load(context)
            aligner, reader = self._aligner(context), self._reader(context, library, ranges)
            threads = context.host().threads if form.is_bam else backend.threads
            writer = Writer(backend, genome, form, Room.of(context.budget, backend).piece_bytes, threads, clock)

            def map_range(unit: int) -> Iterator[Parcel]:
                tally_before = Counter(aligner.tally)
                if unit == 0:
                    yield Parcel(PRINTED, np.frombuffer(header(genome.contigs, form, self._command_line), np.uint8))
                for reads in reader.batches(unit):
                    for piece in writer.pieces(reads, aligner.align(reads, inserts)):
                        yield Parcel(PRINTED, piece)
                    del reads
                if unit == len(ranges) - 1:
                    yield Parcel(PRINTED, np.frombuffer(footer(form), np.uint8))
                yield Parcel(STATISTICS, np.array(writer.take_statistics(), np.int64))
                yield Parcel(TALLY, _NO_ROWS, {key: int(n - tally_before[key]) for key, n in aligner.tally.items()})
                yield clock.parcel()

            return map_range

        counts = [len(templates) * (1 + library.is_paired) for templates in ranges]
        return Stage(MAPPING, len(ranges), start, "reads", counts.__getitem__, sum(counts), in_flight=IN_FLIGHT)

    def _load(self, context: Context) -> tuple[Genome, Clock]:
        if self._loaded is None:
            clock = Clock(context.backend)
            with clock.timing("loading"), context.reading():
                genome = Genome(context.backend, self._index, Room.of(context.budget, context.backend).genome)
            self._loaded = genome, clock
        return self._loaded

    def _aligner(self, context: Context) -> Aligner:
        genome, clock = self._load(context)
        room = Room.of(context.budget, context.backend)
        return Aligner(context.backend, genome, room.scratch, clock, context.check_stop)

    def _reader(self, context: Context, library: Library, ranges: Sequence[range]) -> Reader:
        room, (_, clock) = Room.of(context.budget, context.backend), self._load(context)
        limits = BatchLimits(room.batch, BYTES_PER_READ + _WRITER_BYTES_PER_READ, BYTES_PER_LETTER)
        return Reader(context, library, ranges, self.staging(context), limits, clock, self._format.comments)


def inserts_of(catalog: Catalog) -> Inserts | None:
    return next((Inserts(**ticket.notes) for ticket in catalog.tickets(PAIRING, _INSERTS) if ticket.notes), None)
