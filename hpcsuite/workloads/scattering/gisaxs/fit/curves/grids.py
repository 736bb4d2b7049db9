"""The narrow detector that gives a cut or a SAXS curve, and the weights from its pixels to the points."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.job import SettingError
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.settings import Cut
from hpcsuite.workloads.scattering.gisaxs.instrument.coverage import STRIPS, Coverage
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Bins, QGrid, WavevectorBins

_STENCIL = 6  # the pixels that one value is interpolated from
_MIN_PIXELS, _USUAL_PIXELS, _MAX_PIXELS = 256, 2048, 120_000
_STEPS_TO_LOWEST_Q = 4
_EVEN_TOLERANCE = 0.02  # of a step; files round their positions
_GAPS_AROUND = 3  # on each side of a point; their median is the width of its bin
_REACH = 5  # standard deviations
_MAX_SAMPLES = 1 << 18  # at a time


class Projection(NamedTuple):
    """In each strip of the detector, point p is the sum of weights[ends[p] : ends[p + 1]] times the pixels from
    firsts[p] on, per steradian. The strips add up with their `shares`.
    """

    detector: QGrid
    firsts: NDArray[np.int32]
    ends: NDArray[np.int64]
    weights: Floats
    shares: NDArray[np.float32]  # [point, strip]


def saxs_projection(q: Floats, sigmas: Floats, k: float) -> Projection:
    """A ring of the modulus q meets the horizontal at q_y = q cos(theta), with the scattering angle 2 theta."""
    if (q + _REACH * sigmas).max() >= k * math.sqrt(2):
        raise SettingError("beam", f"scatters up to {k * math.sqrt(2):.4g} 1/nm, but the curve reaches {q[-1]:.4g}")
    cosines = np.sqrt(1 - (q / (2 * k)) ** 2)
    along = q * cosines
    widths = sigmas * (2 * cosines**2 - 1) / cosines
    # The lowest q bounds the sizes that the curve can show, and so how fast it may vary.
    bins = _fine_bins(along, widths, max_step=float(q[0]) / _STEPS_TO_LOWEST_Q)
    height = bins.step / 2
    detector = QGrid(qy=bins, qz=WavevectorBins(min=-height, max=height, bins=1), integrate=False)
    return _projection(detector, bins, along, widths, np.ones((len(q), 1)), k, 0.0)


def cut_projection(
    q: Floats, sigmas: Floats, cut: Cut, k: float, alpha_i: float | None, coverage: Coverage | None
) -> Projection:
    """`alpha_i` is None in transmission, where q is measured from the beam. Without a coverage, no pixel is missing."""
    width, strips = (coverage.width, STRIPS) if coverage else (cut.width, 1)
    band = WavevectorBins(min=cut.at - width / 2, max=cut.at + width / 2, bins=strips)
    shares = coverage.strips / coverage.strips.sum(axis=1, keepdims=True) if coverage else np.ones((len(q), 1))
    incident = k * math.sin(math.radians(alpha_i or 0))
    along = q
    if cut.along == "qr":
        # The horizontal parts of k_i and k_f have fixed lengths, and q_r is the third side of their triangle.
        entering, leaving = k**2 - incident**2, np.maximum(k**2 - (shares @ _centres(band) - incident) ** 2, 0)
        forward = (entering + leaving - q**2) / (2 * math.sqrt(entering))
        along = np.sign(q) * np.sqrt(np.maximum(leaving - forward**2, 0))
    is_sharp = not sigmas.any() and abs(along - q).max() <= _EVEN_TOLERANCE * np.median(np.diff(q))
    bins = _even_bins(q) if is_sharp else None
    if bins and coverage and abs(coverage.spreads * math.sqrt(12) / bins.step - 1).max() > _EVEN_TOLERANCE:
        bins = None
    is_box = bool(coverage) and not sigmas.any()
    if bins is None:
        # A point is the mean over its bin. What that is wider than a pixel counts as a Gaussian of the same variance,
        # or as a box where the pixels are known.
        gaps = np.lib.stride_tricks.sliding_window_view(np.pad(np.diff(q), _GAPS_AROUND, "reflect"), 2 * _GAPS_AROUND)
        variances = coverage.spreads**2 if coverage else np.median(gaps, axis=1) ** 2 / 12
        bins = _fine_bins(along, np.sqrt(sigmas**2 + variances))
        sigmas = np.sqrt(sigmas**2 + np.maximum(variances - bins.step**2 / 12, 0))
    detector = QGrid(qy=band, qz=bins) if cut.along == "qz" else QGrid(qy=bins, qz=band)
    return _projection(detector, bins, along, sigmas, shares, k, incident, is_box)


def _centres(bins: Bins) -> Floats:
    return bins.min + (np.arange(bins.bins) + 0.5) * bins.step


def _even_bins(q: Floats) -> WavevectorBins | None:
    """The bins whose centres the points are, though some may be missing."""
    gaps = np.diff(q)
    if not 0 < q[-1] - q[0] < _MAX_PIXELS * gaps.min():
        return None
    usual = np.median(gaps[gaps < 1.5 * gaps.min()])
    numbers = np.append(0, np.cumsum(np.round(gaps / usual)))
    step = float((q[-1] - q[0]) / numbers[-1])
    if abs(q - q[0] - numbers * step).max() > _EVEN_TOLERANCE * step:
        return None
    return WavevectorBins(min=float(q[0]) - step / 2, max=float(q[-1]) + step / 2, bins=int(numbers[-1]) + 1)


def _fine_bins(positions: Floats, sigmas: Floats, max_step: float = math.inf) -> WavevectorBins:
    """A curve varies about as fast everywhere, and its closest points show how fast that may be."""
    low, high = float((positions - _REACH * sigmas).min()), float((positions + _REACH * sigmas).max())
    if high == low:
        raise SettingError("file", "has all its points at one q")
    closest = float(np.percentile(abs(np.diff(positions)), 5))
    step = float(np.clip(closest, min((high - low) / _USUAL_PIXELS, max_step), (high - low) / _MIN_PIXELS))
    count = math.ceil((high - low) / step) + _STENCIL + 1
    if count > _MAX_PIXELS:
        limit = _MAX_PIXELS // _STEPS_TO_LOWEST_Q
        raise SettingError(
            "region", f"must be given: the highest q is over {limit:,} times the lowest; split the curve"
        )
    start = low - step * (_STENCIL + 1) / 2
    return WavevectorBins(min=start, max=start + count * step, bins=count)


def _projection(
    detector: QGrid,
    bins: WavevectorBins,
    positions: Floats,
    sigmas: Floats,
    shares: Floats,
    k: float,
    incident: float,
    is_box: bool = False,
) -> Projection:
    from scipy.sparse import coo_array, vstack

    # 1. Sample each point's profile as finely as the pixels lie, and interpolate each sample by Lagrange's formula.
    count = max(21, math.ceil(2 * _REACH * sigmas.max() / bins.step)) if sigmas.any() else 1
    offsets = np.linspace(-_REACH, _REACH, count) if count > 1 else np.zeros(1)
    profile = np.exp(-(offsets**2) / 2)
    if is_box:
        offsets, profile = math.sqrt(3) * (2 * np.arange(count) + 1 - count) / count, np.ones(count)
    profile /= profile.sum()
    nodes = np.arange(min(_STENCIL, bins.bins))
    parts = []
    for points in np.array_split(np.arange(len(positions)), math.ceil(len(positions) * count / _MAX_SAMPLES)):
        at = (positions[points, None] + sigmas[points, None] * offsets - bins.min) / bins.step - 0.5
        first = (np.floor(at).astype(np.intp) - _STENCIL // 2 + 1).clip(0, bins.bins - len(nodes))
        distances = (at - first)[..., None] - nodes
        lagrange = [np.prod(np.delete(distances, n, 2) / np.delete(n - nodes, n), axis=2) for n in nodes]
        entries = np.stack(lagrange, axis=2) * profile[:, None]
        rows = np.repeat(np.arange(len(points)), count * len(nodes))
        places = rows, (first[..., None] + nodes).ravel()
        parts.append(coo_array((entries.ravel(), places), (len(points), bins.bins)).tocsr())
    matrix = vstack(parts, "csr")

    # 2. Divide by each pixel's solid angle: that in the first strip, and for the others its ratio to that.
    qz, qy = map(_centres, detector.bins())
    forward = k**2 - qy**2 - (qz[:, None] - incident) ** 2
    if forward.min() <= 0:
        raise SettingError("beam", "has too long a wavelength to reach the curve's q; check that, and the unit of q")
    inverses = k * np.sqrt(forward if bins is detector.qz else forward.T) / (detector.qy.step * detector.qz.step)
    firsts = matrix.indices[matrix.indptr[:-1]]
    middles = inverses[firsts + np.diff(matrix.indptr) // 2]
    return Projection(
        detector,
        firsts.astype(np.int32),
        matrix.indptr.astype(np.int64),
        matrix.data * inverses[matrix.indices, 0],
        np.ascontiguousarray(shares * middles / middles[:, :1], np.float32),
    )
