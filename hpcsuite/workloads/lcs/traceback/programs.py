"""The kernel's variants, and the weights in the form that it takes."""

from pathlib import Path
from typing import Any

import numpy as np

from hpcsuite.backend.program import Program
from hpcsuite.workloads.lcs.scoring import Weights

_SOURCE = Program(Path(__file__).parent / "kernels" / "traceback.cpp")
_MODES = ("global", "semiglobal", "infix", "local")  # in the order of weights.h
_PADDING_LETTERS = 64  # vectors run past the end of a row

PROGRAMS = tuple(_SOURCE.define(LETTER=letter, SCORE=score) for letter in ("u8", "u32") for score in ("i32", "i64"))
"""For the CPU back end only."""


def program_for(weights: Weights, letter_bytes: int, letters_in_pair: int) -> Program:
    """32 bits serve while no score can reach 2^30 in size, which the kernel keeps for the impossible."""
    per_letter = max(abs(weights.highest), abs(weights.lowest), -weights.gap_extend)
    largest = (letters_in_pair + _PADDING_LETTERS) * per_letter - 6 * weights.gap_open
    return _SOURCE.define(LETTER=f"u{8 * letter_bytes}", SCORE="i32" if largest < 2**30 else "i64")


def weight_arguments(weights: Weights) -> tuple[Any, ...]:
    """The arguments of align_pairs from `mode` to `subsequence_is_best`."""
    letters = weights.letters
    unknown_letter = int(letters.max(initial=0)) + 1
    symbols = np.append(letters, np.uint32(unknown_letter))
    places = np.full(unknown_letter + 1, len(letters), np.uint32)
    places[letters] = np.arange(len(letters))
    return (
        *(_MODES.index(weights.mode), weights.match, weights.mismatch, weights.gap_open, weights.gap_extend),
        *(weights.table(symbols, symbols), len(symbols) if weights.matrix else 0, places, unknown_letter),
        int(_subsequence_is_best(weights)),
    )


def _subsequence_is_best(weights: Weights) -> bool:
    """Where two gaps are no worse than a mismatch, a longest common subsequence is itself a best alignment."""
    is_plain = weights.mode == "global" and weights.matrix is None and weights.gap_open == 0
    return is_plain and weights.mismatch <= 2 * weights.gap_extend <= weights.match
