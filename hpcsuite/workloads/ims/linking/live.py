"""The CSV file that grows while a run is followed."""

import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.workloads.contract import Compute, Context, Stage
from hpcsuite.workloads.ims.linking.columns import PEAKS_3D, PEAKS_4D
from hpcsuite.workloads.ims.linking.writing import Block
from hpcsuite.workloads.parcels import Catalog, Parcel

_COLUMNS = ("stream", "time", "mz", "drift", "intensity", "area", "charge")
_HEADER = ",".join(_COLUMNS).encode() + b"\n"
_KIND = "appended"


class LiveFile:
    """Each stage notes where its text ends. One that is repeated writes the same bytes to the same place."""

    def __init__(self, path: Path, catalog: Catalog) -> None:
        self._path, self._catalog = path, catalog
        self._blocks: list[Block] = []
        self._stages: list[str] = []

    def stage(self, blocks: Sequence[Block]) -> Stage:
        known = self._catalog.tickets(self._stages[-1], _KIND)[0].notes["size"] if self._stages else 0
        self._stages.append(f"listing {len(self._stages) + 1}")
        self._blocks += blocks

        def start(context: Context) -> Compute:
            return lambda _: self._append(context, blocks, known)

        return Stage(self._stages[-1], 1, start, "files", lambda _: 1, 1, shows_progress=False)

    def _append(self, context: Context, blocks: Sequence[Block], known: int) -> Iterator[Parcel]:
        try:
            with os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                if not _HEADER.startswith(file.read(len(_HEADER))):
                    raise InputError(f"{self._path}: is not a list of peaks. It will not be replaced; choose another")
                if known == 0 or file.seek(0, os.SEEK_END) < known:  # new, or removed meanwhile
                    file.seek(file.truncate(0))
                    blocks, known = self._blocks, file.write(_HEADER)
                file.seek(known)
                for text in _lines(context, blocks):
                    file.write(text)
                    file.flush()
                size = file.truncate()
        except OSError as error:
            raise HpcsuiteError(f"{self._path}: cannot be written: {error.strerror}") from None
        yield Parcel(_KIND, np.empty(0, np.uint8), {"size": size})


def _lines(context: Context, blocks: Sequence[Block]) -> Iterator[bytes]:
    from hpcsuite.result.table import row_blocks  # it brings h5py
    from hpcsuite.workloads.ims.output.csv import write_peaks

    for block in blocks:
        layout = PEAKS_4D if block.drift_unit else PEAKS_3D
        for start, stop in row_blocks(layout.rows_in(block.ticket(layout))):
            columns = {"stream": np.zeros(stop - start, np.int32), "drift": np.full(stop - start, np.nan)}
            columns |= layout.read(context, block.ticket(layout), range(start, stop))
            text = io.BytesIO()
            write_peaks(text, {name: columns[name] for name in _COLUMNS}, [block.stream_name])
            yield text.getvalue()
