"""A table from a DNA string's first letters to the part of a suffix array that may hold it."""

from pathlib import Path

import numpy as np

from hpcsuite.backend import Array, Backend, Program
from hpcsuite.backend.primitives import running_maxima
from hpcsuite.sequences.suffix_array import SuffixArray

PROGRAM = Program(Path(__file__).parent / "kernels" / "prefix_table.cu")


def prefix_letters(size: int) -> int:
    """As many as keep the table within the suffix array's size."""
    return min(15, max(1, (size.bit_length() - 1) // 2))


def table_size(size: int) -> int:
    return (1 << 2 * prefix_letters(size)) + 2


def build_prefix_table(backend: Backend, text: Array, index: SuffixArray) -> Array:
    """uint32; kernels/prefix_table.h has the layout."""
    size = len(index.suffixes)
    table, items = backend.zeros([table_size(size)], np.uint32), size if backend.name == "gpu" else -(-size // 64)
    arguments = text, index.suffixes, index.lcp, size, prefix_letters(size), table
    backend.module(PROGRAM).launch("mark_keys", items, *arguments, grain=64)
    running_maxima(backend, table)
    return table
