from types import SimpleNamespace

from hpcsuite.driver.manifest import fingerprints


def reading(path, grows=False):
    return SimpleNamespace(settings=path, inputs_grow=lambda: grows)


def test_a_folder_counts_by_its_files(tmp_path):
    (tmp_path / "analysis.tdf").write_text("a")
    before = fingerprints(reading(tmp_path))
    assert fingerprints(reading(tmp_path)) == before
    (tmp_path / "analysis.tdf").write_text("b")
    assert fingerprints(reading(tmp_path)) != before


def test_an_input_that_grows_never_matches(tmp_path):
    assert fingerprints(reading(tmp_path, grows=True)) != fingerprints(reading(tmp_path, grows=True))
