"""Reads and downloads that are large enough to be made in pieces."""

import numpy as np

from hpcsuite.io.source import MAX_WINDOW, PlainFile
from hpcsuite.sequences.device import fetch
from hpcsuite.sequences.sequence_file import gather


def test_ranges_all_over_a_large_file_are_gathered_in_order(tmp_path):
    random = np.random.default_rng(1)
    content = random.integers(0, 256, 8 * MAX_WINDOW, np.uint8)
    content.tofile(tmp_path / "content")
    begins, ends = np.sort(random.choice(len(content), 8000, replace=False)).reshape(-1, 2).T
    expected = np.concatenate([content[begin:end] for begin, end in zip(begins, ends, strict=True)])
    assert np.array_equal(gather(PlainFile(tmp_path / "content"), begins, ends), expected)


def test_a_large_array_is_fetched_whole(backend):
    values = np.arange(2_400_006, dtype=np.int32).reshape(-1, 6)
    on_device = backend.upload(values)
    for rows in (slice(None), slice(5, 9), slice(0)):
        assert np.array_equal(fetch(backend, on_device[rows]), values[rows])
