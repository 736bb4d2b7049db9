import contextlib
import os

import numpy as np

from hpcsuite.driver.pooling import share


def test_arrays_are_shared_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as on conda-forge's
    with contextlib.ExitStack() as cleanup:
        shared, _ = share({"squares": np.arange(5) ** 2}, 2, cleanup)
        assert shared.opened()["squares"].tolist() == [0, 1, 4, 9, 16]
        assert not os.get_inheritable(int(shared.path.name))


def test_arrays_of_several_huge_pages_outlast_the_file_and_are_read_only():
    arrays = {"long": np.arange(1_500_001, dtype=np.uint32), "none": np.empty((0, 3)), "short": np.ones(7, np.uint8)}
    with contextlib.ExitStack() as cleanup:
        shared, copies = share(arrays, 3, cleanup)
        opened = shared.opened()
    np.testing.assert_equal(copies, arrays)
    del copies
    np.testing.assert_equal(opened, arrays)
    assert not any(array.flags.writeable for array in opened.values())
