"""Bit scores and e-values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from hpcsuite.workloads.lcs.scoring.matrix import named_matrix
from hpcsuite.workloads.lcs.scoring.normal import standard_normal
from hpcsuite.workloads.lcs.scoring.statistics import statistics_of, supported_gaps
from hpcsuite.workloads.lcs.scoring.weights import LCS_WEIGHTS, Scoring, weights_of
from tests.workloads.lcs.scoring.sequences import output_of, read_fasta, write_fasta


def local(matrix, gap_open, gap_extend):
    return weights_of(Scoring(matrix=matrix, gap_open=gap_open, gap_extend=gap_extend, mode="local"))


@pytest.mark.parametrize(
    ("keys", "parameters"),
    [
        (("BLOSUM45", -15, -2), (0.203, 0.041)),
        (("BLOSUM50", -13, -2), (0.193, 0.035)),
        (("BLOSUM62", -11, -1), (0.267, 0.041)),
        (("BLOSUM90", -10, -1), (0.290, 0.075)),
        (("PAM30", -9, -1), (0.294, 0.11)),
        (("PAM70", -10, -1), (0.291, 0.091)),
        (("PAM250", -14, -2), (0.182, 0.024)),
    ],
)
def test_blasts_usual_gaps(keys, parameters):
    statistics = statistics_of(local(*keys))
    assert (statistics.lambda_, statistics.kappa) == parameters


def of_bases(match, mismatch, gap_open, gap_extend):
    return weights_of(Scoring(match=match, mismatch=mismatch, gap_open=gap_open, gap_extend=gap_extend, mode="local"))


def assert_as_blast(statistics, folder, peer_program, program, queries, subjects, *options):
    kind = "prot" if program == "blastp" else "nucl"
    database = write_fasta(folder / "subjects.fa", subjects)
    output_of(peer_program("makeblastdb"), "-in", database, "-dbtype", kind)
    files = ("-query", write_fasta(folder / "queries.fa", queries), "-db", database)
    table = output_of(peer_program(program), *files, *options, "-outfmt", "6 score qlen slen evalue bitscore")
    scores, query_lengths, subject_lengths, evalues, bits = np.loadtxt(table.splitlines()).T
    ours = statistics.evalues(scores, query_lengths, subject_lengths, sum(map(len, subjects)), len(subjects))
    assert len(scores) > 10
    assert ours == pytest.approx(evalues, rel=0.1, abs=6e-4)  # BLAST prints 0.0014 as 0.001
    tiny = (evalues > 1e-50) & (evalues < 1e-4)
    assert ours[tiny] == pytest.approx(evalues[tiny], rel=0.5, abs=0)
    assert statistics.bit_scores(scores) == pytest.approx(bits, rel=0.015)


@pytest.mark.parametrize("keys", [("BLOSUM62", -11, -1), ("BLOSUM45", -15, -2), ("PAM30", -9, -1)])
def test_the_finite_size_correction_is_blastps(tmp_path, sequence_file, peer_program, keys):
    proteins = read_fasta(sequence_file("QUERY.fasta.gz"), 100)
    queries = [protein[:length] for protein, length in zip(proteins, (15, 25, 40, 80, 200, 500), strict=False)]
    options = ("-matrix", keys[0], "-gapopen", -keys[1], "-gapextend", -keys[2], "-comp_based_stats", 0)
    assert_as_blast(statistics_of(local(*keys)), tmp_path, peer_program, "blastp", queries, proteins, *options)


@pytest.mark.parametrize("keys", [(2, -3, -5, -2), (1, -3, -5, -2), (1, -2, -1, -1), (2, -4, -4, -2), (5, -4, -10, -6)])
def test_the_length_adjustment_is_blastns(tmp_path, sequence_file, peer_program, keys):
    genes = [gene[:300] for gene in read_fasta(sequence_file("rRNA16S.gold.fasta"), 50)]
    queries = [gene[100 : 100 + length] for gene, length in zip(genes, (14, 20, 35, 60, 200), strict=False)]
    options = ("-task", "blastn", "-reward", keys[0], "-penalty", keys[1], "-gapopen", -keys[2], "-gapextend", -keys[3])
    assert_as_blast(statistics_of(of_bases(*keys)), tmp_path, peer_program, "blastn", queries, genes, *options)


@pytest.mark.parametrize(
    "weights", [local("BLOSUM62", -11, -1), local("PAM30", -9, -1), local("PAM250", -17, -1), of_bases(2, -3, -5, -2)]
)
@pytest.mark.parametrize("evalue", [1e-200, 1e-5, 10.0, 1e5])
def test_no_hit_below_the_least_score_passes(weights, evalue):
    statistics, random = statistics_of(weights), np.random.default_rng(3)
    query_lengths = np.exp(random.uniform(0, 10, 300)).astype(np.int64)
    for letters, sequences in [(300, 1), (10**6, 10**5), (10**11, 10**8)]:
        lowest = statistics.min_scores(evalue, query_lengths, letters)
        below = np.repeat(lowest - random.integers(1, 4, len(lowest)), 50)
        lengths = np.repeat(query_lengths, 50)
        subject_lengths = np.ceil(below / weights.score_range[1] * np.exp(random.exponential(2, len(below))))
        evalues = statistics.evalues(below, lengths, subject_lengths, letters, sequences)
        assert (evalues[below > 0] > evalue).all()
        assert (statistics.evalues(below + 40 / statistics.lambda_, lengths, 300, letters, sequences) < evalue).all()


@pytest.mark.parametrize(
    ("name", "gap_open", "lambda_"), [("BLOSUM62", -11, 0.267), ("BLOSUM80-HALF-BITS", -10, 0.299)]
)
def test_a_file_is_known_by_its_amino_acids(tmp_path, name, gap_open, lambda_):
    matrix, letters = named_matrix(name), "ARNDCQEGHILKMFPSTWYV"
    indices = [matrix.alphabet.index(letter) for letter in letters]
    rows = [letters, *([str(matrix.rows[row][column]) for column in indices] for row in indices)]
    (tmp_path / "custom").write_text("\n".join(map(" ".join, rows)))
    assert statistics_of(local(tmp_path / "custom", gap_open, -1)).lambda_ == lambda_


@pytest.mark.parametrize(
    ("weights", "advice"),
    [
        (local("BLOSUM62", -5, -5), "(-11, -1)"),
        (replace(local("BLOSUM62", -11, -1), mode="global"), "mode local"),
        (local("BLOSUM80", -10, -1), "thirds of a bit"),
        (local("NUC.4.4", -11, -1), "(-10, -6)"),
        (of_bases(2, -3, -1, -1), "(-5, -2)"),
        (of_bases(7, -3, -5, -2), "(2, -3)"),
        (LCS_WEIGHTS, "BLOSUM62"),
    ],
)
def test_weights_without_statistics(weights, advice):
    assert statistics_of(weights) is None
    assert advice in supported_gaps(weights)


def test_the_normal_distribution_equals_scipys():
    values = np.append(np.random.default_rng(1).uniform(-37, 10, 20_000), [-1e12, -40, 0, 1e12])
    density, probability = standard_normal(values)
    np.testing.assert_allclose(density[values < 9], norm.pdf(values[values < 9]), rtol=1e-12)
    np.testing.assert_allclose(probability, norm.cdf(values), rtol=1e-8)
    np.testing.assert_allclose(probability[values > -8], norm.cdf(values[values > -8]), rtol=1e-11)
