"""BAM's compressor, as zlib and htslib read it."""

import gzip
import struct
import subprocess
import zlib

import numpy as np
import pytest

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.cli.example import examples
from hpcsuite.io.bgzf import BGZF_BLOCK_BYTES, BGZF_EOF
from hpcsuite.workloads.map.output.writer import BgzfCompressor

FRAME_BYTES, STORED_HEAD_BYTES = 26, 5
SIZES = [*range(80), 257, 258, 259, 260, 266, *range(BGZF_BLOCK_BYTES - 1, BGZF_BLOCK_BYTES + 2)]
SIZES += [2 * BGZF_BLOCK_BYTES + 7]


@pytest.fixture(scope="module")
def compressor():
    return BgzfCompressor(CpuBackend(3))


def checked(compressor, values):
    """The compressed bytes, once each block has been decompressed by the size that it states."""
    data = np.array(values, np.uint8)
    compressed, start = compressor.compress(data).tobytes(), 0
    for first in range(0, len(data), BGZF_BLOCK_BYTES):
        size, part = (
            struct.unpack_from("<H", compressed, start + 16)[0] + 1,
            data[first : first + BGZF_BLOCK_BYTES].tobytes(),
        )
        decompressor = zlib.decompressobj(wbits=31)
        assert compressed[start : start + 16] == BGZF_EOF[:16]
        assert decompressor.decompress(compressed[start : start + size]) == part
        assert decompressor.eof and not decompressor.unused_data
        assert size <= len(part) + FRAME_BYTES + STORED_HEAD_BYTES
        start += size
    assert start == len(compressed)
    return compressed


@pytest.mark.parametrize("symbols", [1, 2, 16, 256])
def test_every_size_comes_back(compressor, symbols):
    random = np.random.default_rng(symbols)
    for size in SIZES:
        checked(compressor, random.integers(symbols, size=size))


def test_counts_that_would_need_long_words_come_back(compressor):
    random = np.random.default_rng(1)
    fibonacci = [1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377, 610]
    counts = fibonacci + [1000] * 60
    assert len(checked(compressor, random.permutation(np.repeat(range(len(counts)), counts)))) < 0.8 * sum(counts)
    for _ in range(200):
        weights = random.random(256) ** random.uniform(1, 40)
        checked(compressor, random.choice(256, random.integers(1, BGZF_BLOCK_BYTES), p=weights / weights.sum()))


def test_matches_of_every_length_and_distance_come_back(compressor):
    random = np.random.default_rng(2)
    for _ in range(30):
        data = random.integers(256, size=BGZF_BLOCK_BYTES + 500)
        for start in np.sort(random.integers(1, BGZF_BLOCK_BYTES, 400)):
            distance, length = min(start, int(2 ** random.uniform(0, 16))), random.integers(3, 300)
            data[start : start + length] = np.resize(data[start - distance : start][:length], length)
        checked(compressor, data)


@pytest.mark.parametrize(("distance", "is_in_reach"), [(32_768, True), (32_769, False)])
def test_a_match_lies_within_32_kib(compressor, distance, is_in_reach):
    data = np.zeros(distance + 1000, np.uint8)
    data[:1000] = data[distance:] = np.random.default_rng(3).integers(256, size=1000)
    assert (len(checked(compressor, data)) < 1800) == is_in_reach


def test_reads_shrink_as_with_zlib_whatever_the_threads_and_htslib_takes_them(compressor, peer_program):
    reads = gzip.decompress((examples()["map"].parent / "reads_1.fq.gz").read_bytes())
    data = np.frombuffer(reads, np.uint8)
    compressed = checked(compressor, data)
    assert len(compressed) < 1.05 * len(zlib.compress(reads, 1))
    assert compressed == checked(BgzfCompressor(CpuBackend(1)), data)
    command = [peer_program("samtools"), "import", "-0", "-"]
    bgzf_records, plain_records = (
        subprocess.run(command, input=text, capture_output=True, check=True).stdout
        for text in (compressed + BGZF_EOF, reads)
    )
    assert bgzf_records == plain_records
