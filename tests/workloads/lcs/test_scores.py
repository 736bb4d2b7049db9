"""Every kernel against the plain oracle, around every boundary of a word, strip, pass or cell width."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workloads.lcs.jobs import expected_rows, linear, mutated, random_sequences, rows, search

PROTEIN = "ARNDCQEGHILKMFPSTWYVBZXU"
BLOSUM = {"matrix": "BLOSUM62", "gap_open": -11, "gap_extend": -1}
AFFINE = {"match": 2, "mismatch": -3, "gap_open": -5, "gap_extend": -2}
MODES = ["global", "semiglobal", "infix", "local"]


@pytest.mark.parametrize("method", ["auto", "dp", "bitvector"])
def test_the_published_example(backend_name, tmp_path, method):
    result = search(
        backend_name, tmp_path, ["ABC"], ["ADBDC", "ABCD", "ABDDDDC"], scoring=linear(1, -1, -2), method=method
    )
    assert rows(result) == [(0, 1, 1, 3), (0, 0, -1, 3), (0, 2, -5, 3)]


@pytest.mark.parametrize(
    ("query", "subject", "scoring", "score", "lcs_length"),
    [
        ("", "GATTC", linear(2, -3, -5), -25, 0),
        ("W" * 3000, "W" * 3000, {**BLOSUM, "mode": "local"}, 33_000, 3000),
        ("W" * 6100, "W" * 6100, {**BLOSUM, "mode": "local"}, 67_100, 6100),
        ("A" * 3000, "C", linear(4, -7, -11), -32_996, 0),
        ("A" * 7000, "C", linear(4, -7, -11, mode="infix"), -76_996, 0),
        ("A" * 5461, "A" * 5461, linear(2, -3, -5), 10_922, 5461),
        ("A" * 5462, "A" * 5462, linear(2, -3, -5), 10_924, 5462),
        ("AC" * 50, "AC" * 49, linear(10**9, -1, -(10**9)), 96 * 10**9, 98),
    ],
    ids=lambda value: f"{value[:2]}{len(value)}" if isinstance(value, str) else "",
)
def test_no_score_overflows(backend_name, tmp_path, query, subject, scoring, score, lcs_length):
    assert rows(search(backend_name, tmp_path, [query], [subject], scoring=scoring)) == [(0, 0, score, lcs_length)]


def around(*boundaries):
    return st.sampled_from([0, 1, *(boundary + step for boundary in boundaries for step in (-4, -3, -1, 0, 1))])


BIT_SCORINGS = [None, linear(0, -1, -1), linear(1, -1, -1), linear(2, -3, -5), linear(3, -9, -2), linear(4, -7, -11)]


@pytest.mark.parametrize("scoring", BIT_SCORINGS, ids=str)
@settings(max_examples=8, derandomize=True, database=None, deadline=None)
@given(
    st.lists(around(4, 32, 64, 128, 256, 512, 2048, 4096), min_size=1, max_size=7),
    st.lists(around(4, 32, 64, 128, 300), min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from(["AC", "ACGT", PROTEIN]),
)
def test_bit_vectors(backend_name, tmp_path_factory, scoring, long, short, swapped, letters):
    blocks = [random_sequences(seed, lengths, letters) for seed, lengths in enumerate((long, short))]
    queries, subjects = blocks[::-1] if swapped else blocks
    keys = {"top": "all", "scoring": scoring}
    result = search(backend_name, tmp_path_factory.mktemp("bits"), queries, subjects, method="bitvector", **keys)
    assert rows(result) == expected_rows(queries, subjects, **keys)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "scoring",
    [linear(2, -3, -5), AFFINE, BLOSUM, linear(3, 1, 0), linear(300, -200, -900), linear(10**8, -(10**9), -(10**7))],
    ids=str,
)
@settings(max_examples=4, derandomize=True, database=None, deadline=None)
@given(
    st.lists(around(16, 48, 128, 256, 512), min_size=2, max_size=6),
    st.lists(around(4, 8, 32, 90), min_size=2, max_size=20),
    st.booleans(),
)
def test_the_dynamic_programme(backend_name, tmp_path_factory, scoring, mode, long, short, swapped):
    letters = PROTEIN if "matrix" in scoring else "ACG"
    blocks = [random_sequences(seed, lengths, letters) for seed, lengths in enumerate((long, short))]
    queries, subjects = blocks[::-1] if swapped else blocks
    keys = {"top": "all", "scoring": {**scoring, "mode": mode}}
    result = search(backend_name, tmp_path_factory.mktemp("dp"), queries, subjects, method="dp", **keys)
    assert rows(result) == expected_rows(queries, subjects, **keys)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "scoring", [AFFINE, {**AFFINE, "mismatch": -99}, linear(2, -3, -5), linear(900, -9, 0), BLOSUM], ids=str
)
def test_a_lone_pair_with_long_gaps(backend_name, tmp_path, scoring, mode):
    start, middle, end, other = random_sequences(5, [150, 333, 180, 40], "ACGW" if "matrix" in scoring else "ACGT")
    for pair in (
        [start + middle + end, start + end],
        [other + middle, middle + start],
        [start + middle, "G"],
        ["A" * 300, "CCC"],
    ):
        for query, subject in (pair, pair[::-1]):
            keys = {"scoring": {**scoring, "mode": mode}}
            result = search(backend_name, tmp_path, [query], [subject], method="dp", **keys)
            assert rows(result) == expected_rows([query], [subject], **keys)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scoring", [linear(2, -3, -5), AFFINE, linear(900, -900, -300)], ids=str)
def test_patterns_of_many_passes(backend_name, tmp_path, scoring, mode):
    queries = random_sequences(1, [1025, 2048, 2600])
    subjects = [queries[2][700:1900], *random_sequences(2, [0, 1, 31, 32, 33, 64, 97])]
    keys = {"top": "all", "scoring": {**scoring, "mode": mode}}
    assert rows(search(backend_name, tmp_path, queries, subjects, method="dp", **keys)) == expected_rows(
        queries, subjects, **keys
    )


@pytest.mark.parametrize("scoring", [BLOSUM, AFFINE], ids=str)
def test_local_scores_of_relatives_of_every_length(backend_name, tmp_path, scoring):
    (ancestor,) = random_sequences(3, [700], "ACGW")
    queries = [mutated(length, ancestor, 0.2, "ACGW")[:length] for length in range(50, 660, 30)]
    subjects = [mutated(start, ancestor[start : start + 30 + start // 4], 0.1, "ACGW") for start in range(0, 600, 33)]
    keys = {"top": "all", "scoring": {**scoring, "mode": "local"}}
    assert rows(search(backend_name, tmp_path, queries, subjects, **keys)) == expected_rows(queries, subjects, **keys)


def test_local_scores_on_both_sides_of_15_bits(backend_name, tmp_path):
    queries, subjects = ([length * "A" for length in lengths] for lengths in ([219, 218, 217, 216], [218, 217, 5]))
    result = search(backend_name, tmp_path, queries, subjects, scoring=linear(151, -3, -9, mode="local"))
    found = {(query, subject): score for query, subject, score, _ in rows(result)}
    assert found == {(q, s): 151 * min(len(queries[q]), len(subjects[s])) for q in range(4) for s in range(3)}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("few_subjects", [False, True])
def test_a_matrix_that_is_not_symmetric(backend_name, tmp_path, mode, few_subjects):
    matrix = tmp_path / "matrix.txt"
    matrix.write_text("  A C X\nA 3 2 -1\nC -4 1 -2\nX 0 -3 -1\n")
    blocks = [random_sequences(count, range(5, 5 + count), "ACG") for count in (3, 40)]
    queries, subjects = blocks[::-1] if few_subjects else blocks
    keys = {"top": "all", "scoring": {"matrix": matrix, "gap": -2, "mode": mode}}
    assert rows(search(backend_name, tmp_path, queries, subjects, **keys)) == expected_rows(queries, subjects, **keys)


@pytest.mark.parametrize("alphabet", [40, 200, 700])
@pytest.mark.parametrize("scoring", [None, linear(0, -1, -1), linear(2, -1, -1, mode="local")], ids=str)
def test_text_is_compared_by_character(backend_name, tmp_path, alphabet, scoring):
    letters = "aAé 😀" + "".join(map(chr, range(0x4E00, 0x4E00 + alphabet)))
    queries = [letters, *random_sequences(1, [1, 9, 70], letters[:9])]
    subjects = [*random_sequences(2, [3, 8, 500], letters), *random_sequences(3, [20, 33], "aAéß😀")]
    keys = {"top": "all", "scoring": scoring}
    result = search(backend_name, tmp_path, queries, subjects, format="lines", **keys)
    assert rows(result) == expected_rows(queries, subjects, **keys)
    assert list(result["subjects/name"]) == subjects and list(result["queries/length"]) == list(map(len, queries))


@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(1, 70), min_size=1, max_size=5), st.sampled_from([1, 31, 32, 33, 64, 65, 150]))
def test_short_words_among_a_few_long_ones(backend_name, tmp_path_factory, lengths, count):
    queries = random_sequences(1, lengths, "ACG")
    subjects = random_sequences(2, [(32 + 7 * k) % 41 for k in range(count)])
    result = search(backend_name, tmp_path_factory.mktemp("short"), queries, subjects, top="all")
    assert rows(result) == expected_rows(queries, subjects, "all")


def test_the_plain_lcs_ignores_case_and_compares_letters(backend_name, tmp_path):
    result = search(backend_name, tmp_path, ["acNtU"], ["ACntu", "ACGTT"])
    assert rows(result) == [(0, 0, 5, 5), (0, 1, 3, 3)]


@pytest.mark.slow
def test_sequences_of_100000_bases(backend_name, tmp_path):
    rapidfuzz = pytest.importorskip("rapidfuzz.distance")
    query, other = random_sequences(7, [100_000, 1500])
    subjects = [query[:40_000] + other + query[41_000:99_500], other]
    for scoring, peer in ((None, rapidfuzz.LCSseq.similarity), (linear(0, -1, -1), rapidfuzz.Levenshtein.distance)):
        scores = search(backend_name, tmp_path, [query], subjects, scoring=scoring)["hits/score"]
        assert list(abs(scores)) == [peer(query, subject) for subject in subjects]
    local = search(backend_name, tmp_path, [query], [query[500:2500], other], scoring={**AFFINE, "mode": "local"})
    assert rows(local)[0] == (0, 0, 4000, 2000)
    halves = search(backend_name, tmp_path, [query], [query[:50_000] + query[50_010:]], scoring=AFFINE)
    assert rows(halves) == [(0, 0, 2 * 99_990 - 5 - 2 * 10, 99_990)]
