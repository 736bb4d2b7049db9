"""The parsers' programs, and what they ask of a device."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend, Program, primitives

BYTES_PER_INPUT_BYTE = 7
"""Bounds the device memory of a read, beside some 64 bytes for each record or comment line.

Lines of text need most: the text, its names, and four bytes for each character. FASTA and FASTQ need under 3.
"""

CHUNK_BYTES = 64
TILE_BYTES = 2048
REGULAR_TILE_BYTES = 256

_KERNELS = Path(__file__).parent / "kernels"

LINES = Program(_KERNELS / "lines.cu").define(TILE_BYTES=TILE_BYTES)
MARKED_LINES = Program(_KERNELS / "marked_lines.cu").define(TILE_BYTES=TILE_BYTES)
REGULAR_TEXT = Program(_KERNELS / "regular_text.cu").define(TILE_BYTES=REGULAR_TILE_BYTES)


def programs() -> list[Program]:
    return [LINES, MARKED_LINES, REGULAR_TEXT]


def reader_programs() -> list[Program]:
    """Those that a DeviceReader launches for regular text."""
    return [REGULAR_TEXT, *primitives.programs()]


def tile_count(size: int) -> int:
    return -(-size // TILE_BYTES)


def fetch(backend: Backend, array: Array) -> NDArray[Any]:
    """A download that may be empty, and may be kept without holding on to one of the GPU's few pinned buffers."""
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    values = backend.download(array)
    return values if isinstance(array, np.ndarray) else values.copy()
