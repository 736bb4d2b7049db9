"""Reverse complements of nucleotide queries."""

import numpy as np
from numpy.typing import NDArray

from hpcsuite.sequences.records import starts_of

PROTEIN_LETTERS = np.frombuffer(b"EFIJLOPQZ", np.uint8)
"""Those that are no IUPAC nucleotide code."""

_COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGTURYKMBVDH", b"TGCAAYRMKVBHD"), np.uint8)


def with_reverse_strands(
    letters: NDArray[np.uint8], starts: NDArray[np.int64]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The letters of n sequences and their reverse complements, and the starts of all 2 n, forward ones first."""
    complement = _COMPLEMENT[letters]
    if ord("U") in letters:
        has_u, has_t = (np.diff(starts_of(letters == ord(letter))[starts]) > 0 for letter in "UT")
        complement[np.repeat(has_u & ~has_t, np.diff(starts)) & (letters == ord("A"))] = ord("U")
    both = np.concatenate([letters, complement[::-1]])
    return both, np.concatenate([starts[:-1], len(both) - starts[1:]])
