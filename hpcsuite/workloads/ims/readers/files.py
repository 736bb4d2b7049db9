"""The files that make up a run. One rank notes what they are, and no rank reads any other content."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.hdf5 import linked_files
from hpcsuite.io.inputs import files_of, unreadable
from hpcsuite.io.outputs import real_path
from hpcsuite.io.source import Bytes, ByteSource, PlainFile, read_between, read_into, windows
from hpcsuite.sequences.records import starts_of

SQLITE_SIGNATURE = b"SQLite format 3\0"
_SQLITE_LOGS = ("-wal", "-journal")  # any reader may rewrite -shm, which holds no data
_VENDOR_FOLDERS = {
    "_header.txt": "a Waters folder",
    "_func001.dat": "a Waters folder",
    "acqdata": "an Agilent folder",
    "analysis.baf": "a Bruker BAF folder",
    "analysis.tsf": "a Bruker TSF folder",
}
_SEARCH_BYTES, _SEARCH_OVERLAP = 1 << 16, 1 << 8  # of a backward search; no match is longer than the overlap


@dataclass(frozen=True)
class RunFiles:
    main: PlainFile  # for TDF, the database
    binary: PlainFile | None  # only TDF has one
    others: tuple[PlainFile, ...]  # SQLite's logs, or the files from which an HDF5 file takes data
    recalibration: tuple[PlainFile, ...] = ()  # a TDF run's calibration.sqlite, and its logs

    @classmethod
    def of(cls, path: Path, following: bool) -> "RunFiles":
        if database := database_of(path):
            logs: tuple[PlainFile, ...] = ()
            recalibration: tuple[PlainFile, ...] = ()
            with contextlib.suppress(InputError) if following else contextlib.nullcontext():  # a writer removes them
                logs = tuple(map(PlainFile, _logs_of(database)))
                recalibration = tuple(map(PlainFile, _recalibration_of(database)))
            return cls(PlainFile(database, following), PlainFile(_binary_of(database), following), logs, recalibration)
        return cls(PlainFile(path, following), None, tuple(map(PlainFile, linked_files(path))))


def paths_of_run(path: Path) -> list[Path] | None:
    """Returns the files that are read, whichever of them names the run, or None for a pipe."""
    if database := database_of(path):
        return [database, _binary_of(database), *_logs_of(database), *_recalibration_of(database)]
    return files_of(path) and [path, *linked_files(path)]


def database_of(path: Path) -> Path | None:
    """Returns the SQLite file of a Bruker TDF run, or None for any other format."""
    if path.is_dir():
        return _database_in(path)
    if path.suffix.lower() == ".tdf_bin":
        return path.with_name(path.name[: -len("_bin")])
    if not path.is_file():
        return None
    head = head_of(path, len(SQLITE_SIGNATURE))
    return path if head == SQLITE_SIGNATURE or (not head and path.suffix.lower() == ".tdf") else None


def head_of(path: Path, count: int) -> bytes:
    return PlainFile(path, grows=True).read(0, count).tobytes()


def _database_in(folder: Path) -> Path:
    try:
        files = {file.name.lower(): file for file in folder.iterdir()}
    except OSError as error:
        raise InputError(f"{folder}: cannot read the folder: {error.strerror}") from None
    if "analysis.tdf" in files:
        return files["analysis.tdf"]
    kinds = [kind for name, kind in _VENDOR_FOLDERS.items() if name in files]
    if kinds or folder.suffix.lower() == ".raw":
        raise vendor_error(folder, kinds[0] if kinds else "a Waters folder")
    raise InputError(f"{folder}: the folder has no analysis.tdf; give a Bruker .d folder, an mzML file or a table")


def _binary_of(database: Path) -> Path:
    return database.with_name(database.name + ("_BIN" if database.suffix.isupper() else "_bin"))


def _recalibration_of(database: Path) -> list[Path]:
    for path in map(database.with_name, ("calibration.sqlite", "Calibration.sqlite", "CALIBRATION.SQLITE")):
        with contextlib.suppress(OSError):
            if path.stat().st_size:
                return [path, *_logs_of(path)]
    return []


def _logs_of(database: Path) -> list[Path]:
    """Returns the logs that hold changes which the database may lack."""
    logs = []
    for suffix in _SQLITE_LOGS:
        log = Path(f"{real_path(database)}{suffix}")
        with contextlib.suppress(OSError):
            if log.stat().st_size:
                logs.append(log)
    return logs


def vendor_error(path: Path, kind: str) -> InputError:
    command = shlex.join(["msconvert", str(path), "--mzML", "--zlib", "--combineIonMobilitySpectra"])
    return InputError(f"{path}: this is {kind}; convert it with ProteoWizard, without peak picking: {command}")


def rewritten_error(name: str) -> InputError:
    return InputError(f"{name}: the run was rewritten while it was followed; its writer may only append to it")


def as_grown(file: PlainFile) -> PlainFile:
    """Returns a followed file with the size that it has now."""
    now = PlainFile(file.path, grows=True)
    if now.stamp.inode != file.stamp.inode:
        raise InputError(f"{file.name}: the file was replaced while it was followed; its writer may only append to it")
    return now


@contextlib.contextmanager
def unchanged(files: Iterable[PlainFile]) -> Iterator[None]:
    """Guards a library that opens files by their names. A change explains whatever else went wrong."""
    try:
        yield
    finally:
        for file in files:
            try:
                with file.path.open("rb", buffering=0) as opened:
                    file.check(opened.fileno())
            except OSError as error:
                raise unreadable(file.name, error) from None


def even_batches(costs: NDArray[np.int64], max_cost: int) -> Iterator[slice]:
    """Yields the fewest batches, about equal, since a small last one would leave cores idle. None is empty."""
    starts = starts_of(costs)
    first = 0
    while first < len(costs):
        left = int(starts[-1] - starts[first])
        share = left / max(1, ceil_div(left, max(max_cost, 1)))
        end = len(costs) if left <= max_cost else max(first + 1, int(np.searchsorted(starts, starts[first] + share)))
        yield slice(first, end)
        first = end


class TextFile:
    """The bytes of a text file that may be growing."""

    def __init__(self, source: ByteSource, following: bool) -> None:
        self.name = source.name
        self.size = source.size
        self.following = following
        self._source = source
        self._pool = BufferPool()

    def refresh(self, min_size: int = 0) -> None:
        """A followed file must still have all the bytes that it had here, and the `min_size` that another rank saw."""
        if self.following:
            self._source = as_grown(cast(PlainFile, self._source))
            if self._source.size < max(self.size, min_size):
                raise rewritten_error(self.name)
            self.size = self._source.size

    def parts(self, begin: int, end: int) -> Iterator[bytes]:
        return (self.between(*window) for window in windows(begin, end))

    def between(self, begin: int, end: int) -> bytes:
        return read_between(self._source, begin, end).tobytes()

    def window(self, begin: int, end: int) -> Bytes:
        if not hasattr(self._source, "read_into"):
            return read_between(self._source, begin, end)
        data = self._pool.acquire(min(end, self.size) - begin, np.uint8)
        read_into(self._source, begin, data)
        return data

    def after_last(self, pattern: re.Pattern[bytes]) -> int:
        """Returns where the last match ends, or 0. The pattern must begin with a greedy `.*`."""
        for end in range(self.size, 0, -_SEARCH_BYTES):
            begin = max(0, end - _SEARCH_BYTES - _SEARCH_OVERLAP)
            if match := pattern.match(self.between(begin, end)):
                return begin + match.end()
        return 0

    def location_of(self, offset: int) -> str:
        """Returns the file's name and the line's number, for a message."""
        feeds = returns = 0
        for part in self.parts(0, offset):
            feeds += part.count(b"\n")
            returns += part.count(b"\r")
        return f"{self.name}:{1 + (feeds or returns)}"
