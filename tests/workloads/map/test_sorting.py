"""The external sort and the BAM index on made-up records, against Python's sort and samtools' index."""

from functools import partial

import numpy as np
import pytest

from hpcsuite.workloads.map import plan
from hpcsuite.workloads.map.stages import sort as sort_stages
from tests.memory import within_memory
from tests.workloads.map.sorting_rig import (
    Read,
    assert_index_answers_as_samtools,
    in_coordinate_order,
    prepared_sort,
    random_read,
    random_template,
    rows_of,
    sam_line,
)


@pytest.fixture(autouse=True)
def needs_samtools(peer_program):
    peer_program("samtools")


def random_regions(random, rows):
    """Around the records, and anywhere."""
    placed = [row for row in rows if row[2] != "*"]
    for number in random.integers(len(placed), size=150):
        first = max(1, int(placed[number][3]) + int(random.choice([-1, 1]) * 10 ** random.uniform(0, 6)))
        yield f"{placed[number][2]}:{first}-{first + int(10 ** random.uniform(0, 5.5))}"


@pytest.mark.parametrize(
    ("seed", "lengths", "memory", "suffix"),
    [
        (1, [3_000_000, 400_000, 1 << 29], "256K", ".bai"),
        (2, [400_000] * 300, "1M", ".bai"),
        (3, [400_000, 2**31 - 10], "1G", ".csi"),
        (4, [2**29 + 1, 900_000], "300K", ".csi"),
    ],
)
def test_random_records_are_sorted_stably_and_indexed(tmp_path, monkeypatch, seed, lengths, memory, suffix):
    monkeypatch.setattr(plan, "_MIN_PART_BYTES", 100_000)
    monkeypatch.setattr(sort_stages, "_ROWS_PER_CUTTING_UNIT", 1000)
    random = np.random.default_rng(seed)
    places = np.array([0, 1, *random.random(200)])
    make_read = partial(random_read, random, lengths, places, spans=(1, 100, 20_000, 300_000))
    bam = prepared_sort(tmp_path, lengths, [random_template(random, f"r{k}", make_read) for k in range(1200)])(memory)
    expected = in_coordinate_order(tmp_path / "in.bam")
    assert rows_of(bam) == expected
    assert [file.name for file in tmp_path.glob("out.bam.*")] == [f"out.bam{suffix}"]
    assert_index_answers_as_samtools(bam, list(random_regions(random, expected)))


@pytest.mark.parametrize("memory", ["1M", "1G"])
def test_several_runs_and_windows_are_worked_on_at_once(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(plan.Plan, "sorters", 3)
    monkeypatch.setattr(plan.SortBudget, "merging", lambda *_: (5, 3000))
    random = np.random.default_rng(5)
    make_read = partial(random_read, random, [400_000] * 3, random.random(200))
    templates = [random_template(random, f"r{k}", make_read) for k in range(1200)]
    bam = prepared_sort(tmp_path, [400_000] * 3, templates)(memory)
    expected = in_coordinate_order(tmp_path / "in.bam")
    assert rows_of(bam) == expected
    assert_index_answers_as_samtools(bam, list(random_regions(random, expected)))


@pytest.mark.parametrize("count", [0, 1])
def test_hardly_any_records(tmp_path, count):
    templates = count * [[sam_line("r", Read(1, 5, "1M", 0, "I"))]]
    bam = prepared_sort(tmp_path, [100, 100, 100], templates, mark_duplicates=True)("1M")
    assert len(rows_of(bam)) == count
    assert_index_answers_as_samtools(bam, ["c0", "c1", "c2"])


def test_records_may_be_larger_than_the_budget_or_fill_whole_blocks(tmp_path):
    # With its name and CIGAR, a read of 43,492 bases fills a BGZF block exactly.
    lengths = [300_000, 10, 43_492, 43_492, 300_000, 10]
    reads = [Read(0, 1 + 20_000 * (k % 3), f"{length}M", 0, "I" * length) for k, length in enumerate(lengths)]
    bam = prepared_sort(tmp_path, [1_000_000], [[sam_line("r", read)] for read in reads], mark_duplicates=True)("256K")
    assert [(len(row[9]), row[1]) for row in rows_of(bam)] == [
        (300_000, "0"), (43_492, "1024"), (10, "1024"), (300_000, "0"), (43_492, "0"), (10, "1024"),
    ]  # fmt: skip
    assert_index_answers_as_samtools(bam, ["c0:1-1", "c0:83492-83492", "c0:83493-90000", "c0:310000-310001"])


@pytest.mark.parametrize("read", [Read(0, 7, "100M", 0, "I" * 100), Read(-1, 0, "*", 0x4, "I" * 100)])
def test_reads_at_one_place_keep_their_order_within_the_budget(tmp_path, read):
    count, budget = 60_000, 4 << 20
    sort = prepared_sort(tmp_path, [1000], [[sam_line(k, read)] for k in range(count)], mark_duplicates=True)
    rows = rows_of(within_memory(budget, partial(sort, budget)))
    assert [int(row[0]) for row in rows] == list(range(count))
    assert [row[1] for row in rows] == (["4"] * count if read.flags else ["0"] + ["1024"] * (count - 1))


def test_the_sort_follows_the_memory_of_the_host_under_a_gpus_larger_budget(tmp_path, monkeypatch):
    count, host_budget = 60_000, 4 << 20
    monkeypatch.setattr("hpcsuite.driver.resources.share_of_host", lambda *_: host_budget)
    monkeypatch.setattr(plan.Plan, "sorters", 4)
    read = Read(0, 7, "100M", 0, "I" * 100)
    sort = prepared_sort(tmp_path, [1000], [[sam_line(k, read)] for k in range(count)])
    assert len(rows_of(within_memory(host_budget, partial(sort, "1G")))) == count
