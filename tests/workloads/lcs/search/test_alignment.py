"""The aligner of `search`, against brute force and parasail."""

import numpy as np
import pytest

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.errors import InputError
from hpcsuite.workloads.lcs.residues import AMINO_ACIDS, BASES
from hpcsuite.workloads.lcs.scoring.matrix import named_matrix
from hpcsuite.workloads.lcs.scoring.weights import Weights
from hpcsuite.workloads.lcs.search.alignment import aligner
from hpcsuite.workloads.lcs.search.alignment.aligner import MAX_SITES, Aligner
from hpcsuite.workloads.lcs.search.alignment.first_pass import WavefrontPass
from hpcsuite.workloads.lcs.search.alignment.windows import MAX_BANDS
from hpcsuite.workloads.lcs.search.anchors import ANCHOR
from tests.workloads.lcs.search.aligning import all_sites, mutated, on_device, replayed

BLASTP = Weights(0, 0, named_matrix("BLOSUM62"), -11, -1, "local")
BLASTN = Weights(2, -3, None, -5, -2, "local")
BUDGET = 1 << 28


class Search:
    def __init__(self, backend, weights, queries, subjects, budget=BUDGET):
        self.alphabet = AMINO_ACIDS if weights.matrix else BASES
        self.backend, self.weights, self.sequences = backend, weights, (queries, subjects)
        self.residues = [on_device(backend, each, self.alphabet) for each in self.sequences]
        self.aligner = Aligner(backend, weights, budget)

    def sites(self, least, anchors=None):
        if anchors is not None:
            anchors = np.array(anchors, np.int32).reshape(-1, 6).view(ANCHOR)[:, 0]
        return self.aligner.sites(*self.residues, anchors, np.full(len(self.sequences[0]), least))

    def steps(self, sites):
        return replayed(sites, self.aligner.trace(*self.residues, sites), *self.sequences, self.weights, self.alphabet)


def parasail_score(query, subject, weights):
    parasail = pytest.importorskip("parasail")
    alphabet = AMINO_ACIDS if weights.matrix else BASES
    matrix = parasail.blosum62 if weights.matrix else parasail.matrix_create("ACGT", weights.match, weights.mismatch)
    texts = ("".join(alphabet[code] for code in each) for each in (query, subject))
    return parasail.sw_scan_32(*texts, -weights.gap_open - weights.gap_extend, -weights.gap_extend, matrix).score


@pytest.mark.parametrize(
    ("weights", "letters", "least"),
    [
        (BLASTP, 24, 45),
        (BLASTN, 5, 24),
        pytest.param(Weights(1, -1, None, 0, -2, "local"), 2, 22, marks=pytest.mark.slow),  # ties everywhere
        (Weights(3, -200, None, -4, 0, "local"), 4, 40),  # gaps of any length, and never a mismatch
        (Weights(127, -127, None, -40, -23, "local"), 4, 2000),
    ],
)
def test_every_site_is_that_of_brute_force(backend, weights, letters, least):
    random = np.random.default_rng(letters)
    domains = [random.integers(0, letters, length) for length in (20, 45, 70)]

    def sequence(parts):
        return np.concatenate([mutated(random, domains[k], letters, 0.15) for k in random.integers(0, 3, parts)])

    queries = [sequence(3), domains[0][:0], sequence(1), domains[0][:1], sequence(4), domains[2][:64]]
    subjects = [sequence(4), domains[0][:1], domains[0][:0], sequence(2), queries[4], domains[2][:65]]
    expected = [
        ((q, s, *site), steps)
        for q, query in enumerate(queries)
        for s, subject in enumerate(subjects)
        for site, steps in all_sites(
            query, subject, weights, AMINO_ACIDS if weights.matrix else BASES, least, MAX_SITES
        )
    ]
    assert len(expected) > 15
    for budget in (BUDGET, 1 << 14):
        search = Search(backend, weights, queries, subjects, budget)
        sites = search.sites(least)
        assert list(zip(sites.tolist(), search.steps(sites), strict=True)) == expected


@pytest.mark.parametrize(("weights", "letters"), [(BLASTP, 20), (BLASTN, 4)])
def test_the_best_site_has_parasails_score_whatever_the_anchor(backend, weights, letters):
    random = np.random.default_rng(5)
    queries = [random.integers(0, letters, length) for length in random.integers(200, 1500, 8)]
    subjects = [mutated(random, query, letters, random.uniform(0.02, 0.3), random.choice([3, 90])) for query in queries]
    pairs = [(q, s) for q in range(8) for s in range(8) if (q + s) % 2 == 0]
    search = Search(backend, weights, queries, subjects)
    sites = search.sites(25, [(q, s, 3, 40, 1, 1) for q, s in pairs])
    search.steps(sites)
    best = {(site["query"], site["subject"]): site["score"] for site in sites[::-1]}
    expected = {(q, s): parasail_score(queries[q], subjects[s], weights) for q, s in pairs}
    assert best == {pair: score for pair, score in expected.items() if score >= 25}


def test_a_gap_crosses_several_tiles(backend):
    random = np.random.default_rng(1)
    left, insert, right = (random.integers(0, 20, length) for length in (150, 300, 150))
    short, long = np.concatenate([left, right]), np.concatenate([left, insert, right])
    search = Search(backend, BLASTP, [short, long], [long, short])
    steps = search.steps(search.sites(1000))
    assert [(each.count("D"), each.count("I")) for each in steps] == [(300, 0), (0, 0), (0, 0), (0, 300)]


def test_one_residue_is_a_site_and_no_pair_gives_no_site(backend):
    search = Search(backend, BLASTP, [np.array([17])], [np.array([17]), np.array([0])])
    sites = search.sites(0)
    assert sites.tolist() == [(0, 0, 11, 0, 1, 0, 1, 0, 0)]
    assert search.steps(sites) == ["M"]
    assert search.steps(search.sites(12)) == search.steps(search.sites(1, [])) == []
    assert len(Search(backend, BLASTP, [np.array([17])], []).sites(1)) == 0


def test_further_sites_are_sought_while_an_anchor_lies_outside_those_found(backend):
    random = np.random.default_rng(2)
    domain, spacer = random.integers(0, 20, 80), random.integers(0, 20, 100)
    search = Search(backend, BLASTP, [domain], [np.concatenate([domain, spacer, domain[:60], spacer, domain[:40]])])
    anchors = [(0, 0, 5, 5 + start, 20, 90) for start in (0, 180, 340)]
    for count in (1, 2, 3):
        assert search.sites(80, anchors[:count])["subject_start"].tolist() == [0, 180, 340][:count]


@pytest.mark.parametrize(("weights", "letters", "least"), [(BLASTN, 4, 60), (BLASTP, 20, 110)])
@pytest.mark.parametrize("long_side", ["subject", "query"])
def test_the_unit_of_a_tandem_repeat_finds_all_its_copies(backend, weights, letters, least, long_side):
    unit = np.random.default_rng(3).integers(0, letters, 30)
    starts = list(range(0, 30 * 150, 30))
    sides = [[unit], [np.tile(unit, len(starts))]]
    anchors = [(0, 0, 0, start, 30, least) for start in starts]
    if long_side == "query":
        sides.reverse()
        anchors = [(0, 0, start, 0, 30, least) for start in starts]
    search = Search(backend, weights, *sides)
    for sites in (search.sites(least), search.sites(least, anchors)):
        assert sorted(sites[f"{long_side}_start"].tolist()) == starts
        search.steps(sites)


def test_two_tandem_repeats_give_a_bounded_number_of_sites(backend):
    repeat = np.tile(np.random.default_rng(3).integers(0, 4, 20), 120)
    search = Search(backend, BLASTN, [repeat[:1300]], [repeat])
    assert len(search.sites(60)) == MAX_SITES
    anchors = [(0, 0, max(0, -shift), max(0, shift), 40, 80) for shift in range(-1260, 2360, 20)]
    assert MAX_BANDS <= len(search.sites(60, anchors)) < len(anchors)


@pytest.mark.parametrize(("weights", "letters"), [(BLASTP, 20), (BLASTN, 4)])
def test_best_scores_are_parasails(backend, weights, letters):
    random = np.random.default_rng(4)
    queries = [random.integers(0, letters, length) for length in (1, 63, 64, 65, 300, 1100)]
    subjects = [mutated(random, query, letters, rate, 70) for query in queries[1:] for rate in (0, 0.01, 0.1, 0.5)]
    subjects = [subject for subject in subjects if len(subject)]
    search = Search(backend, weights, queries, subjects)
    pairs = np.indices((len(queries), len(subjects))).reshape(2, -1)
    expected = [parasail_score(query, subject, weights) for query in queries for subject in subjects]
    assert search.aligner.best_scores(*search.residues, *pairs).tolist() == expected


def test_best_scores_are_never_too_low(backend):
    gene = np.random.default_rng(4).integers(0, 4, 300)
    search = Search(backend, Weights(127, -127, None, -40, -23, "local"), [gene], [gene, np.tile(gene, 40)])
    assert (search.aligner.best_scores(*search.residues, np.array([0, 0]), np.array([0, 1])) >= 300 * 127).all()


def test_the_work_may_be_divided_as_for_a_gpu(monkeypatch):
    """The first pass is that of `lcs`, and another back end takes the windows that exceed the budget."""
    random = np.random.default_rng(10)
    gene = random.integers(0, 4, 400)
    copies = [mutated(random, gene[:length], 4, 0.1) for length in (400, 50, 400, 120)]
    subjects = [*copies, gene[:0], np.concatenate([random.integers(0, 4, 10_000), gene])]
    search = Search(CpuBackend(1), BLASTN, [gene[:60], gene], subjects)
    expected = search.sites(40)
    steps = search.steps(expected)
    monkeypatch.setattr(aligner, "StripedPass", lambda *first: WavefrontPass(*first, 1 << 20, aligner.MAX_GENE))
    search.aligner = Aligner(search.backend, BLASTN, 1 << 15, host=CpuBackend(2))
    assert len(expected) == 10
    assert search.sites(40).tolist() == expected.tolist()
    assert search.steps(expected) == steps


@pytest.mark.parametrize(("weights", "letters"), [(BLASTP, 20), (BLASTN, 4)])
def test_anchors_give_the_sites_of_the_whole_table(backend, weights, letters):
    """Two domains in another order, in copies, and far apart on one diagonal."""
    random = np.random.default_rng(9)
    domains = [random.integers(0, letters, 120) for _ in range(2)]

    def sequence(order):
        return np.concatenate([mutated(random, domains[k], letters, 0.05) for k in order])

    spacers = np.zeros(700, int), np.ones(700, int)
    queries = [sequence([0, 1]), np.concatenate([domains[0], spacers[0], domains[1]])]
    subjects = [sequence([1, 0]), np.concatenate([domains[0], spacers[1], domains[1], domains[1]])]
    search = Search(backend, weights, queries, subjects)
    expected = search.sites(120)
    anchors = expected[["query", "subject", "query_start", "subject_start"]].tolist()
    sites = search.sites(120, [(*anchor, 3, 10) for anchor in anchors])
    assert len(sites) > 8
    assert sites.tolist() == expected.tolist()
    search.steps(sites)


@pytest.mark.parametrize("is_exact", [False, True])
@pytest.mark.parametrize("is_swapped", [False, True])
def test_every_copy_of_a_gene_in_a_chromosome(backend, is_exact, is_swapped):
    random = np.random.default_rng(6)
    gene, chromosome = random.integers(0, 4, 700), random.integers(0, 4, 30_000)
    places = [0, 6500, 7900, 14_000, 14_720, 29_350]  # at both ends, across the edges of blocks, and in tandem
    anchors = []
    for place, rate in zip(places, [0.1, 0.02, 0.15, 0.05, 0.2, 0], strict=True):
        copy = np.concatenate([gene[:20], mutated(random, gene[20:], 4, rate, 15)])[: min(720, 30_000 - place)]
        chromosome[place : place + len(copy)] = copy
        anchors += [(0, 0, *(2, place + 2)[:: -1 if is_swapped else 1], 16, 32)] * 2
    search = Search(backend, BLASTN, *([[gene], [chromosome]][:: -1 if is_swapped else 1]))
    sites = search.sites(60, None if is_exact else anchors)
    search.steps(sites)
    expected = [parasail_score(gene, chromosome[place : place + 800], BLASTN) for place in places]
    assert sites["score"].tolist() == sorted(expected, reverse=True)


@pytest.mark.slow
@pytest.mark.parametrize("is_exact", [False, True])
def test_a_band_gives_the_score_of_the_whole_table(backend, is_exact):
    random = np.random.default_rng(7)
    contig = random.integers(0, 4, 10_500)
    halves = [mutated(random, half, 4, 0.05, 20) for half in (contig[:5000], contig[5030:])]
    other = np.concatenate([halves[0], contig[5000:5030], halves[1]])
    search = Search(backend, BLASTN, [contig], [other])
    sites = search.sites(100, None if is_exact else [(0, 0, 5000, len(halves[0]), 30, 60)])
    search.steps(sites)
    assert sites["score"].tolist() == [parasail_score(contig, other, BLASTN)]


def test_scores_beyond_sixteen_bits(backend):
    tryptophans = np.full(6100, AMINO_ACIDS.index("W"))
    search = Search(backend, BLASTP, [tryptophans], [tryptophans])
    assert search.sites(60_000, [(0, 0, 0, 0, 6100, 67_100)]).tolist() == [(0, 0, 67_100, 0, 6100, 0, 6100, 0, 0)]
    contig = np.random.default_rng(8).integers(0, 4, 70_000)
    search = Search(backend, BLASTN, [contig], [contig], budget=1 << 16)
    sites = search.sites(100, [(0, 0, 40_000, 40_000, 20, 40)])
    assert sites["score"].tolist() == [140_000]
    assert search.steps(sites) == ["M" * 70_000]


@pytest.mark.parametrize("weights", [Weights(128, -3, None, -5, -2, "local"), Weights(2, -3, None, -62, -2, "local")])
def test_weights_past_the_limits_are_refused(backend, weights):
    with pytest.raises(InputError, match="search"):
        Search(backend, weights, [np.zeros(3)], [np.zeros(3)]).sites(1)
