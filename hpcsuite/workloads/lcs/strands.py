"""Reverse complements of DNA queries."""

import numpy as np
from numpy.typing import NDArray

_COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGTURYKMBVDH", b"TGCAAYRMKVBHD"), np.uint8)


def with_reverse_strands(
    letters: NDArray[np.uint8], starts: NDArray[np.int64]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The letters of n sequences and their reverse complements, and the starts of all 2 n, forward ones first."""
    both = np.concatenate([letters, _COMPLEMENT[letters[::-1]]])
    return both, np.concatenate([starts[:-1], len(both) - starts[1:]])
