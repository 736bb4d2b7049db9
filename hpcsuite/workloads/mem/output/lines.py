"""Lines of text, put together from whole columns. Unlike in a table, nothing is escaped or put in between."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.numerals import BLANK, Numerals
from hpcsuite.result.ragged import fitting_runs
from hpcsuite.result.text import Texts

_BYTES_AT_ONCE = 1 << 19


def affordable_slices(sizes: NDArray[np.int64]) -> Iterator[slice]:
    """Of rows with texts of these sizes, which may be of any length."""
    return (slice(run.start, run.stop) for run in fitting_runs(sizes, _BYTES_AT_ONCE))


def constant(text: str, count: int) -> Numerals:
    return np.broadcast_to(np.frombuffer(text.encode(), np.uint8)[:, None], (len(text), count))


def as_texts(*parts: Numerals) -> Texts:
    """Each row's parts end to end, without their blanks."""
    places = np.vstack(parts)
    content = np.frombuffer(places.T.tobytes().translate(None, bytes([BLANK])), np.uint8)
    return Texts(content, (places != BLANK).sum(axis=0, dtype=np.uint16).astype(np.int64))


def joined(parts: Sequence[Texts]) -> Texts:
    """Each row's texts end to end."""
    lengths = np.column_stack([part.lengths for part in parts])
    part_of_byte = np.repeat(np.tile(np.arange(len(parts), dtype=np.uint8), len(lengths)), lengths.ravel())
    content = np.empty(part_of_byte.size, np.uint8)
    for number, part in enumerate(parts):
        content[part_of_byte == number] = part.bytes
    return Texts(content, lengths.sum(axis=1))


def interleaved(first: Texts, second: Texts, is_first: NDArray[np.bool_]) -> NDArray[np.uint8]:
    lengths = np.empty(is_first.size, np.int64)
    lengths[is_first], lengths[~is_first] = first.lengths, second.lengths
    from_first = np.repeat(is_first, lengths)
    content = np.empty(from_first.size, np.uint8)
    content[from_first], content[~from_first] = first.bytes, second.bytes
    return content
