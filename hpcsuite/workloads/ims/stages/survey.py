"""The stage "surveying": before each round of gridding, one rank finds how far the source reaches, and its axes.

If the source is followed, it also waits for it to grow, and makes sure that growing is all that it does.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, cast

import xxhash

from hpcsuite.framework.stage import Context
from hpcsuite.workloads.ims.grid.inference import AxisSampler
from hpcsuite.workloads.ims.readers.files import rewritten_error
from hpcsuite.workloads.ims.spectra import Extent, FollowedSource, Source

_SAMPLED_RANGES = 8
_RANGE_BYTES, _MIN_RANGE_POSITIONS = 1 << 20, 12  # the size of each sampled range
_BATCH_BYTES_PER_THREAD, _MIN_BATCH_BYTES, _MAX_BATCH_BYTES = 16 << 20, 64 << 20, 512 << 20
_POLL_SECONDS = 0.05
_MIN_GROWTH_BYTES = 32 << 20  # worth a round of stages at once
_MAX_WAIT_SECONDS = 1.0  # after this long, any growth is worth a round


class RangeDigest(NamedTuple):
    """A hash of some positions of a followed source, taken before any rank read them."""

    start: int
    stop: int
    digest: str

    @classmethod
    def of(cls, context: Context, source: Source, start: int, stop: int) -> "RangeDigest":
        digest = xxhash.xxh3_128()
        with context.reading():
            for part in cast(FollowedSource, source).content(range(start, stop)):
                digest.update(part)
                context.check_stop()
        return cls(start, stop, digest.hexdigest())


def check_digests(context: Context, source: Source, digests: Iterable[RangeDigest]) -> None:
    """A file that is written again from its start keeps its inode, and may be larger by the next look."""
    if any(RangeDigest.of(context, source, digest.start, digest.stop) != digest for digest in digests):
        raise rewritten_error(source.name)


def batch_bytes(context: Context) -> int:
    """A batch is just large enough to keep the threads busy, since fresh memory is slower than the work on it."""
    wanted = max(_MIN_BATCH_BYTES, _BATCH_BYTES_PER_THREAD * context.host().threads)
    return min(context.budget // 3, wanted, _MAX_BATCH_BYTES)


def survey(
    context: Context, source: Source, earlier: Sequence[RangeDigest], needs_axes: bool, patience: float | None
) -> dict[str, Any]:
    """Returns the stage's facts. With `patience`, it first waits for enough growth beyond the `earlier` ranges."""
    digests = list(earlier)
    while True:
        done = digests[-1].stop if digests else 0
        extent, gave_up = (source.extent(), False) if patience is None else _wait(context, source, done, patience)
        end = int(extent.end + extent.held_back if gave_up else extent.end)
        if patience is not None:
            if end < done:
                raise rewritten_error(source.name)
            check_digests(context, source, digests[-1:])
            digests.append(RangeDigest.of(context, source, done, end))
        is_last = extent.is_complete or gave_up
        sampler = _first_sample(context, source, end) if needs_axes and end else AxisSampler()
        if is_last or not needs_axes or sampler.suffices():
            return {
                "end": end,
                "is_last": is_last,
                "gave_up": gave_up,
                "shortfall": extent.shortfall,
                "stretches": [list(digest) for digest in digests[len(earlier) :]],
                "axes": sampler.infer_axes(),
                "bytes_per_place": float(source.bytes_per_position),
            }


def late_axes(context: Context, source: Source, ranges: Iterable[range], known_kinds: Collection[str]) -> Any:
    """Infers the axes of the kinds of stream that the first sample missed."""
    sampler = AxisSampler(known_kinds)
    for positions in ranges:
        sampler.add_range(source.read(context.host(), positions, batch_bytes(context)))
        context.check_stop()
    return sampler.infer_axes()


def _first_sample(context: Context, source: Source, end: int) -> AxisSampler:
    """Samples the start of each eighth of the source, and so all of a small one."""
    sampler = AxisSampler()
    for part in range(_SAMPLED_RANGES):
        rest = range(end * part // _SAMPLED_RANGES, end * (part + 1) // _SAMPLED_RANGES)
        length = max(int(_RANGE_BYTES / source.bytes_per_position), _MIN_RANGE_POSITIONS)
        while rest and not sampler.add_range(source.read(context.host(), rest[:length], batch_bytes(context))):
            rest = rest[length:]  # a spectrum may be longer than the range
            length *= 2
        context.check_stop()
    return sampler


def _wait(context: Context, source: Source, done: int, patience: float) -> tuple[Extent, bool]:
    """Waits until there is enough to do beyond the position `done`. Also returns whether the patience ran out."""
    began = changed = time.monotonic()
    previous = None
    while True:
        extent = source.extent()
        now = time.monotonic()
        if extent != previous:
            previous = extent
            changed = now
        min_growth = 1 if now - began > min(_MAX_WAIT_SECONDS, patience / 4) else _MIN_GROWTH_BYTES
        if extent.is_complete or extent.end < done or (extent.end - done) * source.bytes_per_position >= min_growth:
            return extent, False
        if now - changed >= patience:
            return extent, True
        context.check_stop()
        with context.reading():
            time.sleep(_POLL_SECONDS)
