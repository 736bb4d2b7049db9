"""Output whose size is not known beforehand. A unit hands it in as parcels, and later stages fetch them by ticket."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

PRINTED = "printed"
"""The kind of parcel that a command prints, or that makes a workload's document, in the order of the units."""


@dataclass(frozen=True)
class Parcel:
    kind: str
    rows: NDArray[Any]
    """One-dimensional. Whoever fetches the rows gives their dtype again."""
    notes: Mapping[str, int] = field(default_factory=dict)
    """A few numbers that every rank can read without fetching."""
    facts: Any = None
    """Likewise, anything small that JSON holds. Use lists and not tuples: a resumed run reads it from the journal."""


DeferredParcel: TypeAlias = Callable[[], Parcel]
"""Host work that overlaps the computing: the writing thread calls it in its turn, and stores the parcel at once.

So the next call may reuse the memory of the rows.
"""


class Ticket(NamedTuple):
    kind: str
    rows: int
    notes: dict[str, int]
    spool: str
    offset: int
    size: int
    checksum: str
    facts: Any = None


class Catalog:
    """The tickets of the stages that are done. Every rank has the same."""

    def __init__(self) -> None:
        self._stages: dict[str, Mapping[int, list[Ticket]]] = {}

    def add(self, stage: str, tickets_by_unit: Mapping[int, list[Ticket]]) -> None:
        self._stages[stage] = tickets_by_unit

    def tickets(self, stage: str, kind: str, units: Iterable[int] | None = None) -> list[Ticket]:
        """In the order of the units, and within a unit as they were handed in."""
        by_unit = self._stages.get(stage, {})
        chosen = sorted(by_unit) if units is None else units
        return [ticket for unit in chosen for ticket in by_unit.get(unit, ()) if ticket.kind == kind]


def first_rows(tickets: Iterable[Ticket]) -> list[int]:
    """Where each parcel starts when they are laid end to end, and then the number of rows."""
    return list(accumulate((ticket.rows for ticket in tickets), initial=0))
