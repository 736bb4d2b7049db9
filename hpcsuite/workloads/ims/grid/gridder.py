"""Puts batches of spectra on their grids, makes a chunk of each, and assembles a run from the chunks."""

import base64
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk, ChunkRef
from hpcsuite.io.buffers import BufferPool
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.axes import MAX_DRIFTS, MAX_MASSES, STRIP, Axis, Floats, levels_of
from hpcsuite.workloads.ims.grid.inference import kind_of
from hpcsuite.workloads.ims.programs import AXIS_BUCKETS, GRIDDING
from hpcsuite.workloads.ims.settings import Grid, with_defaults
from hpcsuite.workloads.ims.spectra import Channel, Spectra, channel_from
from hpcsuite.workloads.ims.store.ranges import ChunkRangeReader
from hpcsuite.workloads.ims.store.run import MAX_POINTS_IN_A_FRAME, SEGMENT, FrameIndex, Run, Stream, with_lock_spray

GRIDDED = "gridded"  # the kind of a chunk that holds points, and then their index entries
_EXTREMES = ("min_mass", "max_mass", "min_drift", "max_drift")
_BOUNDS = np.dtype([(name, "<i8") for name in ("points", *_EXTREMES, "outside_mass", "outside_drift", "drift_falls")])
_LISTING = np.dtype([("channel", "<i8"), ("time", "<f8"), ("segment", SEGMENT), *((name, "<i4") for name in _EXTREMES)])
"""A chunk's facts list each of its segments in this form."""
_NO_DRIFT = Axis(cells=(0.0, 1.0), values=(0.0, 1.0))
_MOBILITY_NAMES = {"": "without mobility", "ms": "drift time", "Vs/cm^2": "inverse mobility"}


@dataclass(frozen=True)
class StreamGrids:
    """The axes of each stream: those that the job gives for it, or for all streams, or else the inferred ones."""

    given: Grid = field(default_factory=Grid)
    given_by_name: Mapping[str, Grid] = field(default_factory=dict)
    inferred_by_kind: Mapping[str, Grid] = field(default_factory=dict)

    def given_for(self, channel: Channel) -> Grid:
        return with_defaults(self.given_by_name.get(channel.name, self.given), self.given)

    def axes(self, channel: Channel) -> tuple[Axis, Axis | None]:
        grid = with_defaults(self.given_for(channel), self.inferred_by_kind[kind_of(channel)])
        assert grid.mz
        return grid.mz, grid.drift if channel.drift_unit else None

    def extended(self, inferred: Mapping[str, Any]) -> "StreamGrids":
        """Adds the axes that an `AxisSampler` inferred, for the kinds that have none yet."""

        def axis(plain: Any) -> Axis:
            return Axis(power=plain["power"], cells=tuple(plain["cells"]), values=tuple(plain["values"]))

        found = {kind: Grid(mz=axis(mz), drift=drift and axis(drift)) for kind, (mz, drift) in inferred.items()}
        return replace(self, inferred_by_kind={**found, **self.inferred_by_kind})


class Gridder:
    """Grids the points of these kinds of stream. The frames of other kinds are listed as empty."""

    def __init__(self, host: Backend, name: str, grids: StreamGrids, kinds: Collection[str]) -> None:
        self._kernels = host.module(GRIDDING)
        self._name = name
        self._grids = grids
        self._kinds = kinds
        self._axes = _flattened(_NO_DRIFT)
        self._axis_offsets: dict[int, int] = {}  # in `_axes`, by the id of the Axis
        self._word_pool, self._row_pool = BufferPool(), BufferPool()

    def chunk(self, spectra: Spectra) -> Chunk:
        # The spectra of one channel and time make a segment.
        order = np.lexsort((spectra.time, spectra.channel))
        channel, time = spectra.channel[order], spectra.time[order]
        is_first = np.append(True, (np.diff(channel) != 0) | (np.diff(time) != 0))
        is_taken = np.array([kind_of(each) in self._kinds for each in spectra.channels])[channel]
        groups = starts_of(is_taken)[np.append(np.flatnonzero(is_first), len(order))]
        # Find each point's cells, and then sort the points into their segments.
        points: dict[str, Any] = {"groups": groups, "order": order[is_taken], "starts": spectra.starts}
        points |= {"intensity": spectra.intensity, "words": self._word_pool.acquire(len(spectra.mz), np.uint64)}
        bounds = self._find_cells(spectra, channel[is_first], points)
        segments, size = _lay_out(bounds)
        rows = self._row_pool.acquire(size, np.uint64)
        self._kernels.launch(
            "fill_segments", len(bounds), **points, bounds=bounds.view(np.int64), segments=segments.view(np.int64),
            rows=rows, grain=1,
        )  # fmt: skip
        # List the segments in the facts, which every rank gets.
        columns = [channel[is_first], time[is_first], segments, *(bounds[name] for name in _EXTREMES)]
        left_out = np.unique(channel[~is_taken & (np.diff(spectra.starts)[order] > 0)])
        others = spectra.channel if spectra.is_centroided is None else spectra.channel[~spectra.is_centroided]
        facts = {
            "centroided": np.setdiff1d(spectra.channel, others).tolist(),
            "channels": [list(astuple(each)) for each in spectra.channels],
            "segments": base64.b64encode(np.rec.fromarrays(columns, dtype=_LISTING).tobytes()).decode(),
            "left_out": sorted({kind_of(spectra.channels[number]) for number in left_out}),
        }
        return Chunk(GRIDDED, rows, facts=facts)

    def _find_cells(self, spectra: Spectra, channels: NDArray[np.int32], points: dict[str, Any]) -> NDArray[Any]:
        axes = [self._grids.axes(each) if kind_of(each) in self._kinds else (None, None) for each in spectra.channels]
        offsets = np.array([list(map(self._offset_of, pair)) for pair in axes])
        bounds = np.empty(len(channels), _BOUNDS)
        self._kernels.launch(
            "find_cells", len(bounds), **points, mz=spectra.mz, drift=spectra.drift, axes=self._axes,
            mz_axes=offsets[channels, 0], drift_axes=offsets[channels, 1], bounds=bounds.view(np.int64), grain=1,
        )  # fmt: skip
        for noun, values, point, cells in (
            ("m/z", spectra.mz, bounds["outside_mass"].max(), MAX_MASSES),
            ("mobility", spectra.drift, bounds["outside_drift"].max(), MAX_DRIFTS),
        ):
            if point >= 0:
                spectrum = spectra.starts.searchsorted(point, "right") - 1
                raise InputError(
                    f"{self._name}: {spectra.channels[spectra.channel[spectrum]].name} at {spectra.time[spectrum]:g} s "
                    f"has the {noun} {values[point]:g}, which is outside its grid's cells 0 to {cells - 1:,}; "
                    "give a grid that holds it in a job"
                )
        return bounds

    def _offset_of(self, axis: Axis | None) -> int:
        if axis is not None and id(axis) not in self._axis_offsets:
            self._axis_offsets[id(axis)] = len(self._axes)
            self._axes = np.append(self._axes, _flattened(axis))
        return self._axis_offsets.get(id(axis), 0)


def _flattened(axis: Axis) -> Floats:
    """Lays an axis out for `Axis` in gridding.cpp."""
    cells, levels = np.array(axis.cells), levels_of(axis.values, axis.power)
    overall = np.ptp(cells) / np.ptp(levels)
    slopes = [overall], np.diff(cells) / np.diff(levels), [overall]
    # Each bucket starts a little early, so that rounding cannot put a value before its knot.
    buckets = levels[0] + (np.arange(AXIS_BUCKETS) - 0.01) * np.ptp(levels) / AXIS_BUCKETS
    first_knots = np.maximum(levels.searchsorted(buckets, "right") - 1, 0)
    return np.concatenate([[axis.power, len(cells)], levels, cells, *slopes, first_knots])


def _lay_out(bounds: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Returns the segments, with capacity for as many entries as they could have, and the chunk's number of rows."""
    segments = np.zeros(len(bounds), SEGMENT)
    filled = bounds["points"] > 0
    segments["points"] = bounds["points"]
    segments["first_strip"][filled] = bounds["min_mass"][filled] // STRIP
    segments["last_strip"][filled] = bounds["max_mass"][filled] // STRIP
    segments["entries"] = np.minimum(segments["points"], segments["last_strip"] - segments["first_strip"] + 1)
    starts = starts_of(np.append(segments["points"], segments["entries"]))
    segments["first_point"], segments["first_entry"] = starts[:-1].reshape(2, -1)
    return segments, int(starts[-1])


class RunBuilder:
    """Makes a `Run` of the chunks that have been gridded so far."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._chunk_refs: list[ChunkRef] = []
        self._rows = 0
        self._listings: dict[Channel, list[NDArray[Any]]] = defaultdict(list)
        self._not_centroided: set[Channel] = set()
        self._last_times: dict[Channel, float] = {}  # of the streams of the last run built, in their order

    def add(self, chunk_refs: Iterable[ChunkRef]) -> None:
        for chunk_ref in chunk_refs:
            listing = np.frombuffer(base64.b64decode(chunk_ref.facts["segments"]), _LISTING).copy()
            listing["segment"]["first_point"] += self._rows
            listing["segment"]["first_entry"] += self._rows
            for part in np.split(listing, np.flatnonzero(np.diff(listing["channel"])) + 1):
                channel = channel_from(chunk_ref.facts["channels"][part["channel"][0]])
                if part["time"][0] <= self._last_times.get(channel, -np.inf):
                    raise InputError(
                        f"{self._name}: {channel.name} goes back to {part['time'][0]:g} s; "
                        "a file that is followed must be in the order of time"
                    )
                self._listings[channel].append(part)
                if part["channel"][0] not in chunk_ref.facts.get("centroided", ()):
                    self._not_centroided.add(channel)
            self._chunk_refs.append(chunk_ref)
            self._rows += chunk_ref.rows

    def build(self, grids: StreamGrids, is_complete: bool) -> Run:
        """The run has the streams that hold a point. Until the source is complete, their last frames are held back."""
        streams, indexes = {}, {}
        for channel in sorted(self._listings):
            listing = np.concatenate(self._listings[channel])
            listing = listing[np.argsort(listing["time"], kind="stable")]
            self._listings[channel] = [listing]
            whole = listing if is_complete else listing[listing["time"] < listing["time"][-1]]
            if whole["segment"]["points"].any():
                streams[channel], indexes[channel] = self._stream(channel, whole, grids)
                self._last_times[channel] = whole["time"][-1]
        named = with_lock_spray(_with_unique_names(streams[channel] for channel in self._last_times))
        reader = ChunkRangeReader(self._chunk_refs)
        return Run(self._name, named, [indexes[channel] for channel in self._last_times], reader)

    def _stream(self, channel: Channel, listing: NDArray[Any], grids: StreamGrids) -> tuple[Stream, FrameIndex]:
        times, frame_of = np.unique(listing["time"], return_inverse=True)
        is_filled = listing["segment"]["points"] > 0
        filled = listing[is_filled]
        index = FrameIndex(starts_of(np.bincount(frame_of[is_filled], minlength=len(times))), filled["segment"].copy())
        points = index.sums("points")
        if points.max() > MAX_POINTS_IN_A_FRAME:
            raise InputError(f"{self._name}: a frame of {channel.name} has more than {MAX_POINTS_IN_A_FRAME:,} points")
        masses = range(filled["min_mass"].min(), filled["max_mass"].max() + 1)
        drifts = range(filled["min_drift"].min(), filled["max_drift"].max() + 1)
        is_centroided = channel not in self._not_centroided
        return Stream(channel, *grids.axes(channel), masses, drifts, times, int(points.sum()), is_centroided), index


def may_be_named(channel: Channel, name: str, drift_unit: str) -> bool:
    """Tells whether a reader's channel is the stream of this name in a run."""
    longer = f"{channel.name} {_MOBILITY_NAMES[channel.drift_unit]}"
    return channel.drift_unit == drift_unit and name in (channel.name, longer)


def _with_unique_names(streams: Iterable[Stream]) -> list[Stream]:
    """A reader cannot know that spectra elsewhere in the file differ only in their kind of mobility."""
    named: dict[str, Stream] = {}
    for stream in streams:
        name = stream.channel.name
        if name in named:
            name += f" {_MOBILITY_NAMES[stream.channel.drift_unit]}"
        named[name] = replace(stream, channel=replace(stream.channel, name=name))
    return list(named.values())
