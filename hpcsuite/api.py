"""The Python interface."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpcsuite.driver.destination import Destination, FileDestination, MemoryDestination
from hpcsuite.driver.preparation import Request
from hpcsuite.driver.progress import WarningReporter
from hpcsuite.driver.run import run_job
from hpcsuite.driver.team import join_team
from hpcsuite.result.reader import Result

__all__ = ["Result", "load", "run"]


def run(
    job: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    *,
    backend: str = "auto",
    memory: int | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    comm: Any = None,
) -> Result:
    """Runs a job, given as the path of a YAML file or as a dict of the same form.

    With an `output` the result goes to that file, and the run can resume; with none it stays in memory.
    `memory` is the budget of one device, in bytes or like "2G". `overrides` maps dotted keys to values.
    Under `mpiexec`, every rank of `comm` (by default, every rank) must make the call, and all get the result.
    """
    request = Request(job, overrides or {}, backend, memory)
    destination: Destination = MemoryDestination() if output is None else FileDestination(Path(output))
    with join_team(comm, request.modules_that_fork()) as team:
        result = Result(run_job(team, request, destination, WarningReporter()))
        if team.rank == 0:
            result.attributes()  # opens the file before another run can replace it
        return result


def load(path: str | os.PathLike[str]) -> Result:
    """Opens a result file."""
    result = Result(Path(path))
    result.attributes()  # a file that is no result fails now rather than at its first use
    return result
