"""Rank 0's threads, which decompress each stream into temporary chunks while the ranks map, as far as is allowed."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from hpcsuite.framework.chunks import Chunk, ChunkRef
from hpcsuite.framework.stage import Context
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map.unaligned_bam import BamSummary, Labels

Contents: TypeAlias = Callable[[int], Iterator[Bytes | Labels]]
"""Reads a file, given its number."""

SPOOLS_PER_WINDOW = 32  # space is freed by whole spools
_PIPE_STEPS_PER_WINDOW = 16
_STALL_SECONDS = 1.0
_DISCARDING_THREADS = 8


class Delivery(NamedTuple):
    """What a stream has yielded since the last delivery."""

    text_refs: list[ChunkRef]
    label_refs: list[ChunkRef]
    bam: BamSummary | None
    is_last: bool


@dataclass(eq=False)
class _Feed:
    is_pipe: bool
    thread: threading.Thread | None = None
    allowed: int = 0
    size: int = 0
    text_refs: list[ChunkRef] = field(default_factory=list)
    label_refs: list[ChunkRef] = field(default_factory=list)
    bam: BamSummary | None = None
    has_ended: bool = False
    error: BaseException | None = None
    storing: threading.Lock = field(default_factory=threading.Lock)


class Feeds:
    """The streams of a run, by the numbers of their files. Sizes count bytes of text from a stream's start."""

    def __init__(self, context: Context, paths: Mapping[int, Path], contents: Contents, window_bytes: int) -> None:
        self._context = context
        self._contents = contents
        self._spool_bytes = window_bytes // SPOOLS_PER_WINDOW
        self._pipe_step = window_bytes // _PIPE_STEPS_PER_WINDOW
        self._feeds = {file: _Feed(is_pipe=not path.is_file()) for file, path in paths.items()}
        self._changed = threading.Condition()
        self._is_closed = False
        for file, feed in self._feeds.items():
            if feed.is_pipe:  # its writer may wait until all are open
                self._start(file)

    def allow(self, file: int, size: int) -> None:
        """Lets a stream go on until it has more than `size`."""
        feed = self._feeds[file]
        with self._changed:
            # A program that writes both mates' pipes is always a little ahead in one of them.
            feed.allowed = max(feed.allowed, size + self._pipe_step * feed.is_pipe)
            self._changed.notify_all()
        if feed.thread is None:
            self._start(file)

    def take(self, context: Context, sizes: Mapping[int, int]) -> dict[int, Delivery]:
        """Waits until each of these streams has more than its size, or has ended."""
        for file, size in sizes.items():
            self.allow(file, size)
        deliveries = {}
        with self._changed:
            self._wait(context, sizes)
            for file, size in sizes.items():
                feed = self._feeds[file]
                # How far a thread has run ahead must not show, or a resumed run would have other rounds.
                deliveries[file] = Delivery(feed.text_refs, feed.label_refs, feed.bam, is_last=feed.size <= size)
                feed.text_refs = []
                feed.label_refs = []
        return deliveries

    def bam_summaries(self, context: Context, pipes: Sequence[int]) -> dict[int, BamSummary | None]:
        """Waits for the start of each pipe."""
        with self._changed:
            self._wait(context, dict.fromkeys(pipes, 0))
            return {file: self._feeds[file].bam for file in pipes}

    def discard(self, spools: Iterable[str]) -> None:
        """Several go at once, since the system frees each file's pages on one core."""
        with ThreadPoolExecutor(_DISCARDING_THREADS, "discarding") as threads:
            list(threads.map(self._context.discard, spools))

    def close(self) -> None:
        """Nothing is stored once it returns."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for feed in self._feeds.values():
            if feed.thread and not feed.is_pipe:  # a pipe may never yield again
                feed.thread.join()
            with feed.storing:
                pass

    def _wait(self, context: Context, sizes: Mapping[int, int]) -> None:
        def awaited() -> list[_Feed]:
            for feed in self._feeds.values():
                if feed.error:
                    raise feed.error
            feeds = [(self._feeds[file], size) for file, size in sizes.items()]
            return [feed for feed, size in feeds if feed.size <= size and not feed.has_ended]

        with context.reading():
            while feeds := awaited():
                before = [feed.size for feed in feeds]
                self._changed.wait_for(lambda: not awaited(), _STALL_SECONDS)
                context.check_stop()
                is_stalled = (feed.is_pipe and feed.size == size for feed, size in zip(feeds, before, strict=True))
                if any(is_stalled) and awaited():
                    self._drain_pipes(but=feeds)

    def _drain_pipes(self, but: Sequence[_Feed]) -> None:
        """The writer of a silent pipe may be blocked on another one, which must then be stored for the run to go on."""
        for feed in self._feeds.values():
            if feed.is_pipe and feed not in but:
                feed.allowed = max(feed.allowed, feed.size + self._pipe_step)
        self._changed.notify_all()

    def _start(self, file: int) -> None:
        thread = self._feeds[file].thread = threading.Thread(target=self._run, args=[file], daemon=True)
        thread.start()

    def _run(self, file: int) -> None:
        feed = self._feeds[file]
        error = None
        try:
            for item in self._contents(file):
                with feed.storing:
                    if self._is_closed:
                        return
                    self._store(file, item)
                del item  # frees its memory during the wait
                with self._changed:
                    self._changed.wait_for(lambda: feed.size <= feed.allowed or self._is_closed)
                    if self._is_closed:
                        return
        except BaseException as caught:
            error = caught
        with self._changed:
            feed.error = error
            feed.has_ended = True
            self._changed.notify_all()

    def _store(self, file: int, item: Bytes | Labels) -> None:
        feed = self._feeds[file]
        kind, rows = ("labels", item.rows) if isinstance(item, Labels) else ("text", item)
        chunk = Chunk(kind, rows, temporary=f"{kind}-{file}-{feed.size // self._spool_bytes}")
        chunk_refs = [self._context.stash(chunk)] if len(rows) else []
        with self._changed:
            if isinstance(item, Labels):
                feed.label_refs += chunk_refs
                feed.bam = item.summary
            else:
                feed.text_refs += chunk_refs
                feed.size += len(rows)
            self._changed.notify_all()
