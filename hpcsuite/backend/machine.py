"""The cores and memory that this process may really use."""

import contextlib
import math
import os
import platform
from collections.abc import Iterator
from functools import cache
from pathlib import Path


@cache
def processor() -> tuple[str, str]:
    """The processor's name and its instruction sets."""
    fields = _fields(Path("/proc/cpuinfo"))
    name = fields.get("model name", "unknown")
    return (platform.machine() if name == "unknown" else name), fields.get("flags") or fields.get("Features", "")


def allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


_max_cores = math.inf


def limit_cores(count: int) -> None:
    """Lowers `core_quota` for this process, at the user's wish."""
    global _max_cores
    _max_cores = count


def core_quota(root: Path = Path("/")) -> float:
    """How many cores' worth of time the user and the cgroups allow."""
    return min(_max_cores, _cgroup_cores(root))


@cache
def _cgroup_cores(root: Path) -> float:
    quotas = [math.inf]
    for folder in _cgroup_folders(root, "cpu"):
        pair = _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if pair and pair[0] > 0:
            quotas.append(pair[0] / pair[1])
    return min(quotas)


def usable_memory(root: Path = Path("/")) -> int:
    """Free bytes, or the cgroups' limit if that is less."""
    free = _fields(root / "proc/meminfo").get("MemAvailable")
    size = int(free.split()[0]) * 1024 if free else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([size, *_cgroup_memory_limits(root)])


@cache
def _cgroup_memory_limits(root: Path) -> list[int]:
    limits = []
    for folder in _cgroup_folders(root, "memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return limits


def has_working_directory() -> bool:
    """Clusters purge scratch folders under the shells that stand in them."""
    try:
        Path.cwd()
    except OSError:
        return False
    return True


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in both versions of the hierarchy."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                cgroup = Path(path.lstrip("/"))
                top = root / "sys/fs/cgroup" / (controller if controllers else "")
                yield from (top / folder for folder in (cgroup, *cgroup.parents))


def _numbers(*files: Path) -> list[int]:
    """The integers in the files, or none if a file is missing or says "max"."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []


def _fields(file: Path) -> dict[str, str]:
    """The `name: value` lines up to the first blank one."""
    fields = {}
    with contextlib.suppress(OSError), file.open() as lines:
        for line in lines:
            if not line.strip():
                break
            name, _, value = line.partition(":")
            fields[name.strip()] = value.strip()
    return fields
