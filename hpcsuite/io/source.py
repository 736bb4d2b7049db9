"""Bytes that can be read by range."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.io.inputs import Stamp, changed, unreadable
from hpcsuite.numerics import ceil_div

Bytes: TypeAlias = NDArray[np.uint8]

FIRST_WINDOW = 1 << 13
MAX_WINDOW = 1 << 21
_BYTES_PER_THREAD = 1 << 21
_MAX_THREADS = 16


class ByteSource(Protocol):
    @property
    def name(self) -> str:
        """The name that messages give it."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, count: int) -> Bytes:
        """Exactly `count` bytes. The readers never ask beyond `size`, and never change the result."""


class PlainFile:
    """A regular file, every read of which fails once it has been replaced or edited.

    It keeps no descriptor, so that it can be sent to other ranks. If it `grows`, others may append to it.
    """

    def __init__(self, path: str | os.PathLike[str], grows: bool = False) -> None:
        self.path = Path(path)
        self.name = str(path)
        self._grows = grows
        try:
            self.stamp = Stamp.of(self.path)
        except OSError as error:
            raise unreadable(self.name, error) from None
        self.size = self.stamp.size

    def read(self, offset: int, count: int) -> Bytes:
        data = np.empty(max(0, min(count, self.size - offset)), np.uint8)
        self.read_into(offset, data)
        return data

    def read_into(self, offset: int, data: Bytes) -> None:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                fill_by_threads(data, lambda start, part: self._fill(descriptor, offset + start, part))
                self.check(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise unreadable(self.name, error) from None

    def check(self, descriptor: int) -> None:
        """Raises unless what was read through a descriptor is this file's content."""
        now = Stamp.of(descriptor)
        if not (now.inode == self.stamp.inode if self._grows else now.may_be(self.stamp)):
            raise changed(self.name)

    def _fill(self, descriptor: int, offset: int, data: Bytes) -> None:
        done = 0
        while done < len(data):
            count = os.preadv(descriptor, [data[done:].data], offset + done)
            if count == 0:
                now = os.fstat(descriptor).st_size
                raise InputError(f"{self.name}: the file shrank from {self.size:,} to {now:,} bytes while it was read")
            done += count


def fill_by_threads(data: Bytes, fill: Callable[[int, Bytes], None]) -> None:
    """Calls `fill` with the start and the view of each part. One thread copies at a fraction of the memory's rate."""
    if len(data) < 2 * _BYTES_PER_THREAD:
        fill(0, data)
        return
    threads = min(len(data) // _BYTES_PER_THREAD, len(os.sched_getaffinity(0)), _MAX_THREADS)
    share = ceil_div(len(data), threads)
    others = [_reading_threads().submit(fill, at, data[at : at + share]) for at in range(share, len(data), share)]
    try:
        fill(0, data[:share])
    finally:
        wait(others)
    for other in others:
        other.result()


@cache
def _reading_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS - 1, "reading")


os.register_at_fork(after_in_child=_reading_threads.cache_clear)


def read_between(source: ByteSource, begin: int, end: int) -> Bytes:
    """The part of the range that the source has."""
    begin, end = max(begin, 0), min(end, source.size)
    return source.read(begin, end - begin) if begin < end else np.empty(0, np.uint8)


def read_into(source: ByteSource, offset: int, data: Bytes) -> None:
    """Avoids a copy if the source has a method `read_into`, as a PlainFile does."""
    if in_place := getattr(source, "read_into", None):
        in_place(offset, data)
        return
    for at in range(0, len(data), MAX_WINDOW):
        window = data[at : at + MAX_WINDOW]
        window[:] = source.read(offset + at, len(window))


def windows(begin: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts a range into growing parts: a search that ends soon reads little, and a long one in bounded memory."""
    size = FIRST_WINDOW
    while begin < end:
        yield begin, min(begin + size, end)
        begin += size
        size = min(4 * size, MAX_WINDOW)
