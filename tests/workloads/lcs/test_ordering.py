"""The packed sorts of hits, against plain ones."""

import numpy as np
import pytest

from hpcsuite.workloads.lcs.hits import order_by
from hpcsuite.workloads.lcs.search.hits import among_lowest


@pytest.mark.parametrize("widths", [(3,), (62,), (2, 3), (30, 30), (20, 20, 20, 20, 20, 2), (2, 61, 2), (1, 1, 62)])
def test_rows_are_ordered_as_by_a_stable_lexical_sort(widths):
    random = np.random.default_rng(len(widths))
    columns = [random.choice(random.integers(-(1 << width - 1), 1 << width - 1, 5), 3000) for width in widths]
    assert order_by(*columns).tolist() == np.lexsort(columns[::-1]).tolist()


@pytest.mark.parametrize("count", [1, 7, 2**62])
def test_the_lowest_of_each_group_are_found_with_their_ties(count):
    random = np.random.default_rng(2)
    groups = random.choice([1, 2, 5, 1000], 200)
    values = random.choice([-9e6, -1500.5, -1400, 5e-300, *10.0 ** np.arange(-40, 3)], len(groups))
    lower = ((groups[:, None] == groups) & (values[:, None] > values)).sum(axis=1)
    assert among_lowest(groups, values, count).tolist() == (lower < count).tolist()
