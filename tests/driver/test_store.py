"""How a rank's store keeps chunks: in files, straight on the disk, or in memory."""

import errno
import fcntl
import os
import weakref

import numpy as np
import pytest

from hpcsuite.driver.checkpoint import store as stores
from hpcsuite.driver.checkpoint.store import FileStore, checksum
from hpcsuite.framework.chunks import TEXT_OUTPUT, Chunk
from hpcsuite.io.file_systems import is_local_disk, kind_of


def random_bytes(*sizes):
    return [np.random.default_rng(number).integers(256, size=size, dtype=np.uint8) for number, size in enumerate(sizes)]


@pytest.fixture
def store(tmp_path):
    opened = FileStore(tmp_path, tmp_path / "out", "0", one_node=True, keeps_text=True)
    yield opened
    opened.close()


@pytest.mark.parametrize("order", [1, -1])
def test_text_that_goes_straight_to_the_disk_may_start_and_end_anywhere(tmp_path, monkeypatch, store, order):
    if not is_local_disk(kind_of(tmp_path)):
        pytest.skip("not applicable: the temporary folder is not on a local disk")
    monkeypatch.setattr(stores, "MIN_DIRECT_BYTES", 100)
    texts = random_bytes(8192, 99, 200, (9 << 20) + 1, 5, 4096, 3887, 2 << 20, 10_000)
    offsets = np.cumsum([0, *map(len, texts)]).tolist()
    (tmp_path / "shared").touch()
    for text, offset in list(zip(texts, offsets, strict=False))[::order]:
        assert store.place(Chunk(TEXT_OUTPUT, text), "shared", offset).checksum == checksum(text.data)
    assert (tmp_path / "shared").read_bytes() == np.concatenate(texts).tobytes()


@pytest.mark.parametrize("call", ["open", "pwrite"])
def test_a_disk_that_refuses_direct_writes_gets_ordinary_ones(tmp_path, monkeypatch, store, call):
    original = getattr(os, call)

    def refusing(file, second, *others):
        if (second if call == "open" else fcntl.fcntl(file, fcntl.F_GETFL)) & os.O_DIRECT:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        return original(file, second, *others)

    monkeypatch.setattr(stores, "is_local_disk", lambda _: True)
    monkeypatch.setattr(stores, "MIN_DIRECT_BYTES", 100)
    monkeypatch.setattr(os, call, refusing)
    texts = random_bytes(10_000, 20_000)
    chunk_refs = [store.append(Chunk(TEXT_OUTPUT, text)) for text in texts]
    assert store.locate(chunk_refs[0]).read_bytes() == np.concatenate(texts).tobytes()


def test_much_data_is_dealt_to_a_few_spools(tmp_path, monkeypatch, store):
    monkeypatch.setattr(stores, "_STRIPE_BYTES", 1000)
    rows = random_bytes(*[700] * 30)
    chunk_refs = [store.append(Chunk("rows", each)) for each in rows]
    assert len(list(tmp_path.iterdir())) == stores._STRIPES
    for chunk_ref, each in zip(chunk_refs, rows, strict=True):
        np.testing.assert_array_equal(store.fetch(chunk_ref, 0, chunk_ref.size), each)


def test_stashed_chunks_stay_in_memory_as_far_as_they_may(tmp_path, store):
    size = 5 << 20
    store.max_held_bytes = 2 * size
    rows = random_bytes(*[size] * 4)
    chunk_refs = [store.stash(Chunk("text", each, temporary="first")) for each in rows[:3]]
    assert [file.stat().st_size for file in tmp_path.iterdir()] == [size]
    for chunk_ref, each in zip(chunk_refs, rows, strict=False):
        store.fetch_into(chunk_ref, 7, into := np.empty(size - 10, np.uint8))
        np.testing.assert_array_equal(into, each[7:-3])
        np.testing.assert_array_equal(store.fetch(chunk_ref, 3, 5), each[3:8])

    for spool in {chunk_ref.spool for chunk_ref in chunk_refs}:
        store.discard(spool)
    store.stash(Chunk("text", rows[3], temporary="second"))
    assert not list(tmp_path.iterdir())


def test_closing_frees_the_chunks_in_memory(tmp_path):
    """A run's store lasts until the collector finds it, which may be many runs later."""
    store = FileStore(tmp_path, tmp_path / "out", "0", one_node=True)
    store.max_held_bytes = 1000
    (rows,) = random_bytes(1000)
    store.stash(Chunk("text", rows, temporary="first"))
    held = weakref.ref(rows)
    del rows
    assert held() is not None
    store.close()
    assert held() is None
