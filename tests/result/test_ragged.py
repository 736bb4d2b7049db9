import numpy as np
import pytest

from hpcsuite.result.ragged import fitting_runs, joined_ranges


@pytest.mark.parametrize(("step", "expected"), [(1, [7, 8, 0, 1, 2]), (4, [7, 11, 0, 4, 8])])
def test_ranges_are_joined_in_the_given_order(step, expected):
    assert joined_ranges(np.array([7, 3, 0]), np.array([2, 0, 3]), step).tolist() == expected


def test_runs_are_as_long_as_fits_and_hold_every_item():
    assert list(fitting_runs(np.array([2, 3, 0, 9, 1, 4, 1]), 5)) == [range(3), range(3, 4), range(4, 6), range(6, 7)]
    assert list(fitting_runs(np.empty(0, np.int64), 5)) == []
