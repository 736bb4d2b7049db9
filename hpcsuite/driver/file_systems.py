"""What depends on the kind of file system."""

import contextlib
import ctypes
import re
from pathlib import Path

_KEEP_SIZE, _START_WRITING = 1, 2
_LEAST_WORTH_RESERVING = 512 << 10


def kind_of(path: Path, mounts: Path = Path("/proc/self/mounts")) -> str:
    """Of the file system in which a real, absolute path lies, or empty if that is unknown."""
    with contextlib.suppress(OSError):
        fields = [line.split()[1:3] for line in mounts.read_text(errors="surrogateescape").splitlines()]
        kinds = {
            Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point)): kind for point, kind in fields
        }
        return next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")
    return ""


def loses_shared_writes(kind: str) -> bool:
    """NFS clients write whole pages back, so writers on two nodes would overwrite each other's edges."""
    return kind.startswith("nfs")


def speed_up_writing(kind: str, descriptor: int, offset: int, size: int) -> None:
    """ext4 accounts for each new block as it is written, unless it is reserved. Elsewhere reserving can cost time."""
    if kind == "ext4" and size >= _LEAST_WORTH_RESERVING:
        # If this fails, the write that follows tells why.
        ctypes.CDLL(None).fallocate(descriptor, _KEEP_SIZE, ctypes.c_int64(offset), ctypes.c_int64(size))


def start_flushing(kind: str, descriptor: int) -> None:
    """A local disk then works while the rest is computed, rather than when the file is forced to it."""
    if kind in ("ext4", "xfs"):
        # If this fails, the fsync that follows tells why.
        ctypes.CDLL(None).sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), _START_WRITING)
