"""Draws the Poisson counts of a simulated run, a batch of frames at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.io.buffers import BufferPool
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.axes import STRIP
from hpcsuite.workloads.ims.programs import FRAMES, MIN_MEAN, STRIPS_PER_ITEM
from hpcsuite.workloads.ims.simulate.ions import SHAPE_FIELDS, Design
from hpcsuite.workloads.ims.store.run import POINT

_FIRST_BATCH, _MAX_BATCH = 2, 1024  # in frames; the first batch shows how many points a frame has


@dataclass(frozen=True)
class FrameBatch:
    frames: range
    point_counts: NDArray[np.int64]  # [frame, strip]
    points: NDArray[Any]  # frame after frame, each sorted by m/z cell and then by drift cell

    def cells(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.uint16]]:
        """Returns the frame, the m/z cell and the drift cell of each point."""
        counts = self.point_counts
        row, strip = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
        return self.frames.start + row, strip * STRIP + self.points["mass"] % STRIP, self.points["drift"]


def frame_batches(host: Backend, design: Design, ions: NDArray[Any], max_points: int = 1 << 24) -> Iterator[FrameBatch]:
    """Yields the whole run, in batches of about `max_points` points."""
    kernels = host.module(FRAMES)
    strips = ceil_div(design.masses, STRIP)
    items_per_frame = ceil_div(strips, STRIPS_PER_ITEM)
    # Find how far each ion reaches before its mean count falls to MIN_MEAN, however lopsided it is.
    shapes = structured_to_unstructured(ions[SHAPE_FIELDS])[np.argsort(ions["mz"], kind="stable")]
    time, _, _, height, time_fwhm, mz_fwhm, _ = shapes.T
    reach = np.sqrt(np.log2(np.maximum(height / MIN_MEAN, 2)))
    begins, ends = time - reach * time_fwhm, time + reach * time_fwhm
    mz_reach = (reach * mz_fwhm).max(initial=0)
    strip_edges = np.arange(strips)[:, None] * STRIP + [-mz_reach, STRIP + mz_reach]

    padded_pool, point_pool = BufferPool(), BufferPool()
    padded = np.empty(0, np.uint64)
    capacity = 0  # points for each item
    frames = range(design.frames)[:_FIRST_BATCH]
    while frames:
        items = len(frames) * items_per_frame
        present = shapes[(begins < frames.stop) & (ends >= frames.start)]
        point_counts = np.zeros((items, STRIPS_PER_ITEM), np.int64)
        # Draw the counts, and draw them again if an item has more points than its capacity.
        while True:
            del padded  # so that the pool reuses its memory
            padded = padded_pool.acquire(items * capacity, np.uint64)
            kernels.launch(
                "draw_counts", items, seed=design.seed, first_frame=frames.start, items_per_frame=items_per_frame,
                masses=design.masses, drifts=design.shape[2], strays=design.strays, time_tail=design.time_tail,
                mass_tail=design.mz_tail, ions=present, near=present[:, 1].searchsorted(strip_edges),
                capacity=capacity, padded=padded, point_counts=point_counts, grain=1,
            )  # fmt: skip
            sizes = point_counts.sum(axis=1)
            if sizes.max() <= capacity:
                break
            capacity = 2 * int(sizes.max())
        points = point_pool.acquire(sizes.sum(), np.uint64)
        kernels.launch(
            "compact", items, padded=padded, capacity=capacity, starts=starts_of(sizes), points=points, grain=1
        )
        point_counts = np.ascontiguousarray(point_counts.reshape(len(frames), -1)[:, :strips])
        yield FrameBatch(frames, point_counts, points.view(POINT))
        length = int(np.clip(max_points * len(frames) // (len(points) + point_counts.size), 1, _MAX_BATCH))
        frames = range(frames.stop, design.frames)[:length]


def dense_counts(host: Backend, design: Design, ions: NDArray[Any]) -> NDArray[np.float32]:
    """Returns a small run as one array, [frame, m/z cell, drift cell]."""
    counts = np.zeros(design.shape, np.float32)
    for batch in frame_batches(host, design, ions):
        counts[batch.cells()] = batch.points["count"]
    return counts
