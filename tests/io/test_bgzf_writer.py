import gzip
import io

import numpy as np
import pytest

from hpcsuite.io.bgzf import BGZF_BLOCK_BYTES, BGZF_EOF, bgzf_writer


@pytest.mark.parametrize("sizes", [[], [0], [1], [BGZF_BLOCK_BYTES], [5, 300_000, 0, 65_536, 7], [999] * 200])
def test_each_block_states_its_size_even_if_it_does_not_shrink(sizes):
    random = np.random.default_rng(1)
    parts = [random.integers(256, size=size, dtype=np.uint8) for size in sizes]
    stream = io.BytesIO()
    with bgzf_writer(stream) as writer:
        writer.writelines(parts)
    rest, blocks = stream.getvalue(), []
    assert rest.endswith(BGZF_EOF)
    while rest:
        size = int.from_bytes(rest[16:18], "little") + 1
        blocks.append(gzip.decompress(rest[:size]))
        rest = rest[size:]
    assert b"".join(blocks) == b"".join(parts) and all(blocks[:-1])


def test_a_failure_leaves_no_end_marker():
    stream = io.BytesIO()
    with pytest.raises(KeyError), bgzf_writer(stream):
        raise KeyError
    assert stream.getvalue() == b""
