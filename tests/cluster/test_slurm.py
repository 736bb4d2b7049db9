"""Generated scripts and the templates, submitted to a real SLURM."""

import os
import subprocess
from pathlib import Path

import h5py

from tests.cluster.conftest import LIBRARIES
from tests.driver.conftest import Study
from tests.launching import ROOT, command

TEMPLATES = ROOT / "jobs" / "generic"
FINE = subprocess.CompletedProcess([], 0)
STALLING = ["env", f"PYTHONPATH={Path(__file__).with_name('stalling')}{os.pathsep}{ROOT}"]
ON_CPUS = ("--backend", "cpu", "--ranks-per-node", 2, "--submit")


def reach_the_time_limit(slurm, job):
    """Within two minutes of the limit, SLURM sends its warning. The next turn gets the whole time again."""
    slurm.call("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    slurm.wait_until(lambda: slurm.field(job, "RestartCnt") == ["1"] or slurm.field(job, "State") == ["FAILED"])
    slurm.call("scontrol", "update", f"JobId={job}", "TimeLimit=30")


def test_a_job_saves_at_the_time_limit_is_requeued_and_finishes(slurm, study):
    job = slurm.submit(*STALLING, *command("slurm", study.job, *ON_CPUS), cwd=study.folder)
    slurm.wait_until(lambda: study.saved_units() >= 3)
    assert "CPUs=8 Tasks=2" in slurm.call("scontrol", "show", "step", f"{job}.0")
    reach_the_time_limit(slurm, job)
    logs = slurm.finish(job, study.folder)
    assert "the work is saved" in logs and "resuming" in logs
    run = study.check(FINE)
    assert run["ranks"] == 2 and run["units_resumed"] >= 3 and run["units_computed"].sum() > 0


def test_the_last_task_of_an_array_requeues_itself_alone(slurm, study, tmp_path):
    quick = tmp_path / "quick.yaml"
    quick.write_text("workload: formfactor\nshape: {type: sphere, radius: 2}\nq: {x: [0], y: [0], z: [0, 1]}\n")
    array = slurm.submit(*STALLING, *command("slurm", quick, study.job, *ON_CPUS), cwd=tmp_path)
    slurm.wait_until(lambda: study.saved_units() >= 3 and slurm.field(f"{array}_0", "State") == ["COMPLETED"])
    slurm.call("scancel", "--batch", "--signal=USR1", f"{array}_1")
    slurm.wait_until(lambda: slurm.field(f"{array}_1", "RestartCnt") == ["1"])
    slurm.finish(array, tmp_path)
    assert slurm.field(f"{array}_0", "RestartCnt") == ["0"] and quick.with_suffix(".h5").exists()
    assert study.check(FINE)["units_resumed"] >= 3


def test_two_nodes_with_each_library(slurm, study, library):
    words = command("slurm", study.job, "--nodes", 2, *ON_CPUS)
    slurm.finish(slurm.submit(*words, cwd=study.folder, **LIBRARIES[library]), study.folder)
    assert list(study.check(FINE)["host"]) == [b"alpha", b"alpha", b"beta", b"beta"]
    with h5py.File(study.output) as file:
        assert library in file["versions"].attrs["mpi"]


def test_a_series_ends_with_its_table(slurm, study):
    job = slurm.submit(*command("slurm", study.job, "--ranks", "1,3", *ON_CPUS), cwd=study.folder)
    assert "efficiency" in slurm.finish(job, study.folder)
    for ranks in (1, 3):
        with h5py.File(study.folder / f"job.scaling-{job}" / f"ranks-{ranks}.h5") as file:
            assert file["run"].attrs["ranks"] == ranks


def test_templates_take_the_job_and_its_options(slurm, tmp_path):
    two_gpus = ["--nodes=1", "--ntasks-per-node=2", "--gpus-per-node=2"]
    for name, sizes, ranks in [("one-gpu", [], 1), ("gpu-nodes", two_gpus, 2), ("cpu-nodes", [], 4)]:
        (folder := tmp_path / f"{name} $x").mkdir()
        study = Study(folder)
        job = slurm.submit("sbatch", *sizes, TEMPLATES / f"{name}.sbatch", "job.yaml", "--backend=cpu", cwd=folder)
        slurm.finish(job, folder)
        assert study.check(FINE)["ranks"] == ranks


def test_a_failure_is_not_requeued(slurm, tmp_path):
    job = slurm.submit("sbatch", "--array=0-1", TEMPLATES / "array.sbatch", "a b.yaml", "c.yaml", cwd=tmp_path)
    logs = slurm.finish(job, tmp_path, "FAILED")
    assert "hpcsuite: a b.yaml" in logs and "hpcsuite: c.yaml" in logs
    assert slurm.field(job, "RestartCnt") == ["0", "0"]
