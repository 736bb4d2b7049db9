"""The text output: a file such as SAM or BAM, which is the TEXT_OUTPUT chunks joined in the order of the units."""

import contextlib
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from hpcsuite.driver.checkpoint.journal import CompletedUnits, UnitRecord
from hpcsuite.driver.checkpoint.store import JOINED_SUFFIX, SPOOL_PREFIX, Store, reporting_disk_errors
from hpcsuite.driver.mpi.communicator import Communicator
from hpcsuite.framework.chunks import TEXT_OUTPUT, ChunkRef, row_offsets
from hpcsuite.framework.timer import Timer
from hpcsuite.io.direct import write_at
from hpcsuite.io.file_systems import force_to_disk, kind_of, speed_up_writing
from hpcsuite.io.outputs import atomic_path, commit, real_path


def text_chunks(completed: CompletedUnits) -> list[ChunkRef]:
    records = sorted(completed.records(), key=lambda record: (record.stage, record.unit))
    return [chunk_ref for record in records for chunk_ref in _text_of(record)]


def _text_of(record: UnitRecord) -> list[ChunkRef]:
    return [chunk_ref for chunk_ref in record.chunk_refs if chunk_ref.kind == TEXT_OUTPUT and chunk_ref.size]


def on_same_disk(folder: Path, path: Path) -> bool:
    """Whether a file in `folder` can be renamed to `path`."""
    with reporting_disk_errors(path):
        return folder.stat().st_dev == real_path(path).parent.stat().st_dev


def join_serially(
    path: Path,
    chunk_refs: Sequence[ChunkRef],
    store: Store,
    spool_folder: Path | None,
    around_rename: AbstractContextManager[None],
) -> None:
    """Writes the text on one rank. A spool that holds its start is completed and renamed, which spares a copy."""

    def complete(temporary: Path, kept: int) -> None:
        with temporary.open("ab") as file:
            file.truncate(sum(chunk_ref.size for chunk_ref in chunk_refs[:kept]))
            for chunk_ref in chunk_refs[kept:]:
                file.write(store.fetch(chunk_ref, 0, chunk_ref.size).data)

    with contextlib.ExitStack() as stack, reporting_disk_errors(path):
        if spool_folder and on_same_disk(spool_folder, path):
            kept = _prefix_in_first_spool(chunk_refs)
            spool = spool_folder / (chunk_refs[0].spool if kept else f"{SPOOL_PREFIX}{JOINED_SUFFIX}")
            complete(spool, kept)
            stack.enter_context(around_rename)
            commit(spool, real_path(path))
        else:
            with atomic_path(real_path(path)) as temporary:
                complete(temporary, 0)
                stack.enter_context(around_rename)


def _prefix_in_first_spool(chunk_refs: Sequence[ChunkRef]) -> int:
    """Counts the first chunks that lie at their final offsets in one spool, or returns 0 if it has later ones too."""
    numbers = [number for number, chunk_ref in enumerate(chunk_refs) if chunk_ref.spool == chunk_refs[0].spool]
    offsets = row_offsets(chunk_refs)
    is_prefix = all(number < len(numbers) and chunk_refs[number].offset == offsets[number] for number in numbers)
    return len(numbers) if is_prefix else 0


def join_in_parallel(
    comm: Communicator,
    path: Path,
    chunk_refs: list[ChunkRef],
    store: Store,
    shared_file: Path,
    timer: Timer,
    around_rename: AbstractContextManager[None],
) -> None:
    """Collective. Each rank copies a share of the chunks that `shared_file` lacks into their gaps."""
    offsets = row_offsets(chunk_refs)
    located = list(zip(chunk_refs, offsets, strict=False))
    placed = [(chunk_ref, offset) for chunk_ref, offset in located if chunk_ref.spool == shared_file.name]
    missing = [(chunk_ref, offset) for chunk_ref, offset in located if chunk_ref.spool != shared_file.name]

    def allocate() -> None:
        if any(chunk_ref.offset != offset for chunk_ref, offset in placed):
            raise ValueError(f"{shared_file} has text at a wrong offset")
        with reporting_disk_errors(path), shared_file.open("r+b") as file:
            if os.fstat(file.fileno()).st_size < max((ref.offset + ref.size for ref, _ in placed), default=0):
                raise OSError("a file of its checkpoint was cut short")
            file.truncate(offsets[-1])

    def copy() -> None:
        if not share:
            return
        file_system = kind_of(shared_file)
        with timer.timing("write"), reporting_disk_errors(path), shared_file.open("r+b", buffering=0) as file:
            for chunk_ref, offset in share:
                speed_up_writing(file_system, file.fileno(), offset, chunk_ref.size)
                write_at(file.fileno(), store.fetch(chunk_ref, 0, chunk_ref.size).data, offset)
            if comm.spans_nodes:
                force_to_disk(file.fileno())

    def rename() -> None:
        with around_rename, reporting_disk_errors(path):
            commit(shared_file, real_path(path))

    comm.on_root(allocate)
    shares: list[list[tuple[ChunkRef, int]]] = [[] for _ in range(comm.size)]
    starts = row_offsets(chunk_ref for chunk_ref, _ in missing)
    for gap, start in zip(missing, starts, strict=False):
        shares[start * comm.size // starts[-1]].append(gap)
    share = comm.scatter(shares)
    comm.collective(copy)
    comm.on_root(rename)
