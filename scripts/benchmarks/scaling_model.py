"""Projects a run on one rank to many, from its stages' times and the driver's measured overheads."""

import math
from dataclasses import dataclass

from hpcsuite.result.timings import Timings

FIXED = {"planning", "pairing", "sampling", "estimating", "indexing", "reference", "axes"}
"""Stages that do not grow with the job."""
SERIAL = {"summing", "overview"}
"""Stages that grow, but have one unit."""
MOST_UNITS = {"formfactor": 1 << 20, "gisaxs": 1 << 20, "lcs": 200_000, "mem": 200_000, "map": 200_000}
"""As in the workloads' plans."""


@dataclass(frozen=True)
class Overheads:
    ranks: int
    """On which they were measured."""
    stage: float
    unit: float
    """Of rank 0, which deals every unit out and records it."""

    def of_stage(self, ranks: int) -> float:
        """Collectives are trees."""
        return self.stage * max(1, math.log2(ranks) / math.log2(self.ranks))


def stage_seconds(run: Timings, name: str, growth: float, ranks: int, overheads: Overheads) -> float:
    stage, growth = run.stages[name], 1 if name in FIXED else growth
    work = growth * (stage.wall_seconds - stage.wait_seconds)
    units = min(MOST_UNITS.get(run.workload, math.inf), stage.units * (1 if name in SERIAL else growth)) / stage.rounds
    if ranks == 1 or not units:
        return work + stage.wait_seconds
    unit = work / stage.rounds / units
    # Half a unit is the usual wait for the last one. A first unit that sets a rank up is paid by every rank.
    computing = max(unit * (units / ranks + 0.5) if units > ranks else unit, stage.longest_unit_seconds)
    return stage.wait_seconds + stage.rounds * (overheads.of_stage(ranks) + max(computing, units * overheads.unit))


def projected(run: Timings, growth: float, ranks: int, overheads: Overheads) -> dict[str, float]:
    """Seconds by stage, for a job `growth` times as large. The file system is taken to keep up."""
    return {name: stage_seconds(run, name, growth, ranks, overheads) for name in run.stages}


def efficiency(run: Timings, growth: float, ranks: int, overheads: Overheads) -> float:
    alone, together = (sum(projected(run, growth, count, overheads).values()) for count in (1, ranks))
    return alone / together / ranks
