"""Writes a generated run and its truth."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.result.numerals import fixed, integers
from hpcsuite.result.table import row_blocks, write_header, write_spelt_rows
from hpcsuite.workloads.ims.generator.design import Design
from hpcsuite.workloads.ims.generator.frames import Batch, batches
from hpcsuite.workloads.ims.generator.ions import in_physical_units
from hpcsuite.workloads.ims.spectra import Channel

_DECIMALS = 7
_STRAYS_THAT_NEVER_FAIL = 50


def write_run(host: Backend, path: Path, design: Design, ions: NDArray[Any]) -> int:
    """As mzML if the name ends so, and else as a raw file. Returns the number of points."""
    sizes = []

    def counted() -> Iterator[Batch]:
        for batch in _one_ahead(batches(host, design, ions)):
            sizes.append(len(batch.points))
            yield batch

    if path.suffix.lower() == ".mzml":
        from hpcsuite.workloads.ims.generator.mzml import write_mzml

        write_mzml(path, design, counted(), host.threads)
    else:
        _write_raw(path, design, counted())
    return sum(sizes)


def write_truth(path: Path, design: Design, ions: NDArray[Any]) -> None:
    """CSV, in physical units."""
    names = ions.dtype.names or ()
    with path.open("wb") as file:
        write_header(file, names, ",")
        for start, stop in row_blocks(len(ions)):
            truth = in_physical_units(design, ions[start:stop])
            columns = [truth[name] for name in names]
            spelt = [fixed(own, _DECIMALS) if own.dtype.kind == "f" else integers(own) for own in columns]
            write_spelt_rows(file, spelt, ",")


def _one_ahead(source: Iterator[Batch]) -> Iterator[Batch]:
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while batch := coming.result():
            coming = pool.submit(next, source, None)
            yield batch


def _write_raw(path: Path, design: Design, source: Iterator[Batch]) -> None:
    from hpcsuite.workloads.ims.storage import RawWriter

    channel, times = Channel(1, "MS1", "ms" if design.drifts else ""), design.times
    # Searching the points for the drift cells that occur would take as long as writing them.
    fills_all_drifts = design.strays * design.masses * design.frames > _STRAYS_THAT_NEVER_FAIL
    drifts = range(design.shape[2]) if fills_all_drifts else None
    with path.open("wb") as file:
        writer = RawWriter(file)
        writer.add_stream(channel, design.mz, design.drift)
        for batch in source:
            writer.write(channel, times[batch.frames], batch.census, batch.points, drifts=drifts)
        writer.finish()
