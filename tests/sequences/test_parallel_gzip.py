"""The parallel inflate, with zlib as the oracle. Small capacities make many rounds of small files."""

import gzip
import random
import struct
import tracemalloc
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from isal import igzip

from hpcsuite.backend import Backend
from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.errors import HpcsuiteError, InputError
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.compression import Damaged
from hpcsuite.sequences import streams
from hpcsuite.sequences.parallel_gzip import BYTES_PER_SYMBOL, MIN_CAPACITY, PROGRAM, ParallelGzip
from hpcsuite.sequences.streams import decompressed, unpacked

THREADS = 4
HOST = CpuBackend(THREADS)
BUDGET = THREADS * MIN_CAPACITY * BYTES_PER_SYMBOL


def reads(count: int) -> bytes:
    draw = random.Random(1)
    return b"".join(
        b"@run7:lane2:%d\n%s\n+\n%s\n"
        % (number, bytes(draw.choices(b"ACGT", k=100)), bytes(draw.choices(b"F:,#", [30, 4, 2, 1], k=100)))
        for number in range(count)
    )


READS = reads(3000)
TEXTS = {
    "reads": READS,
    "empty": b"",
    "noise": random.Random(2).randbytes(150_000),
    "long codes": np.random.default_rng(3).geometric(0.08, 300_000).astype(np.uint8).tobytes(),
    "periods": b"".join(READS[:period] * (20_000 // period) for period in range(1, 40)),
    "farthest matches": random.Random(4).randbytes(32_500) * 8,
    "gzip within": gzip.compress(READS, 1) + READS[:100_000],
}


def deflated(text: bytes, level: int = 6, memory: int = 4, strategy: int = 0, wbits: int = 31) -> bytes:
    compressor = zlib.compressobj(level, zlib.DEFLATED, wbits, memory, strategy)
    return compressor.compress(text) + compressor.flush()


def parts(text: bytes, size: int) -> list[bytes]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def trailer(text: bytes) -> bytes:
    return struct.pack("<II", zlib.crc32(text), len(text))


def flushed(text: bytes) -> bytes:
    """As pigz writes."""
    compressor = zlib.compressobj(wbits=31)
    blocks = [compressor.compress(part) + compressor.flush(zlib.Z_SYNC_FLUSH) for part in parts(text, 9000)]
    return b"".join(blocks) + compressor.flush()


def bgzf_block(text: bytes) -> bytes:
    body = deflated(text, memory=8, wbits=-15)
    return b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25) + body + trailer(text)


def with_every_field(text: bytes, size: int = 40_000) -> bytes:
    header = b"\x1f\x8b\x08\x1e\0\0\0\0\0\x03" + struct.pack("<H", size) + bytes(size) + b"n" * size + b"\0note\0"
    return header + struct.pack("<H", zlib.crc32(header) & 0xFFFF) + deflated(text, wbits=-15) + trailer(text)


WRITERS: dict[str, Callable[[bytes], bytes]] = {
    "stored": lambda text: deflated(text, 0),
    "level 1": lambda text: deflated(text, 1, 8),
    "level 6": deflated,
    "short blocks": lambda text: deflated(text, 4, 1),
    "fixed": lambda text: deflated(text, 1, strategy=zlib.Z_FIXED),
    "literals": lambda text: deflated(text, strategy=zlib.Z_HUFFMAN_ONLY),
    "runs": lambda text: deflated(text, strategy=zlib.Z_RLE),
    "flushed": flushed,
    "isal 0": lambda text: igzip.compress(text, 0),
    "isal 2": lambda text: igzip.compress(text, 2),
    "bgzf": lambda text: b"".join(map(bgzf_block, [*parts(text, 20_000), b""])),
    "tiny members": lambda text: b"".join(map(deflated, [b"", *parts(text[:9000], 30), text[9000:], *[b""] * 99])),
    "padded": lambda text: b"".join(deflated(part) + bytes(30_001) for part in [b"", *parts(text, 200_000)]),
    "long headers": lambda text: with_every_field(text[:5000]) + with_every_field(text[5000:]),
}


def rounds(path: Path, data: bytes, capacity: int) -> list[bytes]:
    path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten
    path.write_bytes(data)
    with path.open("rb") as file:
        return [text.tobytes() for text in ParallelGzip(HOST, capacity).texts(file)]


def by_zlib(data: bytes) -> bytes | None:
    try:
        return gzip.decompress(data)
    except (EOFError, OSError, zlib.error):
        return None


def by_rounds(path: Path, data: bytes, capacity: int) -> bytes | None:
    try:
        return b"".join(rounds(path, data, capacity))
    except Damaged:
        return None


@pytest.fixture
def path(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setattr(streams, "MIN_PARALLEL_BYTES", 0)
    return tmp_path / "reads.gz"


@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer_and_text(path: Path, writer: str) -> None:
    for name, text in TEXTS.items():
        data = WRITERS[writer](text)
        for capacity in (5000, 70_001, 1 << 20):
            assert by_rounds(path, data, capacity) == text, (name, capacity)


@pytest.mark.parametrize("writer", ["level 6", "flushed", "bgzf"])
def test_the_guesses_are_right(path: Path, writer: str) -> None:
    capacity = 100_000
    sizes = list(map(len, rounds(path, WRITERS[writer](READS), capacity)))
    assert min(sizes[1:-1]) > 1.3 * capacity


def test_a_cut_at_any_byte(path: Path) -> None:
    text = READS[:200]
    data = with_every_field(text, 5) + deflated(text[:50], 0) + bytes(3) + deflated(text[:30]) + deflated(READS[:1200])
    for size in range(1, len(data)):
        assert by_rounds(path, data[:size], 700) == by_zlib(data[:size]), size


@pytest.mark.parametrize("writer", ["stored", "short blocks", "fixed", "flushed", "isal 2", "tiny members"])
def test_damage_anywhere(path: Path, writer: str) -> None:
    draw, whole = random.Random(writer), WRITERS[writer](READS[:60_000])
    for trial in range(90):
        data, offset = bytearray(whole), draw.randrange(10, len(whole))
        if trial % 3 == 0:
            data[offset] ^= 1 << draw.randrange(8)
        elif trial % 3 == 1:
            data[offset : offset + draw.randrange(50)] = draw.randbytes(draw.randrange(50))
        else:
            del data[offset:]
        assert by_rounds(path, bytes(data), draw.choice([3000, 20_000])) == by_zlib(bytes(data)), trial


@pytest.mark.parametrize("capacity", [600, 1 << 16])
def test_a_match_may_not_reach_into_the_member_before(path: Path, capacity: int) -> None:
    window, text = READS[:9000], TEXTS["noise"][:3000] + READS[:9000]
    compressor = zlib.compressobj(wbits=-15, zdict=window)
    member = deflated(b"")[:10] + compressor.compress(text) + compressor.flush() + trailer(text)
    assert by_rounds(path, deflated(window) + member, capacity) is None


@pytest.mark.parametrize(
    "data",
    [
        deflated(READS)[:-30_000],
        deflated(READS)[:-1],
        deflated(READS)[:-8] + trailer(READS[::-1]),
        deflated(READS)[:-4] + bytes(4),
        deflated(READS) + b"something else",
        deflated(READS) + b"\n",
        bgzf_block(READS[:9000]) * 2,
    ],
    ids=["cut", "cut trailer", "checksum", "length", "garbage", "one more byte", "no end marker"],
)
def test_messages_are_those_of_the_serial_reader(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    with pytest.raises(InputError) as serial:
        list(decompressed(path, 1 << 16))
    with pytest.raises(InputError) as parallel:
        list(unpacked(path, 1 << 16, lambda: HOST, BUDGET))
    assert str(parallel.value) == str(serial.value)


def test_chunks_stay_valid_while_they_are_held(path: Path) -> None:
    path.write_bytes(deflated(READS) * 8)
    chunks = list(unpacked(path, 100_000, lambda: HOST, BUDGET))
    assert b"".join(chunk.data for chunk in chunks) == READS * 8
    assert all(0 < len(chunk) <= 100_000 and chunk.flags.writeable for chunk in chunks)  # the serial ones are not


def test_a_buffer_comes_back_with_its_last_view() -> None:
    pool = BufferPool(10 << 20)
    view = pool.acquire(1 << 20, np.float32)[:10]
    address = view.ctypes.data
    assert pool.acquire(5 << 20).ctypes.data != address
    del view
    assert pool.acquire(7 << 20).ctypes.data == address


def test_memory_is_bounded_whatever_the_ratio(path: Path) -> None:
    path.write_bytes(deflated(b"N" * 10_000_000, 9, 9) * 10)
    HOST.module(PROGRAM)
    tracemalloc.start()
    try:
        assert sum(map(len, unpacked(path, 1 << 16, lambda: HOST, BUDGET))) == 100_000_000
        assert tracemalloc.get_traced_memory()[1] < BUDGET
    finally:
        tracemalloc.stop()


def no_compiler() -> Backend:
    raise HpcsuiteError("the CPU back end needs a C++ compiler")


@pytest.mark.parametrize(
    ("encoding", "host", "budget"),
    [
        ("utf-16", lambda: HOST, BUDGET),
        ("utf-8", lambda: HOST, BUDGET - 1),
        ("utf-8", lambda: CpuBackend(2), BUDGET),
        ("utf-8", no_compiler, BUDGET),
    ],
)
def test_the_serial_reader_takes_the_rest(path: Path, encoding: str, host: Callable[[], Backend], budget: int) -> None:
    path.write_bytes(deflated(READS.decode().encode(encoding), 1))
    chunks = list(unpacked(path, 1 << 16, host, budget))
    assert b"".join(chunk.data for chunk in chunks) == READS and not chunks[0].flags.writeable
