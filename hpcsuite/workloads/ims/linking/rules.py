"""The limits that the kernels share with the Python around them. Distances are in FWHMs."""

import math
from pathlib import Path

from hpcsuite.backend import Program, primitives

PARENT_REACH = 3.0
ISOTOPE_REACH = 0.5
ROUNDS = 3
"""In each, the best of the envelopes that compete for a peak is settled."""

LINK = Program(Path(__file__).parent / "kernels" / "link.cu").define(
    PARENT_REACH=str(PARENT_REACH), ISOTOPE_REACH=str(ISOTOPE_REACH)
)


def programs() -> list[Program]:
    return [LINK, *primitives.programs()]


def farthest_apex(time_width: float) -> float:
    """From its cell, in slots. Searches take a farther one to be here, so that the halo is sure to do."""
    return 1 + time_width / 2


def halo(time_width: float) -> int:
    """In slots, how far the peaks lie that bear on a row.

    A parent's row depends on the projections before it, and so on their search for parents. In a round, a peak's
    fate depends on its envelope's first peak, on that one's other members, on their suitors, and on the suitors' peaks.
    """
    reach = max(2 * PARENT_REACH, 4 * ROUNDS * ISOTOPE_REACH)
    return math.ceil(reach * time_width + 4 * farthest_apex(time_width)) + 1
