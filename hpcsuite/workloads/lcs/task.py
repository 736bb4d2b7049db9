"""A job once its scoring is read: what every stage needs to know."""

from dataclasses import dataclass

from hpcsuite.workloads.lcs.engine.search import EVERY
from hpcsuite.workloads.lcs.engine.strategy import Strategy
from hpcsuite.workloads.lcs.scoring import Statistics, Weights
from hpcsuite.workloads.lcs.settings import Settings


@dataclass(frozen=True)
class Task:
    settings: Settings
    weights: Weights
    statistics: Statistics | None

    @property
    def top(self) -> int:
        return EVERY if self.settings.top == "all" else min(self.settings.top, EVERY)

    @property
    def ranked_column(self) -> str:
        """What the search stage keeps the best hits by."""
        return "lcs_length" if self.settings.candidates else "score"

    def strategy(self, has_avx512: bool = False) -> Strategy:
        keeps_all = self.top == EVERY and self.settings.min_score is None
        return Strategy.of(self.weights, self.settings.method, has_avx512, keeps_all)
