"""How many units CPU ranks need to finish together. Ranks with few cores come in numbers, and want small units."""

_UNITS_FOR_SINGLE_CORES = 512
_SHORTEST_UNIT_SECONDS = 0.1


def balanced_units(core_seconds: float, cores: int) -> float:
    """As many as the work repays. `cores` are those of one rank, or 0 on a GPU."""
    return min(_UNITS_FOR_SINGLE_CORES, core_seconds / _SHORTEST_UNIT_SECONDS) / cores if cores else 1
