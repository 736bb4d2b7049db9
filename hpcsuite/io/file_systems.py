"""What depends on the kind of file system."""

import contextlib
import ctypes
import errno
import os
import re
from pathlib import Path

C_LIBRARY = ctypes.CDLL(None, use_errno=True)
_FALLOC_FL_KEEP_SIZE = 1
_MFD_CLOEXEC = 1
_SYNC_FILE_RANGE_WRITE = 2
_MIN_WORTH_RESERVING = 512 << 10
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")


def kind_of(path: Path, mounts: Path = Path("/proc/self/mounts")) -> str:
    """The type of the file system in which a real, absolute path lies, or empty if that is unknown."""
    with contextlib.suppress(OSError):
        fields = [line.split()[1:3] for line in mounts.read_text(errors="surrogateescape").splitlines()]
        kinds = {Path(_OCTAL_ESCAPE.sub(lambda code: chr(int(code[1], 8)), point)): kind for point, kind in fields}
        return next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")
    return ""


def is_local_disk(kind: str) -> bool:
    return kind in ("ext4", "xfs")


def loses_shared_writes(kind: str) -> bool:
    """NFS clients write whole pages back, so writers on two nodes would overwrite each other's edges."""
    return kind.startswith("nfs")


def open_memory_file() -> int:
    """Returns the descriptor of a new file in memory. conda-forge's Python is built without `os.memfd_create`."""
    descriptor = int(C_LIBRARY.memfd_create(b"hpcsuite", _MFD_CLOEXEC))
    if descriptor < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return descriptor


def reserve(descriptor: int, length: int) -> None:
    """Extends a file, and allocates its space now where the file system can.

    It avoids posix_fallocate, which elsewhere writes to every block, and fails on a file that is open for appending.
    """
    if _fallocate(descriptor, 0, 0, length) != 0:
        if (number := ctypes.get_errno()) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(number, os.strerror(number))
        os.ftruncate(descriptor, length)


def allocate(descriptor: int, offset: int, size: int) -> None:
    """Gives a range its space, and never shortens the file. If this fails, the write that follows tells why."""
    _fallocate(descriptor, 0, offset, size)


def _fallocate(descriptor: int, mode: int, offset: int, size: int) -> int:
    return int(C_LIBRARY.fallocate(descriptor, mode, ctypes.c_int64(offset), ctypes.c_int64(size)))


def speed_up_writing(kind: str, descriptor: int, offset: int, size: int) -> None:
    """ext4 accounts for each new block as it is written, unless it is reserved. Elsewhere reserving can cost time."""
    if kind == "ext4" and size >= _MIN_WORTH_RESERVING:
        # If this fails, the write that follows tells why.
        _fallocate(descriptor, _FALLOC_FL_KEEP_SIZE, offset, size)


def force_to_disk(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems offer no way
            raise


def start_flushing(kind: str, descriptor: int) -> None:
    """A local disk then works while the rest is computed, rather than when the file is forced to it."""
    if is_local_disk(kind):
        # If this fails, the fsync that follows tells why.
        C_LIBRARY.sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), _SYNC_FILE_RANGE_WRITE)
