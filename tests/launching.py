"""Starts hpcsuite as users do: in processes of its own, under the real mpiexec."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATIENCE = 90


def mpiexec():
    found = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip("there is no mpiexec: pip install 'hpcsuite[mpich]'")


def environment(**extra):
    path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    return {**os.environ, "PYTHONPATH": path, "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "PYTHONFAULTHANDLER": "1", **extra}


def command(*words, ranks=0, faults=()):
    """With no `ranks` there is no launcher. `faults` are those of tests/driver/faults.py."""
    launcher = [mpiexec(), "-n", str(ranks)] if ranks else []
    program = ["tests.driver.faults", ",".join(faults)] if faults else ["hpcsuite"]
    return [*launcher, sys.executable, "-m", *program, *map(str, words)]


@contextlib.contextmanager
def started(words, cwd=None, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(words, cwd=cwd, env=environment(**variables), **pipes) as process:
        try:
            yield process
        finally:
            kill_all(process)


def finish(process):
    try:
        out, err = process.communicate(timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        raise AssertionError(f"{shlex.join(map(str, process.args))} hangs:\n{_stacks(process)}") from None
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def _stacks(process):
    """Aborts the Python processes, whose fault handlers print every thread. Returns all that was printed."""
    family = descendants(process)
    # The launcher is stopped meanwhile, or it would kill the other ranks as soon as the first is gone.
    for member in family:
        with contextlib.suppress(OSError):
            is_python = Path(f"/proc/{member}/exe").resolve() == Path(sys.executable).resolve()
            os.kill(member, signal.SIGABRT if is_python else signal.SIGSTOP)
    time.sleep(1)
    for member in family:
        with contextlib.suppress(ProcessLookupError):
            os.kill(member, signal.SIGCONT)
    try:
        return process.communicate(timeout=5)[1]
    except subprocess.TimeoutExpired as error:
        return (error.stderr or b"").decode(errors="replace")


def launch(words, cwd=None, **variables):
    with started(words, cwd, **variables) as process:
        return finish(process)


def hpcsuite(*words, cwd=None, variables=None, **options):
    return launch(command(*words, **options), cwd, **(variables or {}))


def succeed(*words, **options):
    done = hpcsuite(*words, **options)
    assert done.returncode == 0, done.stderr
    return done


def assert_refused(done, code, *phrases):
    """One message, once, with no traceback."""
    assert done.returncode == code, done.stderr
    assert done.stderr.count("hpcsuite: ") == 1 and "Traceback" not in done.stderr, done.stderr
    for phrase in phrases:
        assert phrase in done.stderr


def wait_for(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, finish(process).stderr
        assert time.monotonic() < deadline
        time.sleep(0.01)


def descendants(process):
    parents = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(file.parent.name)] = int(file.read_text().rpartition(")")[2].split()[1])
    family = [process.pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def kill_all(process):
    if process.poll() is None:
        for member in descendants(process):
            with contextlib.suppress(ProcessLookupError):
                os.kill(member, signal.SIGKILL)
        process.wait()
