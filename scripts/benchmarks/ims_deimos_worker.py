"""Run by DEIMoS's own Python: POINTS.npz PEAKS.npz SETTINGS.json PROCESSES. Places are in cells."""

import json
import multiprocessing
import sys
import time

import deimos
import numpy as np
import pandas as pd

AXES = ["mz", "drift_time", "retention_time"]
SECTOR, HALO = 500, 24  # in m/z cells
FINENESS = 1000  # DEIMoS rounds the smoothed intensities to integers, which would lose the weak peaks

points_path, peaks_path, settings, processes = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), int(sys.argv[4])
points = pd.DataFrame(dict(np.load(points_path))).astype(float)


def peaks_in_sector(first: int) -> pd.DataFrame:
    near = points[points["mz"].between(first - HALO, first + SECTOR + HALO)]
    near = deimos.threshold(near, threshold=settings["threshold"])
    near["intensity"] *= FINENESS
    index = {axis: near[axis].to_numpy(np.float32) for axis in AXES}
    smooth = deimos.filters.smooth(
        near, index=index, dims=AXES, radius=settings["smoothing"], iterations=settings["iterations"]
    )
    peaks = deimos.peakpick.persistent_homology(smooth, index=index, dims=AXES, radius=settings["weighting"])
    peaks[["intensity", "persistence"]] /= FINENESS
    return peaks[peaks["mz"].between(first, first + SECTOR - 1)]


with multiprocessing.get_context("fork").Pool(processes) as pool:
    start = time.perf_counter()
    peaks = pd.concat(pool.map(peaks_in_sector, range(0, int(points["mz"].max()) + 1, SECTOR), chunksize=1))
    seconds = time.perf_counter() - start
np.savez(peaks_path, seconds=seconds, version=deimos.__version__, **{name: peaks[name].to_numpy() for name in peaks})
