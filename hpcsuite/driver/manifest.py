"""What a checkpoint belongs to, and how its files are laid out."""

import base64
import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from hpcsuite.driver.journal import sealed, unsealed
from hpcsuite.errors import InputError
from hpcsuite.job import input_files, load_job, to_plain
from hpcsuite.result.header import Header, lay_out
from hpcsuite.workloads.contract import Workload

FORMAT_VERSION = 1
_LARGEST_HASHED_INPUT = 256 << 20


def fingerprints(workload: Workload[Any, Any]) -> list[str]:
    """One for each input file: its contents' checksum, or if it is large, its size and time.

    A folder counts by the files right in it.
    """

    def fingerprint(path: Path) -> str:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode) and not workload.inputs_grow():
            files = sorted(file for file in path.iterdir() if file.is_file() and os.access(file, os.R_OK))
            return xxhash.xxh3_128_hexdigest(repr([(file.name, fingerprint(file)) for file in files]).encode())
        if not stat.S_ISREG(status.st_mode) or workload.inputs_grow():
            return f"stream {os.urandom(8).hex()}"  # a pipe may give anything next time
        if status.st_size > _LARGEST_HASHED_INPUT:
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        digest = xxhash.xxh3_128()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    return [fingerprint(path) for path in input_files(workload.settings)]


def _with_paths(plain: Any, new_paths: dict[str, str], new_folders: dict[str, str]) -> Any:
    if isinstance(plain, dict):
        return {key: _with_paths(value, new_paths, new_folders) for key, value in plain.items()}
    if isinstance(plain, list):
        return [_with_paths(value, new_paths, new_folders) for value in plain]
    if not isinstance(plain, str) or plain in new_paths:
        return new_paths.get(plain, plain)
    moved = (new + plain.removeprefix(old) for old, new in new_folders.items() if plain.startswith(f"{old}/"))
    return next(moved, plain)


def _moved_folder(old: Path, new: Path) -> tuple[str, str]:
    """What is left of two paths without their common end."""
    while old.name == new.name != "":
        old, new = old.parent, new.parent
    return str(old), str(new)


@dataclass(frozen=True)
class Manifest:
    workload: str
    settings: dict[str, Any]
    paths: list[str]
    inputs: list[str]
    plan: dict[str, Any]
    offsets: dict[str, int]
    scratch_length: int
    header: Header

    @classmethod
    def of(cls, workload: Workload[Any, Any], inputs: list[str], plan: Any) -> "Manifest":
        arrays = workload.arrays(plan)
        header, offsets = lay_out({name: array for name, array in arrays.items() if not array.scratch})
        scratch_length = 0
        for name, array in arrays.items():
            if array.scratch:
                offsets[name] = scratch_length
                scratch_length += array.size_in_bytes
        settings: Any = to_plain(workload.settings)
        plain_plan: Any = to_plain(plan)
        paths = list(map(str, input_files(workload.settings)))
        return cls(workload.name, settings, paths, inputs, plain_plan, offsets, scratch_length, header)

    def difference(self, workload: Workload[Any, Any], inputs: list[str]) -> str | None:
        """Why this is not the checkpoint of that job, if it is not."""
        paths = list(map(str, input_files(workload.settings)))
        # Inputs count by their fingerprints, so a folder may be moved or mounted elsewhere, with its outputs or not.
        moves = dict(zip(self.paths, paths, strict=False))
        folders = dict(_moved_folder(Path(old), Path(new)) for old, new in moves.items() if old != new)
        if not any(self._is_job_of(workload, _with_paths(self.settings, moves, own)) for own in ({}, folders)):
            return "the job has changed"
        for path, before, now in zip(paths, self.inputs, inputs, strict=True):
            if before != now:
                return f"{path} has changed"
        try:
            load_job(self.plan).decode(workload.plan_type)
        except InputError:
            return "another version of hpcsuite planned it"
        return None

    def _is_job_of(self, workload: Workload[Any, Any], settings: dict[str, Any]) -> bool:
        with contextlib.suppress(InputError):
            # Decoded, so that keys added by later versions take their defaults on both sides.
            decoded = self.workload == workload.name and load_job(settings).decode(workload.settings_type)
            return bool(decoded == workload.settings)
        return False

    def to_bytes(self) -> bytes:
        writes = [(offset, base64.b64encode(data).decode()) for offset, data in self.header.writes]
        header = {"writes": writes, "length": self.header.length}
        return sealed({"format_version": FORMAT_VERSION, **vars(self), "header": header})

    @classmethod
    def read(cls, path: Path) -> "Manifest | None":
        """None if it is damaged."""
        fields = unsealed(path.read_bytes())
        if not isinstance(fields, dict):
            return None
        if fields.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{path.parent}: a newer hpcsuite wrote this checkpoint; upgrade, or remove the folder")
        header = fields.pop("header")
        writes = [(offset, base64.b64decode(data)) for offset, data in header["writes"]]
        return cls(**fields, header=Header(writes, header["length"]))
