"""Compiled kernels on disk, shared by all the ranks and runs that can see the folder."""

import atexit
import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TypeVar

from hpcsuite.errors import HpcsuiteError

Loaded = TypeVar("Loaded")


def preferred_folder() -> Path:
    if chosen := os.environ.get("HPCSUITE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "hpcsuite"  # noqa: PTH111


def require_writable_cache() -> None:
    """A run would make do with a temporary folder, which would lose what is meant for later runs."""
    folder = preferred_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise HpcsuiteError(f"{folder}: cannot be written: {error.strerror}. Set HPCSUITE_CACHE") from None


def load_or_build(
    key_parts: Iterable[str], suffix: str, build: Callable[[Path], None], load: Callable[[Path], Loaded]
) -> Loaded:
    """`build` writes the file that it is given; it runs only if no intact one has this key."""
    key = hashlib.sha256("\0".join(key_parts).encode(errors="replace")).hexdigest()[:32]
    folder = preferred_folder() / key
    binary = _intact_binary(folder, suffix)
    if binary is None:
        try:
            binary = _built_in(folder, suffix, build)
        except OSError:  # a read-only or full home
            try:
                binary = _built_in(_private_folder() / key, suffix, build)
            except OSError as error:
                raise HpcsuiteError(
                    f"{folder.parent}: cannot store compiled kernels here or in a temporary folder: "
                    f"{error.strerror}. Set HPCSUITE_CACHE to a folder that can be written"
                ) from None
    return load(binary)


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


def _intact_binary(folder: Path, suffix: str) -> Path | None:
    # A binary is named by its checksum, since loading a damaged one crashes the process.
    with contextlib.suppress(OSError):
        return next((file for file in folder.glob(f"*{suffix}") if file.stem == _checksum(file)), None)
    return None


def _built_in(folder: Path, suffix: str, build: Callable[[Path], None]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with _one_at_a_time(folder / "lock"):
        if binary := _intact_binary(folder, suffix):
            return binary
        with tempfile.TemporaryDirectory(dir=folder) as workshop:
            draft = Path(workshop) / f"kernels{suffix}"
            build(draft)
            return draft.replace(folder / f"{_checksum(draft)}{suffix}")


@contextlib.contextmanager
def _one_at_a_time(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        # The lock only saves work, so file systems without locks do without.
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@cache
def _private_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="hpcsuite-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
