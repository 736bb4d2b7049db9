"""The reference's records, as far as SAM can hold them."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError

LONGEST_CONTIG = 2**31 - 1
LONGEST_GENOME = 2**32 - 2**20 - 1

_FORBIDDEN = re.compile(rb"^[*=]|[^0-9A-Za-z!#$%&*+./:;=?@^_|~-]")


@dataclass(frozen=True, eq=False)
class Contigs:
    names: list[bytes]
    lengths: NDArray[np.int64]


class ContigList:
    """Checks the records as they are read."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._numbers: dict[bytes, int] = {}
        self._lengths: list[int] = []
        self._name, self._number, self._length = b"", 0, 0
        self.size = 0

    @property
    def empty_records(self) -> int:
        return self._number - len(self._lengths)

    def begin(self, name: bytes) -> None:
        self._name, self._number, self._length = name, self._number + 1, 0

    def extend(self, letters: int) -> None:
        """The record that was begun last."""
        if letters == 0:
            return
        if self._length == 0:
            self._check_name()
            self._numbers[self._name] = self._number
            self._lengths.append(0)
        self._length, self.size = self._length + letters, self.size + letters
        self._lengths[-1] = self._length
        if self._length > LONGEST_CONTIG:
            raise self._error(f"has more than {LONGEST_CONTIG:,} letters, which is SAM's limit; split it")
        if self.size > LONGEST_GENOME:
            raise self._error(f"takes the reference past {LONGEST_GENOME:,} letters, which is the limit")

    def finish(self) -> Contigs:
        if self.size == 0:
            raise InputError(f"{self._file_name}: holds no sequences")
        return Contigs(list(self._numbers), np.array(self._lengths, np.int64))

    def _check_name(self) -> None:
        if not self._name:
            raise self._error("has no name, and SAM needs one")
        if found := _FORBIDDEN.search(self._name):
            where = "at the start of" if found[0] in b"*=" else "in"
            raise self._error(f"SAM does not allow {repr(found[0])[1:]} {where} a contig's name")
        if self._name in self._numbers:
            raise self._error(f"has the same name as record {self._numbers[self._name]:,}")

    def _error(self, cause: str) -> InputError:
        name = f" ({self._name[:80].decode(errors='replace')})" if self._name else ""
        return InputError(f"{self._file_name}: record {self._number:,}{name}: {cause}")
