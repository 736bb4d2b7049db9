"""The size of the units. A run's size may be known only later, so the plan holds the rule rather than the cuts."""

from dataclasses import dataclass

_FEW_CORES = 4  # ranks with no more cores than this tend to be many


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Checkpoints store the names of these fields."""

    range_slots: int  # the most time bins in a unit
    sector_masses: int  # the most m/z cells in a unit
    on_gpu: bool  # chooses what is compiled ahead, the units of centroids, and whether gridding is checkpointed
    finely_shared: bool = False  # whether the ranks share the sampling, and the last units are cut smaller


def make_plan(on_gpu: bool, cores: int) -> Plan:
    """With the usual widths, the halo adds 30% to the points of a GPU's unit and 78% to a CPU's, but no filtering."""
    if on_gpu:
        return Plan(range_slots=2048, sector_masses=4096, on_gpu=True)
    return Plan(range_slots=768, sector_masses=2048, on_gpu=False, finely_shared=0 < cores <= _FEW_CORES)
