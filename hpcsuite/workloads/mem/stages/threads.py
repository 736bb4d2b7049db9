"""Spreads a unit's host work over the rank's cores. A GPU would otherwise wait for one core's NumPy."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from hpcsuite.framework.stage import Context
from hpcsuite.workloads.mem.plan import MemoryBudget

Item = TypeVar("Item")

_MAX_THREADS = 8  # more would wait for the GIL, and each pins buffers for its downloads


def chain_ahead(context: Context, streams: Iterable[Iterator[Item]], bytes_each: int) -> Iterator[Item]:
    """Yields the items of each stream in turn, while threads make the first items of the next streams.

    So a stream should do its work before its first item. It may take `bytes_each` of host memory until it ends.
    """
    threads = min(context.host().threads, _MAX_THREADS, MemoryBudget.of(context).host_bytes // max(1, bytes_each))
    waiting = iter(streams)
    first_streams = list(islice(waiting, max(1, threads)))
    if len(first_streams) < 2:
        yield from chain.from_iterable(chain(first_streams, waiting))
        return

    def begin(stream: Iterator[Item]) -> Iterator[Item]:
        context.backend.bind_thread()
        return chain(list(islice(stream, 1)), stream)

    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[Iterator[Item]]] = deque(pool.submit(begin, stream) for stream in first_streams)
        while begun:
            yield from begun.popleft().result()
            begun.extend(pool.submit(begin, stream) for stream in islice(waiting, 1))
