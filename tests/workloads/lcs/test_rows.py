"""The host's copies of rows, against NumPy's."""

import numpy as np
import pytest

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.workloads.lcs.engine.rows import as_numbers, pair_bounds, put, take, take_runs
from hpcsuite.workloads.lcs.hits import pair_starts
from hpcsuite.workloads.lcs.residues import SITE
from hpcsuite.workloads.lcs.search.letters import Letters, some_letters


@pytest.mark.parametrize("count", [0, 1, 70_000])
def test_rows_are_copied_as_by_numpy(count):
    host, random = CpuBackend(3), np.random.default_rng(count)
    table = np.zeros((count, 2), SITE)
    as_numbers(table)[:] = random.integers(2, size=(count, 2, 9))
    rows, order = table[:, 1], random.permutation(count)
    for each in (table, rows, table[:, :0]):
        assert np.array_equal(take(host, each, order), each[order])

    restored = np.zeros(count, SITE)
    put(host, restored, order, rows[order])
    assert np.array_equal(restored, rows)

    bounds = pair_bounds(host, rows)
    assert bounds.tolist() == [*pair_starts(rows), count]
    sizes = np.diff(bounds)
    is_even = np.repeat(np.arange(len(sizes)) % 2 == 0, sizes)
    assert np.array_equal(take_runs(host, rows, bounds[:-1:2].copy(), sizes[::2]), rows[is_even])


def test_some_records_are_copied_whole(backend):
    random = np.random.default_rng(0)
    records = [random.integers(65, 91, length, np.uint8) for length in (3, 0, 256, 9, 1000, 255)]
    starts = np.cumsum([0, *map(len, records)])
    rows = np.array([1, 2, 4, 5])
    some = some_letters(backend, Letters(backend.upload(np.concatenate(records)), starts), rows)
    assert some.lengths.tolist() == [0, 256, 1000, 255]
    assert np.array_equal(backend.download(some.letters), np.concatenate([records[row] for row in rows]))
