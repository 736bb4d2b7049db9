"""Runs on a GPU whose memory another process holds."""

import contextlib
import subprocess
import sys

import pytest

from tests import launching
from tests.endurance.answers import answers_in, differences
from tests.endurance.jobs import KINDS, write_job

pytestmark = pytest.mark.gpu

HOLDER = """
import sys, cupy
held = cupy.cuda.Memory(cupy.cuda.Device().mem_info[0] - int(sys.argv[1]))
print("holding", flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def leaving_free(megabytes):
    words = [sys.executable, "-c", HOLDER, str(megabytes << 20)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "holding\n"
        yield


def test_a_run_makes_do_or_says_why_not(tmp_path):
    jobs = {kind: write_job(kind, tmp_path / kind, 0.2) for kind in KINDS}

    def run_alone(kind, backend):
        return launching.hpcsuite("run", jobs[kind], "--backend", backend)

    def answers(kind):
        return answers_in(jobs[kind].with_suffix(".bam" if kind == "map" else ".h5"))

    for kind in KINDS:
        assert (done := run_alone(kind, "gpu")).returncode == 0, done.stderr
    expected = {kind: answers(kind) for kind in KINDS}

    with leaving_free(1024):  # a context takes about half of it
        for kind in KINDS:
            assert (done := run_alone(kind, "gpu")).returncode == 0, done.stderr
            assert not differences(answers(kind), expected[kind])

    with leaving_free(16):
        launching.assert_refused(run_alone("mem", "gpu"), 1, "GPU", "memory")
        assert not differences(answers("mem"), expected["mem"])
        done = run_alone("mem", "auto")
        assert done.returncode == 0 and "back end: cpu" in done.stdout and "GPU" in done.stderr, done.stderr
        assert not differences(answers("mem"), expected["mem"])
