"""Compressed and piped reads, mapped in rounds that are made small here."""

import contextlib
import gzip
import lzma
import os
import threading
from itertools import chain

import numpy as np
import pytest

import hpcsuite as api
from hpcsuite.driver.checkpoint.store import FileStore
from hpcsuite.errors import InputError
from hpcsuite.workloads.map import plan
from hpcsuite.workloads.map.stages.align import STATISTICS
from hpcsuite.workloads.map.streaming import feeds
from tests.launching import hpcsuite, succeed
from tests.support.map_peers import printed
from tests.workloads.map.input_rig import (
    GROUPED,
    make_pairs,
    mapped,
    pair_lines,
    sam_line,
    write_bam,
    write_fastq,
    write_genome,
)
from tests.workloads.map.sorting_rig import rows_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(has no index|without a read group)")
WINDOW = 100_000
SECTION = 250  # both as in the fault "small-rounds"


@pytest.fixture(autouse=True)
def small_rounds(monkeypatch):
    monkeypatch.setattr(plan, "_WINDOW_BYTES", WINDOW)
    monkeypatch.setattr(plan, "_PAIRS_PER_SECTION", SECTION)


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    return write_genome(tmp_path_factory.mktemp("streaming"))


@pytest.fixture(scope="module")
def pairs(genome):
    """Two libraries, and then duplicates of the first pairs. A mate is shorter than its read."""
    made = [*make_pairs(genome, "a", 1100, 300, 1), *make_pairs(genome, "b", 800, 600, 2)]
    made += make_pairs(genome, "c", 103, 300, 1)
    return [(name, [first, (bases[:55], scores[:55])]) for name, (first, (bases, scores)) in made]


@pytest.fixture(scope="module")
def plain(genome, pairs):
    return write_fastq(genome.parent, "reads", pairs)


@pytest.fixture(scope="module")
def packed(genome, pairs):
    return write_fastq(genome.parent, "reads", pairs, is_compressed=True)


@pytest.fixture(scope="module")
def expected(genome, plain):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_PAIRS_PER_SECTION", SECTION)
        return mapped(genome, genome.with_name("expected.sam"), reads=plain)


@pytest.fixture
def peak_bytes(tmp_path, monkeypatch):
    """Measures a checkpoint's spools, but for the records and their statistics, whenever one has grown."""
    sizes = [0]
    statistics = []
    append = FileStore.append

    def measuring(store, chunk):
        if chunk.kind == STATISTICS:
            statistics.append(chunk.rows.nbytes)
        chunk_ref = append(store, chunk)
        size = 0
        for file in tmp_path.glob("*.partial/spool-*"):
            with contextlib.suppress(FileNotFoundError):
                size += 0 if file.name.endswith("-text") else file.stat().st_size
        sizes.append(size - sum(statistics))
        return chunk_ref

    monkeypatch.setattr(FileStore, "append", measuring)
    return lambda: max(sizes)


def run(genome, folder, **keys):
    """Maps by way of a checkpoint, and returns the records."""
    api.run({"workload": "map", "reference": genome, **keys}, folder / "out.h5", backend="cpu")
    return rows_of(folder / "out.sam")


def piped(folder, *writes):
    """Returns named pipes, which one thread fills with each (pipe's number, bytes) in turn. No bytes close a pipe."""
    paths = [folder / f"pipe{number}" for number in sorted({number for number, _ in writes})]
    for path in paths:
        os.mkfifo(path)

    def write():
        with contextlib.suppress(BrokenPipeError), contextlib.ExitStack() as stack:
            pipes = [stack.enter_context(path.open("wb")) for path in paths]
            for number, data in writes:
                pipes[number].write(data)
                if not data:
                    pipes[number].close()

    threading.Thread(target=write, daemon=True).start()
    return paths


def gzipped(path, text):
    path.write_bytes(gzip.compress(text, 1))
    return path


@pytest.mark.parametrize("in_memory", [WINDOW // 2, 4 * WINDOW])
def test_the_windows_may_stay_in_memory(genome, packed, expected, tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr("hpcsuite.driver.run._max_stashed_in_memory", lambda _: in_memory)
    assert run(genome, tmp_path, reads=packed) == rows_of(genome.with_name("expected.sam"))


def test_a_spool_that_is_partly_in_memory_is_freed_only_as_a_whole(genome, packed, expected, tmp_path, monkeypatch):
    stash = FileStore.stash
    random = np.random.default_rng(0)

    def with_room_at_times(store, chunk):
        store.max_held_bytes = int(random.integers(2)) << 30
        return stash(store, chunk)

    monkeypatch.setattr(FileStore, "stash", with_room_at_times)
    monkeypatch.setattr(feeds, "SPOOLS_PER_WINDOW", 2)
    assert run(genome, tmp_path, reads=packed) == rows_of(genome.with_name("expected.sam"))


@pytest.mark.parametrize("memory", [None, "8M"])
def test_compressed_reads_give_the_records_of_plain_ones(genome, packed, expected, tmp_path, backend_name, memory):
    assert mapped(genome, tmp_path / "out.sam", backend_name, memory, reads=packed) == expected
    assert sum(int(row[1]) & 2 > 0 for row in expected) > 0.9 * len(expected)


def test_one_mate_may_be_plain(genome, plain, expected, tmp_path):
    (tmp_path / "2.xz").write_bytes(lzma.compress(plain[1].read_bytes(), preset=0))
    assert mapped(genome, tmp_path / "out.sam", reads=[plain[0], tmp_path / "2.xz"]) == expected


@pytest.mark.parametrize("unpack_first", [False, True])
def test_scratch_space_does_not_follow_the_size_of_the_reads(genome, plain, tmp_path, peak_bytes, unpack_first):
    texts = [3 * path.read_bytes() for path in plain]
    reads = [gzipped(tmp_path / f"{mate}.gz", text) for mate, text in enumerate(texts)]
    records = run(genome, tmp_path, reads=reads, unpack_first=unpack_first)
    assert len(records) >= sum(text.count(b"\n") for text in texts) // 4
    assert sum(map(len, texts)) > 15 * WINDOW
    assert (WINDOW < peak_bytes() < 4 * WINDOW) != unpack_first


def test_a_fast_pipe_is_not_stored_ahead_of_the_mapping(genome, plain, tmp_path, peak_bytes, monkeypatch):
    monkeypatch.setattr(feeds, "_STALL_SECONDS", 0.01)
    run(genome, tmp_path, reads=piped(tmp_path, (0, 4 * plain[0].read_bytes())))
    assert WINDOW < peak_bytes() < 4 * WINDOW


def test_pipes_that_one_program_fills_by_turns(genome, plain, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "_STALL_SECONDS", 0.01)
    records = (zip(*[iter(path.read_bytes().splitlines(True))] * 4, strict=True) for path in plain)
    writes = chain.from_iterable(enumerate(map(b"".join, mates)) for mates in zip(*records, strict=True))
    assert run(genome, tmp_path, reads=piped(tmp_path, *writes)) == expected


def test_pipes_that_one_program_fills_one_after_the_other(genome, plain, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "_STALL_SECONDS", 0.01)
    first, second = (path.read_bytes() for path in plain)
    assert run(genome, tmp_path, reads=piped(tmp_path, (1, second), (1, b""), (0, first))) == expected


def test_interleaved_pairs_and_single_reads_across_the_ends_of_rounds(genome, pairs, tmp_path):
    reads = [(name, mate) for number, (name, mates) in enumerate(pairs[:900]) for mate in mates[: 1 + bool(number % 7)]]
    text = "".join(f">{name}\n{bases[:40]}\n{bases[40:]}\n" for name, (bases, _) in reads).encode()
    (tmp_path / "plain.fa").write_bytes(text)
    streamed = mapped(genome, tmp_path / "a.sam", reads=gzipped(tmp_path / "a.gz", text), interleaved=True)
    assert streamed == mapped(genome, tmp_path / "b.sam", reads=tmp_path / "plain.fa", interleaved=True)


@pytest.mark.slow
def test_a_rare_target_is_found_by_larger_samples_in_later_rounds(genome, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_PAIRS_PER_SECTION", 8000)
    mixed = [("host", [("N" * 30, "I" * 30)] * 2)] * 24_000
    mixed[333::1000] = pairs[:24]  # a section has too few for an estimate, but two have enough
    streamed = mapped(genome, tmp_path / "a.sam", reads=write_fastq(tmp_path, "rare", mixed, is_compressed=True))
    assert streamed == mapped(genome, tmp_path / "b.sam", reads=write_fastq(tmp_path, "rare", mixed))
    assert sum(int(row[1]) & 2 > 0 for row in streamed) == 2 * 16


def test_a_bam_file_whose_pairs_and_read_groups_come_late(genome, pairs, tmp_path):
    lines = [GROUPED, "@RG\tID:a\tLB:x", "@RG\tID:b\tLB:y"]
    lines += [sam_line(f"single{name}", 0, *mates[0], "RG:Z:a") for name, mates in pairs[:701]]
    lines += [line for pair in pairs[800:1400] for line in pair_lines(pair, f"RG:Z:{pair[0][0]}")]
    bam = write_bam(tmp_path / "in.bam", lines)
    (pipe,) = piped(tmp_path, (0, bam.read_bytes()))
    streamed = mapped(genome, tmp_path / "a.bam", reads=pipe, mark_duplicates=True)
    assert streamed == mapped(genome, tmp_path / "b.bam", reads=bam, mark_duplicates=True, unpack_first=True)
    assert sum(int(row[1]) & 2 > 0 for row in streamed) > 1150
    metrics = [(tmp_path / f"{name}.bam.duplicate_metrics.txt").read_text().partition("LIBRARY")[2] for name in "ab"]
    assert metrics[0] == metrics[1]


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.bam", "out.cram"])
@pytest.mark.parametrize("marks", [False, True])
def test_lanes_of_every_kind(genome, pairs, plain, packed, tmp_path, output, marks):
    def records(first, last):
        lanes = [first, write_fastq(tmp_path, "between", pairs[:300]), [gzipped(tmp_path / "empty.gz", b"")], last]
        lanes = [{"reads": reads, "read_group": rf"@RG\tID:{number}"} for number, reads in enumerate(lanes)]
        job = {"workload": "map", "reference": genome, "lanes": lanes, "alignments": str(tmp_path / output)}
        with pytest.warns(match="holds no reads"):
            api.run(job | {"mark_duplicates": marks, "unpack_first": first is plain}, backend="cpu")
        return printed("samtools", "view", "-T", genome, tmp_path / output)

    streamed = records(packed, write_fastq(tmp_path, "last", pairs, is_compressed=True)[:1])
    assert streamed == records(plain, write_fastq(tmp_path, "last", pairs)[:1])
    assert any(int(line.split("\t")[1]) & 0x400 for line in streamed.splitlines()) == marks


def test_a_record_that_is_longer_than_a_window(genome, plain, tmp_path):
    text = b"\n\n@long " + b"x" * 3 * WINDOW + b"\nACGT\n+\nIIII\n" + plain[0].read_bytes()
    (tmp_path / "plain.fq").write_bytes(text)
    streamed = mapped(genome, tmp_path / "a.sam", reads=gzipped(tmp_path / "a.gz", text))
    assert streamed == mapped(genome, tmp_path / "b.sam", reads=tmp_path / "plain.fq")


@pytest.mark.parametrize(
    ("line", "damage"),
    [
        pytest.param(0, lambda text: b"@other\n", id="out of step"),
        pytest.param(0, lambda text: b"@a@b\n", id="name"),
        pytest.param(1, lambda text: b"\x01" + text[1:], id="byte"),
        pytest.param(2, lambda text: b"", id="separator"),
        pytest.param(3, lambda text: text[5:], id="quality"),
    ],
)
def test_a_late_error_has_the_line_and_record_that_it_has_in_a_plain_file(genome, plain, tmp_path, line, damage):
    lines = plain[1].read_bytes().splitlines(True)
    lines[4 * 900 + line] = damage(lines[4 * 900 + line])
    lines[40] = b"\r\n" + lines[40]
    messages = []
    for pack in (bytes, gzip.compress):
        (tmp_path / "mates").write_bytes(pack(b"\n\n" + b"".join(lines)))
        with pytest.raises(InputError, match=r"mates:360\d: record 901 ") as caught:
            mapped(genome, tmp_path / "out.sam", reads=[plain[0], tmp_path / "mates"], insert_size={"mean": 300})
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_stream_that_ends_early(genome, plain, packed, tmp_path):
    short = gzipped(tmp_path / "short.gz", b"".join(plain[1].read_bytes().splitlines(True)[: 4 * 600]))
    with pytest.raises(InputError, match=r"1.fq.gz:2401: record 601 .* has no mate: .*short.gz ends after 600 records"):
        run(genome, tmp_path, reads=[packed[0], short])
    short.write_bytes(packed[1].read_bytes()[:50_000])
    with pytest.raises(InputError, match=r"short.gz:\d+: near record \d+: the gzip data ends too early"):
        mapped(genome, tmp_path / "other.sam", reads=short)
    assert not list(tmp_path.glob("*.partial/*temporary*"))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--single-writer"], ["--mark-duplicates"]])
def test_a_killed_run_resumes_on_other_ranks_with_another_budget(genome, plain, packed, tmp_path, flags):
    common = *flags, "--backend", "cpu", "-o"
    succeed("map", genome, *plain, *common, "plain.bam", faults=["small-rounds"], cwd=tmp_path)
    words = "map", genome, *packed, *common, "out.bam"
    assert hpcsuite(*words, ranks=2, faults=["small-rounds", "die-in-round-5"], cwd=tmp_path).returncode != 0
    done = succeed(*words, "--memory", "48M", "--verbose", ranks=3, cwd=tmp_path)
    assert "mapping 5: " in done.stderr and "mapping 4: " not in done.stderr and "warning" not in done.stderr
    assert rows_of(tmp_path / "out.bam") == rows_of(tmp_path / "plain.bam")
    assert not list(tmp_path.glob("*.partial"))
