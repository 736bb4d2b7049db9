"""Each library under its own mpiexec."""

import subprocess
import sys

import h5py

from tests.cluster.conftest import LIBRARIES
from tests.launching import environment, launch, mpiexec


def launcher(hosts, library, places):
    """`places` is like alpha:2,beta:2."""
    if library == "MPICH":
        options = ["-launcher", "ssh", "-launcher-exec", hosts.remote_shell, "-hosts", places]
        return [*hosts.on("alpha"), mpiexec(), *options]
    passed = [word for name in ("PYTHONPATH", *LIBRARIES[library]) for word in ("-x", name)]
    options = ["--mca", "plm_rsh_agent", hosts.remote_shell, "--host", places, "--bind-to", "none", *passed]
    return [*hosts.on("alpha"), "mpiexec.openmpi", "--allow-run-as-root", "--mca", "mpi_yield_when_idle", "1", *options]


def test_a_job_crosses_two_hosts_over_tcp(hosts, library, study):
    # With one writer, what the other host computes must come through the cable.
    words = [*launcher(hosts, library, "alpha:1,beta:2"), "-n", "3", *study.command("--single-writer", faults=["slow"])]
    before = hosts.bytes_received_by_alpha()
    run = study.check(launch(words, **LIBRARIES[library]))
    assert list(run["host"]) == [b"alpha", b"beta", b"beta"] and run["units_computed"][1:].sum() > 0
    assert hosts.bytes_received_by_alpha() - before > study.output.stat().st_size / 10
    with h5py.File(study.output) as file:
        assert library in file["versions"].attrs["mpi"]


def test_a_rank_s_death_on_the_other_host_ends_the_job_which_then_resumes(hosts, library, study):
    words = [*launcher(hosts, library, "alpha:1,beta:1"), "-n", "2"]
    assert launch([*words, *study.command(faults=["slow", "die:1"])], **LIBRARIES[library]).returncode != 0
    assert study.check(launch([*words, *study.command()], **LIBRARIES[library]))["units_resumed"] > 0


def test_messages_over_2_gib_pass_between_hosts(hosts, library):
    words = [
        *launcher(hosts, library, "alpha:1,beta:1"),
        "-n",
        "2",
        sys.executable,
        "-m",
        "tests.cluster.large_messages",
    ]
    done = subprocess.run(words, env=environment(**LIBRARIES[library]), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and f"passed with {library}" in done.stdout, done.stderr
