"""Where a run's result goes: to a file by way of a checkpoint, or into memory."""

import contextlib
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from hpcsuite.driver.checkpoint import OWNER, RESULT, SCRATCH, Checkpoint, folder_for
from hpcsuite.driver.journal import Entry, intact_units
from hpcsuite.driver.manifest import Manifest, fingerprints
from hpcsuite.driver.progress import Reporter
from hpcsuite.driver.store import Extent, FileStore, MemoryStore, Store
from hpcsuite.driver.team import Team
from hpcsuite.errors import HpcsuiteError
from hpcsuite.job import load_job
from hpcsuite.result.contents import Annex
from hpcsuite.result.header import completed
from hpcsuite.workloads.contract import Workload


class Destination(ABC):
    checkpointed: bool
    store: Store | None = None
    """None on a rank that leaves its writing to rank 0."""
    finished: frozenset[tuple[int, int]] = frozenset()
    """On rank 0: the stages and units that an earlier run left."""

    def claim(self, workload: Workload[Any, Any]) -> None:  # noqa: B027
        """On rank 0, before the inputs are read."""

    @abstractmethod
    def open(self, team: Team, workload: Workload[Any, Any], budget: int, reporter: Reporter) -> Any:
        """Collective. Returns the plan."""

    def record(self, entry: Entry) -> None:  # noqa: B027
        """On rank 0."""

    @abstractmethod
    def publish(self, annex: Annex) -> Path | Annex:
        """On rank 0."""

    def close(self) -> None:  # noqa: B027
        """On every rank, whatever happened."""


class MemoryDestination(Destination):
    checkpointed = False

    def open(self, team: Team, workload: Workload[Any, Any], budget: int, reporter: Reporter) -> Any:
        def start() -> Any:
            plan = workload.plan(budget)
            arrays = workload.arrays(plan)
            self.store = store = MemoryStore(arrays)
            self._kept = {name: values for name, values in store.arrays.items() if not arrays[name].scratch}
            return plan

        return team.on_root(start)

    def publish(self, annex: Annex) -> Annex:
        return Annex(self._kept) | annex


class FileDestination(Destination):
    checkpointed = True

    def __init__(self, output: Path, single_writer: bool = False) -> None:
        # A link to the output stays a link.
        self._output = Path(os.path.realpath(output))
        self._single_writer = single_writer
        self._cleanup = contextlib.ExitStack()

    def claim(self, workload: Workload[Any, Any]) -> None:
        self._checkpoint = Checkpoint(self._output)
        self._cleanup.callback(self._checkpoint.close)
        self._inputs = fingerprints(workload)

    def open(self, team: Team, workload: Workload[Any, Any], budget: int, reporter: Reporter) -> Any:
        plan, offsets, self._output, owner = team.on_root(lambda: self._start(workload, budget, reporter))
        single_writer = team.on_root(
            lambda: self._single_writer or (team.node_size < team.size and _on_nfs(self._output))
        )
        folder = folder_for(self._output)
        extents = {
            name: Extent(folder / (SCRATCH if array.scratch else RESULT), offsets[name], array)
            for name, array in workload.arrays(plan).items()
        }
        writers = 1 if single_writer else team.size
        team.together(lambda: self._open_store(extents, owner) if team.rank < writers else None)

        share = team.scatter([self._entries[rank::writers] for rank in range(team.size)] if team.rank == 0 else [])
        intact = team.together(lambda: intact_units(share, self.store) if self.store else [])
        self.finished = frozenset(unit for units in team.gather(intact) for unit in units)
        if team.rank == 0 and (damaged := len(self._entries) - len(self.finished)):
            reporter.notice(f"{folder}: {damaged} of the saved units are damaged, and will be computed again")
        return plan

    def record(self, entry: Entry) -> None:
        self._checkpoint.record(entry)

    def publish(self, annex: Annex) -> Path:
        self._checkpoint.publish(completed(self._manifest.header, annex))
        return self._output

    def close(self) -> None:
        self._cleanup.close()

    def _start(
        self, workload: Workload[Any, Any], budget: int, reporter: Reporter
    ) -> tuple[Any, dict[str, int], Path, str]:
        checkpoint = self._checkpoint
        manifest = None
        if checkpoint.holds_work():
            manifest = checkpoint.saved_manifest()
            if reason := manifest.difference(workload, self._inputs) if manifest else "it is damaged":
                reporter.notice(
                    f"{checkpoint.folder}: starting afresh instead of from this checkpoint, because {reason}"
                )
                manifest = None
        if manifest is None:
            manifest = Manifest.of(workload, self._inputs, workload.plan(budget))
            checkpoint.start_afresh(manifest)
        self._manifest = manifest
        self._entries = checkpoint.open_files(manifest)
        return load_job(manifest.plan).decode(workload.plan_type), manifest.offsets, self._output, checkpoint.owner

    def _open_store(self, extents: dict[str, Extent], owner: str) -> None:
        folder = folder_for(self._output)
        try:
            self.store = store = FileStore(extents, self._output)
            self._cleanup.callback(store.close)
            cause = "" if (folder / OWNER).read_text() == owner else "it finds another folder of that name"
        except OSError as error:
            cause = error.strerror or str(error)
        if cause:
            raise HpcsuiteError(
                f"{self._output}: not every rank can see this output ({cause}); "
                "put it on a shared file system, or give --single-writer"
            )


def _on_nfs(path: Path) -> bool:
    """NFS clients write whole pages back, so writers on two nodes would overwrite each other's edges."""
    with contextlib.suppress(OSError):
        mounts = [line.split()[1:3] for line in Path("/proc/self/mounts").read_text().splitlines()]
        kinds = {Path(point.replace("\\040", " ")): kind for point, kind in mounts}
        return next((kinds[folder] for folder in path.parents if folder in kinds), "").startswith("nfs")
    return False
