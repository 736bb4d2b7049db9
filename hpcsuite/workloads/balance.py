"""How many units ranks need to finish together. CPU ranks with few cores come in numbers, and want small units."""

MOST_UNITS = 1 << 16
"""Enough for a few thousand ranks. Rank 0 records every unit, and every rank gets the tickets of all."""
_UNITS_FOR_SINGLE_CORES = 512
_SHORTEST_UNIT_SECONDS = 0.1


def balanced_units(core_seconds: float, cores: int) -> float:
    """As many as the work repays. `cores` are those that compute in one rank, so 0 on a GPU."""
    return min(_UNITS_FOR_SINGLE_CORES, core_seconds / _SHORTEST_UNIT_SECONDS) / cores if cores else 1
