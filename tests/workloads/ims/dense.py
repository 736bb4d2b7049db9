"""Dense arrays of counts as blocks and as files."""

import numpy as np

from hpcsuite.workloads.ims.axes import Axis
from hpcsuite.workloads.ims.detection.blocks import Block, Box
from hpcsuite.workloads.ims.run import POINT, Stream, Window
from hpcsuite.workloads.ims.settings import Grid, Tuning, Varying, Widths
from hpcsuite.workloads.ims.spectra import Channel
from hpcsuite.workloads.ims.tuned import Tuned

CELLS = Axis(cells=(0.0, 1.0), values=(0.0, 1.0))


def gaussian(shape, centre, widths, height):
    sides = [
        np.exp2(-4 * ((np.arange(n) - at) / width) ** 2) for n, at, width in zip(shape, centre, widths, strict=True)
    ]
    return height * np.einsum("i,j,k->ijk", *sides)


def tuned_for(counts, time_width, mass_widths, drift_widths, first_mass=0):
    """The last two are pairs, for the first and the last cell."""
    frames, masses, drifts = counts.shape
    cells = range(first_mass, first_mass + masses)
    stream = Stream(Channel(1, "MS1", "ms"), CELLS, CELLS, cells, range(drifts), np.arange(frames, dtype=float), 1)
    mz = Varying(at=(cells[0], cells[-1]), fwhm=mass_widths)
    widths = Widths(time=time_width, mz=mz, drift=Varying(at=(0, max(1, drifts - 1)), fwhm=drift_widths))
    return Tuned(0, stream, Tuning(grid=Grid(time=1.0), widths=widths))


def block_of(backend, counts, tuned):
    masses = tuned.stream.masses
    box = Box.around(tuned, range(len(counts)), tuned.stream.strips)
    shown = counts[tuned.timeline.frames_at(box.all_slots)]
    row, mass, drift = np.nonzero(shown)
    points = np.empty(len(row), POINT)
    points["mass"], points["drift"], points["count"] = (mass + masses.start) % (1 << 16), drift, shown[row, mass, drift]
    return Block(backend, box, tuned.stream.drifts, Window(row.searchsorted(np.arange(len(shown) + 1)), points), tuned)
