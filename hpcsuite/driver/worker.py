"""A rank's part in a stage: one thread computes pieces while another writes them."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.driver.background import in_background
from hpcsuite.driver.coordinator import Coordinator
from hpcsuite.driver.journal import Receipt, receipt_for
from hpcsuite.driver.link import Link
from hpcsuite.driver.signals import stop_requested
from hpcsuite.driver.store import Store
from hpcsuite.errors import Interrupted
from hpcsuite.result.contents import Shape
from hpcsuite.workloads.contract import PIECES_IN_FLIGHT, Context, Piece, Stage

_BATCH_SECONDS = 0.05  # units shorter than this are fetched several at a time


@dataclass
class Tally:
    """Where a rank's time went. Writing overlaps the others."""

    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(("setup", "read", "compute", "write"), 0.0))
    units: int = 0

    @contextlib.contextmanager
    def timing(self, activity: str, within: str | None = None) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            self.seconds[activity] += elapsed
            if within:
                self.seconds[within] -= elapsed


@dataclass
class Worker:
    stage: Stage
    rank: int
    backend: Backend
    budget: int
    store: Store
    link: Link
    tally: Tally
    checkpointed: bool
    cancelled: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        # An integer closes the unit of that number, and None the stage.
        pieces: queue.Queue[Piece | int | None] = queue.Queue()
        room = threading.Semaphore(PIECES_IN_FLIGHT - 1)
        writing = in_background(lambda: self._write(pieces, room))
        failed = True
        try:
            try:
                for item in self._computed():
                    if isinstance(item, Piece):
                        room.acquire()
                    pieces.put(item)
            finally:
                pieces.put(None)
                writing.result()
            failed = False
        finally:
            self.link.tell(Coordinator.leave, failed)

    def _computed(self) -> Iterator[Piece | int]:
        self.backend.bind_thread()
        with self.tally.timing("compute"):
            compute = self.stage.start(Context(self.backend, self.budget, self._read))
        for unit in self._units():
            pieces = compute(unit)
            while not self.cancelled.is_set():
                with self.tally.timing("compute"):
                    piece = next(pieces, None)
                if piece is None:
                    break
                yield piece
            else:
                return
            self.tally.units += 1
            yield unit

    def _units(self) -> Iterator[int]:
        wanted = 1
        while units := self.link.call(Coordinator.take, self.rank, wanted):
            start = time.perf_counter()
            for unit in units:
                if stop_requested.is_set():
                    raise Interrupted("stopped on request; the finished work is saved, and the same command goes on")
                yield unit
            wanted = min(4 * len(units), int(_BATCH_SECONDS * len(units) / (time.perf_counter() - start)))

    def _read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]:
        with self.tally.timing("read", within="compute"):
            return self.store.read(array, start, shape)

    def _write(self, pieces: "queue.Queue[Piece | int | None]", room: threading.Semaphore) -> None:
        receipts: list[Receipt] = []
        try:
            while (item := pieces.get()) is not None:
                if isinstance(item, int):
                    self.link.tell(Coordinator.saved, item, receipts)
                    receipts = []
                    continue
                with self.tally.timing("write"):
                    self.store.write(item)
                    if self.checkpointed:
                        receipts.append(receipt_for(item))
                del item
                room.release()
            with self.tally.timing("write"):
                self.store.flush()
        except BaseException:
            self.cancelled.set()
            room.release(PIECES_IN_FLIGHT)
            raise
