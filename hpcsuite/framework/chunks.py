"""Output whose size is not known beforehand. A unit yields it as chunks, and later stages fetch them by reference."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

TEXT_OUTPUT = "printed"
"""The kind of chunk that a command prints, or that makes a workload's text output, in the order of the units."""


@dataclass(frozen=True)
class Chunk:
    kind: str
    rows: NDArray[Any]
    """One-dimensional. Whoever fetches the rows gives their dtype again."""
    notes: Mapping[str, int] = field(default_factory=dict)
    """A few numbers that every rank can read without fetching."""
    facts: Any = None
    """Likewise, anything small that JSON holds. Use lists and not tuples: a resumed run reads it from the journal.

    In a stage that is not checkpointed, it may be anything that can be pickled.
    """
    temporary: str | None = None
    """Names a temporary spool for it, which `Context.discard` removes. Such a chunk does not outlast the run."""
    may_be_held: bool = False
    """The rows of this temporary chunk will not change, so the driver may keep them in memory, like `Context.stash`."""


LazyChunk: TypeAlias = Callable[[], Chunk]
"""Host work that overlaps the computing: the writing thread calls it in its turn, and stores the chunk at once.

So the next call may reuse the memory of the rows.
"""


class ChunkRef(NamedTuple):
    """Where a chunk is stored: `size` bytes at `offset` in the file `spool` of the checkpoint."""

    kind: str
    rows: int
    notes: dict[str, int]
    spool: str
    offset: int
    size: int
    checksum: str
    facts: Any = None


class ChunkIndex:
    """The chunk references of the stages that are done, and of the latest where they share a name.

    Every rank has the same.
    """

    def __init__(self) -> None:
        self._stages: dict[str, Mapping[int, list[ChunkRef]]] = {}

    def add(self, stage: str, chunk_refs_by_unit: Mapping[int, list[ChunkRef]]) -> None:
        self._stages[stage] = chunk_refs_by_unit

    def __contains__(self, stage: str) -> bool:
        return stage in self._stages

    def part(self, stage: str, units: range) -> dict[int, list[ChunkRef]]:
        """Returns the chunks of some units of a stage, with those units numbered from 0."""
        by_unit = self._stages[stage]
        return {number: by_unit[unit] for number, unit in enumerate(units) if unit in by_unit}

    def find(self, stage: str, kind: str, units: Iterable[int] | None = None) -> list[ChunkRef]:
        """Returns the chunks of a kind in the order of the units, and within a unit as they were yielded.

        The stage must be done: a mistyped name raises KeyError.
        """
        by_unit = self._stages[stage]
        chosen = sorted(by_unit) if units is None else units
        return [chunk_ref for unit in chosen for chunk_ref in by_unit.get(unit, ()) if chunk_ref.kind == kind]


def row_offsets(chunk_refs: Iterable[ChunkRef]) -> list[int]:
    """Returns where each chunk starts when they are laid end to end, and then the number of rows."""
    return list(accumulate((chunk_ref.rows for chunk_ref in chunk_refs), initial=0))
