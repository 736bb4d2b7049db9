"""Drops the first matches of a slice where one from an earlier slice covers them, which makes them not unique.

That is all that tables of matches which are unique in the reference need of `filtering`. So the search stores them in
their final form, and this stage replaces only the few chunks that begin with a covered match.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.chunks import Chunk, ChunkRef
from hpcsuite.framework.stage import Context, Stage
from hpcsuite.framework.tables import Columns
from hpcsuite.workloads.mem.matcher.batch import Matcher
from hpcsuite.workloads.mem.matcher.format import chunk_of, columns_in
from hpcsuite.workloads.mem.matcher.queries import Piece

TRIMMING = "trimming"
REACH = "reach"


def noted_chunks(chunks: Iterable[Chunk], piece: Piece, bases: int, matcher: Matcher) -> Iterator[Chunk]:
    """Follows a piece's chunks with one that tells where the first match of each ends, and how far any reaches."""
    first_ends = []
    for chunk in chunks:
        first_row = {name: column[:1] for name, column in columns_in(chunk.rows, chunk.notes).items()}
        first_ends.append(int(_ends(first_row, bases)[0]))
        yield chunk
    end = matcher.max_end - piece.strand * (bases + 1)
    yield Chunk(REACH, np.empty(0, np.uint8), {"continues": piece.continues, "bases": bases, "end": end}, first_ends)


def _ends(columns: Columns, bases: int) -> NDArray[np.int64]:
    """Where matches end along their strand of a query of so many bases. None covers another, so these ascend."""
    starts = columns["query_start"].astype(np.int64)
    return np.where(columns["strand"] < 0, bases - starts, starts + columns["length"])


def trimming_stage(chunk_refs: Sequence[ChunkRef], reaches: Sequence[ChunkRef]) -> Stage:
    """A unit trims one chunk of matches."""
    units = []
    first = earlier_end = 0
    for reach in reaches:
        earlier_end = earlier_end if reach.notes["continues"] else 0
        covered = (number for number, end in enumerate(reach.facts, first) if end <= earlier_end)
        units += [(number, reach.notes["bases"], earlier_end) for number in covered]
        earlier_end = max(earlier_end, reach.notes["end"])
        first += len(reach.facts)

    def trim(context: Context, unit: int) -> Iterator[Chunk]:
        number, bases, end = units[unit]
        chunk_ref = chunk_refs[number]
        columns = columns_in(context.fetch(chunk_ref, np.uint8), chunk_ref.notes)
        covered = _ends(columns, bases).searchsorted(end, "right")
        yield replace(chunk_of({name: column[covered:] for name, column in columns.items()}), facts=number)

    return Stage(TRIMMING, len(units), lambda context: partial(trim, context), "chunks", lambda _: 1, len(units))


def trimmed(chunk_refs: Sequence[ChunkRef], replacements: Iterable[ChunkRef]) -> list[ChunkRef]:
    by_number = {chunk_ref.facts: chunk_ref for chunk_ref in replacements}
    current = (by_number.get(number, chunk_ref) for number, chunk_ref in enumerate(chunk_refs))
    return [chunk_ref for chunk_ref in current if chunk_ref.notes["count"]]
