import h5py
import numpy as np
import pytest
import yaml

import hpcsuite

JOB = {
    "workload": "formfactor",
    "shape": {"type": "sphere", "radius": "50 A"},
    "q": {"x": 0, "y": np.array([0, 0.1]), "z": {"min": 0, "max": "0.1 1/A", "points": 3}},
}


def test_plain_h5py_reads_the_documented_layout(tmp_path):
    hpcsuite.run(JOB, tmp_path / "out.h5", backend="cpu")
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file.attrs["format_version"], file.attrs["workload"]) == (1, "formfactor")
        assert yaml.safe_load(file.attrs["job"])["shape"] == {"type": "sphere", "radius": 5}
        assert file["versions"].attrs["numpy"] == np.__version__
        assert (file["run"].attrs["backend"], file["run"].attrs["ranks"]) == ("cpu", 1)
        assert file["formfactor/F"].shape == (1, 2, 3)
        assert file["formfactor/F"][0, 0, 0] == pytest.approx(4 / 3 * np.pi * 125)
        assert list(file["formfactor/qz"]) == [0, 0.5, 1]
        units = {
            name: dataset.attrs["units"]
            for group in ("formfactor", "run", "run/stages")
            for name, dataset in file[group].items()
            if name != "stages"
        }
        assert (units["F"], units["qy"], units["compute_seconds"]) == ("nm^3", "1/nm", "s")


def test_a_result_is_the_same_in_memory_and_from_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_memory = hpcsuite.run(JOB, backend="cpu")
    assert not list(tmp_path.iterdir())
    hpcsuite.run(in_memory.job, "out.h5", backend="cpu")
    loaded = hpcsuite.load("out.h5")
    assert list(loaded) == list(in_memory) == ["F", "qx", "qy", "qz"]
    assert (loaded.job, loaded.attributes()) == (in_memory.job, in_memory.attributes())
    for name in ("F", "/formfactor/qz", "formfactor/qy", "/run/host"):
        np.testing.assert_array_equal(loaded[name], in_memory[name])
    with pytest.raises(KeyError, match="F, qx, qy, qz"):
        loaded["G"]


def test_a_later_run_does_not_change_an_open_result(tmp_path):
    first = hpcsuite.run(JOB, tmp_path / "out.h5", backend="cpu")
    second = hpcsuite.run(JOB, tmp_path / "out.h5", backend="cpu", overrides={"shape.radius": 10})
    assert second["F"][0, 0, 0] == pytest.approx(8 * first["F"][0, 0, 0])


def test_a_newer_format_is_refused(tmp_path):
    hpcsuite.run(JOB, tmp_path / "out.h5", backend="cpu")
    with h5py.File(tmp_path / "out.h5", "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(hpcsuite.InputError, match="has format 2"):
        hpcsuite.load(tmp_path / "out.h5")


@pytest.mark.parametrize("options", [{"backend": "tpu"}, {"memory": "much"}, {"memory": 5}])
def test_wrong_options_are_input_errors(options):
    with pytest.raises(hpcsuite.InputError):
        hpcsuite.run(JOB, **options)


@pytest.mark.parametrize("output", [None, "~/out.h5"])
def test_changing_an_array_does_not_change_the_result(tmp_path, monkeypatch, output):
    monkeypatch.setenv("HOME", str(tmp_path))
    result = hpcsuite.run(JOB, output, backend="cpu")
    result["F"][...] = 0
    assert abs(result["F"]).max() > 0
    assert output is None or (hpcsuite.load(output)["F"] == hpcsuite.load(tmp_path / "out.h5")["F"]).all()
