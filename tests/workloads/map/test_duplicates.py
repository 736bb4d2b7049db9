"""Duplicate marking on made-up records, against samtools markdup."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from hpcsuite.workloads.map import plan
from hpcsuite.workloads.map.stages import sort as sort_stages
from tests.support.map_peers import printed
from tests.workloads.map.sorting_rig import (
    DUPLICATE,
    Read,
    assert_counts_as_samtools,
    assert_same_duplicates_but_for_ties,
    duplicates_in,
    in_coordinate_order,
    marked_by_samtools,
    metrics_of,
    prepared_sort,
    random_read,
    random_template,
    rows_of,
    sam_line,
)


@pytest.fixture(autouse=True)
def needs_samtools(peer_program):
    peer_program("samtools")


@pytest.mark.parametrize(("seed", "places", "memory"), [(1, 1, "256K"), (2, 3, "1G"), (3, 40, "512K")])
def test_crowded_reads_of_every_kind_are_marked_as_by_samtools(tmp_path, monkeypatch, seed, places, memory):
    monkeypatch.setattr(plan, "_MIN_PART_BYTES", 30_000)
    monkeypatch.setattr(sort_stages, "_ROWS_PER_CUTTING_UNIT", 1000)
    random, lengths = np.random.default_rng(seed), [5000, 5000]
    make_read = partial(random_read, random, lengths, np.arange(places) / places, spans=(1, 2))
    # Of equal pairs samtools keeps the least name, which is here the first too.
    templates = [random_template(random, f"r{k:04}", make_read) for k in range(2000)]
    bam = prepared_sort(tmp_path, lengths, templates, mark_duplicates=True)(memory)
    theirs, counts = marked_by_samtools(tmp_path / "in.bam")
    assert_counts_as_samtools(bam, counts)
    assert counts["DUPLICATE SINGLE"] > 100 and counts["DUPLICATE PAIR"] > 0

    rows = rows_of(bam)
    assert [[row[0], str(int(row[1]) & ~DUPLICATE), *row[2:]] for row in rows] == in_coordinate_order(
        tmp_path / "in.bam"
    )
    their_rows = rows_of(theirs)
    assert_same_duplicates_but_for_ties(rows, their_rows)
    our_pairs, their_pairs = ([row for row in each if int(row[1]) & 0x9 == 0x1] for each in (rows, their_rows))
    assert duplicates_in(our_pairs) == duplicates_in(their_pairs)


def test_the_clips_of_a_cigar_in_a_tag_count(tmp_path):
    long = Read(0, 13, "3S" + "1M1I" * 33_000 + "1M", 0, "0" * 66_004)
    tags = "\tXA:A:x\tXZ:Z:CGB\tXB:B:s,1,2,3\tXI:i:70000"
    templates = [[sam_line("short", Read(0, 10, "2M", 0, "II"))], [sam_line("long", long) + tags]]
    bam = prepared_sort(tmp_path, [100_000], templates, mark_duplicates=True)("16M")
    assert duplicates_in(rows_of(bam)) == {("short", 0)}


def copy_of_fragment(random, name, fragment, is_first_left=True):
    qualities = "".join(random.choice(list("5?I"), 20))
    reads = [Read(0, 1 + fragment, "20M", 0, qualities), Read(0, 301 + fragment, "20M", 0x10, qualities)]
    first, second = reads if is_first_left else reads[::-1]
    return [
        sam_line(name, first, 0x41 | second.flags << 1, second),
        sam_line(name, second, 0x81 | first.flags << 1, first),
    ]


def crowded_tiles():
    """Copies in chains and rings, some on one pixel. Returns the templates, and the count by comparing all with all."""
    random, templates, optical = np.random.default_rng(1), [], 0
    for fragment, (count, side) in enumerate([(1500, 3600), (300, 300), (40, 3), *[(12, 400)] * 30]):
        for tile in (1101, 1102):
            places = random.integers(side, size=(count, 2))
            are_near = np.abs(places[:, np.newaxis] - places).max(axis=2) <= 100
            optical += count - connected_components(are_near)[0]
            names = (f"A00:7:HFLOW:2:{tile}:{x}:{y}:{k}" for k, (x, y) in enumerate(places))
            templates += [copy_of_fragment(random, name, fragment) for name in names]
    return templates, optical


def pairs_on_a_flow_cell(name_format):
    """Each of 300 fragments has some of these copies. Returns the templates, and how many are optical duplicates."""
    copies = [  # tile, steps in x and y, whether the first mate is the left one, and whether it is optical
        (1101, 100, -100, True, True),
        (1101, -30, 60, True, True),
        (1101, 1000, 0, True, False),
        (1101, -90, -101, True, False),
        (1102, 0, 0, True, False),
        (1101, 1, 1, False, False),
    ]
    random, templates, optical = np.random.default_rng(0), [], 0
    for fragment in range(300):
        chosen = [copy for copy in copies if random.random() < 0.4]
        optical += sum(copy[-1] for copy in chosen)
        for tile, x, y, is_first_left, _ in [(1101, 0, 0, True, False), *chosen]:
            name = name_format.format(tile=tile, x=2000 + x, y=1000 + 500 * fragment + y)
            templates.append(copy_of_fragment(random, name, fragment, is_first_left))
    return templates, optical


@pytest.mark.parametrize(
    ("name_format", "memory", "is_located"),
    [
        ("A00:7:HFLOW:2:{tile}:{x}:{y}", "256K", True),
        ("A00:7:HFLOW:2:{tile}:{x}:{y}:ACGT+TTGA", "1G", True),
        ("HWUSI-EAS591:1:{tile}:{x}:{y}#0", "1G", True),
        ("read:{tile}:{x}:{y}", "1G", False),
    ],
)
def test_planted_optical_duplicates_are_counted(tmp_path, monkeypatch, name_format, memory, is_located):
    monkeypatch.setattr(plan, "_MIN_PART_BYTES", 3000)
    templates, optical = pairs_on_a_flow_cell(name_format)
    metrics = metrics_of(prepared_sort(tmp_path, [1000], templates, mark_duplicates=True)(memory))
    assert int(metrics["READ_PAIR_DUPLICATES"]) == len(templates) - 300
    assert int(metrics["READ_PAIR_OPTICAL_DUPLICATES"]) == optical * is_located


@pytest.mark.parametrize("memory", ["256K", "1G"])
def test_all_but_one_of_each_connected_group_of_copies_are_optical(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(plan, "_MIN_PART_BYTES", 3000)
    templates, optical = crowded_tiles()
    metrics = metrics_of(prepared_sort(tmp_path, [1000], templates, mark_duplicates=True)(memory))
    assert int(metrics["READ_PAIR_OPTICAL_DUPLICATES"]) == optical


@pytest.mark.slow
def test_optical_duplicates_and_the_library_size_are_those_of_picard(tmp_path, peer_program):
    templates, _ = pairs_on_a_flow_cell("A00:7:HFLOW:2:{tile}:{x}:{y}")
    random = np.random.default_rng(2)
    for place in random.choice(1200**2, 200, replace=False):  # crowded enough for chains
        templates.append(copy_of_fragment(random, f"A00:7:HFLOW:2:1103:{place // 1200}:{place % 1200}", 0))
    bam = prepared_sort(tmp_path, [1000], templates, mark_duplicates=True)("1G")
    theirs = tmp_path / "picard.bam"
    report = tmp_path / "picard.bam.duplicate_metrics.txt"
    peer_program("picard")
    options = "--ASSUME_SORT_ORDER", "coordinate", "--SORTING_COLLECTION_SIZE_RATIO", "0.001"
    printed("picard", "MarkDuplicates", "-I", bam, "-O", theirs, "-M", report, *options)
    report.write_text(report.read_text().split("\n\n## HISTOGRAM")[0])
    for column in ("READ_PAIR_OPTICAL_DUPLICATES", "ESTIMATED_LIBRARY_SIZE"):
        assert metrics_of(bam)[column] == metrics_of(theirs)[column]
