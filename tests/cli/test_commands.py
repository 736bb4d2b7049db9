import os
import pty
import re
import signal
import subprocess
import sys

import pytest
from matplotlib.image import imread

from hpcsuite.cli import example
from hpcsuite.cli.example import examples
from hpcsuite.cli.main import execute, parse_arguments
from tests import launching
from tests.launching import assert_refused, hpcsuite, succeed

JOB = examples()["formfactor"]


@pytest.mark.parametrize("name", examples())
@pytest.mark.slow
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


def test_help_imports_no_heavy_library():
    done = launching.launch([sys.executable, "-v", "-m", "hpcsuite", "--help"])
    imported = re.findall(r"(?m)^import '([\w.]+)'", done.stderr)
    assert "hpcsuite.workloads.lcs.commands" in imported
    assert not {"numpy", "h5py", "yaml", "hpcsuite.framework.workload"} & set(imported)


def test_an_example_never_overwrites_a_user_s_file(tmp_path):
    (tmp_path / "formfactor.yaml").write_text("mine")
    assert_refused(hpcsuite("example", "formfactor", tmp_path), 2, "formfactor.yaml", "differs")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_an_example_is_copied_without_what_a_run_left_beside_it(tmp_path, monkeypatch):
    for name in ("map.yaml", "genome.fa", "genome.fa.hpcsuite-map", "map.h5", "map.sam"):
        (tmp_path / name).touch()
    monkeypatch.setattr(example, "examples", lambda: {"map": tmp_path / "map.yaml"})
    execute(parse_arguments(["example", "map", str(tmp_path / "copy")]))
    assert {file.name for file in (tmp_path / "copy").iterdir()} == {"map.yaml", "genome.fa"}


@pytest.mark.parametrize(
    "q", ["{x: 0, y: 0, z: 0}", "{x: [3, 1, 1, 2], y: 0, z: 0}", "{x: [1, 0], y: [0, 2, 1], z: 1}"]
)
def test_any_grid_can_be_plotted(tmp_path, q):
    succeed("run", JOB, "-o", tmp_path / "out.h5", "--set", f"q={q}")
    assert succeed("plot", tmp_path / "out.h5", "-o", tmp_path / "picture.png").stderr == ""
    assert imread(tmp_path / "picture.png").std() > 0.02
    assert_refused(hpcsuite("plot", tmp_path / "out.h5", "-o", tmp_path / "out.h5"), 2, ".png")


@pytest.mark.parametrize("name", ["reads.bam", "out.delta", "out.1delta", "out.paf.gz"])
def test_alignments_are_not_taken_for_a_detectors_image(tmp_path, name):
    (tmp_path / name).write_text("1 2 3\n4 5 6\n")
    assert_refused(hpcsuite("plot", name, cwd=tmp_path), 2, name, "a job file makes one")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--backend", "cpu", "run", JOB], "must come first"),
        (["blastp", "-query", JOB], "did you mean search?"),
        (["mummerplot", "out.delta"], "did you mean plot?"),
        (["serach"], "did you mean search?"),
        (["run", JOB, "--verbos"], "did you mean --verbose?"),
        (["search", JOB, JOB, "-max-evalue=1"], "did you mean --max-evalue?"),
        (["run"], "JOB.yaml"),
        (["run", "absent.yaml"], "absent.yaml"),
        (["run", JOB, "--backend", "tpu"], "--backend"),
        (["check", JOB, "--set", "workload=formfacter"], "formfactor"),
        (["check", JOB, "--set", "q.y.points=0"], "q.y.points"),
        (["show", JOB], "not an hpcsuite result, but a job"),
        (["plot", JOB], "formfactor.h5"),
        (["export", JOB.with_name("knot.obj")], "not a whole HDF5 file"),
        (["run", JOB, "-o", "out.png"], "hpcsuite plot"),
        (["run", JOB, "-o", "-"], "standard output"),
        (["check", JOB, "-o", "out.BAM"], "alignments"),
        (["slurm", JOB, "-o", "out.csv"], "hpcsuite export"),
        (["lcs", "a.fa", "b.fa", "-o", "hits.tsv"], "standard output"),
        (["convert", "run.mzML", "-o", "run.csv"], ".h5"),
        (["mummer", "absent.fa", JOB], "hpcsuite: REFERENCE names"),
        (["mummer", JOB, JOB, "absent.fa"], "hpcsuite: QUERY names"),
        (["mummer", "-save", "absent/index", JOB, JOB], "hpcsuite: -save is"),
        (["map", JOB, "absent.fq"], "hpcsuite: READS names"),
        (["map", JOB, JOB, "absent.fq"], "hpcsuite: MATES names"),
        (["example", "lcs", JOB], "is a file"),
        (["plot", "absent.h5"], "absent.h5"),
        (["example", "absent"], "formfactor"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, words, phrase):
    assert_refused(hpcsuite(*words, cwd=tmp_path), 2, phrase)


def test_what_stands_in_for_a_result_is_named(tmp_path):
    (tmp_path / "out.h5.partial").mkdir()
    assert_refused(hpcsuite("plot", "out.h5", cwd=tmp_path), 2, "has not finished")
    succeed("generate", "run.h5", "--size", "16x64", cwd=tmp_path)
    assert_refused(hpcsuite("show", "run.h5", cwd=tmp_path), 2, "a raw file", "ims job")


def test_a_mapping_shows_its_counts_and_tells_where_its_alignments_are(tmp_path):
    succeed("example", "map", cwd=tmp_path)
    succeed("run", "map.yaml", cwd=tmp_path)
    assert "  reads: int64 [], 2000 reads\n" in succeed("show", "map.h5", cwd=tmp_path).stdout
    assert_refused(hpcsuite("export", "map.h5", cwd=tmp_path), 2, "map.sam")


def test_a_command_that_saves_nothing_does_not_promise_to_go_on(tmp_path):
    os.mkfifo(tmp_path / "deck.hig")
    with (
        launching.started(launching.command("import", "deck.hig"), tmp_path) as process,
        (tmp_path / "deck.hig").open("w"),
    ):
        process.send_signal(signal.SIGINT)
        done = launching.finish(process)
    assert (done.returncode, done.stderr.strip()) == (130, "hpcsuite: interrupted")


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
    assert process.returncode == 0 and "━" in shown.decode() and b" points" in shown and b"/s" not in shown


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    refused = hpcsuite("run", tmp_path / "caf\xe9.yaml", variables={"PYTHONIOENCODING": "ascii"})
    assert_refused(refused, 2, r"caf\xe9.yaml")
