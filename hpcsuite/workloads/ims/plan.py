"""How large the units are. A run's size may be known only later, so the plan holds the rule rather than the cuts."""

from dataclasses import dataclass

_FEW_CORES = 4


@dataclass(frozen=True, kw_only=True)
class Plan:
    range_slots: int
    sector_masses: int
    on_gpu: bool
    """Only chooses what is compiled ahead."""
    finely_shared: bool = False
    """For ranks with few cores, which come in numbers: they share the sampling, and the last units are cut smaller."""


def make_plan(on_gpu: bool, cores: int) -> Plan:
    """With the usual widths, the halo adds 13% to a GPU's unit and 27% to a CPU's."""
    slots, masses = (768, 8192) if on_gpu else (384, 4096)
    finely_shared = not on_gpu and 0 < cores <= _FEW_CORES
    return Plan(range_slots=slots, sector_masses=masses, on_gpu=on_gpu, finely_shared=finely_shared)
