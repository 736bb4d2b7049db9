"""Where a run's result goes: to a file by way of a checkpoint, or into memory."""

import contextlib
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpcsuite.driver.checkpoint import OWNER, RESULT, SCRATCH, WORKSHOP, Checkpoint, check_output, folder_for
from hpcsuite.driver.document import can_be_renamed, join_document, printed_tickets, write_document
from hpcsuite.driver.early_join import EarlyJoin
from hpcsuite.driver.file_systems import kind_of, loses_shared_writes
from hpcsuite.driver.journal import Entry, Ledger, intact_entries
from hpcsuite.driver.manifest import Manifest, fingerprints
from hpcsuite.driver.progress import Reporter
from hpcsuite.driver.store import DRAFT_SUFFIX, SPOOL_PREFIX, Extent, FileStore, MemoryStore, Store
from hpcsuite.driver.team import Team
from hpcsuite.driver.timetable import Effort
from hpcsuite.errors import HpcsuiteError
from hpcsuite.job import load_job
from hpcsuite.result.contents import Annex, ArraySpec
from hpcsuite.result.header import Header, completed, lay_out
from hpcsuite.workloads.contract import Workload


class Destination(ABC):
    checkpointed: bool
    store: Store | None = None
    """None on a rank that leaves its writing to rank 0."""
    _document: Path | None = None

    def __init__(self) -> None:
        self.ledger = Ledger()
        """On rank 0: the finished units, of this run and earlier ones."""

    def claim(self, workload: Workload[Any, Any]) -> None:  # noqa: B027
        """On rank 0, before the inputs are read."""

    @abstractmethod
    def open(self, team: Team, workload: Workload[Any, Any], make_plan: Callable[[], Any], reporter: Reporter) -> Any:
        """Collective. Returns the plan."""

    @abstractmethod
    def add_arrays(self, team: Team, arrays: Mapping[str, ArraySpec]) -> None:
        """Collective."""

    def record(self, entries: Sequence[Entry]) -> None:
        """On rank 0, for units of one stage."""
        self.ledger.add(entries)

    def write_document(self, team: Team) -> Effort | None:
        """Collective. None if the workload has no document."""
        path, effort = team.on_root(lambda: self._document), Effort()
        if path is None:
            return None
        self._write_document(team, path, effort)
        return effort

    @abstractmethod
    def _write_document(self, team: Team, path: Path, effort: Effort) -> None: ...

    @abstractmethod
    def publish(self, annex: Annex) -> Path | Annex:
        """On rank 0."""

    def close(self) -> None:  # noqa: B027
        """On every rank, whatever happened."""


class MemoryDestination(Destination):
    checkpointed = False
    _workshop: Path | None = None

    def claim(self, workload: Workload[Any, Any]) -> None:
        def workshop() -> Path:
            self._workshop = Path(tempfile.mkdtemp(prefix="hpcsuite-"))
            return self._workshop

        self._document = workload.settle(None, workshop)

    def open(self, team: Team, workload: Workload[Any, Any], make_plan: Callable[[], Any], reporter: Reporter) -> Any:
        self._memory, self._kept = MemoryStore(), Annex()
        self.store = self._memory if team.rank == 0 else None
        plan = team.on_root(make_plan)
        self.add_arrays(team, workload.arrays(plan))
        return plan

    def add_arrays(self, team: Team, arrays: Mapping[str, ArraySpec]) -> None:
        def allocate() -> None:
            for name, array in arrays.items():
                self._memory.arrays[name] = np.empty(array.shape, array.dtype)
                if not array.scratch:
                    self._kept.datasets[name] = self._memory.arrays[name]

        team.on_root(allocate)

    def _write_document(self, team: Team, path: Path, effort: Effort) -> None:
        def write() -> None:
            with effort.working():
                write_document(path, printed_tickets(self.ledger), self._memory, None)

        team.on_root(write)

    def publish(self, annex: Annex) -> Annex:
        return self._kept | annex

    def close(self) -> None:
        if self._workshop:
            shutil.rmtree(self._workshop, ignore_errors=True)


class FileDestination(Destination):
    checkpointed = True
    _store_type = FileStore
    _keeps_result = True

    def __init__(self, output: Path, single_writer: bool = False) -> None:
        super().__init__()
        self._output = Path(os.path.realpath(output))  # a link to the output stays a link
        self._single_writer = single_writer
        self._header = Header([], 0)
        self._files: FileStore | None = None
        self._early_join: EarlyJoin | None = None
        self._cleanup = contextlib.ExitStack()

    def claim(self, workload: Workload[Any, Any]) -> None:
        self._checkpoint = Checkpoint(self._output, self._check_output)
        self._cleanup.callback(self._checkpoint.close)
        result = self._output if self._keeps_result else None
        self._document = workload.settle(result, lambda: self._checkpoint.folder / WORKSHOP)
        self._inputs = self._fingerprints(workload)

    def open(self, team: Team, workload: Workload[Any, Any], make_plan: Callable[[], Any], reporter: Reporter) -> Any:
        plan, offsets, self._output, owner = team.on_root(lambda: self._start(workload, make_plan, reporter))
        one_node = team.node_size == team.size
        single_writer = team.on_root(
            lambda: self._single_writer or (not one_node and loses_shared_writes(kind_of(self._output)))
        )
        self._writers = writers = 1 if single_writer else team.size
        # Named after the run, so that a straggler of an earlier one cannot write into it.
        self._draft = folder_for(self._output) / f"{SPOOL_PREFIX}{owner[:8]}-{DRAFT_SUFFIX}"
        if team.rank < writers:
            spool = f"{owner[:8]}-{team.rank}"
            self.store = self._files = self._store_type(
                folder_for(self._output), self._output, spool, one_node or single_writer
            )
            self._cleanup.callback(self._files.close)
        team.together(lambda: self._open_arrays(workload.arrays(plan), offsets, owner))

        share = team.scatter([self._entries[rank::writers] for rank in range(team.size)] if team.rank == 0 else [])
        intact = team.gather(team.together(lambda: intact_entries(share, self.store) if self.store else []))
        self.ledger = Ledger(sorted((entry for entries in intact for entry in entries), key=lambda entry: entry.stage))
        if team.rank == 0 and (damaged := len(self._entries) - sum(map(len, intact))):
            reporter.notice(f"{self._checkpoint.folder}: {damaged} of the saved units are damaged, and will be redone")
        team.on_root(lambda: self._start_joining() if one_node and writers > 1 else None)
        return plan

    def add_arrays(self, team: Team, arrays: Mapping[str, ArraySpec]) -> None:
        def extend() -> tuple[dict[str, int], str]:
            self._header, offsets = lay_out(arrays, self._header)
            self._checkpoint.reserve_result(self._header)
            return offsets, self._checkpoint.owner

        offsets, owner = team.on_root(extend)
        team.together(lambda: self._open_arrays(arrays, offsets, owner))

    def record(self, entries: Sequence[Entry]) -> None:
        self._checkpoint.record(entries)
        super().record(entries)
        if self._early_join:
            self._early_join.catch_up(entries[0].stage)

    def _write_document(self, team: Team, path: Path, effort: Effort) -> None:
        folder, tickets = folder_for(self._output), printed_tickets(self.ledger)

        def write_alone() -> bool:
            assert self.store
            self._checkpoint.check_owner()
            if self._writers > 1 and can_be_renamed(folder, path):
                return False
            with effort.working():
                write_document(path, tickets, self.store, folder)
            return True

        if not team.on_root(write_alone):
            assert self.store
            in_place = self._early_join.stop() if self._early_join else []
            join_document(team, path, tickets, in_place, self.store, self._draft, effort)

    def publish(self, annex: Annex) -> Path:
        if self._keeps_result:
            self._checkpoint.publish(completed(self._header, annex))
        else:
            self._checkpoint.discard()
        return self._output

    def close(self) -> None:
        self._cleanup.close()

    def _check_output(self, output: Path) -> None:
        if self._keeps_result:
            check_output(output)

    def _fingerprints(self, workload: Workload[Any, Any]) -> list[str]:
        return fingerprints(workload)

    def _start_joining(self) -> None:
        if self._document and can_be_renamed(self._checkpoint.folder, self._document):
            self._early_join = EarlyJoin(self._draft, self.ledger)
            self._cleanup.callback(self._early_join.stop)

    def _start(
        self, workload: Workload[Any, Any], make_plan: Callable[[], Any], reporter: Reporter
    ) -> tuple[Any, dict[str, int], Path, str]:
        checkpoint = self._checkpoint
        manifest = reason = None
        if checkpoint.holds_work():
            manifest = checkpoint.saved_manifest()
            reason = manifest.difference(workload, self._inputs) if manifest else "it is damaged"
        if manifest is None or reason:
            manifest = Manifest.of(workload, self._inputs, make_plan())
            checkpoint.start_afresh(manifest)
        if reason:
            reporter.notice(f"{checkpoint.folder}: starting afresh instead of from this checkpoint, because {reason}")
        self._header = manifest.header
        self._entries = checkpoint.open_files(manifest)
        return load_job(manifest.plan).decode(workload.plan_type), manifest.offsets, self._output, checkpoint.owner

    def _open_arrays(self, arrays: Mapping[str, ArraySpec], offsets: Mapping[str, int], owner: str) -> None:
        if self._files is None:
            return
        folder = folder_for(self._output)
        files = {False: folder / RESULT, True: folder / SCRATCH}
        try:
            self._files.add_arrays(
                {name: Extent(files[spec.scratch], offsets[name], spec) for name, spec in arrays.items()}
            )
            cause = "" if (folder / OWNER).read_text() == owner else "it finds another run's folder there"
        except OSError as error:
            cause = error.strerror or str(error)
        if cause:
            raise HpcsuiteError(
                f"{self._output}: not every rank can see this output ({cause}); "
                "put it on a shared file system, or give --single-writer"
            )


class DocumentDestination(FileDestination):
    """Keeps only the workload's document, whose path it is given."""

    _keeps_result = False
