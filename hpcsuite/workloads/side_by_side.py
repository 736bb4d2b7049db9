"""Reads several streams at once."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager


def side_by_side(
    streams: Sequence[Iterator[bytes]], waiting: Callable[[], AbstractContextManager[None]]
) -> Iterator[tuple[int, bytes]]:
    """Each chunk with its stream's number, as they come."""
    arrivals: queue.SimpleQueue[tuple[int, bytes] | Exception | None] = queue.SimpleQueue()
    room, abandoned = threading.Semaphore(len(streams)), threading.Event()

    def drain(number: int) -> None:
        try:
            for chunk in streams[number]:
                room.acquire()
                if abandoned.is_set():
                    return
                arrivals.put((number, chunk))
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    for number in range(len(streams)):
        threading.Thread(target=drain, args=(number,), daemon=True).start()  # a pipe may never end
    try:
        for _ in streams:
            while True:
                with waiting():
                    arrival = arrivals.get()
                if arrival is None:
                    break
                if isinstance(arrival, Exception):
                    raise arrival
                room.release()
                yield arrival
    finally:
        abandoned.set()
        room.release(len(streams))
