"""Stored letters come back as they were, packed or not."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.driver.checkpoint.store import MemoryStore
from hpcsuite.workloads.mem.matcher.letters import StoredLetters, letters_chunk


def test_any_range_is_read_back(backend):
    random, store, host = np.random.default_rng(0), MemoryStore(), CpuBackend(2)
    kinds = [(b"ACGTN\0", 30_001), (b"ACGT", 1), (b"ACGTR", 9_000), (b"N", 2), (b"ACGT", 300)]
    parts = [random.choice(np.frombuffer(alphabet, np.uint8), size) for alphabet, size in kinds]
    parts.append(np.append(parts[-1], np.uint8(ord("O"))))
    chunk_refs = [store.append(letters_chunk(backend, backend.upload(part))) for part in parts]
    assert [chunk_ref.size for chunk_ref in chunk_refs] == [10_001, 1, 9_000, 1, 100, 301]

    reading = {"host": lambda: host, "reading": nullcontext, "fetch_into": store.fetch_into}
    budgets = {"budget": 256 << 10, "host_budget": 256 << 10}
    stored = StoredLetters(SimpleNamespace(backend=backend, **budgets, **reading), chunk_refs)
    text = np.concatenate(parts)
    borders = np.cumsum([0, *map(len, parts)])
    places = np.unique(np.add.outer(borders, range(-2, 3)).clip(0, len(text)))
    for start, stop in np.sort(random.choice(places, (200, 2))).tolist():
        guarded = backend.upload(np.full(stop - start + 4, 7, np.uint8))
        stored.load(start, guarded[2:-2])
        np.testing.assert_array_equal(backend.download(guarded), np.pad(text[start:stop], 2, constant_values=7))
        np.testing.assert_array_equal(stored.read(start, stop - start), text[start:stop])
    np.testing.assert_array_equal(stored.read(5, 2 * len(text)), text[5:])
