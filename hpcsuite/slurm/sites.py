"""What differs from one centre to another."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Site:
    directives: Mapping[str, tuple[str, ...]]
    """By the kind of allocation: whole nodes with GPUs (gpu), whole nodes without (cpu), or a node's share (shared)."""
    ranks_per_node: Mapping[str, int]
    """By back end."""
    remarks: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


SITES = {
    "generic": Site(
        directives={
            "gpu": ("--exclusive", "--mem=0"),
            "cpu": ("--exclusive", "--mem=0"),
            "shared": ("--cpus-per-task=8", "--mem=32G"),
        },
        ranks_per_node={"gpu": 4, "cpu": 4},
    ),
    "perlmutter": Site(
        directives={
            "gpu": ("--constraint=gpu", "--qos=regular", "--exclusive"),
            "cpu": ("--constraint=cpu", "--qos=regular", "--exclusive"),
            "shared": ("--constraint=gpu", "--qos=shared", "--cpus-per-task=32"),
        },
        ranks_per_node={"gpu": 4, "cpu": 8},  # one for each NUMA domain
        remarks=("NOT TRIED on Perlmutter: this follows published advice. It needs --account, and files in $SCRATCH.",),
        variables={
            "MPICH_GPU_SUPPORT_ENABLED": "0",  # messages are in host memory, and mpi4py need not be linked for more
            "CXI_FORK_SAFE": "1",  # ranks may start a compiler, or a fit's builders
            "CXI_FORK_SAFE_HP": "1",
        },
    ),
}
