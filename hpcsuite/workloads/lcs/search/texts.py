"""The texts of hits, put together on the device: titles, CIGARs and aligned sequences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.io.source import Bytes
from hpcsuite.result.ragged import Integers
from hpcsuite.result.text import Texts
from hpcsuite.sequences.device import fetch
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.search.frames import COMPLEMENTS
from hpcsuite.workloads.lcs.search.programs import TEXTS

_GRAIN = 256


def titles_in(backend: Backend, text: Bytes, offsets: Integers) -> Texts:
    """Returns the headers of the records that start at these offsets of a text. The last offset is its end."""
    source = backend.upload(text)
    ranges = backend.empty([len(offsets) - 1, 2], np.int64)
    launch = backend.module(TEXTS).launch
    launch("find_titles", len(ranges), text=source, offsets=backend.upload(offsets), ranges=ranges, grain=_GRAIN)
    begins, lengths = backend.download(ranges).T.copy()
    return _copied(backend, source, begins, lengths)


def taken(backend: Backend, texts: Texts, rows: Integers) -> Texts:
    if np.array_equal(rows, np.arange(len(texts.lengths))):
        return texts
    return _copied(backend, backend.upload(texts.bytes), starts_of(texts.lengths)[rows], texts.lengths[rows])


def joined(parts: Sequence[Texts]) -> Texts:
    if len(parts) == 1:
        return parts[0]
    return Texts(np.concatenate([part.bytes for part in parts]), np.concatenate([part.lengths for part in parts]))


def aligned_letters(
    backend: Backend,
    cigars: Texts,
    lengths: Integers,
    letters: Array,
    begins: Integers,
    absent: str,
    is_turned: NDArray[np.bool_],
) -> Texts:
    """Spells one side of alignments of these `lengths`. `absent` is the operation in which that side has a gap."""
    starts = starts_of(lengths)
    texts = backend.empty([int(starts[-1])], np.uint8)
    upload = backend.upload
    backend.module(TEXTS).launch(
        "spell_alignments", len(lengths), cigars=upload(cigars.bytes), cigar_starts=upload(starts_of(cigars.lengths)),
        letters=letters, begins=upload(begins), absent=ord(absent), is_turned=upload(is_turned.astype(np.uint8)),
        complements=upload(COMPLEMENTS), starts=upload(starts), texts=texts, grain=_GRAIN,
    )  # fmt: skip
    return Texts(fetch(backend, texts), np.diff(starts))


def _copied(backend: Backend, source: Array, begins: Integers, lengths: NDArray[np.int64]) -> Texts:
    starts = starts_of(lengths)
    if starts[-1] == 0:
        return Texts(np.empty(0, np.uint8), lengths)
    texts = backend.empty([int(starts[-1])], np.uint8)
    ranges = {"begins": backend.upload(begins), "starts": backend.upload(starts)}
    backend.module(TEXTS).launch("copy_texts", len(lengths), source=source, **ranges, texts=texts, grain=_GRAIN)
    return Texts(fetch(backend, texts), lengths)
