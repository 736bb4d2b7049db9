"""A seeded mutant of a genome that remembers what was planted in it.

Of its letters, 0.9% are substituted and 0.1% begin an indel of 2.5 on average. Every 2 Mbp or so, a stretch of 10 to
200 kbp is inverted, moved within the genome, or lost. Positions count through the records, end to end.
"""

from dataclasses import dataclass, replace

import numpy as np

from scripts.benchmarks import simulated

SEED = 22
KERNELS = "nucmer_mutant.cpp"
BLOCK_LETTERS, LETTERS_PER_EVENT, MIN_EVENTS = 4096, 2_000_000, 6
EVENT_BLOCKS = 3, 50
INVERTED, MOVED, LOST = KINDS = range(3)
SNP, LEFT_OF_INDEL, RIGHT_OF_INDEL = range(3)
BLOCK = np.dtype(
    [(name, np.int64) for name in ("source", "source_length", "strand", "piece", "target", "target_length", "has_gap")]
    + [(name, np.int64, 3) for name in ("reference_probes", "query_probes")]
)
"""`piece` numbers the inverted and the moved stretches from 1."""


@dataclass(frozen=True)
class Genome:
    letters: np.ndarray
    names: list[str]
    borders: np.ndarray
    """Where each record starts, and where the last ends."""

    @classmethod
    def of(cls, contigs: dict[str, np.ndarray]) -> "Genome":
        return cls(np.concatenate(list(contigs.values())), list(contigs), np.cumsum([0, *map(len, contigs.values())]))

    def contigs(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, np.split(self.letters, self.borders[1:-1]), strict=True))

    def cut_into(self, count: int) -> "Genome":
        """Not within gaps, since no assembly has a contig of N alone."""
        cuts = np.random.default_rng(SEED).integers(1, len(self.letters), 2 * count)
        cuts = cuts[self.letters[cuts] != ord("N")][: count - len(self.names)]
        borders = np.union1d(self.borders, cuts)
        return replace(self, names=[f"contig{number}" for number in range(1, len(borders))], borders=borders)


@dataclass(frozen=True)
class Mutant:
    reference: Genome
    genome: Genome
    blocks: np.ndarray
    """In the mutant's order."""


def mutant_of(reference: Genome, seed: int = SEED) -> Mutant:
    starts = np.unique([*range(0, len(reference.letters), BLOCK_LETTERS), *reference.borders])
    blocks = np.zeros(len(starts) - 1, BLOCK)
    blocks["source"], blocks["source_length"], blocks["strand"] = starts[:-1], np.diff(starts), 1
    places = _rearrange(blocks, np.random.default_rng(seed))
    order = np.argsort(places)[: np.count_nonzero(np.isfinite(places))]
    blocks = blocks[order]

    kernels = simulated.kernels(KERNELS)
    arguments = {"seed": seed, "genome": reference.letters, "blocks": blocks.view(np.int64), "grain": 64}
    kernels.launch("measure_blocks", len(blocks), **arguments)
    targets = np.r_[0, np.cumsum(blocks["target_length"])]
    blocks["target"] = targets[:-1]
    letters = np.empty(targets[-1], np.uint8)
    kernels.launch("write_blocks", len(blocks), **arguments, mutant=letters)
    borders = targets[np.searchsorted(places[order], np.searchsorted(starts, reference.borders))]
    return Mutant(reference, Genome(letters, reference.names, borders), blocks)


def _rearrange(blocks: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns each block's new place, as a key to sort by, or infinity. Each event lies in a slot of its own."""
    places = np.arange(len(blocks), dtype=float)
    events = max(MIN_EVENTS, len(blocks) * BLOCK_LETTERS // LETTERS_PER_EVENT)
    slot = len(blocks) // events
    if slot < 4 * EVENT_BLOCKS[0]:
        return places
    for event, destination in enumerate(random.permutation(events)):
        count = random.integers(EVENT_BLOCKS[0], min(EVENT_BLOCKS[1], slot // 3))
        first = event * slot + random.integers(slot // 3, slot - count)
        span, kind = slice(first, first + count), KINDS[event % len(KINDS)]
        blocks["piece"][span] = event + 1
        if kind == INVERTED:
            blocks["strand"][span], places[span] = -1, places[span][::-1]
        elif kind == MOVED:
            places[span] = destination * slot + slot // 6 + np.arange(1, count + 1) / (count + 1)
        else:
            places[span] = np.inf
    return places
