"""The files of a checkpoint, which docs/results.md lists, and its lock. Rank 0 alone manages them."""

import contextlib
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from hpcsuite.driver.checkpoint.journal import UnitRecord, encode_line, read_journal
from hpcsuite.driver.checkpoint.store import JOINED_SUFFIX, SPOOL_PREFIX, TEMPORARY_PREFIX, reporting_disk_errors
from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.io.direct import write_at
from hpcsuite.io.file_systems import reserve
from hpcsuite.io.locks import try_flock
from hpcsuite.io.outputs import commit
from hpcsuite.io.temporary import clear_abandoned
from hpcsuite.messages import format_bytes
from hpcsuite.result.header import Header

RESULT, SCRATCH, OWNER = "result", "scratch", "owner"
SCRATCH_FOLDER = "workshop"
"""For the temporary files of the workload."""
_MANIFEST, _NEW_MANIFEST, _JOURNAL, _LOCK = "manifest", "manifest.new", "journal", "lock"
_WORK_FILES = (_MANIFEST, _NEW_MANIFEST, _JOURNAL, RESULT, SCRATCH)
_LOCK_WAIT_SECONDS = 3  # a run that was just killed may take a moment to go
_METADATA_BYTES = 64 << 10


def folder_for(output: Path) -> Path:
    return output.with_name(f"{output.name}.partial")


def _identity(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns
    return None


class Checkpoint:
    """The folder in which an output grows. Opening it takes the lock that keeps two runs from writing one output."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.folder = folder_for(output)
        self.manifest = self.folder / _MANIFEST
        self.owner = os.urandom(16).hex()  # identifies this run
        self._journal: int | None = None
        clear_abandoned(output.parent)
        with reporting_disk_errors(output):
            before = _identity(output)
            self._lock = self._acquire_lock()
            if _identity(output) != before:  # the run that held the lock was not killed, but has finished
                self.close()
                raise HpcsuiteError(f"{output}: another run is writing this output, or just has; choose another")

    def holds_work(self) -> bool:
        journal = self.folder / _JOURNAL
        return journal.exists() and journal.stat().st_size > 0

    def start_afresh(self, needed_bytes: int) -> None:
        with reporting_disk_errors(self.output):
            # A run that cannot start must not cost the work of the one before.
            held = sum(file.stat().st_size for file in self.folder.iterdir())
            self._check_free_space(needed_bytes - held)
            # Removed rather than emptied: a straggler of an earlier run then writes into nothing.
            self._remove(_WORK_FILES)

    def save_manifest(self, content: bytes) -> None:
        with reporting_disk_errors(self.output):
            (self.folder / _NEW_MANIFEST).write_bytes(content)
            (self.folder / _NEW_MANIFEST).replace(self.manifest)

    def open_files(self, header: Header, scratch_length: int) -> list[UnitRecord]:
        """Reserves the whole result's space, so that a disk too small fails now. Returns the journal so far."""
        with reporting_disk_errors(self.output):
            self._remove_temporary_spools()
            self.reserve_result(header)
            journal = read_journal(self.folder / _JOURNAL)
            in_use = {chunk_ref.spool for record in journal for chunk_ref in record.chunk_refs}
            for joined in self.folder.glob(f"{SPOOL_PREFIX}*{JOINED_SUFFIX}"):
                if joined.name not in in_use:
                    joined.unlink()
            self._reserve(self.folder / SCRATCH, scratch_length)
            (self.folder / OWNER).write_text(self.owner)
            self._journal = os.open(self.folder / _JOURNAL, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            return journal

    def reserve_result(self, header: Header) -> None:
        with reporting_disk_errors(self.output):
            self._reserve(self.folder / RESULT, header.length + _METADATA_BYTES)

    def replace_journal(self, records: Iterable[UnitRecord]) -> None:
        """A kill meanwhile loses only work."""
        assert self._journal is not None
        with reporting_disk_errors(self.output):
            os.ftruncate(self._journal, 0)
            self.append_to_journal(records)
            os.fsync(self._journal)

    def append_to_journal(self, records: Iterable[UnitRecord]) -> None:
        assert self._journal is not None
        with reporting_disk_errors(self.output):
            lines = b"".join(map(encode_line, records))
            while lines:
                lines = lines[os.write(self._journal, lines) :]

    def publish(self, header: Header) -> None:
        """Completes the result with its HDF5 header, and renames it to the output."""
        with reporting_disk_errors(self.output):
            self.check_owner()
            with (self.folder / RESULT).open("r+b", buffering=0) as file:
                for offset, data in header.writes:
                    write_at(file.fileno(), data, offset)
                file.truncate(header.length)
            commit(self.folder / RESULT, self.output)
            self._remove(_WORK_FILES)

    def check_owner(self) -> None:
        if not self._still_owned():
            raise HpcsuiteError(f"{self.output}: another run has taken over {self.folder}, or it was removed")

    def discard(self) -> None:
        with reporting_disk_errors(self.output):
            self._remove(_WORK_FILES)

    def close(self) -> None:
        """Leaves the folder only if there is work in it."""
        if self._journal is not None:
            os.close(self._journal)
        with contextlib.suppress(OSError):
            taken_over = self._journal is not None and not self._still_owned()
            if not self.holds_work() and not taken_over:
                self._remove((*_WORK_FILES, OWNER, _LOCK))
            elif self._journal is not None and not taken_over:
                self._trim_spools()
        os.close(self._lock)
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    def _still_owned(self) -> bool:
        # Where locks do not reach across nodes, the later of two runs wins.
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / OWNER).read_text() == self.owner
        return False

    def _trim_spools(self) -> None:
        """What an unfinished unit stored is of no use, and may be what filled the disk."""
        self._remove_temporary_spools()
        lengths: Counter[str] = Counter()
        for record in read_journal(self.folder / _JOURNAL):
            for chunk_ref in record.chunk_refs:
                lengths[chunk_ref.spool] = max(lengths[chunk_ref.spool], chunk_ref.offset + chunk_ref.size)
        for spool in self.folder.glob(f"{SPOOL_PREFIX}*"):
            os.truncate(spool, min(lengths[spool.name], spool.stat().st_size))

    def _remove_temporary_spools(self) -> None:
        for spool in self.folder.glob(f"{TEMPORARY_PREFIX}*"):
            spool.unlink(missing_ok=True)

    def _remove(self, names: tuple[str, ...]) -> None:
        for name in (*names, *(spool.name for spool in self.folder.glob(f"{SPOOL_PREFIX}*"))):
            (self.folder / name).unlink(missing_ok=True)
        shutil.rmtree(self.folder / SCRATCH_FOLDER, ignore_errors=True)

    def _acquire_lock(self) -> int:
        path = self.folder / _LOCK
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(FileExistsError):
                self.folder.mkdir()
            with contextlib.suppress(FileNotFoundError):  # a finishing run removes the folder under us
                self._refuse_foreign_folder()
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
                is_locked = try_flock(descriptor) is not False  # without locks, the later run takes over
                if is_locked and path.exists() and path.stat().st_ino == os.fstat(descriptor).st_ino:
                    return descriptor
                os.close(descriptor)
            time.sleep(0.05)
        raise HpcsuiteError(f"{self.output}: another run is writing this output; wait for it, or choose another")

    def _refuse_foreign_folder(self) -> None:
        names = {self.folder.name} if self.folder.is_file() else {file.name for file in self.folder.iterdir()}
        if names and not names & {_LOCK, OWNER}:
            raise InputError(
                f"{self.folder}: is in the way of this run's checkpoint; move it, or choose another output"
            )

    def _check_free_space(self, needed: int) -> None:
        free = shutil.disk_usage(self.folder).free
        if needed > free:
            raise HpcsuiteError(
                f"{self.output}: no space left on the disk: it needs {format_bytes(needed)}, "
                f"and {format_bytes(free)} is free"
            )

    def _reserve(self, path: Path, length: int) -> None:
        with path.open("ab") as file:
            if length > file.tell():
                self._check_free_space(length - file.tell())
                reserve(file.fileno(), length)
