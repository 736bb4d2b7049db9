"""Makes film.npz: two interlocking phases, cut from a random field with one preferred wavelength."""

from pathlib import Path

import numpy as np

SHAPE = 32, 128, 128  # z, y, x
PERIOD = 12  # in voxels

frequencies = np.linalg.norm(np.meshgrid(*map(np.fft.fftfreq, SHAPE), indexing="ij"), axis=0)
noise = np.fft.fftn(np.random.default_rng(1).normal(size=SHAPE))
field = np.fft.ifftn(noise * np.exp(-(((frequencies * PERIOD - 1) / 0.3) ** 2))).real
np.savez_compressed(Path(__file__).with_name("film.npz"), film=field > np.quantile(field, 0.55))
