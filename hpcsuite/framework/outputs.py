"""What a workload declares of its output files and export formats, and checks for commands that write files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from hpcsuite.errors import InputError
from hpcsuite.io import suffixes
from hpcsuite.io.hdf5 import HDF5_SIGNATURE
from hpcsuite.io.text import decode_text

if TYPE_CHECKING:
    import h5py

_JOB_KEY = r"""(?m)^[ {]*+["']?workload["']? *:"""


class Role(Enum):
    TEXT = auto()
    """The driver writes it, by joining the TEXT_OUTPUT chunks in the order of the units."""
    OWN = auto()
    """The workload writes it, and no other run may meanwhile."""
    SHARED = auto()
    """A saved index, which other runs may be reading or building, and which may be read-only."""


class Companion(NamedTuple):
    """A file that describes a TEXT output. It is made of the run's chunks of `kind`, or removed if there are none."""

    path: Path
    kind: str | None = None


@dataclass(frozen=True)
class OutputFile:
    key: str
    """The job's key for it. The path of a TEXT output becomes the result's attribute of this name."""
    role: Role
    path: Path | None
    """None if the job names none. The file then goes beside the result, with the `default_suffix`."""
    default_suffix: str = ""
    is_own: Callable[[Path, bool], bool] = lambda path, replaces_result: False
    """Whether a file under the default name is this job's earlier output, given whether there is an earlier result."""
    companions: Sequence[Companion] = ()


@dataclass(frozen=True)
class Export:
    write: Callable[["h5py.Group", BinaryIO], None]
    suffixes: tuple[str, ...] = ()
    """An output whose name ends in one of these gets this format."""
    is_binary: bool = False
    objection: Callable[["h5py.Group"], str | None] = lambda _: None
    """Why the format does not suit a result, if it does not."""
    with_columns: "Callable[[str], Export] | None" = None
    """Returns the same table with the columns that a user lists."""
    is_indexable: bool = False
    """Whether tabix can index it, for which a name that ends in .gz must get BGZF."""

    def __call__(self, group: "h5py.Group", stream: BinaryIO) -> None:
        if objection := self.objection(group):
            raise InputError(f"the result {objection}")
        self.write(group, stream)


def check_hdf5_name(output: Path | None, advice: str | None = None) -> None:
    """Refuses a name that promises another format. `advice` replaces that for the name's suffix."""
    if output is None:
        return
    suffix = output.suffix.lower()
    if output == Path("-"):
        usual = "it cannot go to the standard output"
    elif suffix in suffixes.HDF5 or not (suffix == ".txt" or suffixes.promised_format(output)):
        return
    elif suffix in suffixes.PICTURES:
        usual = "hpcsuite plot then draws it"
    elif suffix in suffixes.ALIGNMENTS:
        usual = "a map job names its SAM or BAM file with the key alignments"
    else:
        usual = "hpcsuite export then writes it in other formats"
    raise InputError(f"{output}: the output is an HDF5 file, so end its name in .h5; {advice or usual}")


def head_of(path: Path, size: int = 1 << 16) -> bytes:
    """Reads enough of a file's beginning to tell its kind."""
    with path.open("rb") as file:
        return file.read(size)


def holds_job(head: bytes) -> bool:
    return not head.startswith(HDF5_SIGNATURE) and bool(re.search(_JOB_KEY, decode_text(head)))
