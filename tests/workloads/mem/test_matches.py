"""The search against brute force, with segments, windows and buffers far smaller than any budget gives."""

from dataclasses import replace

import numpy as np
import pytest

import hpcsuite
from hpcsuite.cli.main import execute, parse_arguments
from hpcsuite.workloads.mem import plan, workload
from hpcsuite.workloads.mem.matcher import index
from hpcsuite.workloads.mem.stages import sequences
from tests.workloads.mem import oracle
from tests.workloads.mem.jobs import DEFAULTS, job_of, patchwork, random_letters, rows_of

KINDS = ("all", "unique_in_reference", "unique")
FLAGS = {"all": "-maxmatch", "unique_in_reference": "-mumreference", "unique": "-mum"}


def shrink(monkeypatch, segment, **limits):
    original = plan.MemoryBudget.of
    limits.setdefault("lookahead_bases", limits.get("window_bases", 0))
    monkeypatch.setattr(plan, "MAX_SEGMENT", segment)
    monkeypatch.setattr(plan.MemoryBudget, "of", lambda *arguments: replace(original(*arguments), **limits))


def slice_queries(monkeypatch, length):
    """The queries are stored, and they and the reference are parsed and searched in units of about this length."""
    original = workload.make_plan
    monkeypatch.setattr(workload, "make_plan", lambda *each: replace(original(*each), min_slice=length, cores=4))
    monkeypatch.setattr(sequences, "_has_long_queries", lambda *_: True)


def random_case(seed, monkeypatch):
    random = np.random.default_rng(seed)
    source = patchwork(random, random_letters(random, 900), 900)
    references = [patchwork(random, source, size) for size in random.choice([0, 5, 300, 1100], random.integers(1, 4))]
    queries = [patchwork(random, source, size) for size in random.choice([0, 30, 200, 900], random.integers(1, 5))]
    references, queries = [*references, source], [*queries, source[100:] if seed % 2 else ""]
    settings = {
        "min_length": int(random.choice([5, 8, 13, 20, 70, 300])),
        "matches": KINDS[seed % 3],
        "strands": str(random.choice(["both", "both", "forward", "reverse"])),
        "letters": str(random.choice(["acgt", "any"])),
    }
    if seed % 4:
        sizes = {
            "text_bytes": [400, 5000],
            "window_bases": [150, 700],
            "max_matches": [256, 5000],
            "chunk_bytes": [3000, 1 << 20],
        }
        shrink(
            monkeypatch,
            int(random.choice([190, 900, 10**6])),
            **{key: int(random.choice(values)) for key, values in sizes.items()},
        )
    if seed % 5 < 3:
        slice_queries(monkeypatch, int(random.choice([7, 60, 200])))
    return references, queries, settings


@pytest.mark.parametrize("seed", [*range(48), 1012])
def test_rows_equal_brute_force(backend_name, tmp_path, monkeypatch, seed):
    references, queries, settings = random_case(seed, monkeypatch)
    result = hpcsuite.run(job_of(tmp_path, references, queries, **settings), backend=backend_name)
    np.testing.assert_array_equal(rows_of(result), oracle.rows(references, queries, **settings))
    for group, prefix, records in (("queries", "q", queries), ("references", "r", references)):
        assert list(result[f"{group}/length"]) == list(map(len, records))
        assert list(result[f"{group}/name"]) == [f"{prefix}{number}" for number in range(len(records))]


def printed(capfd, backend_name, job):
    flags = [FLAGS[job["matches"]], "-l", str(job["min_length"]), "-F", "-L", "-s", "--backend", backend_name]
    flags += {"both": ["-b", "-c"], "reverse": ["-r", "-c"], "forward": []}[job["strands"]]
    flags += ["-n"] if job["letters"] == "acgt" else []
    execute(parse_arguments(["mummer", *flags, job["reference"], job["queries"]]))
    return capfd.readouterr().out


@pytest.mark.parametrize("seed", range(100, 118))
def test_text_equals_brute_force(backend_name, tmp_path, monkeypatch, capfd, seed):
    references, queries, settings = random_case(seed, monkeypatch)
    found = printed(capfd, backend_name, job_of(tmp_path, references, queries, **settings))
    assert found.splitlines() == oracle.text(references, queries, **settings).splitlines()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("letter", "AN")
def test_more_matches_at_one_position_than_the_buffer_holds(backend_name, tmp_path, monkeypatch, kind, letter):
    references, queries = ["C" + letter * 700 + "G", letter * 650], ["T" + letter * 680, letter * 400 + "G"]
    settings = DEFAULTS | {"matches": kind, "letters": "any", "strands": "forward", "min_length": 150}
    shrink(monkeypatch, 800, text_bytes=300, window_bases=100, max_matches=256)
    result = hpcsuite.run(job_of(tmp_path, references, queries, **settings), backend=backend_name)
    np.testing.assert_array_equal(rows_of(result), oracle.rows(references, queries, **settings))


@pytest.mark.parametrize("length", [1, 2, 3])
def test_the_shortest_lengths(backend_name, tmp_path, length):
    random = np.random.default_rng(length)
    references, queries = [random_letters(random, 1100, "AAACGTN")], [random_letters(random, 40, "ACGTTN*")]
    settings = DEFAULTS | {"min_length": length, "letters": "any"}
    result = hpcsuite.run(job_of(tmp_path, references, queries, **settings), backend=backend_name)
    np.testing.assert_array_equal(rows_of(result), oracle.rows(references, queries, **settings))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("memory", [None, "16M"])
def test_gaps_of_n_and_a_match_as_long_as_the_genome(backend_name, tmp_path, kind, memory):
    """Comparing every pair of positions in the gaps would take hours."""
    random, gap = np.random.default_rng(0), 150_000
    genome = random_letters(random, 200_000) + "N" * gap + random_letters(random, 200_000)
    job = job_of(tmp_path, [genome], [genome], matches=kind, letters="any", strands="forward", min_length=30)
    shifts = np.arange(1, gap - 29) if kind == "all" else np.arange(0)
    starts = np.concatenate([[(0, 0)], *(200_000 + np.outer(shifts, side) for side in ((0, 1), (1, 0)))])
    expected = np.column_stack([starts, np.concatenate([[len(genome)], gap - shifts, gap - shifts])])
    np.testing.assert_array_equal(rows_of(hpcsuite.run(job, backend=backend_name, memory=memory))[:, 3:], expected)


@pytest.mark.parametrize("memory", [None, "4M"])
@pytest.mark.parametrize("unit", ["AC", "GGAAT", "ACGGTCA"])
def test_a_long_satellite_has_one_unique_match(backend_name, tmp_path, unit, memory):
    """Following the repeat from each of its bases would take minutes."""
    random = np.random.default_rng(0)
    repeat = unit * ((60_000 if memory else 800_000) // len(unit))
    genome = random_letters(random, 999) + repeat + random_letters(random, 999)
    job = job_of(tmp_path, [genome], [genome], matches="unique_in_reference", strands="forward")
    assert rows_of(hpcsuite.run(job, backend=backend_name, memory=memory)).tolist() == [[0, 0, 1, 0, 0, len(genome)]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", ["N", "ACT", "ACGGTCATTGC"])
def test_repeats_of_several_periods_with_a_flaw(backend_name, tmp_path, monkeypatch, kind, unit):
    repeat = (unit * 3000)[:3000]
    references, queries = [f"{repeat[:2100]}G{repeat}"], [f"T{repeat[:2500]}"]
    settings = DEFAULTS | {"matches": kind, "letters": "any", "strands": "forward", "min_length": 900}
    shrink(monkeypatch, 4000)
    result = hpcsuite.run(job_of(tmp_path, references, queries, **settings), backend=backend_name)
    np.testing.assert_array_equal(rows_of(result), oracle.rows(references, queries, **settings))


def test_positions_past_32_bits(backend_name, tmp_path, monkeypatch, capfd):
    """The first record is made to begin with 2^33 bases that nothing matches."""
    random, skipped = np.random.default_rng(1), 1 << 33
    references = [random_letters(random, 900), random_letters(random, 500)]
    queries = [references[0][100:800], references[1][7:60]]
    settings = DEFAULTS | {"matches": "unique"}
    opened = index.SequenceReader.__init__

    def open_longer(self, context, reference):
        opened(self, context, reference)
        load = self.bases.load
        self.size += skipped
        self.sizes[0, 0] += skipped

        def read_after_zeros(at, data):
            zeros = max(0, skipped - at)
            context.backend.clear(data[:zeros])
            load(max(0, at - skipped), data[zeros:])

        self.bases.load = read_after_zeros

    monkeypatch.setattr(index.SequenceReader, "__init__", open_longer)
    monkeypatch.setattr(
        index,
        "even_ranges",
        lambda *arguments: [range(part.start + skipped, part.stop + skipped) for part in plan.even_ranges(*arguments)],
    )
    shrink(monkeypatch, 300)
    job = job_of(tmp_path, references, queries, **settings)
    expected = oracle.rows(references, queries, **settings)
    expected[expected[:, 1] == 0, 4] += skipped
    np.testing.assert_array_equal(rows_of(hpcsuite.run(job, backend=backend_name)), expected)
    assert f"  r0  {skipped + 101}         1       700\n" in printed(capfd, backend_name, job)
