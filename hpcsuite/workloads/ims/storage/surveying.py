"""What one rank finds out before a round of gridding: how far the source reaches, and its axes."""

import time
from collections.abc import Collection, Iterable
from typing import Any

from hpcsuite.workloads.contract import Context
from hpcsuite.workloads.ims.spectra import Extent, Source
from hpcsuite.workloads.ims.storage.grids import Sampler

_STRETCHES, _BYTES_OF_A_STRETCH, _PLACES_OF_A_STRETCH = 8, 1 << 20, 12
_POLL_SECONDS = 0.05
_USEFUL_BYTES, _SECONDS_UNTIL_ANY_GROWTH_IS_USEFUL = 32 << 20, 1.0


def batch_bytes(context: Context) -> int:
    return min(context.budget // 3, 512 << 20)


def late_axes(context: Context, source: Source, stretches: Iterable[range], known_kinds: Collection[str]) -> Any:
    sampler = Sampler(known_kinds)
    for places in stretches:
        sampler.take(source.read(context.host(), places, batch_bytes(context)))
        context.check_stop()
    return sampler.facts()


def first_sample(context: Context, source: Source, end: int) -> Sampler:
    """From the start of each eighth of the source, so all of a small one."""
    sampler = Sampler(())
    for part in range(_STRETCHES):
        start, stop = end * part // _STRETCHES, end * (part + 1) // _STRETCHES
        length = max(int(_BYTES_OF_A_STRETCH / source.bytes_per_place), _PLACES_OF_A_STRETCH)
        while start < stop:  # a spectrum may be longer than a stretch
            if sampler.take(source.read(context.host(), range(start, min(start + length, stop)), batch_bytes(context))):
                break
            start, length = start + length, 2 * length
        context.check_stop()
    return sampler


def survey(context: Context, source: Source, done: int, needs_axes: bool, patience: float | None) -> dict[str, Any]:
    """With `patience`, it waits until there is enough to do beyond the place `done`."""
    end = done
    while True:
        extent, gave_up = (source.extent(), False) if patience is None else _grown(context, source, end, patience)
        end, is_last = extent.end, extent.is_complete or gave_up
        sampler = first_sample(context, source, end) if needs_axes and end else Sampler(())
        if is_last or not needs_axes or sampler.suffices():
            facts = {"end": int(end), "is_last": is_last, "gave_up": gave_up, "axes": sampler.facts()}
            return facts | {"bytes_per_place": float(source.bytes_per_place)}


def _grown(context: Context, source: Source, known: int, patience: float) -> tuple[Extent, bool]:
    """And whether patience ran out."""
    began = changed = time.monotonic()
    end = known
    while True:
        extent, now = source.extent(), time.monotonic()
        if extent.end != end:
            end, changed = extent.end, now
        useful = 1 if now - began > min(_SECONDS_UNTIL_ANY_GROWTH_IS_USEFUL, patience / 4) else _USEFUL_BYTES
        if extent.is_complete or end < known or (end - known) * source.bytes_per_place >= useful:
            return extent, False
        if now - changed >= patience:
            return extent, True
        context.check_stop()
        with context.reading():
            time.sleep(_POLL_SECONDS)
