"""Joins the clusters of some queries into alignments, on the host; see kernels/join.cpp.

Which extensions are needed depends on how the earlier ones end. So the walk is repeated: it asks for those that it
lacks and guesses their ends, the device computes them all at once, and the next walk has fewer to ask for.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.result.ragged import joined_ranges, joined_rows
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.alignment import layout
from hpcsuite.workloads.mem.alignment.extension import break_length_of
from hpcsuite.workloads.mem.alignment.layout import RecordStarts, words_of
from hpcsuite.workloads.mem.alignment.programs import JOIN, QUERY_KEY_BITS, UNKNOWN_TARGET
from hpcsuite.workloads.mem.alignment.records import ALIGNMENT
from hpcsuite.workloads.mem.settings import Alignment

_Numbers: TypeAlias = NDArray[np.int64]
_ROWS_PER_PIECE = 4  # as a first try: its operations, two extensions, and a last pair


class Walk(NamedTuple):
    alignments: NDArray[np.void]
    segments: NDArray[np.void]
    requests: NDArray[np.void]
    """While a pair has any, its other rows are a guess."""


def _room_for(count: int) -> Walk:
    return Walk(*(np.empty(count, row) for row in (layout.JOINED, layout.SEGMENT, layout.EXTENSION)))


def _keys_of(extensions: _Numbers) -> NDArray[np.uint64]:
    """As `key_of` in the kernel. One key sorts many times faster than two."""
    return (extensions[:, 0] << QUERY_KEY_BITS | extensions[:, 1] & (1 << QUERY_KEY_BITS) - 1).view(np.uint64)


class Joiner:
    def __init__(
        self, host: Backend, settings: Alignment, starts: RecordStarts, pieces: NDArray[np.void],
        anchors: NDArray[np.uint32],
    ) -> None:  # fmt: skip
        self._launch = host.module(JOIN).launch
        self._settings = settings
        self._starts = starts
        # Here and below, `take` is used since it copies rows many times faster than an index does.
        self._pieces = pieces.take(np.lexsort((pieces["query"], pieces["reference"], pieces["strand"] // 2)))
        self._anchors = anchors
        self._known = words_of(np.empty(0, layout.EXTENSION))
        self._known_keys = np.empty(0, np.uint64)
        self.targets = np.full(len(pieces), UNKNOWN_TARGET, np.int64)
        """What the walks have found out about the clusters. A later joiner of the same pieces may take it over."""
        self._pairs = self._find_pairs()
        self._capacities = _ROWS_PER_PIECE * self._pairs["piece_count"]
        self._outputs = _room_for(0)  # reused, since fresh memory is slow to touch
        self._unsettled = np.arange(len(self._pairs))
        self._alignments: list[NDArray[np.void]] = []
        self._segments: list[NDArray[np.void]] = []

    def requests(self, learnt: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
        """Takes in some complete extensions, and returns those that are needed next, as far as all the known tell."""
        self._known = np.concatenate([self._known, *map(words_of, learnt)])
        self._known_keys = np.append(self._known_keys, _keys_of(self._known[len(self._known_keys) :]))
        firsts, counts, walk = self._walk()
        alignment_counts, segment_counts, request_counts = counts.T
        asks = request_counts > 0
        self._keep(walk, firsts[~asks], alignment_counts[~asks], segment_counts[~asks])
        self._unsettled = self._unsettled[asks]
        # A cluster that is entered twice asks twice. Neighbours in this order also share their pages of text.
        places = joined_ranges(firsts, request_counts)
        requests = words_of(walk.requests).take(places, axis=0)
        requests = requests.take(np.argsort(_keys_of(requests), kind="stable"), axis=0)
        is_new = np.ones(len(requests), np.bool_)
        is_new[1:] = (requests[1:] != requests[:-1]).any(1)
        return layout.rows_of(requests.compress(is_new, axis=0), layout.EXTENSION)

    def alignments(self) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """Once there are no requests: rows of ALIGNMENT without their counts, and the segments of each in turn."""
        self._outputs = _room_for(0)
        joined = joined_rows(layout.JOINED, self._alignments)
        segments = joined_rows(layout.SEGMENT, self._segments)
        starts = self._starts
        rows = np.zeros(len(joined), ALIGNMENT)
        rows["query"], is_reverse = np.divmod(joined["strand"], 2)
        rows["reference"] = joined["record"]
        rows["strand"] = 1 - 2 * is_reverse
        reference_lengths = joined["last_reference"] + 1 - joined["reference"]
        query_lengths = joined["last_query"] + 1 - joined["query"]
        forward_starts = np.where(is_reverse, 2 * starts.size - 1 - joined["last_query"], joined["query"])
        rows["reference_start"] = joined["reference"] - starts.references[rows["reference"]]
        rows["reference_end"] = rows["reference_start"] + reference_lengths
        rows["query_start"] = forward_starts - starts.queries[rows["query"]]
        rows["query_end"] = rows["query_start"] + query_lengths

        order = np.lexsort((rows["reference"], rows["query"]))  # the pairs were settled in different walks
        order = order[np.maximum(reference_lengths, query_lengths)[order] >= self._settings.min_alignment]
        numbers = np.full(len(rows), -1)
        numbers[order] = np.arange(len(order))
        segments["alignment"] = numbers[segments["alignment"]]
        segments = segments.compress(segments["alignment"] >= 0)
        return rows.take(order), segments.take(np.argsort(segments["alignment"], kind="stable"))

    def _keep(self, walk: Walk, firsts: _Numbers, alignment_counts: _Numbers, segment_counts: _Numbers) -> None:
        """Keeps the alignments of some pairs, and numbers them on from the earlier ones."""
        segments = walk.segments.take(joined_ranges(firsts, segment_counts))
        first_numbers = sum(map(len, self._alignments)) + starts_of(alignment_counts)[:-1]
        segments["alignment"] += np.repeat(first_numbers, segment_counts)
        self._segments.append(segments)
        self._alignments.append(walk.alignments.take(joined_ranges(firsts, alignment_counts)))

    def _find_pairs(self) -> NDArray[np.void]:
        queries, records = self._pieces["strand"] // 2, self._pieces["record"]
        firsts = np.flatnonzero(np.diff(queries, prepend=-1) | np.diff(records, prepend=-1))
        pairs = np.empty(len(firsts), layout.PAIR)
        pairs["first_piece"] = firsts
        pairs["piece_count"] = np.diff(firsts, append=len(queries))
        for name, starts, numbers in (
            ("reference", self._starts.references, records[firsts]),
            ("query", self._starts.queries, queries[firsts]),
        ):
            pairs[name] = starts[numbers]
            pairs[f"last_{name}"] = starts[numbers + 1] - 2  # a separator follows each record
        return pairs

    def _walk(self) -> tuple[_Numbers, _Numbers, Walk]:
        """Returns where each unsettled pair's rows start in the outputs, how many it has in each, and the outputs."""
        settings = self._settings
        pairs = self._pairs[self._unsettled]
        counts = np.empty((len(pairs), len(Walk._fields)), np.int64)
        order = np.argsort(self._known_keys, kind="stable")  # it only merges the sorted rounds
        keys = self._known_keys[order]
        while True:
            capacities = self._capacities[self._unsettled]
            starts = starts_of(capacities)
            if len(self._outputs.segments) < starts[-1]:
                self._outputs = _room_for(starts[-1])
            walk = self._outputs
            self._launch(
                "join_clusters", len(pairs), pairs=words_of(pairs), pieces=words_of(self._pieces),
                offsets=self._anchors, known=self._known, known_keys=keys, known_order=order, known_count=len(keys),
                size=self._starts.size, break_length=break_length_of(settings.break_length), starts=starts,
                extends=int(settings.extend), optimizes=int(settings.optimize), simplifies=int(settings.simplify),
                alignments=words_of(walk.alignments), segments=words_of(walk.segments),
                requests=words_of(walk.requests), counts=counts, targets=self.targets, grain=1,
            )  # fmt: skip
            needed = counts.max(1)
            if np.all(needed <= capacities):
                return starts[:-1], counts, walk
            self._capacities[self._unsettled] = np.where(needed > capacities, 2 * needed, capacities)
