"""What a few frames tell of the whole series: whether it has plain counts, and which pixels are hot."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.reduce.frames.reader import FrameReader
from hpcsuite.workloads.scattering.reduce.frames.series import Series

_SAMPLES = 7
_MIN_SAMPLES = 3  # in fewer frames, a hot pixel cannot be told from a zinger or a spot
_HOT_RATIO = 10  # of a hot pixel to the highest of its neighbours
_HOT_MARGIN = 10  # counts, so that noise among zeros is not hot


@dataclass(frozen=True)
class Survey:
    is_invalid: NDArray[np.bool_]  # in every frame that was looked at
    is_hot: NDArray[np.bool_]
    has_counts: bool
    guesses_errors: bool  # of a subtracted background
    guesses_gain: bool
    lacks_gain: bool


def survey(series: Series, reader: FrameReader) -> Survey:
    frames = np.unique(np.linspace(0, len(series) - 1, _SAMPLES).round().astype(int)).tolist()
    seeks_hot = len(frames) >= _MIN_SAMPLES and not series.settings.keep_hot_pixels
    is_invalid = np.ones(series.shape, bool)
    votes = np.zeros(series.shape, np.uint8)
    has_counts = series.has_integers and not series.settings.subtracted
    guesses_errors = guesses_gain = lacks_gain = False
    for frame in frames:
        measured = reader.read_measured(frame)
        is_invalid &= np.isnan(measured.values)
        has_counts &= not (measured.has_errors or measured.is_subtracted)
        guesses_errors |= measured.is_subtracted and not measured.has_errors
        has_counts &= measured.gain.value == (series.settings.gain or 1)
        guesses_gain |= measured.gain.is_estimate and not measured.is_subtracted and measured.gain.value > 0
        lacks_gain |= math.isnan(measured.gain.value)
        if seeks_hot:
            margin = _HOT_MARGIN * np.nan_to_num(measured.gain.value, nan=1)
            votes += measured.values > _HOT_RATIO * _highest_neighbour(abs(measured.values)) + margin
    return Survey(is_invalid, votes > len(frames) // 2, has_counts, guesses_errors, guesses_gain, lacks_gain)


def _highest_neighbour(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of the eight around each pixel. It is NaN if none is valid."""
    padded = np.pad(image, 1, constant_values=np.nan)
    beside = np.fmax(padded[:, :-2], padded[:, 2:])
    across = np.fmax(beside, padded[:, 1:-1])
    return np.asarray(np.fmax(np.fmax(across[:-2], across[2:]), beside[1:-1]))
