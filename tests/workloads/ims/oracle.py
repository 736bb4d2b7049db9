"""The filters and apexes, densely and in float64, straight from their definitions."""

import numpy as np
from scipy import ndimage


def filter_pair(width):
    """Smoothing and curvature. The second is minus the second derivative of a weighted parabola fit."""
    offsets = np.arange(-int(1.3 * width) - 2, int(1.3 * width) + 3)
    smooth, weights = (np.cos(np.pi / 2 * np.clip(offsets / max(2, share * width), -1, 1)) ** 2 for share in (1.0, 1.3))
    curve = -np.polynomial.polynomial.polyfit(offsets, np.eye(len(offsets)), 2, w=np.sqrt(weights))[2]
    peak = np.exp(-0.5 * (offsets * 2.3548200450309493 / width) ** 2)
    return smooth / (smooth @ peak), curve / (curve @ peak)


def filtered_along(values, axis, widths, which, mode):
    """Each cell spreads through the filter of its own width, which is rounded to 1/128 of an octave."""
    widths = np.exp2(np.rint(np.log2(np.broadcast_to(widths, values.shape[axis])) * 128) / 128)
    shape = [-1 if own == axis else 1 for own in range(values.ndim)]
    return sum(
        ndimage.correlate1d(values * (widths == width).reshape(shape), filter_pair(width)[which], axis, mode=mode)
        for width in np.unique(widths)
    )


def filtered(counts, widths):
    """The mean over the axes of the curvature along one and the smoothing along the others. Time's ends repeat."""
    terms = []
    for curved in range(counts.ndim):
        values = counts.astype(np.float64)
        for axis, own in enumerate(widths):
            values = filtered_along(values, axis, own, int(axis == curved), "constant" if axis else "nearest")
        terms.append(values)
    return np.mean(terms, axis=0)


def apexes(output, threshold):
    """Their cells, sorted, and by how much each exceeds its neighbours and the threshold."""
    around = np.ones((3,) * output.ndim, bool)
    around[(1,) * output.ndim] = False
    margins = output - np.maximum(ndimage.maximum_filter(output, footprint=around, mode="nearest"), threshold)
    return np.argwhere(margins > 0), margins
