"""Where a workload's time goes."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from hpcsuite.backend import Backend
from hpcsuite.workloads.parcels import Parcel, Ticket

KIND = "microseconds"


class Clock:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._microseconds: Counter[str] = Counter()

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """What is timed within is counted once, as its own activity."""
        start, counted = time.perf_counter(), self._microseconds.total()
        yield
        self._backend.wait()
        inner = self._microseconds.total() - counted
        self._microseconds[activity] += int(1e6 * (time.perf_counter() - start)) - inner

    def parcel(self) -> Parcel:
        """The times since the last one."""
        notes, self._microseconds = self._microseconds, Counter()
        return Parcel(KIND, np.empty(0, np.uint8), notes)


def seconds_of(tickets: Iterable[Ticket], activities: Iterable[str]) -> dict[str, float]:
    total = sum((Counter(ticket.notes) for ticket in tickets), Counter[str]())
    return {f"{activity}_seconds": total[activity] / 1e6 for activity in activities}
