"""Unpacks the zstd arrays of mzML. Kernels link to no library, so this step lies between two of them."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.programs import MZML_ARRAYS
from hpcsuite.workloads.ims.readers.files import even_batches
from hpcsuite.workloads.ims.readers.mzml_tags import BAD_BASE64, BAD_ZSTD, FIRST_ZSTD

MAX_BYTES_PER_VALUE = 12  # in a dictionary of doubles that all differ
_SLACK = 32  # bytes for an array's header, and for what the decoders of base64 and numpress touch beyond its end
_BYTES_PER_TASK = 1 << 20


def has_zstd(records: NDArray[Any]) -> NDArray[np.bool_]:
    """Tells for each array of each spectrum whether it needs unpacking."""
    return np.asarray((records["arrays"]["compression"] >= FIRST_ZSTD) & (records["points"] > 0)[:, None])


def unpack(host: Backend, text: Bytes, records: NDArray[Any], errors: NDArray[np.int64], pool: BufferPool) -> Bytes:
    """Returns the bytes of all zstd arrays, and makes the records point to them. `errors` is [spectrum, array]."""
    from imagecodecs import ZstdError, zstd_decode

    chosen = np.nonzero(has_zstd(records))
    arrays = records["arrays"]
    begins, ends = arrays["begin"][chosen], arrays["end"][chosen]
    capacities = MAX_BYTES_PER_VALUE * records["points"][chosen[0]] + _SLACK
    starts = starts_of(np.append((ends - begins) // 4 * 3 + _SLACK, capacities + _SLACK))
    packed_starts, targets = starts[:-1].reshape(2, -1)
    data = pool.acquire(starts[-1], np.uint8)
    sizes = np.empty(len(begins), np.int64)
    host.module(MZML_ARRAYS).launch(
        "decode_text", len(sizes), text=text, begins=begins, ends=ends, starts=packed_starts, bytes=data, sizes=sizes,
        grain=1 + len(sizes) * _BYTES_PER_TASK // (8 * len(data)),
    )  # fmt: skip
    codes = np.where(sizes < 0, BAD_BASE64, 0)
    view: Any = data.data

    def decompress(group: slice) -> None:
        places = np.column_stack([packed_starts[group], sizes[group], targets[group], capacities[group]])
        for item, (start, size, target, capacity) in enumerate(places.tolist(), group.start):
            try:
                sizes[item] = len(zstd_decode(view[start : start + size], out=view[target : target + capacity]))
            except ZstdError:
                codes[item] = BAD_ZSTD

    if not codes.any():
        with ThreadPoolExecutor(host.threads) as executor:
            list(executor.map(decompress, even_batches(capacities, _BYTES_PER_TASK)))
    errors[chosen] = codes
    arrays["begin"][chosen] = targets
    arrays["end"][chosen] = targets + sizes
    return data
