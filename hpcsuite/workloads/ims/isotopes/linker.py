"""Finds the parents, the isotope envelopes and the adducts of the peaks of some time bins, on a device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hpcsuite.backend import Array, Backend
from hpcsuite.backend.primitives import inclusive_scan, last_of, sort_pairs
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.ims.axes import Axis, Floats
from hpcsuite.workloads.ims.detection.parameters import StreamParameters
from hpcsuite.workloads.ims.isotopes.adducts import FIRST_UNDECIDED, adduct_table
from hpcsuite.workloads.ims.peaks import FEATURES, LINKED_ROWS, PEAKS_3D, PEAKS_4D
from hpcsuite.workloads.ims.programs import COLUMNS, ENVELOPES, GROUPS, LINK, MAX_BANDS, PARENT_REACH

_ROUNDS = 2  # each accepts the best of the envelopes that compete for a peak
_GROUP_SHARE = 0.5  # of the isotopes' greatest distance in time, which is that of adducts
_BAND_HEIGHT = 1.4  # in FWHMs; most searches then look into two bands
_MARGIN = 1024  # cells; no filter puts an apex this far beyond the last point
_MZ_WIDTH_STEP = 256  # cells between samples of the m/z width, which changes slowly
_SPOT_BYTES = 48  # of `Spot` in kernels/spots.h
_ENVELOPE_BYTES = 16  # of `Envelope` in kernels/envelopes.h
_LINKS_BYTES = 32  # of `Links` in kernels/links.h
_SEARCH_GRAIN = 1024  # a search for neighbours costs far more than the usual item


def link_halo(parameters: StreamParameters) -> int:
    """Returns how many time bins away the peaks can lie that affect a row.

    A parent's row depends on the projections before it, and so on their search for parents. In each round, a peak
    depends on its envelope's anchor, on that one's other members, on their other claimants, and on their members.
    A feature's group then depends on its main ion, on that one's claimants, and on their partners. Those three steps
    are longer than the one from a peak to its feature.
    """
    features = (4 * _ROUNDS + 3 * _GROUP_SHARE) * _max_reach(parameters)
    parents = 2 * PARENT_REACH * parameters.time_width
    return math.ceil(max(features, parents) + 4 * _max_apex_offset(parameters.time_width)) + 1


def _max_reach(parameters: StreamParameters) -> float:
    """However broad an anchor is, its isotopes are within so many time bins. The apex of a mass trace is noisier."""
    return max(4.0, parameters.time_width) * (2 if parameters.is_centroided else 1)


def _max_apex_offset(time_width: float) -> float:
    """Searches move an apex that is further from its time bin to this distance, so that the halo is sure to do."""
    return 1 + time_width / 2


class UnsortedPeaks(NamedTuple):
    content: Bytes  # rows of DETECTED_ROWS, halo included
    size: int
    owned: range  # the rows that are not halo, once they are sorted


class _SortedPeaks(NamedTuple):
    words: Array
    axes: int
    order: Array
    keys: Array


class PeakLinker:
    def __init__(self, backend: Backend, parameters: StreamParameters, time_bins: range) -> None:
        """The `time_bins` include the halo."""
        self._backend = backend
        self._launch = backend.module(LINK).launch
        self._write = backend.module(COLUMNS).launch
        self._parameters = parameters
        self._time_bins = time_bins
        self._scales = backend.upload(_scale_table(parameters))
        self._adducts = backend.upload(adduct_table(parameters.stream.channel.is_negative))

    def link(self, given3: UnsortedPeaks, given4: UnsortedPeaks) -> dict[str, Bytes]:
        """Returns a chunk of LINKED_ROWS for each table."""
        backend = self._backend
        peaks3, peaks4 = self._sort(given3, 2), self._sort(given4, 3)
        parents = backend.empty([given4.size], np.int32)
        orphans = backend.zeros([given4.size + 1], np.uint32)  # the running sums of 4D peaks without a parent
        has_drift = self._parameters.stream.drift is not None
        peaks, given = (peaks4, given4) if has_drift else (peaks3, given3)
        links = backend.zeros([given.size * _LINKS_BYTES], np.uint8)
        # Find the features among the 4D peaks or, without mobility, among the 3D peaks. Then find the parents.
        reach = _max_reach(self._parameters) / self._parameters.time_width
        index = self._index(peaks, max(_BAND_HEIGHT, 2.1 * reach / (MAX_BANDS - 1)))
        self._find_envelopes(peaks, index | {"max_reach": reach}, links)
        if self._parameters.stream.channel.role == "survey":  # fragments have no intact molecule to share
            self._find_groups(index | {"max_reach": _GROUP_SHARE * reach}, links)
        if has_drift:
            index3 = self._index(peaks3, PARENT_REACH)
            self._launch(
                "find_parents", given4.size, **index3, words3=peaks3.words, order3=peaks3.order, spots4=index["spots"],
                words4=peaks4.words, order4=peaks4.order, parents=parents, orphans=orphans, grain=_SEARCH_GRAIN,
            )  # fmt: skip
            inclusive_scan(backend, orphans)
        # Number the 3D rows, with the projections of the orphans among them.
        keys = {"keys3": peaks3.keys, "keys4": peaks4.keys, "orphans": orphans}
        merged = backend.empty([given3.size], np.int32)
        self._write("merged_rows", given3.size, **keys, count4=given4.size, merged=merged)
        origin = given3.owned.start + last_of(backend, orphans[: given4.owned.start + 1])
        rows3 = given3.owned.stop + last_of(backend, orphans[: given4.owned.stop + 1]) - origin
        rows4 = len(given4.owned)
        anchors = backend.zeros([given.size + 1], np.uint32)
        self._write("mark_anchors", given.size, links=links, anchors=anchors)
        inclusive_scan(backend, anchors)
        features = last_of(backend, anchors[: given.owned.stop + 1]) - last_of(
            backend, anchors[: given.owned.start + 1]
        )
        # Write the owned rows in physical units.
        block3 = backend.empty([rows3 * LINKED_ROWS[PEAKS_3D].itemsize], np.uint8)
        block4 = backend.empty([rows4 * LINKED_ROWS[PEAKS_4D].itemsize], np.uint8)
        block = backend.empty([features * LINKED_ROWS[FEATURES].itemsize], np.uint8)
        common = {"scale_table": self._scales, "links": links, "anchors": anchors}
        table3 = {"merged": merged, "origin": origin, "rows3": rows3, "block3": block3}
        self._write(
            "write_3d", len(given3.owned), words=peaks3.words, order=peaks3.order, first=given3.owned.start,
            has_drift=int(has_drift), **common, **table3,
        )  # fmt: skip
        self._write(
            "write_4d", rows4, words=peaks4.words, order=peaks4.order, first=given4.owned.start, **common, **table3,
            **keys, count3=given3.size, parents=parents, rows4=rows4, block4=block4,
        )  # fmt: skip
        self._write(
            "write_features", len(given.owned), words=peaks.words, axes=peaks.axes, order=peaks.order,
            first=given.owned.start, **common, adduct_table=self._adducts, first_undecided=FIRST_UNDECIDED,
            unknown=math.nan, rows=features, block=block,
        )  # fmt: skip
        return {PEAKS_3D: self._download(block3), PEAKS_4D: self._download(block4), FEATURES: self._download(block)}

    def _download(self, block: Array) -> Bytes:
        return self._backend.download(block) if block.size else np.empty(0, np.uint8)

    def _sort(self, given: UnsortedPeaks, axes: int) -> _SortedPeaks:
        """Sorts the peaks by their cells."""
        backend = self._backend
        words = backend.upload(given.content.view(np.int32)) if given.size else backend.empty([0], np.int32)
        keys, order = backend.empty([given.size], np.uint64), backend.empty([given.size], np.uint32)
        masses, drifts = _with_margin(self._parameters.stream.masses), _with_margin(self._parameters.stream.drifts)
        mass_bits, drift_bits = len(masses).bit_length(), len(drifts).bit_length()
        self._launch(
            "cell_keys", given.size, words=words, axes=axes, first_time=self._time_bins.start, first_mass=masses.start,
            first_drift=drifts.start, mass_bits=mass_bits, drift_bits=drift_bits, keys=keys, order=order,
        )  # fmt: skip
        sort_pairs(backend, keys, order, len(self._time_bins).bit_length() + mass_bits + drift_bits)
        return _SortedPeaks(words, axes, order, keys)

    def _index(self, peaks: _SortedPeaks, band_height: float) -> dict[str, Any]:
        """Sorts the peaks by bands of time, `band_height` FWHM high, and then by m/z. Returns kernel arguments."""
        count = peaks.keys.size
        width = self._parameters.time_width
        first_band = math.floor((self._time_bins.start - _max_apex_offset(width)) / width / band_height) - 1
        last_band = math.floor((self._time_bins.stop + _max_apex_offset(width)) / width / band_height) + 1
        keys, rows = self._backend.empty([count], np.uint64), self._backend.empty([count], np.uint32)
        table = {"words": peaks.words, "axes": peaks.axes, "order": peaks.order, "scale_table": self._scales}
        bands = {"band_height": band_height, "first_band": first_band, "keys": keys}
        self._launch("band_keys", count, **table, **bands, rows=rows)
        sort_pairs(self._backend, keys, rows, 32 + (last_band - first_band).bit_length())
        spots = self._backend.empty([count * _SPOT_BYTES], np.uint8)
        self._launch("fill_spots", count, **table, rows=rows, spots=spots)
        return bands | {"spots": spots, "count": count}

    def _find_envelopes(self, peaks: _SortedPeaks, index: dict[str, Any], links: Array) -> None:
        table = {"words": peaks.words, "axes": peaks.axes, "order": peaks.order, "scale_table": self._scales}
        count = index["count"]
        state = {
            "accepted_in": self._backend.zeros([count], np.uint8),
            "proposals": self._backend.empty([count * _ENVELOPE_BYTES], np.uint8),
            "claims": self._backend.zeros([count], np.uint64),
        }
        launch = self._backend.module(ENVELOPES).launch
        for number in range(1, _ROUNDS + 1):
            launch("propose_envelopes", count, **index, **state, round=number, grain=_SEARCH_GRAIN)
            launch(
                "accept_envelopes", count, **index, **state, round=number, is_last=int(number == _ROUNDS), **table,
                links=links, grain=_SEARCH_GRAIN,
            )  # fmt: skip

    def _find_groups(self, index: dict[str, Any], links: Array) -> None:
        count = index["count"]
        state = {"links": links, "claims": self._backend.zeros([count], np.uint64)}
        launch = self._backend.module(GROUPS).launch
        launch("propose_groups", count, **index, **state, adduct_table=self._adducts, grain=_SEARCH_GRAIN)
        launch("accept_groups", count, **state)


def _with_margin(cells: range) -> range:
    return range(cells.start - _MARGIN, cells.stop + _MARGIN)


def _scale_table(parameters: StreamParameters) -> Floats:
    """Lays out a stream's axes and widths for `Scales` in kernels/peaks.h."""
    stream = parameters.stream
    parts = [
        _samples(parameters.time_axis.value_at, parameters.time_axis.bins, 1),
        _flattened(stream.mz),
        _flattened(stream.drift) if stream.drift else np.empty(0),
        _samples(parameters.mz_widths, _with_margin(stream.masses), _MZ_WIDTH_STEP),
        _samples(parameters.drift_widths, _with_margin(stream.drifts), 1) if stream.drift else np.empty(0),
    ]
    numbers = [parameters.time_width, _max_apex_offset(parameters.time_width), parameters.time_axis.step]
    starts = np.cumsum([len(numbers) + len(parts), *map(len, parts[:-1])])
    return np.concatenate([numbers, starts, *parts])


def _samples(function: Callable[[ArrayLike], Floats], cells: range, step: int) -> Floats:
    """Samples a function at multiples of the step, which stay the same as a run grows."""
    multiples = np.arange(cells.start // step, cells.stop // step + 1)
    return np.concatenate([[multiples[0], step, len(multiples)], function(multiples * step)])


def _flattened(axis: Axis) -> Floats:
    return np.concatenate([[axis.power, len(axis.cells)], axis.cells, np.array(axis.values) ** axis.power])
