"""A run on its grids. It holds a few numbers for each frame, and any rank can read any window of its points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.framework.stage import Context
from hpcsuite.io.source import Bytes
from hpcsuite.result.ragged import joined_ranges
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.axes import STRIP, Axis, Floats, strips_of
from hpcsuite.workloads.ims.programs import WINDOWS
from hpcsuite.workloads.ims.spectra import Channel
from hpcsuite.workloads.ims.store.dependent import DependentSpectra
from hpcsuite.workloads.ims.store.ranges import ChunkRangeReader, FileRangeReader, Ranges

POINT = np.dtype([("drift", "<u2"), ("mass", "<u2"), ("count", "<f4")])
"""`mass` is the lowest 16 bits of the m/z cell, and the point's strip gives the rest. Counts are positive."""
ENTRY = np.dtype([("strip", "<u4"), ("end", "<u4")])
"""An index entry names a strip that holds points, and how many of its segment's points lie in it and before it."""
_SEGMENT_FIELDS = ("first_point", "points", "first_entry", "entries", "first_strip", "last_strip")
SEGMENT = np.dtype([(name, "<i8") for name in _SEGMENT_FIELDS])
"""A segment is sorted points of one frame, with their entries. A frame has one for each batch that it was read in."""
ROW_BYTES = 8  # of a point, and of an entry
MAX_POINTS_IN_A_FRAME = (1 << 31) - 1
MAX_WINDOW = 1 << 15  # in m/z cells, so that 16 bits tell them apart
_MIN_ENTRIES_PER_THREAD = 1 << 15
_MIN_LOCK_INTERVAL = 2.5  # in cycles of the first stream


@dataclass(frozen=True)
class Stream:
    channel: Channel
    mz: Axis
    drift: Axis | None
    masses: range  # from the first to the last m/z cell that holds a point
    drifts: range  # likewise; without mobility the drift cell is 0
    times: Floats  # of the frames, in seconds, rising; a frame may be empty
    points: int
    is_centroided: bool = False  # whether the file says so of all its spectra

    @property
    def strips(self) -> range:
        return strips_of(self.masses)

    @property
    def middle(self) -> tuple[float, float]:
        """The middle of the m/z cells, and that of the drift cells."""
        return (self.masses.start + self.masses.stop) / 2, (self.drifts.start + self.drifts.stop) / 2


def with_lock_spray(streams: Sequence[Stream]) -> list[Stream]:
    """Converters seldom mark the lock spray. It is a later Waters function of level 1 that skips most cycles."""

    def is_lock_spray(stream: Stream) -> bool:
        if not stream.channel.name.startswith(("MS1 function ", "MS1 channel ")):
            return False
        cycles = np.diff(streams[0].times.searchsorted(stream.times))
        return bool((np.median(cycles) if len(cycles) else len(streams[0].times)) > _MIN_LOCK_INTERVAL)

    return [
        replace(stream, channel=replace(stream.channel, role="calibration")) if is_lock_spray(stream) else stream
        for stream in streams
    ]


@dataclass(frozen=True)
class Window:
    """Row k has the points from starts[k] to starts[k + 1], sorted by m/z cell and then drift cell. Cells may recur."""

    starts: NDArray[np.int64]
    points: NDArray[Any]

    def mass_cells(self, strips: range) -> NDArray[np.int64]:
        """Returns the full m/z cell of each point, given the strips that were read."""
        first = strips.start * STRIP
        return first + ((self.points["mass"].astype(np.int64) - first) & 0xFFFF)


@dataclass(frozen=True)
class FrameIndex:
    """Frame k of a stream has the segments from starts[k] to starts[k + 1], in the order of the source."""

    starts: NDArray[np.int64]
    segments: NDArray[Any]

    def sums(self, field: str) -> NDArray[np.int64]:
        return np.diff(starts_of(self.segments[field])[self.starts])


class _Cuts(NamedTuple):
    """The parts of segments that lie in some strips. Row r has those from rows[r] to rows[r + 1]; see windows.cpp."""

    rows: NDArray[np.int64]
    cuts: NDArray[np.int64]
    entries: NDArray[np.uint64]


@dataclass(frozen=True)
class Run:
    """Its methods give a row for each of the `frames`, which may repeat; -1 gives an empty row. Any strips will do."""

    name: str
    streams: Sequence[Stream]
    frame_indexes: Sequence[FrameIndex]
    reader: FileRangeReader | ChunkRangeReader
    points_offset: int = 0
    index_offset: int = 0
    dependent_spectra: DependentSpectra = field(default_factory=DependentSpectra)

    def count_points(self, context: Context, stream: int, frames: NDArray[np.int64], strips: range) -> NDArray[Any]:
        """Returns the numbers of points, [row, strip]."""
        cuts, _ = self._cut(context, stream, frames, strips)
        point_counts = np.empty((len(frames), len(strips)), np.int64)
        context.host().module(WINDOWS).launch(
            "count_strips", len(frames), **cuts._asdict(), first_strip=strips.start, strips=len(strips),
            point_counts=point_counts, grain=1 + _MIN_ENTRIES_PER_THREAD // (len(strips) + 1),
        )  # fmt: skip
        return point_counts

    def window(
        self, context: Context, stream: int, frames: NDArray[np.int64], strips: range,
        allocate: Callable[[int], Bytes] = lambda size: np.empty(size, np.uint8),
    ) -> Window:  # fmt: skip
        """Reads the points into the bytes that `allocate` gives. Any one thread at a time may call this."""
        cuts, segments = self._cut(context, stream, frames, strips)
        firsts, ends = cuts.cuts[:, 2], cuts.cuts[:, 3]
        targets = starts_of(ends - firsts)
        size = int(targets[-1]) * ROW_BYTES
        data = allocate(size)[:size]
        if len(data) < size:
            raise ValueError(f"a window of {size} bytes does not fit into {len(data)}")
        self._gather(context, self.points_offset, segments["first_point"] + firsts, targets, data)
        # A row whose points come from several segments must be sorted again.
        starts = targets[cuts.rows]
        mixed = np.flatnonzero(np.diff(starts_of(ends > firsts)[cuts.rows]) > 1)
        kernels = context.host().module(WINDOWS)
        kernels.launch("merge_rows", len(mixed), chosen=mixed, **cuts._asdict(), starts=starts, into=data, grain=1)
        return Window(starts, data.view(POINT))

    def _cut(self, context: Context, stream: int, frames: NDArray[Any], strips: range) -> tuple[_Cuts, NDArray[Any]]:
        """Reads the index entries of these strips. Also returns the segment of each cut."""
        index = self.frame_indexes[stream]
        counts = np.where(frames < 0, 0, index.starts[frames + 1] - index.starts[frames])
        rows = starts_of(counts)
        segments = index.segments[joined_ranges(index.starts[frames], counts)]
        # Strips rise by at least one from entry to entry, which bounds where the wanted ones and the one before can be.
        end_strip = strips.start + len(strips)
        ends = np.clip(end_strip - segments["first_strip"], 0, segments["entries"])
        skipped = np.clip(segments["entries"] - (segments["last_strip"] - strips.start) - 2, 0, ends)
        starts = starts_of(ends - skipped)
        entries = np.empty(starts[-1], np.uint64)
        self._gather(context, self.index_offset, segments["first_entry"] + skipped, starts, entries.view(np.uint8))
        cuts = np.empty((len(segments), 4), np.int64)
        context.host().module(WINDOWS).launch(
            "cut_segments", len(cuts), segments=segments.view(np.int64), skipped=skipped, starts=starts,
            entries=entries, first_strip=strips.start, end_strip=end_strip, cuts=cuts,
            grain=1 + len(cuts) * _MIN_ENTRIES_PER_THREAD // (len(entries) + 1),
        )  # fmt: skip
        if len(damaged := np.flatnonzero(cuts[:, 3] < 0)):
            frame = frames[rows.searchsorted(damaged[0], "right") - 1]
            name = self.streams[stream].channel.name
            raise InputError(f"{self.name}: is damaged: the index of frame {frame} of {name} is wrong")
        return _Cuts(rows, cuts, entries), segments

    def _gather(self, context: Context, offset: int, firsts: NDArray[Any], targets: NDArray[Any], into: Any) -> None:
        """Copies the rows from firsts[k] on, counted from `offset`, to the rows from targets[k] to targets[k + 1]."""
        if targets[-1]:
            ranges = Ranges(offset + firsts * ROW_BYTES, np.diff(targets) * ROW_BYTES, targets[:-1] * ROW_BYTES)
            self.reader.gather(context, ranges.select(ranges.sizes > 0), into)
