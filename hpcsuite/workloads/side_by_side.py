"""Reads several streams at once."""

import queue
import threading
from collections.abc import Iterator, Sequence
from typing import TypeVar

from hpcsuite.workloads.contract import Context

Chunk = TypeVar("Chunk")

_SECONDS_BETWEEN_CHECKS = 0.2


def side_by_side(streams: Sequence[Iterator[Chunk]], context: Context) -> Iterator[tuple[int, Chunk]]:
    """Each chunk with its stream's number, as they come."""
    # Not a SimpleQueue, whose `get` may wait for ever in spite of a timeout.
    arrivals: queue.Queue[tuple[int, Chunk] | BaseException | None] = queue.Queue()
    room, abandoned = threading.Semaphore(len(streams)), threading.Event()

    def drain(number: int) -> None:
        try:
            for chunk in streams[number]:
                room.acquire()
                if abandoned.is_set():
                    return
                arrivals.put((number, chunk))
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    def next_arrival() -> tuple[int, Chunk] | BaseException | None:
        with context.reading():
            while True:
                try:
                    return arrivals.get(timeout=_SECONDS_BETWEEN_CHECKS)
                except queue.Empty:
                    context.check_stop()

    for number in range(len(streams)):
        threading.Thread(target=drain, args=(number,), daemon=True).start()  # a pipe may never end
    try:
        for _ in streams:
            while (arrival := next_arrival()) is not None:
                if isinstance(arrival, BaseException):
                    raise arrival
                room.release()
                yield arrival
    finally:
        abandoned.set()
        room.release(len(streams))
