"""The stage "linking" finds parents, envelopes and adducts. A unit is a range of time, done in blocks that fit."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.io.buffers import BufferPool
from hpcsuite.workloads.ims.detection.blocks import halves_of
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.isotopes.linker import PeakLinker, UnsortedPeaks, link_halo
from hpcsuite.workloads.ims.peaks import DETECTED_ROWS, LINKED_ROWS, PEAKS_3D, PEAKS_4D, DetectedRange, LinkedBlock
from hpcsuite.workloads.ims.settings import Settings
from hpcsuite.workloads.ims.stages.live_list import LiveList

_BYTES_PER_PEAK = 800  # its row, its index, and the blocks that are on their way to the spool
_MAX_PEAKS = 1 << 21  # in a block
_MIN_DEVICE_BUDGET = 16 << 20  # a stream's scales and the sort's tables would be a large part of a smaller one
_HALOS_IN_A_UNIT = 4  # a shorter unit would spend most of its time on its halo
_PROBE_ROWS = 512  # fetched at a time by a search for a time bin


class _Unit(NamedTuple):
    parameters: StreamParameters
    time_bins: range
    peaks: int
    near: Sequence[DetectedRange]  # the ranges that it and its halo touch


class LinkStages:
    def __init__(self, settings: Settings, chunk_index: ChunkIndex) -> None:
        self._chunk_index = chunk_index
        self._live_list = LiveList(settings.live_list, chunk_index) if settings.live_list else None
        self._rounds = 0
        self._linked: dict[int, list[LinkedBlock]] = defaultdict(list)  # by stream
        self._time_bins_done: dict[int, int] = {}  # likewise

    def stages(
        self, all_parameters: Sequence[StreamParameters], detected: Sequence[DetectedRange], is_complete: bool
    ) -> Iterator[Stage]:
        """Links the ranges whose halos have been detected since the last call. `detected` has all ranges so far."""
        units = [unit for parameters in all_parameters for unit in self._ready(parameters, detected, is_complete)]
        new_blocks: list[LinkedBlock] = []
        if units:
            self._rounds += 1
            name = "linking" if self._rounds == 1 else f"linking {self._rounds}"
            peaks = [unit.peaks for unit in units]
            start = partial(_start, units)
            yield Stage(name, len(units), start, "peaks", peaks.__getitem__, sum(peaks), shows_progress=is_complete)
            for number, (parameters, time_bins, *_) in enumerate(units):
                parts = zip(*(self._chunk_index.find(name, table, [number]) for table in LINKED_ROWS), strict=True)
                stream, channel = parameters.number, parameters.stream.channel
                blocks = [LinkedBlock(stream, channel, {ref.kind: ref for ref in refs}) for refs in parts]
                self._linked[stream] += blocks
                self._time_bins_done[stream] = time_bins.stop
                new_blocks += blocks
        if self._live_list and (units or is_complete):
            yield self._live_list.stage(new_blocks, is_complete)

    def blocks(self) -> list[LinkedBlock]:
        """Returns all blocks so far, in the order of the result's rows."""
        return [block for stream in sorted(self._linked) for block in self._linked[stream]]

    def _ready(self, parameters: StreamParameters, detected: Sequence[DetectedRange], is_last: bool) -> Iterator[_Unit]:
        ranges = [each for each in detected if each.stream == parameters.number]
        halo = link_halo(parameters)
        done = self._time_bins_done.get(parameters.number, 0)
        end = ranges[-1].time_bins.stop - (0 if is_last else halo) if ranges else 0
        ready = [each for each in ranges if max(each.time_bins.start, done) < min(each.time_bins.stop, end)]
        for _, group in groupby(ready, lambda each: max(each.time_bins.start - done, 0) // (_HALOS_IN_A_UNIT * halo)):
            owned = list(group)
            time_bins = range(max(owned[0].time_bins.start, done), min(owned[-1].time_bins.stop, end))
            peaks = sum(ref.rows for each in owned for refs in each.chunk_refs.values() for ref in refs)
            first = bisect_right(ranges, time_bins.start - halo, key=lambda each: each.time_bins.stop)
            stop = bisect_left(ranges, time_bins.stop + halo, key=lambda each: each.time_bins.start)
            yield _Unit(parameters, time_bins, peaks, ranges[first:stop])


def _start(units: Sequence[_Unit], context: Context) -> Compute:
    max_peaks = min(_MAX_PEAKS, context.budget // _BYTES_PER_PEAK)
    pools = {PEAKS_3D: BufferPool(), PEAKS_4D: BufferPool()}

    def link(unit: int) -> Iterator[Chunk]:
        parameters, whole, _, near = units[unit]
        halo = link_halo(parameters)
        readers = [_PeakReader(context, table, near, pool) for table, pool in pools.items()]
        pending = [whole]
        while pending:
            owned = pending.pop()
            time_bins = range(owned.start - halo, owned.stop + halo)
            fits = sum(reader.count(time_bins) for reader in readers) <= max_peaks
            if not any(reader.count(owned) for reader in readers):
                continue
            if not fits and len(owned) > halo // 2:
                pending += reversed(halves_of(owned))
                continue
            # A halo cannot be cut. The host has memory for one that is too large for the device's share.
            backend = context.backend if fits and context.budget >= _MIN_DEVICE_BUDGET else context.host()
            blocks = PeakLinker(backend, parameters, time_bins).link(*(each.read(time_bins, owned) for each in readers))
            yield from map(Chunk, blocks, blocks.values())

    return link


class _PeakReader:
    """Takes the detected peaks of any time bins from the chunks of one table, each of which is sorted by time."""

    def __init__(self, context: Context, table: str, ranges: Sequence[DetectedRange], pool: BufferPool) -> None:
        self._context = context
        self._dtype = DETECTED_ROWS[table]
        self._pool = pool
        self._chunks = [(chunk_ref, each.time_bins) for each in ranges for chunk_ref in each.chunk_refs[table]]
        self._first_rows = cache(lambda time_bin: [self._first_row(*chunk, time_bin) for chunk in self._chunks])

    def count(self, time_bins: range) -> int:
        return sum(self._first_rows(time_bins.stop)) - sum(self._first_rows(time_bins.start))

    def read(self, time_bins: range, owned: range) -> UnsortedPeaks:
        width = self._dtype.itemsize
        content = rest = self._pool.acquire(self.count(time_bins) * width, np.uint8)
        starts, stops = self._first_rows(time_bins.start), self._first_rows(time_bins.stop)
        with self._context.reading():
            for (chunk_ref, _), start, stop in zip(self._chunks, starts, stops, strict=True):
                if start < stop:
                    target, rest = np.split(rest, [(stop - start) * width])
                    self._context.fetch_into(chunk_ref, start * width, target)
        first_owned = self.count(range(time_bins.start, owned.start))
        return UnsortedPeaks(content, self.count(time_bins), range(first_owned, first_owned + self.count(owned)))

    def _first_row(self, chunk_ref: ChunkRef, time_bins: range, time_bin: int) -> int:
        """Finds the first row at or after a time bin. Fetches are slow, so it interpolates and bisects by turns."""
        if not time_bins.start < time_bin < time_bins.stop:
            return 0 if time_bin <= time_bins.start else chunk_ref.rows
        low, high = 0, chunk_ref.rows
        earliest, latest = time_bins.start, time_bins.stop
        interpolates = True
        while low < high:
            middle = low + int((high - low) * ((time_bin - earliest) / (latest - earliest) if interpolates else 0.5))
            start = max(low, min(middle - _PROBE_ROWS // 2, high - _PROBE_ROWS))
            cells = self._context.fetch(chunk_ref, self._dtype, start, min(start + _PROBE_ROWS, high))["time_cell"]
            if cells[0] >= time_bin:
                high, latest = start, int(cells[0])
            elif cells[-1] < time_bin:
                low, earliest = start + len(cells), int(cells[-1])
            else:
                return start + int(cells.searchsorted(time_bin))
            interpolates = not interpolates
        return low
