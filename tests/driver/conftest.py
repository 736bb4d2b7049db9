import shutil

import h5py
import numpy as np
import pytest

import hpcsuite
from hpcsuite.cli.example import examples
from tests import launching

JOB = """\
workload: formfactor
shape: {type: mesh, file: knot.obj, scale: 3}
q:
  x: [0.0, 0.01]
  y: {min: -1, max: 1, points: 301}
  z: {min: 0, max: 2, points: 300}
"""


class Study:
    """A job of two stages, in a folder of its own."""

    def __init__(self, folder, backend="cpu"):
        self.folder, self.backend = folder, backend
        self.job, self.output, self.checkpoint = folder / "job.yaml", folder / "job.h5", folder / "job.h5.partial"
        self.job.write_text(JOB)
        shutil.copy(examples()["formfactor"].with_name("knot.obj"), folder)

    def command(self, *words, **options):
        return launching.command("run", self.job, "--backend", self.backend, *words, **options)

    def run(self, *words, variables=None, **options):
        return launching.launch(self.command(*words, **options), **(variables or {}))

    def saved_units(self):
        journal = self.checkpoint / "journal"
        return journal.read_bytes().count(b"\n") if journal.exists() else 0

    def interrupt(self, after_units=4, **options):
        with launching.started(self.command(faults=["slow"], **options)) as process:
            launching.wait_for(lambda: self.saved_units() >= after_units, process)
        assert not self.output.exists()

    def check(self, done, overrides=None):
        """The run left the F of an undisturbed run in memory, and nothing else. Returns what is under /run."""
        assert done.returncode == 0, done.stderr
        expected = hpcsuite.run(self.job, backend="cpu", overrides=overrides)["F"]
        with h5py.File(self.output) as file:
            np.testing.assert_allclose(file["formfactor/F"], expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max())
            run = dict(file["run"].attrs) | {name: file["run"][name][...] for name in set(file["run"]) - {"stages"}}
        assert run["units_computed"].sum() + run["units_resumed"] == run["units_planned"]
        assert not self.checkpoint.exists()
        return run


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.fixture
def study_on_each_backend(tmp_path, backend_name):
    return Study(tmp_path, backend_name)
