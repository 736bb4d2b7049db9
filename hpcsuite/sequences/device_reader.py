"""Reads FASTA and FASTQ onto a device in parts of bounded size."""

from collections.abc import Iterator

import numpy as np

from hpcsuite.backend import Backend
from hpcsuite.sequences.device_records import DeviceRecords, uploaded
from hpcsuite.sequences.sequence_file import SequenceFile


class DeviceReader:
    def __init__(self, backend: Backend, most_bytes: int) -> None:
        self._backend, self._most_bytes = backend, most_bytes

    def parts(self, file: SequenceFile, begin: int, end: int) -> Iterator[tuple[DeviceRecords, bool]]:
        """The records that start in the range, and whether the last of each part goes on in the next."""
        backend, most = self._backend, self._most_bytes
        for block in file.blocks(begin, end, most):
            whole = uploaded(backend, file.read(backend, *block))
            if whole.count == 1 and len(whole.letters) > most:
                for at in range(0, len(whole.letters), most):
                    letters, names = whole.letters[at : at + most], whole.names[: 0 if at else None]
                    starts, name_starts = (backend.upload(np.array([0, len(x)], np.int64)) for x in (letters, names))
                    yield DeviceRecords(1, letters, starts, names, name_starts, at > 0), at + most < len(whole.letters)
            elif whole.count:
                yield whole, False
