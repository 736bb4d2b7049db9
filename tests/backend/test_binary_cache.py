import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hpcsuite.backend.binary_cache import load_or_build


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCSUITE_CACHE", str(tmp_path))

    def build(file):
        fetch.builds += 1
        file.write_text("half")
        time.sleep(0.05)
        file.write_text("whole")

    def fetch(*key):
        return load_or_build(key, ".so", build, Path.read_text)

    fetch.builds = 0
    return fetch


def test_many_at_once_build_once(fetch):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fetch, ["source"] * 8)) == {"whole"}
    assert fetch.builds == 1


def test_every_part_of_the_key_counts(fetch):
    for key in (("a", "b"), ("a", "c"), ("ab", ""), ("a", "b")):
        fetch(*key)
    assert fetch.builds == 3


def test_a_damaged_binary_is_built_again(fetch, tmp_path):
    fetch("source")
    next(tmp_path.rglob("*.so")).write_text("wh")
    assert fetch("source") == "whole"


def test_a_home_that_cannot_be_written(fetch, monkeypatch):
    monkeypatch.delenv("HPCSUITE_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/nobody")
    assert [fetch("source"), fetch("source"), fetch.builds] == ["whole", "whole", 1]
