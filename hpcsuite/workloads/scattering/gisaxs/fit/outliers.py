"""Isolated outliers: hot pixels, zingers and dead pixels, alone or in clusters of up to four.

The image alone gives suspects, since a Bragg spot may look the same. A fitted model then decides.
Images have NaN where a pixel is left out, and pixels are named by their flat indices.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.noise import Noise

Pixels: TypeAlias = NDArray[np.intp]

_SIGMAS = 7  # counting noise goes so far in fewer than one of 10 million pixels
_SUSPECT_RATIO = 5  # of a suspect to its surroundings, or the inverse; milder outliers do not mislead a search
_MIN_DEPARTURE = 0.25  # of an outlier from the model, relative to that
_ISOLATION = 3  # of an outlier's residual to those around it
_LOCAL_SIGMAS = 9  # the same to the median residual around it, which is 0.67 standard deviations
_SPOT_RATIO = 1.5  # of a spot in the model to its surroundings
_MAX_SPOT_EXCESS = 10  # a spot explains up to so many times its own height
_MIN_SPOTS, _MIN_SPOT_SHARE = 3, 0.3  # of a model that consists of spots
_BATCH = 1 << 16

_OFFSETS = np.array(sorted(np.ndindex(5, 5), key=lambda at: max(abs(at[0] - 2), abs(at[1] - 2)))) - 2
_NEAR, _FAR = slice(1, 9), slice(9, 25)  # the two rings around a pixel


def find_suspects(image: Floats, noise: Noise) -> Pixels:
    """The pixels that stand far above or below their surroundings."""
    found = []
    for sign in (1, -1):
        signed = sign * image
        bound = sign * _least_neighbour(signed)
        pixels = np.flatnonzero(_are_apart(image, bound, sign, noise))
        around = sign * _surroundings(signed, pixels)
        found.append(pixels[_are_apart(image.flat[pixels], around, sign, noise)])
    return np.union1d(*found)


def _are_apart(own: Floats, around: Floats, sign: int, noise: Noise) -> NDArray[np.bool_]:
    """Whether values lie far above the levels around them, or for a negative sign far below."""
    higher, lower = (own, around) if sign > 0 else (around, own)
    is_apart = higher > _SUSPECT_RATIO * lower
    is_apart[is_apart] = noise.stabilised(higher[is_apart]) - noise.stabilised(lower[is_apart]) > _SIGMAS
    return is_apart


def find_outliers(image: Floats, expected: Floats, noise: Noise) -> Pixels:
    """The pixels that miss the model by far more than their noise, and than the pixels around them do."""
    misses = abs(noise.stabilised(image) - noise.stabilised(expected))
    pixels = np.flatnonzero((misses > _SIGMAS) & (abs(image - expected) > _MIN_DEPARTURE * expected))
    pixels = pixels[misses.flat[pixels] > _ISOLATION * _surroundings(misses, pixels)]
    if not len(pixels):
        return pixels
    pixels = pixels[misses.flat[pixels] > _LOCAL_SIGMAS * np.nanmedian(_windows(misses, pixels)[:, 1:], axis=1)]

    # A spot that the model has too weak, too strong or a pixel aside is still a real one.
    near = _neighbours(image.shape, pixels)[:, : _NEAR.stop]
    heights = np.where(near >= 0, expected.flat[near], np.nan)
    is_spot = heights > _SPOT_RATIO * _surroundings(expected, near.ravel()).reshape(near.shape)
    spot = np.where(is_spot, heights, -np.inf).max(axis=1)
    return np.asarray(pixels[image.flat[pixels] > _MAX_SPOT_EXCESS * spot])


def consists_of_spots(model: Floats) -> bool:
    """Whether much of a model's intensity lies in pixels that would be suspects."""
    pixels = np.flatnonzero(model > _SUSPECT_RATIO * np.fmax(_least_neighbour(model), np.nanmedian(model)))
    spots = pixels[model.flat[pixels] > _SUSPECT_RATIO * _surroundings(model, pixels)]
    return len(spots) >= _MIN_SPOTS and bool(model.flat[spots].sum() > _MIN_SPOT_SHARE * np.nansum(model))


def _least_neighbour(image: Floats) -> Floats:
    """A quick bound on `_surroundings`, which spares most pixels."""
    padded = np.pad(image, 1, constant_values=np.nan)
    across = np.fmin(np.fmin(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    return np.asarray(np.fmin(np.fmin(across[:-2], across[2:]), across[1:-1]))


def _surroundings(image: Floats, pixels: Pixels) -> Floats:
    """The upper level around each pixel, apart from a small cluster of its own. NaN if it has no neighbours.

    A rod or a ridge crosses each ring twice, so the second highest of a ring is as high as the rod.
    """
    levels = np.empty(len(pixels))
    for first in range(0, len(pixels), _BATCH):
        windows = _windows(image, pixels[first : first + _BATCH])
        near, far = (-np.sort(-windows[:, ring], axis=1) for ring in (_NEAR, _FAR))  # NaN comes last
        beyond = np.where(np.isnan(near[:, -1]), far[:, 0], _second(far))
        levels[first : first + _BATCH] = np.fmin(_second(near), np.fmax(near[:, 3], beyond))
    return levels


def _second(rings: Floats) -> Floats:
    """The second highest of each sorted ring. An edge may cut off a slope's upper side, so there it errs upwards."""
    highest, second = rings[:, 0], rings[:, 1]
    between = np.where(second > 0, np.sqrt(abs(highest * second)), second)
    return np.select([np.isnan(rings[:, 2]), np.isnan(rings[:, -1])], [highest, between], second)


def _windows(image: Floats, pixels: Pixels) -> Floats:
    neighbours = _neighbours(image.shape, pixels)
    return np.where(neighbours >= 0, image.flat[neighbours], np.nan)


def _neighbours(shape: tuple[int, ...], pixels: Pixels) -> Pixels:
    """[pixel, offset]: the pixel itself and its two rings, with -1 beyond the image."""
    rows, columns = (at[:, None] + _OFFSETS[:, axis] for axis, at in enumerate(np.divmod(pixels, shape[1])))
    is_within = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    return np.where(is_within, rows * shape[1] + columns, -1)
