"""A rank's part in a stage: one thread computes units while another stores their output."""

import contextlib
import copy
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hpcsuite.backend import Array, Backend, Program
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.driver.background import in_background
from hpcsuite.driver.checkpoint.journal import TileChecksum, UnitRecord
from hpcsuite.driver.checkpoint.store import Store
from hpcsuite.driver.mpi.communicator import Communicator
from hpcsuite.driver.mpi.launcher import seconds_since_stop_request
from hpcsuite.driver.output.placement import HeldText
from hpcsuite.driver.pooling import SharedArrays, share
from hpcsuite.driver.preparation import Preparation
from hpcsuite.driver.progress import Reporter
from hpcsuite.driver.provenance import BusyTime
from hpcsuite.driver.scheduler import RpcChannel, Scheduler, Turn
from hpcsuite.errors import Interrupted
from hpcsuite.framework.chunks import TEXT_OUTPUT, Chunk, ChunkRef, LazyChunk
from hpcsuite.framework.stage import Compute, Context, Stage, Tile
from hpcsuite.result.contents import Shape

_STOPPED = "stopped on request; the work is saved, and the same command goes on unless it reads a pipe"
_SECONDS_TO_FINISH_A_UNIT = 10  # after a request to stop
_MIN_BATCH_SECONDS = 0.05
_REPORT_SECONDS_PER_RANK = 0.002
_MIN_POLL_SECONDS = 0.01
_POLLS_PER_REPORT = 4
_PAUSE_SECONDS = 0.5  # completed units wait no longer than this behind a long one to be reported
_MAX_BATCH_GROWTH = 4  # a few quick units do not prove that the next are quick too


class _Pause(Enum):
    """No output has come for a while, so the writing thread sees to the text and the records that it holds."""

    PAUSE = auto()


Output = Tile | Chunk | LazyChunk | int
"""An integer marks the end of the unit of that number."""


def report_seconds(ranks: int) -> float:
    """A rank reports completed units at most so often, which keeps rank 0's load the same for any number of ranks."""
    return _REPORT_SECONDS_PER_RANK * ranks


def poll_seconds(ranks: int) -> float:
    """A rank that holds text asks for its offset so often."""
    return max(_MIN_POLL_SECONDS, report_seconds(ranks) / _POLLS_PER_REPORT)


def batch_seconds(ranks: int) -> float:
    """Units shorter than this are requested several at a time."""
    return max(_MIN_BATCH_SECONDS, report_seconds(ranks))


class RankContext:
    """The framework's `Context`, where its methods are described."""

    def __init__(
        self, prepared: Preparation, store: Store, reporter: Reporter, channel: RpcChannel, ranks: int
    ) -> None:
        self.backend = prepared.device.backend
        self.budget = prepared.budget
        self.host_budget = prepared.host_budget
        self.timer = prepared.step_timer
        self.activity_timer = prepared.activity_timer
        self.store = store
        self.cancelled = threading.Event()
        self.pool_size = prepared.pool.ranks
        self.cleanup = contextlib.ExitStack()
        """It ends once all ranks have left the stage."""
        self._pool = prepared.pool
        self._channel = channel
        self._poll_seconds = poll_seconds(ranks)
        self._device = prepared.device
        self._reporter = reporter
        self._timed(self.backend)

    def host(self) -> Backend:
        return self.backend if self.backend.name == "cpu" else self._timed(self._device.host)

    def host_for(self, threads: int, programs: Iterable[Program]) -> Backend:
        host = self.host() if threads == 1 else self._timed(CpuBackend(1))
        for program in programs:
            host.module(program)
        return host

    @contextlib.contextmanager
    def pooled(self) -> Iterator["RankContext"]:
        if self.pool_size == 1:
            yield self
            return
        pooled = copy.copy(self)
        pooled.backend = self._timed(CpuBackend(self._pool.threads))
        with self._pool.on_all_cores():
            yield pooled

    def shared(self, name: str, make: Callable[[Context], Mapping[str, Array]]) -> Mapping[str, Array]:
        if self.pool_size == 1:
            return make(self)
        while (answer := self._channel.call(Scheduler.claim, self._pool.name, name)()) is Turn.WAIT:
            self.check_stop()
            time.sleep(self._poll_seconds)
        if answer is Turn.MAKE:
            with self.pooled() as pooled:
                location, copies = share(make(pooled), self._pool.threads, self.cleanup)
            self._channel.notify(Scheduler.offer, self._pool.name, name, location)
            return copies
        if not isinstance(answer, SharedArrays):
            raise Interrupted(_STOPPED)  # the error of a rank that has failed takes its place
        return answer.opened()

    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]:
        with self.reading():
            return self.store.read(array, start, shape)

    def fetch(self, chunk_ref: ChunkRef, dtype: DTypeLike, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        stop = chunk_ref.rows if stop is None else stop
        row_bytes = np.dtype(dtype).itemsize
        if chunk_ref.size != chunk_ref.rows * row_bytes or not 0 <= start <= stop <= chunk_ref.rows:
            raise ValueError(f"{chunk_ref} has no rows {start} to {stop} of {dtype}")
        with self.reading():
            return self.store.fetch(chunk_ref, start * row_bytes, (stop - start) * row_bytes).view(dtype)

    def fetch_into(self, chunk_ref: ChunkRef, start: int, into: NDArray[np.uint8]) -> None:
        if not 0 <= start <= chunk_ref.size - len(into):
            raise ValueError(f"{chunk_ref} has no {len(into)} bytes from {start} on")
        self.store.fetch_into(chunk_ref, start, into)

    def locate(self, chunk_ref: ChunkRef) -> Path | NDArray[np.uint8] | None:
        return self.store.locate(chunk_ref)

    def stash(self, chunk: Chunk) -> ChunkRef:
        return self.store.stash(chunk)

    def discard(self, spool: str) -> None:
        self.store.discard(spool)

    def reading(self) -> AbstractContextManager[None]:
        return self.activity_timer.timing("read")

    def check_stop(self, patience: float = _SECONDS_TO_FINISH_A_UNIT) -> None:
        if self.cancelled.is_set() or seconds_since_stop_request() >= patience:
            raise Interrupted(_STOPPED)

    def warning(self, text: str) -> None:
        self._reporter.warning(text)

    def _timed(self, backend: Backend) -> Backend:
        """Counts the loading of its kernels as setup."""
        backend.while_loading = lambda: self.activity_timer.timing("setup")
        return backend


@dataclass
class Worker:
    stage_number: int
    stage: Stage
    comm: Communicator
    context: RankContext
    channel: RpcChannel
    checkpointed: bool
    held_text: HeldText | None = None
    busy: BusyTime = field(default_factory=BusyTime)

    def run(self) -> None:
        """Computes on this thread, and stores on another."""
        outputs: queue.Queue[Output | None] = queue.Queue()
        capacity = threading.Semaphore(self.stage.in_flight - 1)

        def next_output() -> Output | _Pause | None:
            try:
                return outputs.get(timeout=_PAUSE_SECONDS if self.held_text is None else self.held_text.poll_seconds)
            except queue.Empty:
                return _Pause.PAUSE

        def save() -> None:
            try:
                self._save(chain(iter(next_output, None), self._pauses_while_text_is_held()), capacity.release)
            except BaseException:
                self.context.cancelled.set()
                capacity.release(self.stage.in_flight)
                raise

        writer = in_background(save)
        failed = True
        start = time.perf_counter()
        try:
            try:
                for output in self._compute():
                    if not isinstance(output, int):
                        capacity.acquire()
                    outputs.put(output)
            except BaseException:
                self.channel.notify(Scheduler.halt)  # so that no rank holds text for a unit that will not come
                raise
            finally:
                outputs.put(None)
                writer.result()
            failed = False
            self.busy.seconds += time.perf_counter() - start
        finally:
            self.channel.notify(Scheduler.leave, failed)

    def run_without_threads(self) -> None:
        start = time.perf_counter()
        try:
            self._save(self._compute(), lambda: None)
            self.busy.seconds += time.perf_counter() - start
        finally:
            self.channel.notify(Scheduler.leave, False)

    def compute_unit(self, compute: Compute, unit: int) -> Iterator[Output]:
        self.context.check_stop(patience=0)
        start = time.perf_counter()
        outputs = compute(unit)
        while True:
            with self.context.activity_timer.timing("compute"):
                output = next(outputs, None)
            if output is None:
                break
            yield output
            self.context.check_stop()
        self.busy.units += 1
        self.busy.longest_unit = max(self.busy.longest_unit, time.perf_counter() - start)
        yield unit

    def _compute(self) -> Iterator[Output]:
        self.context.backend.bind_thread()
        with self.context.activity_timer.timing("compute"):
            compute = self.stage.start(self.context)
        for unit in self._units():
            yield from self.compute_unit(compute, unit)

    def _units(self) -> Iterator[int]:
        """Requests short units ahead, to hide the wait for rank 0. A long one might then wait beside an idle rank."""
        wanted = 1
        answer = self._request(wanted)
        while units := self._await(answer):
            start = time.perf_counter()
            yield from units[:-1]
            ahead = self._request(wanted) if wanted > 1 else None
            yield units[-1]
            growth = min(_MAX_BATCH_GROWTH, batch_seconds(self.comm.size) / (time.perf_counter() - start))
            wanted = int(growth * len(units))
            answer = ahead or self._request(wanted)

    def _request(self, wanted: int) -> Callable[[], list[int]]:
        return self.channel.call(Scheduler.next_units, self.comm.rank, wanted)

    def _await(self, answer: Callable[[], list[int]]) -> list[int]:
        start = time.perf_counter()
        units = answer()
        self.busy.seconds -= time.perf_counter() - start
        return units

    def _pauses_while_text_is_held(self) -> Iterator[_Pause]:
        while self.held_text is not None and self.held_text.is_waiting():
            time.sleep(self.held_text.poll_seconds)
            self.busy.seconds -= self.held_text.poll_seconds
            yield _Pause.PAUSE

    def _save(self, outputs: Iterator[Output | _Pause], after_each: Callable[[], None]) -> None:
        """Stores the outputs, and reports the completed units to the scheduler in batches."""
        unreported: list[UnitRecord] = []
        next_report = 0.0
        try:
            for record in self._store(outputs, after_each):
                unreported += [record] if record else []
                if unreported and time.monotonic() >= next_report:
                    self.channel.notify(Scheduler.complete, unreported)
                    unreported = []
                    next_report = time.monotonic() + report_seconds(self.comm.size)
        finally:
            if unreported:
                self.channel.notify(Scheduler.complete, unreported)
        with self.context.activity_timer.timing("write"):
            self.context.store.flush()

    def _store(self, outputs: Iterator[Output | _Pause], after_each: Callable[[], None]) -> Iterator[UnitRecord | None]:
        """Yields None where a report may be due. The journal, or other ranks' text, may be waiting for it."""
        held_text = self.held_text
        take = held_text.take if held_text else self.context.store.append
        tiles: list[TileChecksum] = []
        chunks: list[Chunk | ChunkRef] = []
        for output in outputs:
            if isinstance(output, int):
                chunk_refs = [chunk for chunk in chunks if isinstance(chunk, ChunkRef)]
                record = UnitRecord(self.stage_number, output, tiles, chunk_refs)
                if held_text and any(chunk.kind == TEXT_OUTPUT for chunk in chunks):
                    held_text.hold(record, chunks)
                else:
                    yield record
                tiles, chunks = [], []
            elif not isinstance(output, _Pause):
                with self.context.activity_timer.timing("write"):
                    if isinstance(output, Tile):
                        self.context.store.write(output)
                        tiles += [TileChecksum.of(output)] if self.checkpointed else []
                    else:
                        output = output if isinstance(output, Chunk) else output()
                        chunks.append(self.context.stash(output) if output.may_be_held else take(output))
                del output  # frees its memory before the next is computed
                after_each()
            if held_text:
                yield from held_text.release(self.busy.longest_unit)
            yield None
