"""Reads the pixels of a series, and marks those that its files call invalid."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.errors import InputError
from hpcsuite.io.arrays import StoredArray, open_images
from hpcsuite.io.image_notes import Notes, header_notes
from hpcsuite.workloads.scattering.gisaxs.fit.gaps import find_gaps
from hpcsuite.workloads.scattering.reduce.frames.decoding import Cbf, decode_chunk, is_bitshuffled, stored_chunk
from hpcsuite.workloads.scattering.reduce.frames.gain import Gain, find_gain, gain_of_errors
from hpcsuite.workloads.scattering.reduce.frames.series import Series, gap_mark


class Measured(NamedTuple):
    values: NDArray[np.float32]  # NaN where a pixel is invalid
    variances: NDArray[np.float32]
    has_errors: bool  # whether the variances are the file's own
    is_subtracted: bool
    gain: Gain


class FrameReader:
    """It keeps the latest file open, since a master file with its mask takes longer to open than a frame to read."""

    def __init__(self, series: Series, host: Backend) -> None:
        self._series = series
        self._host = host
        self._threads = ThreadPoolExecutor(host.threads, "decoding")
        self._resources = ExitStack()
        self._open: tuple[int, _OpenFile] | None = None

    def read_counts(self, frames: range, into: NDArray[np.int32]) -> NDArray[np.float32]:
        """Fills [frames, rows, columns], where a bad pixel is negative. Returns the count at which each saturates."""
        pending = []
        for frame, pixels in zip(frames, into, strict=True):
            index, number = self._series.locate(frame)
            if self._is_open(index) or not (cbf := self._series.cbf(self._series.files[index])):
                with self._opened(index) as file:
                    finish = file.begin_counts(self._host, number, pixels)
            else:
                finish = partial(self._finish_cbf, cbf, pixels)
            pending.append(self._threads.submit(finish))
        return np.array([each.result() for each in pending], np.float32)

    def read_measured(self, frame: int) -> Measured:
        """The general way, for fractions, subtracted backgrounds and files that have errors."""
        index, number = self._series.locate(frame)
        if cbf := self._series.cbf(self._series.files[index]):
            kind = "detector"
            pixels = np.empty(cbf.shape, np.int32)
            cbf.decode(self._host, pixels)
            notes = header_notes(cbf.header, pixels)
        else:
            with self._opened(index) as file:
                kind = file.stored.kind
                pixels = file.read(number)
                notes = file.notes(number, pixels)[0]

        values = pixels.astype(np.float32)
        is_gap = find_gaps(pixels, self._series.settings.subtracted)
        values[notes.is_bad | is_gap | (pixels >= notes.saturation)] = np.nan
        negatives = values[values < 0]
        given = self._series.settings.gain
        has_errors = notes.errors is not None and bool((notes.errors > 0).any())  # zeros are a writer's placeholder
        if has_errors and notes.errors is not None:
            variances = notes.errors.astype(np.float32) ** 2
            values[~np.isfinite(variances)] = np.nan
            gain = Gain(given or gain_of_errors(values, variances), False)
        else:
            is_counter = pixels.dtype.kind in "iu" and bool(cbf or is_gap.any())  # such as a Pilatus or an Eiger
            gain = Gain(given, False) if given else find_gain(values, is_counter)
            # Where the signal is 0, the negative values are one half of the noise that the subtraction has left.
            variances = gain.value * np.maximum(values, 0) + (np.mean(negatives**2) if len(negatives) else 0)
        values, variances = (self._series.oriented(kind, each) for each in (values, variances))
        return Measured(values, variances, has_errors, len(negatives) > 0, gain)

    def _finish_cbf(self, cbf: Cbf, into: NDArray[np.int32]) -> float:
        cbf.decode(self._host, into)
        notes = header_notes(cbf.header, into)
        if notes.is_bad is not False:
            into[notes.is_bad] = -1
        into[...] = self._series.oriented("detector", into)
        return notes.saturation

    def _is_open(self, index: int) -> bool:
        return self._open is not None and self._open[0] == index

    @contextmanager
    def _opened(self, index: int) -> Iterator["_OpenFile"]:
        try:
            if not self._is_open(index):
                self._resources.close()
                path = self._series.files[index]
                stored = self._resources.enter_context(open_images(path, self._series.settings.dataset))
                self._open = index, _OpenFile(self._series, stored)
            assert self._open
            yield self._open[1]
        except Exception:
            self._open = None
            with self._resources:  # which turns a library's error into a message about the file
                raise


class _OpenFile:
    def __init__(self, series: Series, stored: StoredArray) -> None:
        self.stored = stored
        self._series = series
        self._shared: tuple[Notes, NDArray[np.intp]] | None = None
        self._ends = np.cumsum([len(dataset) for dataset in stored.datasets])
        self._is_bitshuffled = bool(stored.datasets) and all(map(is_bitshuffled, stored.datasets))
        self._following: tuple[int, Iterator[NDArray[Any]]] = -1, iter(())

    def read(self, number: int) -> NDArray[Any]:
        """Frames that follow each other come from one pass, so that a compressed stack is not begun again for each."""
        expected, frames = self._following
        if number != expected:
            frames = self.stored.frames(range(number, self.stored.count), 2)
        self._following = number + 1, frames
        return next(frames)

    def notes(self, number: int, pixels: NDArray[Any]) -> tuple[Notes, NDArray[np.intp]]:
        """Also returns the flat indices of the bad pixels."""
        if self._shared:
            return self._shared
        notes = self.stored.notes(number, pixels)
        found = notes, np.flatnonzero(notes.is_bad)
        self._shared = found if notes.is_shared else None
        return found

    def begin_counts(self, host: Backend, number: int, into: NDArray[np.int32]) -> Callable[[], float]:
        """Does what needs the file. The rest is returned, for any thread to do."""
        chunk = None
        if self._is_bitshuffled:
            part = int(np.searchsorted(self._ends, number, "right"))
            dataset = self.stored.datasets[part]
            chunk = stored_chunk(dataset, number - int(self._ends[part]) + len(dataset))
        pixels = self.read(number) if chunk is None else np.empty(0, dataset.dtype)
        notes, bad = self.notes(number, pixels)
        if pixels.dtype.kind not in "iu":
            raise InputError(f"{self.stored.place}: frame {number} has fractions, but the first has whole counts")

        def finish() -> float:
            if chunk is None:
                np.copyto(into, pixels, "unsafe")
            else:
                decode_chunk(host, f"{self.stored.place}: frame {number}", chunk, pixels.itemsize, into)
            into.reshape(-1)[bad] = -1
            into[...] = self._series.oriented(self.stored.kind, into)
            return min(notes.saturation, gap_mark(pixels.dtype))

        return finish
