"""The BAI or CSI index of a sorted BAM file, from groups of its records; see kernels/bam_index.cpp.

There are a few groups for each 16 kb of the reference, however many reads it has.
"""

import struct
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.io.bgzf import BGZF_BLOCK_BYTES, BGZF_EOF
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.output.writer import BgzfCompressor
from hpcsuite.workloads.map.programs import INDEX_INTERVAL_BITS

Groups: TypeAlias = NDArray[np.int64]
GROUP_WORDS = 7
_CONTIG, _FIRST_INTERVAL, _LAST_INTERVAL, _OFFSETS, _UNMAPPED = 0, 1, 2, slice(3, 5), 6

MAX_BAI_CONTIG = 1 << 29
_BAI_DEPTH, _CSI_DEPTH = 5, 6  # the levels of bins under the root
_BLOCK_SHIFT = 16  # a virtual offset is that of a BGZF block in the file, and then one within the block's data


def group_records(
    host: Backend,
    window: Bytes,
    starts: NDArray[np.int64],
    libraries: NDArray[np.int32],
    flag_counts: NDArray[np.int64],
) -> Groups:
    """Returns groups with offsets in the window, and adds its records to `flag_counts`, which is [library, flags]."""
    groups = np.empty((len(starts) - 1, GROUP_WORDS), np.int64)
    count = np.zeros(1, np.int64)
    outputs: dict[str, Any] = {"groups": groups, "group_count": count, "flag_counts": flag_counts}
    host.module(programs.BAM_INDEX).launch(
        "group_records", 1, window=window, starts=starts, libraries=libraries, count=len(groups), **outputs
    )
    return groups[: count[0]].copy()


def make_offsets_virtual(host: Backend, groups: Groups, window_bytes: int, compressed: Bytes) -> None:
    blocks = ceil_div(window_bytes, BGZF_BLOCK_BYTES)
    starts = np.empty(blocks + 1, np.int64)
    host.module(programs.BAM_INDEX).launch("list_blocks", 1, compressed=compressed, blocks=blocks, starts=starts)
    offsets = groups[:, _OFFSETS]
    offsets[offsets == window_bytes] = blocks * BGZF_BLOCK_BYTES  # the end of the last block is the start of the next
    block, within = np.divmod(offsets, BGZF_BLOCK_BYTES)
    groups[:, _OFFSETS] = starts[block] << _BLOCK_SHIFT | within


def moved(groups: Groups, file_offset: int) -> Groups:
    """Adds the offset to the groups' virtual ones, in place."""
    groups[:, _OFFSETS] += file_offset << _BLOCK_SHIFT
    return groups


def index_file(host: Backend, groups: Groups, contigs: int, is_csi: bool) -> Bytes:
    """The groups are those of the whole file, in its order."""
    placed = int(np.count_nonzero(groups[:, _CONTIG] >= 0))
    unplaced_reads = int(groups[placed:, _UNMAPPED].sum())
    body = _contigs_part(host, groups[:placed], contigs, is_csi)
    head = struct.pack("<4s3i", b"CSI\1", INDEX_INTERVAL_BITS, _CSI_DEPTH, 0) if is_csi else b"BAI\1"
    data = _joined(head + struct.pack("<i", contigs), body, struct.pack("<Q", unplaced_reads))
    return _joined(b"", BgzfCompressor(host).compress(data), BGZF_EOF) if is_csi else data


def _contigs_part(host: Backend, groups: Groups, contigs: int, is_csi: bool) -> Bytes:
    depth = _CSI_DEPTH if is_csi else _BAI_DEPTH
    # A group's bin is the smallest that holds it. Each bin has 8 under it.
    first, last = groups[:, _FIRST_INTERVAL], groups[:, _LAST_INTERVAL]
    heights = (8 ** np.arange(depth)).searchsorted(first ^ last, "right")
    number_in_level = first >> 3 * heights
    bins = _bins_above(depth - heights) + number_in_level
    arguments: dict[str, Any] = {
        "groups": groups,
        "count": len(groups),
        "bins": bins,
        "bin_starts": number_in_level << 3 * heights,
        "by_bin": np.lexsort((bins, groups[:, _CONTIG])),
        "contigs": contigs,
        "pseudo_bin": int(_bins_above(np.array(depth + 1))) + 1,
        "is_csi": is_csi,
    }
    launch = host.module(programs.BAM_INDEX).launch
    size = np.zeros(1, np.int64)
    launch("write_contigs", 1, **arguments, bytes=np.empty(0, np.uint8), size=size)
    data = np.empty(size[0], np.uint8)
    launch("write_contigs", 1, **arguments, bytes=data, size=size)
    return data


def _bins_above(level: NDArray[np.int64]) -> NDArray[np.int64]:
    return (8**level - 1) // 7


def _joined(head: bytes, body: Bytes, tail: bytes) -> Bytes:
    return np.concatenate([np.frombuffer(head, np.uint8), body, np.frombuffer(tail, np.uint8)])
