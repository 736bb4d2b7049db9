"""One long query on several ranks, which slice it, share one index, and print as they go."""

import shlex
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import hpcsuite
from hpcsuite.job import to_yaml
from hpcsuite.workloads.mem.matcher.seed_extend import SeedExtender
from tests import launching
from tests.memory import within_memory
from tests.workloads.mem import oracle
from tests.workloads.mem.jobs import DEFAULTS, job_of, random_letters, rows_of
from tests.workloads.mem.test_matches import FLAGS, KINDS, printed, shrink, slice_queries

SIZE = 1_200_000


@pytest.fixture(autouse=True)
def one_core_for_each_rank(monkeypatch):
    """More cores would make longer slices."""
    monkeypatch.setenv("HPCSUITE_THREADS", "1")


@pytest.fixture(scope="module")
def pair():
    """The query has substitutions, an inversion, a second copy of a part, and a long stretch without a change."""
    random = np.random.default_rng(0)
    reference = random_letters(random, SIZE)
    changed = np.frombuffer(reference.encode(), np.uint8).copy()
    changed[random.integers(SIZE // 2, size=SIZE // 60)] = ord("A")
    query = changed.tobytes().decode()
    query = query[:100_000] + oracle.reverse_complement(query[100_000:200_000]) + query[200_000:] + query[:50_000]
    return reference + reference[700_000:701_000], query


@pytest.fixture
def job(pair, tmp_path):
    return job_of(tmp_path, [pair[0]], [pair[1], pair[1][:300]], **DEFAULTS)


def unsliced(monkeypatch):
    monkeypatch.setattr("hpcsuite.workloads.mem.stages.sequences._has_long_queries", lambda *_: False)


def units_of(result):
    return dict(zip(result["/run/stages/name"], result["/run/stages/units"], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "builds"), [("none", 1), ("hidden-ranks:1", 2)])
def test_ranks_build_one_index_if_they_see_each_other(job, fault, builds):
    done = launching.hpcsuite(
        "mummer", "--backend=cpu", job["reference"], job["queries"], ranks=2, faults=["say-building", fault]
    )
    assert (done.returncode, done.stderr.count("building a segment")) == (0, builds)


def test_no_rank_waits_for_an_index_that_has_failed(job):
    words = ["mummer", "--backend=cpu", job["reference"], job["queries"]]
    done = launching.hpcsuite(*words, ranks=2, faults=["raise-building"])
    assert done.returncode == 1 and "planted" in done.stderr and "stopped on request" not in done.stderr


def test_the_first_text_is_printed_before_the_last_is_computed(job, tmp_path):
    """No rank begins its second unit until the first line has been read."""
    words = ["mummer", "-maxmatch", "--backend=cpu", job["reference"], job["queries"]]
    command = shlex.join([launching.mpiexec(), "-n", "2", *launching.command(*words, faults=["wait-for-reader"])])
    script = f"cd {shlex.quote(str(tmp_path))}; {command} | {{ read line; echo $line; touch read; tail -n 1; }}"
    first, last = launching.launch(["sh", "-c", script]).stdout.splitlines()
    assert first == "> q0" and len(last.split()) == 3


@pytest.mark.parametrize("kind", [*(pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS[:2]), "unique"])
def test_ranks_print_what_one_unit_does(job, kind, monkeypatch, capfd):
    flags = [FLAGS[kind], "-n", "-b", "-c", "-F", "-L", "-s", "--backend", "cpu"]
    found = launching.succeed("mummer", *flags, job["reference"], job["queries"], ranks=3).stdout
    unsliced(monkeypatch)
    assert found == printed(capfd, "cpu", job | {"matches": kind}) and found.count("\n") > 10_000


@pytest.mark.slow
def test_a_killed_run_resumes_on_ranks_that_share_the_index(backend_name, job, monkeypatch):
    """Each rank's budget alone would hold a third of the index."""
    job |= {"matches": "unique"}
    path = Path(job["reference"]).with_name("job.yaml")
    path.write_text(to_yaml(job))
    assert launching.hpcsuite("run", path, "--backend", "cpu", faults=["die-matching"]).returncode != 0
    launching.succeed("run", path, "--backend", backend_name, "--memory", "100M", "--single-writer", ranks=3)
    result = hpcsuite.load(path.with_suffix(".h5"))
    assert result.attributes("/run")["units_resumed"] >= 3 and units_of(result)["matching"] > 1
    unsliced(monkeypatch)
    expected = hpcsuite.run(job, backend="cpu")
    assert "filtering" not in units_of(expected)
    for name in expected:
        np.testing.assert_array_equal(result[name], expected[name])


@pytest.mark.parametrize("is_sliced", [False, True])
def test_more_copies_in_the_query_than_the_filter_holds(backend_name, tmp_path, monkeypatch, capfd, is_sliced):
    """Only the longest copy is unique."""
    reference = random_letters(np.random.default_rng(1), 400)
    references, queries = [reference], [f"{reference[50:80]}N" * 300 + f"{reference[50:90]}N{reference[200:260]}"]
    settings = DEFAULTS | {"matches": "unique"}
    shrink(monkeypatch, 10**6, max_matches=256, text_bytes=2000, window_bases=4000, host_bytes=1000)
    if is_sliced:
        slice_queries(monkeypatch, 500)
    else:
        unsliced(monkeypatch)
    job = job_of(tmp_path, references, queries, **settings)
    assert rows_of(hpcsuite.run(job, backend=backend_name))[:, 4:].tolist() == [[50, 40], [200, 60]]
    assert printed(capfd, backend_name, job) == oracle.text(references, queries, **settings)


def test_the_filter_keeps_to_the_budget(backend_name, tmp_path):
    """The candidates alone are larger than the budget."""
    budget, unit = 6 << 20, random_letters(np.random.default_rng(2), 40)
    job = job_of(tmp_path, [unit], [f"{unit[:20]}N" * 300_000 + unit[15:]], matches="unique", strands="forward")
    hpcsuite.run(job_of(tmp_path.parent, [unit], [unit], matches="unique"), backend=backend_name)
    result = within_memory(budget, lambda: hpcsuite.run(job, tmp_path / "o.h5", backend=backend_name, memory=budget))
    assert rows_of(result)[:, 4:].tolist() == [[15, 25]]


@pytest.mark.parametrize("seed", range(12))
def test_files_are_cut_between_any_lines(backend_name, tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    records = [random_letters(random, size) for size in [*random.choice([0, 0, 25, 700], 6), 300]]
    line_end, width = ["\n", "\r\n", "\r"][seed % 3], int(random.choice([1, 17, 1000]))
    lines = ["; a comment" * 20] * (seed % 2)
    for number, bases in enumerate(records):
        lines.append(f"{random.choice(['', ' '])}>r{number} {'ACGT' * random.choice([0, 200])}")
        for start in range(0, len(bases), width):
            lines += [bases[start : start + width], *random.choice(["", "; ACGT", " "], int(random.random() < 0.2))]
    path = tmp_path / "odd.fa"
    path.write_bytes(("\ufeff" * (seed % 4 == 0) + line_end.join(lines)).encode())
    shrink(monkeypatch, 10**6, text_bytes=int(random.choice([40, 5000])))
    slice_queries(monkeypatch, 5)
    result = hpcsuite.run({"workload": "mem", "reference": path, "queries": [path, path]}, backend=backend_name)
    np.testing.assert_array_equal(rows_of(result), oracle.rows(records, 2 * records, **DEFAULTS))
    assert list(result["references/length"]) == list(map(len, records)) and units_of(result)["reference"] > 10
    assert list(result["queries/name"]) == 2 * [f"r{number}" for number in range(len(records))]


def test_a_fault_in_a_later_unit_names_its_record_and_line(tmp_path, monkeypatch):
    job = job_of(tmp_path, ["ACGT" * 100, "ACGT" * 300 + "A>C"], ["ACGT"])
    slice_queries(monkeypatch, 20)
    with pytest.raises(hpcsuite.InputError, match=r"reference.fa.*29.*record 2 .r1."):
        hpcsuite.run(job, backend="cpu")


@pytest.mark.slow
def test_the_slices_stay_when_the_saved_index_is_lost_before_a_resume(job, tmp_path):
    """The saved index has other segments than the one that takes its place."""
    job |= {"index": str(tmp_path / "index")}
    expected = hpcsuite.run(job, backend="cpu", memory="48M")
    path = tmp_path / "job.yaml"
    path.write_text(to_yaml(job))
    assert launching.hpcsuite("run", path, "--backend", "cpu", faults=["die-matching"]).returncode != 0
    (tmp_path / "index").unlink()
    launching.succeed("run", path, "--backend", "cpu")
    np.testing.assert_array_equal(rows_of(hpcsuite.load(path.with_suffix(".h5"))), rows_of(expected))


@pytest.mark.parametrize("unit", ["N", "ACT"])
def test_a_segment_that_ends_in_a_repeat_is_searched_once(backend_name, tmp_path, monkeypatch, unit):
    """It leaves more matches open than their buffer holds."""
    random = np.random.default_rng(4)
    genome = random_letters(random, 500) + unit * (6000 // len(unit)) + random_letters(random, 500)
    job = job_of(tmp_path, [genome], [genome[70:]], matches="unique", letters="any", strands="forward")
    shrink(monkeypatch, 4000, max_matches=1000)
    with mock.patch.object(SeedExtender, "find", autospec=True, side_effect=SeedExtender.find) as find:
        assert rows_of(hpcsuite.run(job, backend=backend_name)).tolist() == [[0, 0, 1, 0, 70, len(genome) - 70]]
    assert find.call_count == 1


@pytest.mark.parametrize("strands", ["both", "reverse"])
def test_a_match_of_an_earlier_slice_covers_whole_chunks(backend_name, tmp_path, monkeypatch, strands):
    """Another segment has many short copies of a long match's parts. Only those outside it are unique."""
    random = np.random.default_rng(5)
    query = random_letters(random, 3000)
    references = [query[:2300], "N".join(query[start : start + 30] for start in range(0, 3000, 25))]
    queries = [query, oracle.reverse_complement(query)]
    settings = DEFAULTS | {"matches": "unique_in_reference", "strands": strands}
    shrink(monkeypatch, 2400, chunk_bytes=256)
    slice_queries(monkeypatch, 500)
    result = hpcsuite.run(job_of(tmp_path, references, queries, **settings), backend=backend_name)
    np.testing.assert_array_equal(rows_of(result), oracle.rows(references, queries, **settings))
    assert units_of(result)["trimming"] > 4
