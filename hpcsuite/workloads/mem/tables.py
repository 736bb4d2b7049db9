"""The last stage: it copies the parcels to their places in the result's columns."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from hpcsuite.result.contents import Annex, ArraySpec
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.contract import Context, Piece, Stage
from hpcsuite.workloads.mem import searching
from hpcsuite.workloads.mem.records import NARROW_LIMIT, number_type
from hpcsuite.workloads.mem.reference import Reference
from hpcsuite.workloads.mem.reporting import COLUMNS
from hpcsuite.workloads.parcels import Catalog, Ticket

_MATCHES = "mem/matches"

Copy = Callable[[Context], Iterator[Piece]]


def query_counts(catalog: Catalog) -> list[int]:
    """Of each unit."""
    return [ticket.notes["queries"] for ticket in catalog.tickets(searching.STAGE, "count")]


def _starts(tickets: Sequence[Ticket], note: str) -> list[int]:
    return list(accumulate((ticket.notes[note] for ticket in tickets), initial=0))


def _type_name(tickets: Sequence[Ticket], wide: bool = False) -> str:
    return np.dtype(number_type(wide or any(ticket.notes["wide"] for ticket in tickets))).name


class Tables:
    def __init__(self, reference: Reference, catalog: Catalog) -> None:
        self._arrays: dict[str, ArraySpec] = {}
        self._copies: list[tuple[int, Copy]] = []
        self.annex = Annex()
        self._add_matches(catalog)
        queries = (catalog.tickets(searching.STAGE, kind) for kind in ("queries", "queries names"))
        self._add_records("mem/queries", *queries)
        self._add_records("mem/references", reference.records, reference.names)

    def stage(self) -> Stage:
        sizes, copies = zip(*self._copies, strict=True)
        return Stage(
            "writing",
            len(sizes),
            lambda context: lambda unit: copies[unit](context),
            "bytes",
            sizes.__getitem__,
            sum(sizes),
            self._arrays,
        )

    def _add_array(self, name: str, size: int, dtype: str, units: str) -> None:
        self._arrays[name], self.annex.attributes[name] = ArraySpec((size,), dtype), {"units": units}

    def _add_matches(self, catalog: Catalog) -> None:
        firsts = list(accumulate(query_counts(catalog), initial=0))
        by_unit = [catalog.tickets(searching.STAGE, "matches", [unit]) for unit in range(len(firsts) - 1)]
        tickets = [ticket for own in by_unit for ticket in own]
        first_queries = [first for first, own in zip(firsts, by_unit, strict=False) for _ in own]
        rows, dtype = _starts(tickets, "count"), _type_name(tickets, firsts[-1] > NARROW_LIMIT)
        for name, units in COLUMNS.items():
            self._add_array(f"{_MATCHES}/{name}", rows[-1], dtype, units)
        self._add_array(f"{_MATCHES}/strand", rows[-1], "int8", "1")
        for ticket, row, first_query in zip(tickets, rows, first_queries, strict=False):
            self._copies.append((ticket.size, partial(_copy_matches, ticket, row, first_query, dtype)))

    def _add_records(self, group: str, tickets: Sequence[Ticket], names: Sequence[Ticket]) -> None:
        rows, name_starts, dtype = _starts(tickets, "count"), _starts(tickets, "name_bytes"), _type_name(tickets)
        self._add_array(f"{group}/length", rows[-1], dtype, "letters")
        self._add_array(f"{group}/name/bytes", name_starts[-1], "uint8", "")
        self._add_array(f"{group}/name/offsets", rows[-1] + 1, "int64", "B")
        self.annex.attributes[f"{group}/name"] = {"encoding": "utf-8"}
        for ticket, row, name_start in zip(tickets, rows, name_starts, strict=False):
            self._copies.append((ticket.size, partial(_copy_records, group, ticket, row, name_start, dtype)))
        for ticket, start in zip(names, accumulate((ticket.size for ticket in names), initial=0), strict=False):
            self._copies.append((ticket.size, partial(_copy_names, group, ticket, start)))


def _copy_matches(ticket: Ticket, row: int, first_query: int, dtype: str, context: Context) -> Iterator[Piece]:
    data, count = context.fetch(ticket, np.uint8), ticket.notes["count"]
    columns = (
        data[:-count].view(number_type(ticket.notes["wide"])).reshape(len(COLUMNS), count).astype(dtype, copy=False)
    )
    columns[0] += first_query
    yield from (Piece(f"{_MATCHES}/{name}", (row,), column) for name, column in zip(COLUMNS, columns, strict=True))
    yield Piece(f"{_MATCHES}/strand", (row,), data[-count:].view(np.int8))


def _copy_records(
    group: str, ticket: Ticket, row: int, name_start: int, dtype: str, context: Context
) -> Iterator[Piece]:
    lengths, name_sizes = context.fetch(ticket, number_type(ticket.notes["wide"])).reshape(2, -1)
    yield Piece(f"{group}/length", (row,), lengths.astype(dtype, copy=False))
    offsets = starts_of(name_sizes)
    offsets += name_start
    yield Piece(f"{group}/name/offsets", (row + (row > 0),), offsets[row > 0 :])


def _copy_names(group: str, ticket: Ticket, start: int, context: Context) -> Iterator[Piece]:
    yield Piece(f"{group}/name/bytes", (start,), context.fetch(ticket, np.uint8))
