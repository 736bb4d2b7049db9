"""What the launcher says about this process, before MPI is asked."""

import os

# Not SLURM_NTASKS: serial commands in a batch script see that too.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")


def _first_set(names: tuple[str, ...]) -> tuple[str, int] | None:
    return next(((name, int(os.environ[name])) for name in names if os.environ.get(name, "").isdecimal()), None)


def stated_size() -> tuple[str, int] | None:
    """The variable that gives the number of processes, and that number."""
    return _first_set(_SIZES)


def stated_rank() -> int:
    found = _first_set((*_RANKS, "SLURM_PROCID") if "SLURM_STEP_NUM_TASKS" in os.environ else _RANKS)
    return found[1] if found else 0


def may_have_company() -> bool:
    size = stated_size()
    return size[1] > 1 if size else _first_set(_RANKS) is not None
