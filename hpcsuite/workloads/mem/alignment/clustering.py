"""Turns matches into pieces of clusters, with the gaps between their anchors closed; see kernels/cluster.cu.

The matches are cut into blocks of a fixed number, so the answer does not depend on the budget or the ranks. A block
takes some of its neighbours' matches too, and sorts them all by band of diagonals. A thread then chains a tile of
those, again with some of its neighbours'. So a cluster that crosses a cut is seen from both sides, and its pieces meet.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.backend.primitives import inclusive_scan, last_of, sort_pairs
from hpcsuite.framework.tables import Columns
from hpcsuite.numerics import ceil_div
from hpcsuite.workloads.mem.alignment import layout
from hpcsuite.workloads.mem.alignment.extension import Extender
from hpcsuite.workloads.mem.alignment.layout import RecordStarts, empty_rows
from hpcsuite.workloads.mem.alignment.programs import CLUSTER, PIECES, PLACE, TILE, TILE_HALO, TILE_WORDS
from hpcsuite.workloads.mem.settings import Alignment

BLOCK = 1 << 15
BLOCK_HALO = 1 << 13
BYTES_PER_BLOCK = 320 * BLOCK


class Pieces(NamedTuple):
    """The rows point into the other two arrays."""

    rows: NDArray[np.void]
    anchors: NDArray[np.uint32]
    operations: NDArray[np.uint32]


def seen_by(blocks: range, match_count: int) -> range:
    """The numbers of the matches that these blocks need."""
    return range(max(0, blocks.start * BLOCK - BLOCK_HALO), min(match_count, blocks.stop * BLOCK + BLOCK_HALO))


def _tiles_of(blocks: range, match_count: int) -> NDArray[np.int64]:
    """The rows of the kernels' Tile. Each block has a slot for each match that it sees."""
    origin = seen_by(blocks, match_count).start
    rows = []
    first_slot = 0
    for number, block in enumerate(blocks):
        seen = seen_by(range(block, block + 1), match_count)
        end_slot = first_slot + len(seen)
        starts = np.arange(first_slot, end_slot, TILE)
        window = np.clip(starts[:, None] + [-TILE_HALO, 0, TILE, TILE + TILE_HALO], first_slot, end_slot)
        owned = (block * BLOCK - origin, (block + 1) * BLOCK - 1 - origin)
        rows.append(np.hstack([window, np.tile([number, seen.start - origin - first_slot, *owned], (len(starts), 1))]))
        first_slot = end_slot
    return np.concatenate(rows, dtype=np.int64)


class Clusterer:
    def __init__(self, backend: Backend, settings: Alignment, starts: RecordStarts, match_count: int) -> None:
        self._backend = backend
        self._launch = backend.module(CLUSTER).launch
        self._settings = settings
        self._size = starts.size
        self._match_count = match_count
        self._query_starts = backend.upload(starts.queries)
        references = backend.upload(starts.references[:-1])
        self._records = {"reference_starts": references, "reference_count": len(references)}

    def pieces(self, blocks: range, columns: Iterable[Columns], extender: Extender) -> Pieces | None:
        """`columns` are the matches `seen_by` the blocks, in parts."""
        anchors, gaps = self._anchors(blocks, self._placed(columns, len(seen_by(blocks, self._match_count))))
        return self._joined(anchors, gaps, extender.extend(gaps, are_short=True)) if len(anchors) else None

    def _placed(self, parts: Iterable[Columns], count: int) -> Array:
        matches = empty_rows(self._backend, count, layout.MATCH)
        first = 0
        for columns in parts:
            on_host = {**columns, "strand": columns["strand"].view(np.uint8)}
            arrays = {name: self._backend.upload(values) for name, values in on_host.items()}
            self._backend.module(PLACE[columns["length"].dtype.name]).launch(
                "place_matches", len(columns["length"]), **arrays, query_starts=self._query_starts,
                reference_starts=self._records["reference_starts"], size=self._size, matches=matches[first:],
            )  # fmt: skip
            first += len(columns["length"])
        return matches

    def _anchors(self, blocks: range, matches: Array) -> tuple[Array, Array]:
        """Returns the anchors of the clusters, and the gap after each."""
        backend, settings = self._backend, self._settings
        host_tiles = _tiles_of(blocks, self._match_count)
        tiles = backend.upload(host_tiles)
        workspace = backend.empty([len(tiles), TILE_WORDS], np.int32)
        bands, slots = self._sorted_by_band(tiles, matches, workspace, int(host_tiles[-1, 2]), len(blocks))
        tile_anchors = empty_rows(backend, len(slots), layout.ANCHOR)
        tile_starts = backend.zeros([len(tiles) + 1], np.int64)
        self._launch(
            "chain_matches", len(tiles), tiles=tiles, matches=matches, bands=bands, slots=slots,
            min_cluster=settings.min_cluster, max_gap=settings.max_gap, diagonal_factor=settings.diagonal_factor,
            diagonal_difference=settings.diagonal_difference, workspace=workspace, anchors=tile_anchors,
            counts=tile_starts[1:], grain=1,
        )  # fmt: skip
        del workspace, bands, slots
        inclusive_scan(backend, tile_starts)
        count = last_of(backend, tile_starts)
        anchors, gaps = empty_rows(backend, count, layout.ANCHOR), empty_rows(backend, count, layout.EXTENSION)
        self._launch(
            "list_gaps", count, tiles=tiles, tile_starts=tile_starts, tile_count=len(tiles), tile_anchors=tile_anchors,
            **self._records, anchors=anchors, gaps=gaps,
        )  # fmt: skip
        return anchors, gaps

    def _sorted_by_band(
        self, tiles: Array, matches: Array, workspace: Array, slot_count: int, block_count: int
    ) -> tuple[Array, Array]:
        """Returns each slot's band and its number. Within a band, the matches keep their order along the query."""
        backend, settings = self._backend, self._settings
        diagonal_bits = (4 * self._size).bit_length()
        keys, order = backend.empty([slot_count], np.uint64), backend.empty([slot_count], np.uint32)
        spare = backend.empty([slot_count], np.uint64), backend.empty([slot_count], np.uint32)
        self._launch(
            "filter_matches", len(tiles), tiles=tiles, matches=matches, size=self._size, diagonal_bits=diagonal_bits,
            match_count=len(matches), block_halo=BLOCK_HALO, workspace=workspace, keys=keys, order=order, grain=1,
        )  # fmt: skip
        sort_pairs(backend, keys, order, diagonal_bits + (block_count - 1).bit_length(), spare)
        bands = backend.empty([slot_count], np.uint32)
        widest = int(min(max(settings.diagonal_difference, settings.diagonal_factor * settings.max_gap), self._size))
        self._launch(
            "mark_bands", slot_count, keys=keys, diagonal_bits=diagonal_bits, max_difference=widest, bands=bands
        )
        inclusive_scan(backend, bands)
        self._launch(
            "key_by_band", slot_count, keys=keys, order=order, bands=bands, diagonal_bits=diagonal_bits,
            band_keys=spare[0], slots=spare[1],
        )  # fmt: skip
        return sort_pairs(backend, *spare, last_of(backend, bands).bit_length() + 1, (keys, order))

    def _joined(self, anchors: Array, gaps: Array, gap_operations: Array) -> Pieces:
        backend = self._backend
        launch = backend.module(PIECES).launch
        count = len(anchors)
        sums = {name: backend.zeros([count + 1], np.int64) for name in ("operation_starts", "piece_numbers")}
        launch("count_operations", count, anchors=anchors, gaps=gaps, **sums)
        for values in sums.values():
            inclusive_scan(backend, values)
        operation_count, piece_count = (last_of(backend, values) for values in sums.values())
        first_anchors = backend.empty([piece_count], np.int64)
        launch("find_first_anchors", count, piece_numbers=sums["piece_numbers"], first_anchors=first_anchors)
        pieces = empty_rows(backend, piece_count, layout.PIECE)
        offsets = backend.empty([count * layout.ANCHOR_OFFSET_WORDS], np.uint32)
        operations = backend.empty([operation_count], np.uint32)
        launch(
            "write_pieces", count, anchors=anchors, gaps=gaps, gap_operations=gap_operations, **sums,
            first_anchors=first_anchors, **self._records, pieces=pieces, offsets=offsets, operations=operations,
        )  # fmt: skip
        rows = layout.download_rows(backend, pieces, layout.PIECE)
        return Pieces(rows, backend.download(offsets), backend.download(operations))


def block_count(match_count: int) -> int:
    return ceil_div(match_count, BLOCK)
