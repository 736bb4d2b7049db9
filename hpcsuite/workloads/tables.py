"""The last stage of a workload whose result is tables: it copies parcels to their places in the columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcsuite.result.contents import Annex, ArraySpec
from hpcsuite.workloads.contract import Compute, Context, Piece, Stage
from hpcsuite.workloads.parcels import Ticket, first_rows


@dataclass(frozen=True)
class Table:
    """Datasets of one group, from parcels of rows."""

    group: str
    tickets: Sequence[Ticket]
    dtype: np.dtype[Any]
    units: Mapping[str, str]
    """The fields that become columns, with their units."""
    texts: Mapping[str, Sequence[Ticket]] = field(default_factory=dict)
    """Text columns. The field of that name has the texts' sizes, and each parcel of rows one parcel of bytes."""

    def arrays(self) -> dict[str, ArraySpec]:
        rows = sum(ticket.rows for ticket in self.tickets)
        arrays = {f"{self.group}/{name}": ArraySpec((rows,), self.dtype[name].name) for name in self.units}
        for name, tickets in self.texts.items():
            arrays[f"{self.group}/{name}/bytes"] = ArraySpec((sum(ticket.rows for ticket in tickets),), "uint8")
            arrays[f"{self.group}/{name}/offsets"] = ArraySpec((rows + 1,), "int64")
        return arrays

    def annex(self) -> Annex:
        attributes = {f"{self.group}/{name}": {"units": units} for name, units in self.units.items()}
        for name in self.texts:
            attributes[f"{self.group}/{name}"] = {"encoding": "utf-8"}
            attributes |= {f"{self.group}/{name}/bytes": {"units": ""}, f"{self.group}/{name}/offsets": {"units": "B"}}
        return Annex(attributes=attributes)


def copying_stage(tables: Sequence[Table]) -> Stage:
    # A table with no rows still has a unit, which writes its first offsets.
    units = [(index, number) for index, table in enumerate(tables) for number in range(max(1, len(table.tickets)))]
    row_starts = [first_rows(table.tickets) for table in tables]
    text_starts = [{name: first_rows(tickets) for name, tickets in table.texts.items()} for table in tables]

    def start(context: Context) -> Compute:
        def copy(unit: int) -> Iterator[Piece]:
            index, number = units[unit]
            table, first = tables[index], row_starts[index][number]
            if number == 0:
                yield from (Piece(f"{table.group}/{name}/offsets", (0,), np.zeros(1, np.int64)) for name in table.texts)
            if amount(unit) == 0:
                return
            rows = context.fetch(table.tickets[number], table.dtype)
            for name in table.units:
                yield Piece(f"{table.group}/{name}", (first,), rows[name])
            for name, tickets in table.texts.items():
                at = text_starts[index][name][number]
                yield Piece(f"{table.group}/{name}/offsets", (first + 1,), at + np.cumsum(rows[name], dtype=np.int64))
                if tickets[number].rows:
                    yield Piece(f"{table.group}/{name}/bytes", (at,), context.fetch(tickets[number], np.uint8))

        return copy

    def amount(unit: int) -> int:
        index, number = units[unit]
        return tables[index].tickets[number].rows if tables[index].tickets else 0

    arrays = {name: array for table in tables for name, array in table.arrays().items()}
    return Stage("writing", len(units), start, "rows", amount, sum(starts[-1] for starts in row_starts), arrays)
