"""Parses tidy FASTA and FASTQ on the device alone. kernels/regular_text.cu describes the tables."""

import numpy as np

from hpcsuite.backend import Backend
from hpcsuite.backend.primitives import running_sums
from hpcsuite.sequences.byte_source import Bytes
from hpcsuite.sequences.device import REGULAR_TEXT, REGULAR_TILE_BYTES
from hpcsuite.sequences.device_records import DeviceRecords
from hpcsuite.sequences.host_text import LF

_COUNTS = 3
_MOST_BYTES = 1 << 31  # the tables hold 32 bits
_GRAIN = (1 << 16) // REGULAR_TILE_BYTES


def parse_regular(backend: Backend, text: Bytes, is_fastq: bool, continues: bool) -> DeviceRecords | None:
    """None if the text needs the general parser. Either way the device has done with `text` when this returns.

    The text begins with a header, or with a letter if it `continues` a FASTA record.
    """
    if len(text) >= _MOST_BYTES:
        return None
    launch = backend.module(REGULAR_TEXT).launch
    whole = (backend.upload(text), len(text))
    extent = len(text) + int(text[-1] != LF)
    tiles = -(-extent // REGULAR_TILE_BYTES)

    tile_lines, summary = backend.empty((tiles,), np.uint32), backend.zeros((_COUNTS + 1,), np.uint32)
    launch("count_lines", tiles, *whole, extent, tile_lines, grain=_GRAIN)
    running_sums(backend, tile_lines)
    lines = int(backend.download(tile_lines[-1:])[0])

    line_starts, sums = backend.empty((lines + 1,), np.uint32), backend.empty((1 + _COUNTS * lines,), np.uint32)
    launch("list_lines", tiles, *whole, extent, tile_lines, line_starts, summary, grain=_GRAIN)
    launch("measure_lines", lines, *whole, line_starts, lines, is_fastq, sums, summary)
    running_sums(backend, sums)
    launch("total_lines", _COUNTS, sums, lines, summary)
    headers, letter_count, name_bytes, is_irregular = backend.download(summary).tolist()
    if is_irregular:
        return None

    count = headers + continues
    letters, names = backend.empty((letter_count,), np.uint8), backend.empty((name_bytes,), np.uint8)
    starts, name_starts = backend.empty((count + 1,), np.int64), backend.empty((count + 1,), np.int64)
    tables, results = (tile_lines, line_starts, sums, lines), (letters, starts, names, name_starts)
    launch("copy_lines", tiles, *whole, *tables, is_fastq, continues, *results, summary, grain=_GRAIN)
    return None if backend.download(summary)[_COUNTS] else DeviceRecords(count, *results, continues)
