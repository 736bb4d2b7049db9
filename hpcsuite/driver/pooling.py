"""The CPU ranks of a node pool their cores and memory for what each of them would otherwise make for itself.

Shared arrays lie in a file without a name, which the other ranks open through /proc. Unlike one in /dev/shm it has no
limit of its own, and vanishes with the ranks however they end. It is given huge pages, as NumPy's arrays are: small
ones slow random reads down, and take long to map and to free.
"""

import contextlib
import ctypes
import math
import mmap
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend, machine
from hpcsuite.driver.mpi.communicator import Communicator
from hpcsuite.errors import HpcsuiteError
from hpcsuite.framework.tiling import round_up
from hpcsuite.io.file_systems import C_LIBRARY, open_memory_file
from hpcsuite.io.source import Bytes

_HUGE_PAGE = 2 << 20
_MAP_FIXED = 0x10
_MADV_COLLAPSE = 25


@dataclass(frozen=True)
class Pool:
    """Ranks that can map each other's memory. The lowest of them names it."""

    name: int
    ranks: int = 1
    threads: int = 1
    cores: frozenset[int] = frozenset()

    @contextlib.contextmanager
    def on_all_cores(self) -> Iterator[None]:
        """Lifts the binding of this rank, whose threads then run on the cores of all."""
        own = machine.allowed_cores()
        _bind_threads(self.cores)
        try:
            yield
        finally:
            _bind_threads(own)


def _bind_threads(cores: frozenset[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), cores)


def join_pool(comm: Communicator, backend: Backend) -> Pool:
    """Collective. A rank stays alone if it has a GPU, or if containers hide the node's ranks from each other."""
    if comm.node_size == 1 or backend.name != "cpu":
        return Pool(comm.rank)
    with os.fdopen(open_memory_file(), "rb") as probe:
        files = comm.allgather_on_node((_path_of(probe.fileno()), os.fstat(probe.fileno())))
        sees_all = all(_is_file(path, status) for path, status in files)
        members = comm.allgather_on_node((sees_all, comm.rank, backend.threads, machine.allowed_cores()))
    seen, ranks, threads, cores = zip(*members, strict=True)
    all_cores = frozenset().union(*cores)
    return Pool(ranks[0], len(ranks), min(sum(threads), len(all_cores)), all_cores) if all(seen) else Pool(comm.rank)


def _path_of(descriptor: int) -> Path:
    return Path(f"/proc/{os.getpid()}/fd/{descriptor}")


def _is_file(path: Path, status: os.stat_result) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(path.stat(), status)
    return False


class _Placed(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def within(self, memory: Bytes) -> NDArray[Any]:
        return np.frombuffer(memory, self.dtype, math.prod(self.shape), self.offset).reshape(self.shape)


class SharedArrays(NamedTuple):
    """Where the ranks of a pool find some arrays."""

    path: Path
    places: dict[str, _Placed]

    def opened(self) -> dict[str, NDArray[Any]]:
        with _errors_explained(), self.path.open("rb") as file:
            memory = _mapped(file.fileno(), mmap.PROT_READ, mmap.MAP_POPULATE)
        return {name: place.within(memory) for name, place in self.places.items()}


def share(
    arrays: Mapping[str, NDArray[Any]], threads: int, cleanup: contextlib.ExitStack
) -> tuple[SharedArrays, dict[str, NDArray[Any]]]:
    """Returns copies, and where other ranks can open them until `cleanup` ends. They last while any rank has them."""
    places = {}
    size = 0
    for name, array in arrays.items():
        places[name] = _Placed(size, array.shape, array.dtype)
        size += round_up(array.nbytes + 1, mmap.PAGESIZE)
    with _errors_explained():
        descriptor = open_memory_file()
        cleanup.callback(os.close, descriptor)
        os.ftruncate(descriptor, size)
        memory = _mapped(descriptor, mmap.PROT_READ | mmap.PROT_WRITE)
    copies = {name: place.within(memory) for name, place in places.items()}
    with ThreadPoolExecutor(threads) as copiers:
        pages = memory[: size - size % _HUGE_PAGE].reshape(-1, _HUGE_PAGE)
        list(copiers.map(_make_huge, np.array_split(pages, threads)))
        copying = []
        for name, array in arrays.items():
            parts = (np.array_split(each.reshape(-1), threads) for each in (copies[name], array))
            copying += [copiers.submit(np.copyto, target, source) for target, source in zip(*parts, strict=True)]
    for part in copying:
        part.result()
    return SharedArrays(_path_of(descriptor), places), copies


def _mapped(descriptor: int, protection: int, flags: int = 0) -> Bytes:
    """Maps a file at the start of a huge page. `mmap` cannot choose an address, so it only holds the room."""
    size = os.fstat(descriptor).st_size
    room = np.frombuffer(mmap.mmap(-1, size + _HUGE_PAGE, mmap.MAP_PRIVATE, protection), np.uint8)
    memory = room[-room.ctypes.data % _HUGE_PAGE :][:size]
    flags |= mmap.MAP_SHARED | _MAP_FIXED
    # Its result is cut to an int, which for an aligned address is never -1.
    if C_LIBRARY.mmap(*_extent(memory), protection, flags, descriptor, ctypes.c_int64(0)) == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return memory


def _make_huge(pages: Bytes) -> None:
    """Takes [page, byte] of a new file. Before Linux 6.1, or if memory is fragmented, the pages stay small."""
    pages[:, 0] = 0  # a page that is all a hole would be skipped
    C_LIBRARY.madvise(*_extent(pages), _MADV_COLLAPSE)


def _extent(memory: Bytes) -> tuple[ctypes.c_void_p, ctypes.c_size_t]:
    return ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(memory.nbytes)


@contextlib.contextmanager
def _errors_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HpcsuiteError(f"the ranks of a node cannot share memory: {error.strerror}; run one on each") from None
