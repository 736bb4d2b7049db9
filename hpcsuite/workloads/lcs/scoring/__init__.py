"""What an alignment is worth: the `scoring` keys, substitution matrices and the statistics of local scores."""

from hpcsuite.workloads.lcs.scoring.matrix import Matrix
from hpcsuite.workloads.lcs.scoring.settings import Scoring
from hpcsuite.workloads.lcs.scoring.statistics import Statistics, statistics_of, supported_gaps
from hpcsuite.workloads.lcs.scoring.weights import LCS_WEIGHTS, Weights, weights_of

__all__ = [
    "LCS_WEIGHTS",
    "Matrix",
    "Scoring",
    "Statistics",
    "Weights",
    "statistics_of",
    "supported_gaps",
    "weights_of",
]
