"""What the units counted, for the result."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from hpcsuite.result.contents import Annex
from hpcsuite.workloads import clock
from hpcsuite.workloads.contract import Compute, Context, Stage
from hpcsuite.workloads.mapping.aligner import STAGES
from hpcsuite.workloads.mapping.output import statistics_annex
from hpcsuite.workloads.mapping.stages import MAPPING, PAIRING, STATISTICS, TALLY, inserts_of
from hpcsuite.workloads.parcels import Catalog, Parcel


class Summary:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.seconds: dict[str, float] = {}
        """Of the stages that keep no clock."""

    def stage(self) -> Stage:
        """Adds up the statistics. Its one unit is the first rank's, which also asks for the annex."""

        def start(context: Context) -> Compute:
            def add_up(_: int) -> Iterator[Parcel]:
                first, *others = self._catalog.tickets(MAPPING, STATISTICS)
                self._total = sum(
                    (context.fetch(ticket, np.int64) for ticket in others), context.fetch(first, np.int64)
                )
                return iter(())

            return add_up

        return Stage("summing", 1, start, "tables", lambda _: 1, 1, checkpointed=False, shows_progress=False)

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
            facts |= {f"insert_{key}": value for key, value in asdict(inserts).items()}
        return statistics_annex(self._total) | Annex(attributes={"map": facts})
