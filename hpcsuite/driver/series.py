"""Starts runs of a scaling series on this machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO

from hpcsuite.errors import HpcsuiteError

# Open MPI 4 and 5 would choose the cores themselves, and refuse more ranks than there are.
_OPEN_MPI = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def find_mpiexec() -> str:
    """The one beside Python belongs to the library that mpi4py loads, unless that was chosen otherwise."""
    beside = None if "MPI4PY_LIBMPI" in os.environ else shutil.which("mpiexec", path=Path(sys.executable).parent)
    if found := beside or shutil.which("mpiexec"):
        return found
    raise HpcsuiteError("there is no mpiexec: load your cluster's MPI module, or run: pip install 'hpcsuite[mpich]'")


def start_run(words: Sequence[str], ranks: int, cores: Collection[int], log: IO[bytes]) -> "subprocess.Popen[bytes]":
    """`hpcsuite run` on these cores alone, so that a small run's reading and writing get no spare ones."""
    launcher = [find_mpiexec(), "-n", str(ranks)] if ranks > 1 else []
    command, allowed = [*launcher, sys.executable, "-m", "hpcsuite", "run", *words], os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)  # of this thread, whose children inherit it
    try:
        return subprocess.Popen(
            command, env=_OPEN_MPI | dict(os.environ), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    finally:
        os.sched_setaffinity(0, allowed)
