import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcsuite.backend import machine
from hpcsuite.driver import progress, resources
from hpcsuite.driver.checkpoint.store import Extent, FileStore
from hpcsuite.framework.stage import Tile
from hpcsuite.framework.tiling import Tiling, start_of, whole
from hpcsuite.result.contents import ArraySpec

SIDES = st.tuples(*[st.integers(1, 6)] * 3)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(SIDES, SIDES)
def test_tiles_written_at_their_offsets_make_the_array(tmp_path_factory, shape, tile):
    path = tmp_path_factory.mktemp("store") / "data"
    path.write_bytes(b"header")
    values = (np.arange(math.prod(shape)) * (1 + 2j)).astype(np.complex64).reshape(shape)
    store = FileStore(path.parent, path, "0", one_node=True)
    store.add_array("a", Extent(path, 6, ArraySpec(shape, "complex64")))
    for box in Tiling(whole(shape), tile):
        store.write(Tile("a", start_of(box), values[np.ix_(*box)]))
        np.testing.assert_array_equal(store.read("a", start_of(box), tuple(map(len, box))), values[np.ix_(*box)])
    store.close()
    assert path.read_bytes() == b"header" + values.tobytes()


@pytest.mark.parametrize(("start", "dtype"), [((3,), "float32"), ((-1,), "float32"), ((0,), "float64")])
def test_a_tile_that_does_not_fit_is_refused(tmp_path, start, dtype):
    with pytest.raises(ValueError, match="do not fit"):
        Extent(tmp_path, 0, ArraySpec((4,), "float32")).runs(start, np.zeros(2, dtype))


ALL, LOW, HIGH = frozenset(range(16)), frozenset(range(8)), frozenset(range(8, 16))


@pytest.mark.parametrize(
    ("allowed", "on_node", "quota", "threads"),
    [
        (ALL, [ALL], math.inf, 16),
        (ALL, [ALL] * 3, math.inf, 5),
        (LOW, [LOW, HIGH], math.inf, 8),
        (LOW, [LOW, LOW, HIGH], math.inf, 4),
        (ALL, [ALL] * 2, 4, 2),
        (ALL, [ALL] * 40, math.inf, 1),
    ],
)
def test_ranks_divide_the_cores(allowed, on_node, quota, threads):
    assert resources.share_of_cores(allowed, on_node, quota) == threads


@pytest.mark.parametrize(("name", "ranks", "share"), [("gpu", 1, 64), ("gpu", 8, 12), ("cpu", 8, 64)])
def test_ranks_with_gpus_divide_the_memory_of_the_host(monkeypatch, name, ranks, share):
    monkeypatch.setattr(machine, "usable_memory", lambda: 96 << 30)
    device = resources.Device(SimpleNamespace(name=name), 0, [ALL] * ranks)
    assert resources.share_of_host(device, 64 << 30) == share << 30


@pytest.fixture
def logged(monkeypatch, capsys):
    """Returns the lines that a log gets from stages that do ten points a second, for so many seconds each."""
    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])

    def run(durations, verbose=False):
        reporter = progress.ConsoleReporter(verbose=verbose)
        for seconds in durations:
            lines = reporter.progress("sum", "points", 1000 + 10 * seconds, 1000)
            for _ in range(seconds):
                clock[0] += 1
                lines.advance(10)
        return capsys.readouterr().err.splitlines()

    return run


def test_a_batch_log_gets_a_line_now_and_then(logged):
    printed = logged([100])
    assert printed[0] == "sum: 51% of 2,000 points, 98 s left"
    assert len(printed) == 4


def test_short_stages_are_silent_until_they_add_up(logged):
    assert logged([1] * 29) == []
    assert len(logged([1] * 95)) == 3


def test_a_verbose_log_has_the_rate_and_time_of_every_stage(logged):
    printed = logged([100, 1], verbose=True)
    assert printed[0] == "sum: 51% of 2,000 points, 10 points/s, 98 s left"
    assert printed[4:] == [
        "sum: 100% of 2,000 points, 10 points/s, took 2 min",
        "sum: 100% of 1,010 points, 10 points/s, took 1.00 s",
    ]
