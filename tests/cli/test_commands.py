import os
import pty
import subprocess

import pytest
from matplotlib.image import imread

from hpcsuite.cli.example import examples
from tests import launching
from tests.launching import assert_refused, hpcsuite, succeed

JOB = examples()["formfactor"]


@pytest.mark.parametrize("name", examples())
def test_every_example_can_be_copied_checked_run_shown_and_plotted(tmp_path, name):
    assert name in succeed("example").stdout
    succeed("example", name, "my folder", cwd=tmp_path)
    job = tmp_path / "my folder" / f"{name}.yaml"
    plan = succeed("check", job).stdout
    assert all(f"\n{topic}: " in plan for topic in ("plan", "memory", "output"))
    assert not list(job.parent.glob("*.h5*"))
    succeed("run", job)
    shown = succeed("show", job.with_suffix(".h5")).stdout
    assert "ranks: 1" in shown and "compute_seconds" in shown
    succeed("plot", job.with_suffix(".h5"))
    assert imread(job.with_suffix(".png")).std() > 0.05


def test_an_example_never_overwrites_a_user_s_file(tmp_path):
    (tmp_path / "formfactor.yaml").write_text("mine")
    assert_refused(hpcsuite("example", "formfactor", tmp_path), 2, "formfactor.yaml", "differs")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "q", ["{x: 0, y: 0, z: 0}", "{x: [3, 1, 1, 2], y: 0, z: 0}", "{x: [1, 0], y: [0, 2, 1], z: 1}"]
)
def test_any_grid_can_be_plotted(tmp_path, q):
    succeed("run", JOB, "-o", tmp_path / "out.h5", "--set", f"q={q}")
    assert succeed("plot", tmp_path / "out.h5", "-o", tmp_path / "picture.png").stderr == ""
    assert imread(tmp_path / "picture.png").std() > 0.02
    assert_refused(hpcsuite("plot", tmp_path / "out.h5", "-o", tmp_path / "out.h5"), 2, ".png")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([], "COMMAND"),
        (["run"], "JOB.yaml"),
        (["run", "absent.yaml"], "absent.yaml"),
        (["run", JOB, "--backend", "tpu"], "--backend"),
        (["check", JOB, "--set", "workload=formfacter"], "formfactor"),
        (["check", JOB, "--set", "q.y.points=0"], "q.y.points"),
        (["show", JOB], "not an hpcsuite result"),
        (["plot", "absent.h5"], "absent.h5"),
        (["example", "absent"], "formfactor"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, words, phrase):
    assert_refused(hpcsuite(*words, cwd=tmp_path), 2, phrase)


def test_the_gpu_back_end_without_a_gpu_is_an_error(tmp_path):
    options = {"ranks": 2, "variables": {"CUDA_VISIBLE_DEVICES": ""}}
    assert_refused(hpcsuite("run", JOB, "-o", tmp_path / "out.h5", "--backend", "gpu", **options), 1, "no usable GPU")
    assert not list(tmp_path.iterdir())


def test_info_reports_the_ranks_once():
    report = succeed("info", ranks=2).stdout
    assert report.count("ranks: 2 on 1 node") == 1
    assert all(f"\n{topic}: " in report for topic in ("MPI", "GPU", "compiler"))


def test_info_says_what_to_fix():
    report = succeed("info", variables={"MPI4PY_LIBMPI": "no-such-library", "CXX": "no-such-compiler"}).stdout
    assert "hpcsuite[mpich]" in report and "no-such-compiler, which was not found" in report


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_terminal_gets_a_bar(tmp_path, ranks):
    ours, theirs = pty.openpty()
    words = launching.command("run", JOB, "-o", tmp_path / "out.h5", ranks=ranks)
    variables = launching.environment(TERM="xterm", COLUMNS="120", PYTHONUTF8="1")
    with subprocess.Popen(words, stderr=theirs, env=variables) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # how a terminal says that its program has ended
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0 and "━" in shown.decode() and b"points/s" in shown
