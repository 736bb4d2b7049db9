"""Sorts made-up records through the real driver, and asks samtools about the result."""

import gzip
import re
import struct
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hpcsuite.driver.mpi.communicator import Communicator
from hpcsuite.driver.output.destination import TextDestination
from hpcsuite.driver.preparation import Request
from hpcsuite.driver.progress import Reporter
from hpcsuite.driver.run import run_job
from hpcsuite.framework.outputs import OutputFile, Role
from hpcsuite.framework.stage import Stage
from hpcsuite.framework.workload import Workload
from hpcsuite.workloads.map.plan import Plan, make_plan
from hpcsuite.workloads.map.sorting.runs import RUN, RUNS_IN_FLIGHT, RunWriter
from hpcsuite.workloads.map.stages.sort import SortedFile, companions_of, sorting_stages
from tests.support.map_peers import printed

DUPLICATE = 0x400
UNITS = 3
WINDOW_BYTES = 1001  # cuts records anywhere


@dataclass(frozen=True, kw_only=True)
class Settings:
    alignments: str
    mark_duplicates: bool


class Replay(Workload[Settings, Plan]):
    """Stands in for the mapper: its units yield the records of a BAM file."""

    name = "map"
    settings_type = Settings
    plan_type = Plan

    def __init__(self, job, header, units, lengths):
        super().__init__(job)
        self.header, self.units, self.lengths = header, units, lengths

    def output_files(self):
        path = Path(self.settings.alignments)
        return [OutputFile("alignments", Role.TEXT, path, companions=companions_of(path))]

    def read_inputs(self, job):
        return []

    def plan(self, resources):
        return make_plan(on_gpu=False, cores=2)

    def describe(self, plan):
        return {}

    def stages(self, plan, chunk_index):
        file = SortedFile(
            name="out.bam",
            header=partial(windows, self.header),
            contigs=len(self.lengths),
            longest_contig=lambda: max(self.lengths),
            marks_duplicates=self.settings.mark_duplicates,
        )

        def start(context):
            writer = RunWriter(context, plan.sorters, file.contigs, file.marks_duplicates)
            return lambda unit: writer.runs(unit, windows(self.units[unit], WINDOW_BYTES))

        yield Stage("mapping", len(self.units), start, "units", lambda _: 1, len(self.units), in_flight=RUNS_IN_FLIGHT)
        return (yield from sorting_stages(plan, chunk_index, chunk_index.find("mapping", RUN), file))


def windows(data, size):
    return (np.frombuffer(data[at : at + size], np.uint8) for at in range(0, len(data), size))


def prepared_sort(folder, lengths, templates, mark_duplicates=False):
    """Writes in.bam of templates, which are lists of SAM lines. Returns a function that sorts it within a budget."""
    lines = ["@HD\tVN:1.6", *(f"@SQ\tSN:c{number}\tLN:{length}" for number, length in enumerate(lengths))]
    (folder / "in.sam").write_text("".join(f"{line}\n" for part in (lines, *templates) for line in part))
    printed("samtools", "view", "--no-PG", "-1", "-o", folder / "in.bam", folder / "in.sam")
    data = gzip.decompress((folder / "in.bam").read_bytes())
    at = 12 + struct.unpack_from("<I", data, 4)[0] + sum(9 + len(f"c{number}") for number in range(len(lengths)))
    starts = [at]
    for template in templates:
        for _ in template:
            at += 4 + struct.unpack_from("<I", data, at)[0]
        starts.append(at)
    cuts = [starts[len(templates) * unit // UNITS] for unit in range(UNITS + 1)]
    units = [data[cuts[unit] : cuts[unit + 1]] for unit in range(UNITS)]
    make_workload = partial(Replay, header=data[: starts[0]], units=units, lengths=lengths)
    output = folder / "out.bam"

    def sort(memory):
        job = {"workload": "map", "alignments": str(output), "mark_duplicates": mark_duplicates}
        run_job(Communicator(), Request(job, (), "cpu", memory, make_workload), TextDestination(output), Reporter())
        return output

    return sort


@dataclass
class Read:
    contig: int
    position: int
    cigar: str = "*"
    """Of an unmapped read, which lies beside its mate if it has a contig."""
    flags: int = 0
    qualities: str = "*"


def random_read(random, lengths, places, spans=(1, 8, 20)):
    """It lies within a few bases of one of the `places`, which are fractions of a contig."""
    if random.random() < 0.1:
        return Read(-1, 0, flags=0x4)
    contig = int(random.integers(len(lengths)))
    before, after = (random.choice(["", "", "1S", "2S", "1H1S"]) for _ in range(2))
    span = random.choice(spans)
    cigar = f"{before}2M1I{span}D2M{after[2:] + after[:2]}"
    length = 5 + sum(map(int, re.findall(r"(\d+)S", cigar)))
    position = 1 + int(random.choice(places) * (lengths[contig] - max(spans) - 8)) + int(random.integers(3))
    qualities = "".join(random.choice(list("#/0:FI"), length))
    return Read(contig, position, cigar, 0x10 * int(random.integers(2)), qualities)


def random_template(random, name, make_read):
    """A single read or a pair, sometimes with supplementary and secondary records."""
    reads = [make_read() for _ in range(1 if random.random() < 0.3 else 2)]
    for read, mate in zip(reads, reads[::-1], strict=True):
        if read.flags & 0x4:
            read.contig, read.position = mate.contig, mate.position
    lines = []
    for number, (read, mate) in enumerate(zip(reads, reads[::-1], strict=True)):
        pairing = 0x1 | 0x40 << number | (mate.flags & 0x14) << 1 if mate is not read else 0
        lines.append(sam_line(name, read, pairing, mate))
        for flag in (0x800, 0x100):
            other = make_read()
            if random.random() < 0.1 and not (read.flags | other.flags) & 0x4:
                other.qualities = "*" if flag == 0x100 else other.qualities
                lines.append(sam_line(name, other, pairing | flag, mate))
    return lines


def sam_line(name, read, flags=0, mate=None):
    def place(read):
        return (f"c{read.contig}", read.position) if read and read.contig >= 0 else ("*", 0)

    bases = "*" if read.qualities == "*" else "A" * len(read.qualities)
    fields = (
        name,
        read.flags | flags,
        *place(read),
        0,
        read.cigar,
        *place(flags & 0x1 and mate),
        0,
        bases,
        read.qualities,
    )
    return "\t".join(map(str, fields))


def rows_of(bam, *regions):
    return [line.split("\t") for line in printed("samtools", "view", bam, *regions).splitlines()]


def in_coordinate_order(bam):
    """Python's stable sort of a file's records."""
    names = re.findall(r"(?m)^@SQ\tSN:(\S+)", printed("samtools", "view", "-H", bam))
    numbers = {name: number for number, name in enumerate([*names, "*"])}
    return sorted(rows_of(bam), key=lambda row: (numbers[row[2]], int(row[3])))


def assert_index_answers_as_samtools(bam, regions):
    copy = bam.with_name("copy.bam")
    copy.write_bytes(bam.read_bytes())
    printed("samtools", "index", "-c", copy)
    assert printed("samtools", "idxstats", bam) == printed("samtools", "idxstats", copy)
    assert rows_of(bam, *regions, "*") == rows_of(copy, *regions, "*")


def marked_by_samtools(unsorted):
    """Returns the marked file, and the statistics by name."""
    fixed, ordered, marked, statistics = (unsorted.with_name(name) for name in ("1.bam", "2.bam", "3.bam", "counts"))
    printed("samtools", "fixmate", "-m", "-u", unsorted, fixed)
    printed("samtools", "sort", "-u", "-o", ordered, fixed)
    printed("samtools", "markdup", "-u", "-f", statistics, ordered, marked)
    return marked, {name: int(count) for name, count in re.findall(r"(?m)^([A-Z_ ]+): (\d+)$", statistics.read_text())}


def duplicates_in(rows):
    """The name of each, and which mate it is."""
    return {(row[0], int(row[1]) & 0xC0) for row in rows if int(row[1]) & DUPLICATE}


def assert_same_duplicates_but_for_ties(ours, theirs):
    """The reads that only one side flags have, between them, the same sums of qualities as those of the other."""
    scores = Counter()
    for row in ours:
        if not int(row[1]) & 0x904:
            scores[row[0]] += sum(ord(letter) - 33 for letter in row[10] if ord(letter) - 33 >= 15)
    ours, theirs = duplicates_in(ours), duplicates_in(theirs)
    assert sorted(scores[name] for name, _ in ours - theirs) == sorted(scores[name] for name, _ in theirs - ours)


def metrics_of(bam):
    names, values = Path(f"{bam}.duplicate_metrics.txt").read_text().rstrip("\n").split("\n")[-2:]
    return dict(zip(names.split("\t"), values.split("\t"), strict=True))


def assert_counts_as_samtools(bam, counts):
    metrics = metrics_of(bam)
    assert int(metrics["UNPAIRED_READS_EXAMINED"]) == counts["SINGLE"]
    assert int(metrics["READ_PAIRS_EXAMINED"]) == counts["PAIRED"] // 2
    assert int(metrics["SECONDARY_OR_SUPPLEMENTARY_RDS"]) + int(metrics["UNMAPPED_READS"]) == counts["EXCLUDED"]
    assert int(metrics["UNPAIRED_READ_DUPLICATES"]) == counts["DUPLICATE SINGLE"]
    assert int(metrics["READ_PAIR_DUPLICATES"]) == counts["DUPLICATE PAIR"] // 2
    # By default samtools finds no optical duplicates, which the library's size leaves out.
    if counts["DUPLICATE PAIR"] % 2 == 0 and metrics["READ_PAIR_OPTICAL_DUPLICATES"] == "0":
        assert abs(int(metrics["ESTIMATED_LIBRARY_SIZE"] or 0) - counts["ESTIMATED_LIBRARY_SIZE"]) <= 1
