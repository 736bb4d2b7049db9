"""What the units counted, for the result."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.contents import Annex
from hpcsuite.workloads import clock
from hpcsuite.workloads.contract import Context, Stage
from hpcsuite.workloads.mapping.aligner import STAGES
from hpcsuite.workloads.mapping.output import statistics_annex
from hpcsuite.workloads.mapping.stages import MAPPING, PAIRING, STATISTICS, TALLY, inserts_of
from hpcsuite.workloads.parcels import Catalog, Parcel, Ticket
from hpcsuite.workloads.tiling import divide_up

_TABLES_IN_A_UNIT = 256


class Summary:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.seconds: dict[str, float] = {}
        """Of the stages that keep no clock."""

    def stages(self) -> Iterator[Stage]:
        """They add up the statistics. The last has one unit, and so runs on the rank that asks for the annex."""
        tickets = self._catalog.tickets(MAPPING, STATISTICS)
        if len(tickets) > _TABLES_IN_A_UNIT:
            yield (stage := _partial_sums(tickets))
            tickets = self._catalog.tickets(stage.name, STATISTICS)

        def add_up(context: Context, _: int) -> Iterator[Parcel]:
            self._total = _sum_of(context, tickets)
            return iter(())

        yield replace(_summing("summing", 1, add_up), checkpointed=False)

    def annex(self) -> Annex:
        catalog = self._catalog
        times = [ticket for stage in (PAIRING, MAPPING) for ticket in catalog.tickets(stage, clock.KIND)]
        timed = dict.fromkeys(["loading", "parsing", *STAGES, *(name for ticket in times for name in ticket.notes)])
        facts = {f"{stage}_seconds": value for stage, value in self.seconds.items()} | clock.seconds_of(times, timed)
        tally: Counter[str] = Counter()
        for ticket in catalog.tickets(MAPPING, TALLY):
            tally.update(ticket.notes)
        facts |= {"tally_" + re.sub(r"\W+", "_", name): count for name, count in tally.items()}
        if inserts := inserts_of(catalog):
            sizes = {"mean": inserts.mean, "deviation": inserts.deviation, "min": inserts.least, "max": inserts.most}
            facts |= {f"insert_{key}": value for key, value in sizes.items()}
        return statistics_annex(self._total) | Annex(attributes={"map": facts})


def _partial_sums(tickets: Sequence[Ticket]) -> Stage:
    count = divide_up(len(tickets), _TABLES_IN_A_UNIT)

    def add_up(context: Context, unit: int) -> Iterator[Parcel]:
        yield Parcel(STATISTICS, _sum_of(context, tickets[unit::count]))

    return _summing("summing 1", count, add_up)


def _summing(name: str, units: int, add_up: Callable[[Context, int], Iterator[Parcel]]) -> Stage:
    return Stage(
        name, units, lambda context: partial(add_up, context), "sums", lambda _: 1, units, shows_progress=False
    )


def _sum_of(context: Context, tickets: Sequence[Ticket]) -> NDArray[np.int64]:
    first, *others = tickets
    return sum((context.fetch(ticket, np.int64) for ticket in others), context.fetch(first, np.int64))
