import threading
from types import SimpleNamespace

import pytest

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.workloads.mem.stages.threads import chain_ahead

BUDGET = 8 << 20


def context_of(threads, budget=BUDGET):
    backend = CpuBackend(threads)
    return SimpleNamespace(backend=backend, host=lambda: backend, budget=budget, host_budget=BUDGET)


@pytest.mark.parametrize("device_budget", [BUDGET, 100 * BUDGET])
@pytest.mark.parametrize(("bytes_each", "at_once"), [(1, 4), (BUDGET // 16, 2), (BUDGET, 1)])
def test_streams_keep_their_order_and_as_many_run_as_fit_the_host(bytes_each, at_once, device_budget):
    together = threading.Barrier(at_once, timeout=30)
    running, counts = set(), []

    def stream(number):
        running.add(number)
        if number <= at_once:
            together.wait()
        counts.append(len(running))
        yield from [number] * (number % 3)
        running.remove(number)

    items = list(chain_ahead(context_of(4, device_budget), map(stream, range(1, 11)), bytes_each))
    assert items == [number for number in range(1, 11) for _ in range(number % 3)]
    assert max(counts) <= at_once


def test_a_failure_on_a_thread_reaches_the_caller():
    def stream(number):
        yield 1 // number

    with pytest.raises(ZeroDivisionError):
        list(chain_ahead(context_of(4), map(stream, [2, 1, 0, 3]), 1))
