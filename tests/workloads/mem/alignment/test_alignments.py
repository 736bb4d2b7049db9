"""Alignments of generated sequences, against what was planted and against their letters."""

import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from hpcsuite.workloads.mem.alignment import clustering
from hpcsuite.workloads.mem.alignment.extension import Extender
from hpcsuite.workloads.mem.stages import align, aligning_rank, clusters
from tests.memory import within_memory
from tests.workloads.mem.alignment.genomes import mutated, satellite
from tests.workloads.mem.alignment.rows import cigars_of
from tests.workloads.mem.alignment.runs import PLACE, aligned, assert_replays
from tests.workloads.mem.jobs import job_of, patchwork, random_letters
from tests.workloads.mem.oracle import reverse_complement

GENOME = random_letters(np.random.default_rng(0), 60_000)


@pytest.fixture
def run(backend_name, tmp_path):
    def replayed(references, queries, memory=None, **settings):
        found = aligned(job_of(tmp_path, references, queries, **settings), backend=backend_name, memory=memory)
        assert_replays(*found, references, queries)
        return found

    return replayed


def best_score(reference, query):
    """Of a global alignment with nucmer's scores, from the whole matrix."""
    columns = np.arange(len(query) + 1)
    letters = np.array(list(query))
    best, deleting = np.where(columns, -3 - 7 * columns, 0), np.full(len(columns), -(10**9))
    for letter in reference:
        deleting = np.maximum(deleting - 7, best - 10)
        best = np.maximum(deleting, np.append(-(10**9), best[:-1] + np.where(letters == letter, 3, -7)))
        best = np.maximum(best, np.maximum.accumulate(best + 7 * columns) - 7 * columns - 3)
    return best[-1]


def test_planted_rearrangements_are_found(run):
    stretches = [(0, 10_000, 1), (10_000, 14_000, -1), (14_000, 20_000, 1), (45_000, 50_000, 1), (23_000, 30_000, 1)]
    parts = [
        GENOME[start:end] if strand == 1 else reverse_complement(GENOME[start:end]) for start, end, strand in stretches
    ]
    rows, _ = run([GENOME[:40_000], GENOME[40_000:]], [mutated(np.random.default_rng(1), "".join(parts), 0.02)])
    starts = np.cumsum([0, *map(len, parts)])
    expected = sorted(
        (0, start // 40_000, strand, start % 40_000, end % 40_000, first, first + end - start)
        for (start, end, strand), first in zip(stretches, starts, strict=False)
    )
    found, expected = np.array(sorted(rows[PLACE].tolist())), np.array(expected)
    np.testing.assert_array_equal(found[:, :3], expected[:, :3])
    np.testing.assert_allclose(found[:, 3:], expected[:, 3:], atol=12)  # chance moves an end


@pytest.mark.parametrize("strand", [1, -1])
def test_indels_are_the_same_on_both_strands_and_other_letters_mismatch(run, strand):
    a, b, c, d, e = (f"G{GENOME[start : start + 298]}G" for start in range(0, 5000, 1000))
    reference = f"{a}AAAAA{b}{c}{'CT' * 20}{d}NR*{e}"
    query = f"{a}AAAA{b}TTC{c}{d}NA*{e}"
    rows, operations = run([reference], [query if strand == 1 else reverse_complement(query).replace("NTN", "*TN")])
    assert cigars_of(rows, operations) == ["303=1D301=3I300=40D300=3X300="]
    assert rows[["strand", "non_bases", "same_ambiguous"]].tolist() == [(strand, 2, 2)]


def test_gaps_between_matches_get_the_best_score(run):
    random = np.random.default_rng(2)
    references = [GENOME[start : start + 270] for start in range(0, 12_000, 300)]
    queries = [text[:100] + mutated(random, text[100:170], 0.2, 0.04) + text[170:] for text in references]
    rows, operations = run(references, queries)
    assert rows["query"].tolist() == rows["reference"].tolist() == list(range(len(queries)))
    gaps = np.array([len(re.findall("[ID]", cigar)) for cigar in cigars_of(rows, operations)])
    scores = 3 * rows["identical"] - 7 * (rows["mismatches"] + rows["inserted"] + rows["deleted"]) - 3 * gaps
    assert scores.tolist() == list(map(best_score, references, queries))


def test_the_settings_of_extension(run):
    random = np.random.default_rng(3)
    unrelated = reverse_complement(GENOME[30_000:30_300])
    weak = "".join(letter if at % 10 else "N" for at, letter in enumerate(GENOME[1000:1200]))
    query = GENOME[:1000] + weak + GENOME[1200:2000] + "N" * 150 + GENOME[2150:3000] + "N" * 30

    def spans(**settings):
        rows, _ = run([GENOME[:5000]], [query, unrelated, random_letters(random, 5)], align=settings or True)
        return rows[["query_start", "query_end"]].tolist()

    assert spans() == [(0, 2000), (2150, 3000)]
    assert spans(break_length=1500) == [(0, 3000)]
    assert spans(extend=False) == [(0, 1000), (1191, 2000), (2150, 3000)]
    assert spans(extend=False, max_gap=200) == [(0, 2000), (2150, 3000)]
    assert spans(optimize=False)[-1] == (2150, 3030)
    assert spans(min_alignment=851) == [(0, 2000)]
    assert spans(min_cluster=900) == [(0, 2000)]
    assert spans(min_cluster=1001) == []


def test_repeats_within_an_alignment_are_shadowed(run):
    genome = GENOME[:2000] + GENOME[500:800] + GENOME[2000:3000]
    for simplify, count in ((True, 1), (False, 3)):
        assert len(run([genome], [genome], matches="all", align={"simplify": simplify})[0]) == count


def test_an_extension_fills_the_largest_matrix(run):
    weak = "".join(letter if at % 15 else "N" for at, letter in enumerate(GENOME[100:30_000]))
    rows, _ = run([GENOME], [GENOME[:100] + weak], align={"break_length": 10_000})
    assert rows[["query_start", "query_end", "inserted", "deleted"]].tolist() == [(0, 10_099, 0, 0)]


@pytest.mark.parametrize("seed", range(12))
def test_any_settings_give_true_alignments_in_any_budget(run, seed):
    random = np.random.default_rng(seed)
    references = [patchwork(random, GENOME[:3000], size) for size in (6000, 1, 3000)]
    queries = [mutated(random, patchwork(random, references[0], size), 0.03, 0.005) for size in (7000, 30, 2000)]
    choices = {
        "min_cluster": [0, 30, 65], "max_gap": [0, 90, 20_000], "diagonal_difference": [0, 5, 500],
        "break_length": [0, 5, 200, 1000], "extend": [True, True, False], "optimize": [True, False],
        "simplify": [True, False],
    }  # fmt: skip
    settings = {"align": {key: random.choice(values).item() for key, values in choices.items()}}
    settings["matches"] = str(random.choice(["all", "unique_in_reference"]))
    rows, operations = run(references, queries, **settings)
    assert len(rows) and rows[["query", "reference"]].tolist() == sorted(rows[["query", "reference"]].tolist())
    for found, expected in zip(run(references, queries, "24M", **settings), (rows, operations), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_long_query_is_one_alignment_whatever_the_cuts(run, monkeypatch):
    random = np.random.default_rng(4)
    reference = random_letters(random, 400_000)
    query = reverse_complement(mutated(random, reference, 0.02, 0.002))
    settings = {"align": {"extend": False, "max_gap": 1000, "diagonal_difference": 30}}
    rows, operations = run([reference], [query], **settings)
    assert len(rows) == 1 and rows["query_end"][0] - rows["query_start"][0] > len(query) - 200
    monkeypatch.setattr(clustering, "BLOCK", 700)
    monkeypatch.setattr(clustering, "BLOCK_HALO", 50)
    np.testing.assert_array_equal(run([reference], [query], "2M", **settings)[1], operations)


def test_extensions_in_stages_of_their_own_give_the_same(run, monkeypatch):
    random = np.random.default_rng(5)
    queries = [mutated(random, patchwork(random, GENOME, 20_000) + GENOME[:20_000], 0.15, 0.01) for _ in range(3)]
    expected = run([GENOME], queries)
    monkeypatch.setattr(clustering, "BLOCK", 100)
    monkeypatch.setattr(align, "_CPU_LETTERS_PER_THREAD", 1000)
    monkeypatch.setattr(align, "_GPU_LETTERS_PER_UNIT", 1000)
    for found, array in zip(run([GENOME], queries, "1M"), expected, strict=True):
        np.testing.assert_array_equal(found, array)


def test_the_letters_and_the_joiner_of_one_query_last_through_the_rounds(run, monkeypatch):
    random = np.random.default_rng(8)
    query = mutated(random, patchwork(random, GENOME, 20_000), 0.12, 0.01)
    expected = run([GENOME], [query])
    monkeypatch.setattr(align, "_CPU_LETTERS_PER_THREAD", 100)
    monkeypatch.setattr(align, "_GPU_LETTERS_PER_UNIT", 100)
    with (
        mock.patch.object(aligning_rank, "PagedText", wraps=aligning_rank.PagedText) as texts,
        mock.patch.object(clusters, "Joiner", wraps=clusters.Joiner) as joiners,
        mock.patch.object(align, "_extending_stage", wraps=align._extending_stage) as rounds,
    ):
        np.testing.assert_array_equal(run([GENOME], [query])[1], expected[1])
    assert rounds.call_count > 1 and texts.call_count == joiners.call_count == 1


@pytest.mark.parametrize("letters_per_unit", [1000, 1 << 30])
def test_many_groups_in_one_unit_give_the_same(run, monkeypatch, letters_per_unit):
    random = np.random.default_rng(7)
    queries = [mutated(random, patchwork(random, GENOME, size), 0.08, 0.01) for size in (9000, 300, 6000, 200, 8000)]
    expected = run([GENOME], queries)
    stages = align.alignment_stages
    monkeypatch.setattr(align, "alignment_stages", lambda job, plan, index: stages(job, replace(plan, cores=0), index))
    monkeypatch.setattr(clustering, "BLOCK", 50)
    monkeypatch.setattr(clusters, "_GPU_BLOCKS_PER_UNIT", 1)
    monkeypatch.setattr(align, "_CPU_LETTERS_PER_THREAD", letters_per_unit)
    monkeypatch.setattr(align, "_GPU_LETTERS_PER_UNIT", letters_per_unit)
    for found, array in zip(run([GENOME], queries), expected, strict=True):
        np.testing.assert_array_equal(found, array)


@pytest.mark.parametrize(
    ("period", "matches"), [(5, "unique_in_reference"), (171, "unique_in_reference"), (171, "all")]
)
def test_a_satellite_takes_work_in_proportion_to_its_length(run, monkeypatch, period, matches):
    random = np.random.default_rng(period)
    reference = satellite(random, period, 40_000 if matches == "all" else 200_000, 0.03)
    letters = []
    answer = Extender.answer

    def counted(extender, requests):
        extensions, operations = answer(extender, requests)
        letters.append(extensions["seen_row"].sum())
        return extensions, operations

    monkeypatch.setattr(Extender, "answer", counted)
    rows, _ = run([reference], [mutated(random, reference, 0.013)], matches=matches)
    assert (rows["query_end"] - rows["query_start"]).sum() > 0.99 * len(reference)
    assert sum(letters) < 10 * len(reference)


@pytest.mark.parametrize(("period", "size"), [(1, 4000), (5, 12_000)])
def test_all_matches_of_a_microsatellite_give_few_alignments_in_any_budget(run, period, size):
    random = np.random.default_rng(period)
    reference = GENOME[:1000] + satellite(random, period, size, 0.02) + GENOME[1000:2000]
    query = mutated(random, reference, 0.012, 0.0005)
    rows, operations = run([reference], [query], matches="all")
    assert len(rows) < 20 and rows["identical"][0] > 0.98 * len(reference)
    np.testing.assert_array_equal(run([reference], [query], "48M", matches="all")[1], operations)


@pytest.mark.slow
def test_memory_stays_within_the_budget(backend_name, tmp_path):
    random = np.random.default_rng(6)
    reference = random_letters(random, 500_000)
    job = job_of(tmp_path, [reference], [mutated(random, reference * 4, 0.03) for _ in range(10)])
    budget = 48 << 20
    options = {"backend": backend_name, "memory": budget}
    aligned(job_of(tmp_path.parent, [GENOME], [GENOME]), **options)
    rows, _ = within_memory(budget, lambda: aligned(job, output=tmp_path / "o.h5", **options))
    assert rows["identical"].sum() > 0.97 * 40 * len(reference)
