"""Scores any aligner's PAF or delta file, and mummer's text, by what was planted in the mutant."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scripts.benchmarks import simulated
from scripts.benchmarks.mem_answers import COMPLEMENT
from scripts.benchmarks.nucmer_mutant import KERNELS, LEFT_OF_INDEL, RIGHT_OF_INDEL, SNP, Mutant

PLACE = ("query_start", "query_end", "strand", "reference_start", "reference_end")
ALIGNMENT = np.dtype([(name, np.int64) for name in (*PLACE, "cigar", "first_probe", "end_probe", "identical")])
MIN_ALIGNED, MIN_SNPS, MIN_INDELS, MIN_DIAGONAL = 0.99, 0.99, 0.97, 0.95
"""An indel in a microsatellite can be placed past its flank, and a stretch of a young repeat is not unique."""


@dataclass(frozen=True)
class Score:
    """The shares leave satellites and gaps out. One isolated SNP and one such indel are looked for in every 4 kbp."""

    alignments: int
    broken: int
    """Alignments whose CIGAR does not span them."""
    identity: float
    aligned: float
    snps: float
    indels: float
    pieces_found: int
    pieces: int

    @property
    def is_right(self) -> bool:
        enough = self.aligned >= MIN_ALIGNED and self.snps >= MIN_SNPS and self.indels >= MIN_INDELS
        return enough and self.pieces_found == self.pieces and not self.broken

    def __str__(self) -> str:
        broken = f", of which {self.broken:,} do not fit their CIGARs" if self.broken else ""
        return (
            f"{self.alignments:,} alignments{broken}, {self.identity:.2%} identical; {self.aligned:.3%} aligned, "
            f"{self.snps:.2%} of SNPs, {self.indels:.2%} of indels, "
            f"{self.pieces_found:,} of {self.pieces:,} inversions and translocations"
        )


def score(path: Path, mutant: Mutant, satellites: list[range]) -> Score:
    is_delta = path.suffix == ".delta"
    paf = np.frombuffer(b"".join(_delta_as_paf(path)), np.uint8) if is_delta else np.fromfile(path, np.uint8)
    alignments = _table(paf, mutant)
    paired = _replay(alignments, paf, mutant)
    counted = ~mutant.blocks["has_gap"].astype(bool)
    for satellite in satellites:
        starts = mutant.blocks["source"]
        counted &= (starts >= satellite.stop) | (starts + mutant.blocks["source_length"] <= satellite.start)
    blocks, paired = mutant.blocks[counted], paired[counted]
    planted = blocks["query_probes"] >= 0
    covered = np.diff(
        _covered_before(alignments, [blocks["target"], blocks["target"] + blocks["target_length"]]), axis=0
    )
    looked_for, found = (np.bincount(blocks["piece"], marks[:, SNP])[1:] for marks in (planted, paired))
    return Score(
        alignments=len(alignments),
        broken=np.count_nonzero(alignments["identical"] < 0),
        identity=alignments["identical"].sum() / max(1, (alignments["query_end"] - alignments["query_start"]).sum()),
        aligned=covered.sum() / blocks["target_length"].sum(),
        snps=paired[:, SNP].sum() / planted[:, SNP].sum(),
        indels=(paired[:, LEFT_OF_INDEL] & paired[:, RIGHT_OF_INDEL]).sum() / planted[:, LEFT_OF_INDEL].sum(),
        pieces_found=np.count_nonzero(2 * found > looked_for),
        pieces=np.count_nonzero(looked_for),
    )


def _delta_as_paf(path: Path) -> Iterator[bytes]:
    """With only the columns that are scored."""
    lines = iter(path.read_bytes().splitlines()[2:])
    for line in lines:
        if line.startswith(b">"):
            reference, query, *_ = line[1:].split()
            continue
        first, last, query_first, query_last, *_ = map(int, line.split())
        cigar, left = [], last - first + 1
        while distance := int(next(lines)):
            cigar.append(b"%dM1%s" % (abs(distance) - 1, b"D" if distance > 0 else b"I"))
            left -= abs(distance) - (distance < 0)
        on_query = min(query_first, query_last) - 1, max(query_first, query_last), b"-+"[query_first < query_last]
        columns = query, *on_query, reference, first - 1, last, b"".join(cigar), left
        yield b"%s\t0\t%d\t%d\t%c\t%s\t0\t%d\t%d\tcg:Z:%s%dM\n" % columns


def _table(paf: np.ndarray, mutant: Mutant) -> np.ndarray:
    """The alignments, with positions through all records, and with the offsets of their CIGARs."""
    line_starts = np.r_[0, np.flatnonzero(paf == ord("\n")) + 1][:-1]
    alignments = np.zeros(len(line_starts), ALIGNMENT)
    records = {}
    for side, genome in (("query", mutant.genome), ("reference", mutant.reference)):
        records[f"{side}_names"] = np.frombuffer(
            "".join(f"{name}\t" for name in genome.names).encode() + b"\0", np.uint8
        )
        records[f"{side}_starts"] = genome.borders
    simulated.kernels(KERNELS).launch(
        "parse_paf", len(alignments), paf=paf, line_starts=line_starts, **records, alignments=alignments.view(np.int64)
    )
    return alignments


def _replay(alignments: np.ndarray, cigars: np.ndarray, mutant: Mutant) -> np.ndarray:
    """Counts each alignment's identical bases. Returns, by block and probe, whether its two letters were paired."""
    order = np.argsort(mutant.blocks["query_probes"], axis=None)
    probes = {name: mutant.blocks[name].ravel()[order] for name in ("query_probes", "reference_probes")}
    alignments["first_probe"] = np.searchsorted(probes["query_probes"], alignments["query_start"])
    alignments["end_probe"] = np.searchsorted(probes["query_probes"], alignments["query_end"])
    paired = np.zeros(len(order), np.uint8)
    simulated.kernels(KERNELS).launch(
        "replay", len(alignments), genome=mutant.reference.letters, mutant=mutant.genome.letters, cigars=cigars,
        alignments=alignments.view(np.int64), **probes, paired=paired, grain=1,
    )  # fmt: skip
    return paired[np.argsort(order)].reshape(len(mutant.blocks), -1).astype(bool)


def _covered_before(alignments: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """How many of the mutant's letters before each position lie in an alignment."""
    borders = np.r_[0, alignments["query_start"], alignments["query_end"]]
    order = np.argsort(borders, kind="stable")
    depths = np.cumsum(np.repeat([0, 1, -1], [1, len(alignments), len(alignments)])[order])
    return np.interp(positions, borders[order], np.r_[0, np.cumsum(np.diff(borders[order]) * (depths[:-1] > 0))])


def check_mums(
    path: Path, contigs: dict[str, np.ndarray], name: str, query: np.ndarray, min_length: int
) -> tuple[int, int, float]:
    """Checks the last query of `mummer -n -b`, which differs from its namesake by substitutions alone.

    Returns the number of its matches, of those that are not maximal exact ones, and the share of the stretches
    between its substitutions that were printed.
    """
    with path.open("rb") as file:
        text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _, *strands = text[text.rfind(f"> {name}\n".encode()) :].decode().split(">")
    breaks = np.r_[-1, np.flatnonzero((contigs[name] != query) | (query == ord("N"))), len(query)]
    starts, lengths = breaks[:-1] + 1, np.diff(breaks) - 1
    expected = set(zip(*(each[lengths >= min_length].tolist() for each in (starts, lengths)), strict=True))
    count = on_diagonal = wrong = 0
    for block, letters in zip(strands, (query, COMPLEMENT[query[::-1]]), strict=True):
        for line in block.splitlines()[1:]:
            reference, *numbers = line.split()
            start, query_start, length = int(numbers[0]) - 1, int(numbers[1]) - 1, int(numbers[2])
            count += 1
            if letters is query and (reference, start) == (name, query_start) and (start, length) in expected:
                on_diagonal += 1
            else:
                wrong += not _is_maximal(contigs[reference], letters, start, query_start, length)
    return count, wrong, on_diagonal / len(expected)


def _is_maximal(reference: np.ndarray, query: np.ndarray, start: int, query_start: int, length: int) -> bool:
    before = min(1, start, query_start)
    size = min(before + length + 1, len(reference) - start + before, len(query) - query_start + before)
    letters = query[query_start - before :][:size]
    agree = (reference[start - before :][:size] == letters) & (letters != ord("N"))
    return agree[before : before + length].sum() == agree.sum() == length
