"""Gives each rank its back end and its share of the cores and the memory."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hpcsuite.backend import Backend, machine
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.backend.gpu_probe import NoGpuError, gpu_count, nvidia_driver, open_gpu
from hpcsuite.driver.mpi.communicator import Communicator
from hpcsuite.driver.mpi.launcher import LocalRank, cores_of_launcher, local_rank, number_from_environment, stated_size
from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.framework.stage import MIN_BUDGET
from hpcsuite.messages import counted, format_bytes

BACKENDS = ("auto", "gpu", "cpu")
MAX_THREADS = 4096

idle_backends: dict[tuple[str, int], Backend] = {}
"""Those that earlier runs of this process have released, by their name and `Device.number`."""
_gpu_users: set[int] = set()
"""It holds this process if that has opened a GPU, or the one that it was forked from."""


@dataclass(frozen=True)
class Device:
    backend: Backend
    number: int
    """For a GPU, the number that it was opened by. For a CPU, the number of threads."""
    cores_on_node: Sequence[frozenset[int]]
    warning: str | None = None

    @cached_property
    def host(self) -> Backend:
        return self.backend if self.backend.name == "cpu" else open_device("cpu", 0, self.cores_on_node).backend

    def __str__(self) -> str:
        return f"{self.backend.name} ({self.backend.description})"


def _rank_on_shared_node(comm: Communicator) -> LocalRank | None:
    """Returns None unless the node has ranks outside `comm`. They cannot be asked, and are taken to run jobs too."""
    local = local_rank()
    return local if local and local.size > comm.node_size and comm.size != stated_size() else None


def cores_on_node(comm: Communicator) -> list[frozenset[int]]:
    """Collective. Returns the cores that each rank of this node may use."""
    allowed = machine.allowed_cores()
    known = comm.allgather_on_node(allowed)
    local = _rank_on_shared_node(comm)
    if local is None:
        return known
    # Ranks that are bound are spread evenly over the launcher's cores.
    ranks_on_cores = max(1, round(local.size * len(allowed) / max(cores_of_launcher(local), len(allowed))))
    return [allowed] * ranks_on_cores + [frozenset()] * (local.size - ranks_on_cores)


def gpu_number(comm: Communicator) -> int:
    """Rank r of a node takes GPU r. `open_gpu` counts round again if there are fewer."""
    local = _rank_on_shared_node(comm)
    return local.rank if local else comm.node_rank


def share_of_cores(allowed: frozenset[int], on_node: Sequence[frozenset[int]], quota: float) -> int:
    """Divides each core among the ranks that may use it, and the cgroup's `quota` of cores among all."""
    users = Counter(core for cores in on_node for core in cores)
    share = min(sum(1 / users[core] for core in allowed), quota / len(on_node))
    return max(1, int(share + 1e-6))


def thread_count(on_node: Sequence[frozenset[int]]) -> int:
    chosen = number_from_environment("HPCSUITE_THREADS", MAX_THREADS)
    return chosen or share_of_cores(machine.allowed_cores(), on_node, machine.core_quota())


def has_idle_backend(choice: str) -> bool:
    """Whether an earlier run has left a back end that makes `open_device` quick."""
    return any(choice in (name, "auto") for name, _ in list(idle_backends))


def release_device(device: Device) -> None:
    """The next run of this process takes the back end over, with its kernels and some buffers."""
    device.backend.rest()
    idle_backends[device.backend.name, device.number] = device.backend


def open_device(choice: str, number: int, cores: Sequence[frozenset[int]]) -> Device:
    warning = None
    if choice != "cpu":
        if _gpu_users - {os.getpid()}:
            raise HpcsuiteError(
                "CUDA does not work in a process that was forked after the GPU had been used; "
                'start it with multiprocessing.get_context("spawn"), or give backend="cpu"'
            )
        try:
            gpu = idle_backends.pop(("gpu", number), None) or open_gpu(number)
            _gpu_users.add(os.getpid())
            return Device(gpu, number, cores)
        except NoGpuError as error:
            if choice == "gpu":
                raise HpcsuiteError(f"--backend gpu: no usable GPU: {error}") from None
            if nvidia_driver():
                warning = f"running on the CPU, because {error}"
    threads = thread_count(cores)
    idle = idle_backends.pop(("cpu", threads), None)
    return Device(idle or CpuBackend(threads), threads, cores, warning)


def share_of_memory(comm: Communicator, device: Device, memory: int | None) -> int:
    """Collective. Divides `memory`, the budget of a whole device, among the ranks that use the device."""
    backend = device.backend
    ranks = comm.allgather_on_node(backend.identity).count(backend.identity)
    if local := _rank_on_shared_node(comm):
        ranks = max(ranks, _ranks_on_device(backend, local))

    def share() -> int:
        available = backend.available_memory()
        budget = available if memory is None else min(int(memory), available)
        if budget // ranks < MIN_BUDGET:
            source = "--memory" if budget == memory else f"the free memory of the {backend.name.upper()}"
            raise InputError(
                f"{source} leaves {format_bytes(budget // ranks)} for each of {counted(ranks, 'rank')}, "
                f"and a rank needs at least {format_bytes(MIN_BUDGET)}"
            )
        backend.limit_memory(budget // ranks)
        return budget // ranks

    return comm.collective(share)


def share_of_host(device: Device, budget: int) -> int:
    """A GPU's budget says nothing of its node's memory, of which a batch job may have far less."""
    if device.backend.name == "cpu":
        return budget
    return max(MIN_BUDGET, min(budget, machine.usable_memory() // len(device.cores_on_node)))


def _ranks_on_device(backend: Backend, local: LocalRank) -> int:
    """Assumes that the node's other ranks choose their devices as this one has."""
    if backend.name == "cpu":
        return local.size
    if local.variable == "SLURM_LOCALID" and "SLURM_GPUS_PER_TASK" in os.environ:  # no other task sees its GPU
        return 1
    gpus = gpu_count()
    return len(range(local.rank % gpus, local.size, gpus))


def refuse_mixed_backends(comm: Communicator, device: Device) -> None:
    """Collective. One rank without its GPU shows a broken machine, and would slow every other."""
    root_backend, root_warning = comm.on_root(lambda: (device.backend.name, device.warning))

    def compare() -> None:
        if device.backend.name != root_backend:
            reason = device.warning or root_warning or "one has no NVIDIA driver"
            raise HpcsuiteError(
                f"this rank has the {device.backend.name} back end and rank 0 the {root_backend} ({reason}); "
                "mend that, or give --backend cpu"
            )

    comm.collective(compare)
