"""The stages that map streams in rounds, a lane at a time.

A round takes the text that rank 0 has decompressed meanwhile, scans it, maps it and frees its space. The text is not
checkpointed: a resumed run decompresses and scans it again, finds the same rounds, and skips the units that are done.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

import numpy as np

from hpcsuite.framework.chunks import Chunk, ChunkIndex
from hpcsuite.framework.stage import Context, Stage, tile_bytes
from hpcsuite.framework.tiling import ceil_div, split_evenly
from hpcsuite.io.source import Bytes
from hpcsuite.sequences import unpacked
from hpcsuite.workloads.map.lanes import MARGIN, Lane, LaneSource, Share, Text
from hpcsuite.workloads.map.plan import MemoryBudget, Plan
from hpcsuite.workloads.map.stages.align import Mapper
from hpcsuite.workloads.map.stages.insert_size import InsertEstimator
from hpcsuite.workloads.map.stages.scan_reads import scan_stages
from hpcsuite.workloads.map.stages.unpack import Unpacker
from hpcsuite.workloads.map.streaming.feeds import SPOOLS_PER_WINDOW, Delivery, Feeds
from hpcsuite.workloads.map.streaming.window import Window
from hpcsuite.workloads.map.unaligned_bam import Labels

Value = TypeVar("Value")

_STAGE, _KIND = "unpacking", "answer"
_MAX_BLOCK = 16 << 20
_MAX_PIPE_BLOCK = 1 << 20  # so that a slow pipe is not taken for a stalled one
_MIN_BLOCK = 1 << 10


class Rounds:
    def __init__(self, unpacker: Unpacker, plan: Plan, chunk_index: ChunkIndex) -> None:
        assert plan.window_bytes
        self._unpacker = unpacker
        self._plan = plan
        self._window_bytes = plan.window_bytes
        self._chunk_index = chunk_index
        inputs = unpacker.inputs
        self._streams = {file: path for file, path in enumerate(inputs.paths) if path not in inputs.plain}
        self._pipes = [file for file, path in self._streams.items() if not path.is_file()]
        # The first round is short, since nothing is mapped while it is unpacked.
        first_bytes = {file: self._window_bytes // (2 * len(files)) for files in unpacker.files for file in files}
        self._windows = {
            file: Window(str(path), inputs.plain.get(path), first_bytes[file]) for file, path in enumerate(inputs.paths)
        }
        self._feeds: Feeds | None = None
        """Only rank 0 has them."""
        self._scans = 0

    def opening_stages(self) -> Generator[Stage, None, list[LaneSource]]:
        """Returns the lanes with their read groups, which the output's header needs, but without their reads."""
        headers = yield from self._on_rank_0(self._open)
        self._unpacker.check_ids({self._streams[file]: lines for file, lines in headers.items()})
        sources = []
        for lane, files in enumerate(self._unpacker.files):
            source = self._unpacker.source(lane, [self._windows[file].text for file in files])
            sources.append(replace(source, read_groups=(*source.read_groups, *headers.get(files[0], ()))))
        return sources

    def stages(self, mapper: Mapper, estimators: Sequence[InsertEstimator]) -> Iterator[Stage]:
        for number, estimator in enumerate(estimators):
            yield from self._lane_stages(number, mapper, estimator)

    def close(self) -> None:
        if self._feeds:
            self._feeds.close()

    def _lane_stages(self, number: int, mapper: Mapper, estimator: InsertEstimator) -> Iterator[Stage]:
        files = self._unpacker.files[number]
        windows = {file: self._windows[file] for file in files}
        later_lanes = self._unpacker.files[number + 1 :]
        done = 0  # records of each file
        is_last = False
        while not is_last:
            # Take in the next piece of each file.
            pieces = yield from self._unpacking_stages(windows, mapper)
            lane = yield from self._scan_stages(number, list(windows.values()), pieces, mapper)
            is_last = all(text.ends_file for text in lane.source.texts) or lane.exhausted_file() is not None
            step = lane.records_per_template
            grain = step * estimator.pairs_needed(lane) or 2  # a lane from BAM may yet turn out to be interleaved
            stop = lane.records if is_last else max(done, (lane.records - MARGIN) // grain * grain)

            # Have the one after it decompressed meanwhile.
            if not is_last:
                self._size_next_pieces(list(windows.values()), stop, grain)
                self._allow(files)
            elif later_lanes:
                self._allow(later_lanes[0])

            if is_last or stop > done:
                templates = range(done // step, ceil_div(stop, step))
                inserts = yield from estimator.stages(lane, templates)
                warnings = [*lane.warnings(mapper.read_groups), *estimator.warnings()] if is_last else []
                units = self._units(lane, templates, sum(window.bytes_per_record for window in windows.values()))
                stage = mapper.mapping_stage(units, {lane: inserts}, is_last=is_last and not later_lanes)
                yield replace(stage, facts=estimator.take_facts(), warnings=warnings)
            done = stop
            self._release(list(windows.values()), None if is_last else done - MARGIN)
        for file in files:
            del self._windows[file]

    def _open(self, context: Context) -> dict[int, list[str]]:
        """Starts the feeds, and returns the @RG lines of each stream that may be BAM."""
        self._feeds = Feeds(context, self._streams, partial(self._contents, context), self._window_bytes)
        self._allow(self._unpacker.files[0])
        alone = [files[0] for files in self._unpacker.files if len(files) == 1 and files[0] in self._streams]
        summaries = self._feeds.bam_summaries(context, [file for file in alone if file in self._pipes])
        headers = {file: summary.read_groups if summary else [] for file, summary in summaries.items()}
        return {
            file: headers[file] if file in headers else self._unpacker.header_groups(self._streams[file])
            for file in alone
        }

    def _contents(self, context: Context, file: int) -> Iterator[Bytes | Labels]:
        path = self._streams[file]
        mates = next(len(files) for files in self._unpacker.files if file in files)
        max_block = min(_MAX_PIPE_BLOCK if file in self._pipes else _MAX_BLOCK, self._window_bytes // SPOOLS_PER_WINDOW)
        block_bytes = max(_MIN_BLOCK, min(tile_bytes(context.budget) // max(mates, len(self._pipes)), max_block))
        budget = MemoryBudget(context.host_budget, context.backend).unpacking // mates
        blocks = unpacked(path, block_bytes, context.host, budget)
        return self._unpacker.contents(context, path, blocks, block_bytes, self._plan.pairs_per_section)

    def _unpacking_stages(self, windows: Mapping[int, Window], mapper: Mapper) -> Generator[Stage, None, list[Text]]:
        sizes = {file: window.wanted for file, window in windows.items() if window.awaits_stream}

        def take(context: Context) -> dict[int, tuple[Delivery, int]]:
            assert self._feeds
            mapper.start_loading(context)
            deliveries = self._feeds.take(context, sizes)
            return {file: (each, windows[file].end_of_piece(context, each)) for file, each in deliveries.items()}

        taken = yield from self._on_rank_0(take)
        return [window.extend(*taken[file]) if file in taken else window.rest() for file, window in windows.items()]

    def _scan_stages(
        self, number: int, windows: Sequence[Window], pieces: Sequence[Text], mapper: Mapper
    ) -> Generator[Stage, None, Lane]:
        self._scans += 1
        unit_bytes = self._plan.bytes_per_unit(sum(len(piece.span) for piece in pieces))
        starts = yield from scan_stages(pieces, unit_bytes, mapper.staging, self._chunk_index, f"starts-{self._scans}")
        for window, piece, chunk_refs in zip(windows, pieces, starts, strict=True):
            window.add_scanned(piece, chunk_refs)
        source = self._unpacker.source(number, [window.text for window in windows])
        if bam := windows[0].bam:
            has_pairs = bam.first_paired is not None and bam.first_paired < windows[0].records
            source = source.of_bam(bam, windows[0].labels, has_pairs)
        return Lane(source, [window.starts for window in windows], mapper.read_groups)

    def _size_next_pieces(self, windows: Sequence[Window], first: int, grain: int) -> None:
        """The next round maps from the record `first` on, and a multiple of `grain` records of each file."""
        fitting = int(self._window_bytes / sum(window.bytes_per_record for window in windows))
        for window in windows:
            window.want(first + max(1, fitting // grain) * grain + MARGIN, self._window_bytes)

    def _units(self, lane: Lane, templates: range, bytes_per_record: float) -> list[Share]:
        size = int(bytes_per_record * len(lane.records_of(templates)))
        count = max(1, min(len(templates), ceil_div(size, self._plan.bytes_per_unit(size))))
        return [Share(lane, [templates[part.start : part.stop]]) for part in split_evenly(len(templates), count)]

    def _allow(self, files: range) -> None:
        for file in files:
            if self._feeds and self._windows[file].awaits_stream:
                self._feeds.allow(file, self._windows[file].wanted)

    def _release(self, windows: Sequence[Window], record: int | None) -> None:
        """Frees the space of the records before that one, or of all."""
        spools = set().union(*(window.spools() for window in windows))
        if record is not None:
            for window in windows:
                window.release(record)
                spools -= window.spools()
        if self._feeds:
            self._feeds.discard(spools)

    def _on_rank_0(self, work: Callable[[Context], Value]) -> Generator[Stage, None, Value]:
        """Gives every rank what `work` returns. The only unit of a stage goes to rank 0, which alone has the pipes."""

        def compute(context: Context, _: int) -> Iterator[Chunk]:
            yield Chunk(_KIND, np.empty(0, np.uint8), facts=work(context))

        yield Stage(
            _STAGE, 1, lambda context: partial(compute, context), "steps", lambda _: 1, 1,
            checkpointed=False, shows_progress=False,
        )  # fmt: skip
        (answer,) = self._chunk_index.find(_STAGE, _KIND)
        return cast(Value, answer.facts)
