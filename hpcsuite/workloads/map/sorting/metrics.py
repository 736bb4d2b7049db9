"""Counts of duplicates, and their file in the format of Picard's MarkDuplicates."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.map.read_groups import UNKNOWN_LIBRARY

FLAG_VALUES = 1 << 12
_PAIRED, _UNMAPPED, _MATE_UNMAPPED, _DUPLICATE, _NOT_PRIMARY = 0x1, 0x4, 0x8, 0x400, 0x900
_BISECTIONS = 100


class DuplicateCounts(NamedTuple):
    """Numbers of records. A read is paired only if its mate is mapped too."""

    unpaired: int = 0
    paired: int = 0
    not_primary: int = 0
    unmapped: int = 0
    unpaired_duplicates: int = 0
    paired_duplicates: int = 0
    optical_duplicates: int = 0
    """Of the paired ones."""

    @classmethod
    def of(cls, flag_counts: NDArray[np.int64]) -> "DuplicateCounts":
        """Element k counts the records whose flags are k."""
        flags = np.arange(FLAG_VALUES)
        unmapped = flags & _UNMAPPED != 0
        examined = flags & (_UNMAPPED | _NOT_PRIMARY) == 0
        paired = examined & (flags & (_PAIRED | _MATE_UNMAPPED) == _PAIRED)
        unpaired = examined & ~paired
        duplicate = flags & _DUPLICATE != 0
        kinds = unpaired, paired, ~examined & ~unmapped, unmapped, unpaired & duplicate, paired & duplicate
        return cls(*(int(flag_counts[kind].sum()) for kind in kinds))

    @property
    def duplicates(self) -> int:
        return self.unpaired_duplicates + self.paired_duplicates

    @property
    def rate(self) -> float:
        return self.duplicates / max(1, self.unpaired + self.paired)

    def library_size(self) -> int | None:
        """Solves Lander and Waterman's distinct = size * (1 - exp(-pairs / size)). It takes a duplicate pair."""
        pairs = (self.paired - self.optical_duplicates) // 2  # those tell nothing about the library
        distinct = self.paired // 2 - self.paired_duplicates // 2
        if not 0 < distinct < pairs:
            return None
        low, high = float(distinct), float(pairs) ** 2
        for _ in range(_BISECTIONS):
            size = (low + high) / 2
            low, high = (size, high) if -size * math.expm1(-pairs / size) < distinct else (low, size)
        return int(low)

    def metadata(self) -> Metadata:
        values = {
            "map/duplicates": (np.int64(self.duplicates), "reads"),
            "map/paired_duplicates": (np.int64(self.paired_duplicates), "reads"),
            "map/optical_duplicates": (np.int64(self.optical_duplicates), "reads"),
            "map/duplication_rate": (np.float64(self.rate), "1"),
        }
        attributes = {name: {"units": units} for name, (_, units) in values.items()}
        return Metadata({name: value for name, (value, _) in values.items()}, attributes)

    def picard_columns(self) -> dict[str, int | str]:
        return {
            "UNPAIRED_READS_EXAMINED": self.unpaired,
            "READ_PAIRS_EXAMINED": self.paired // 2,
            "SECONDARY_OR_SUPPLEMENTARY_RDS": self.not_primary,
            "UNMAPPED_READS": self.unmapped,
            "UNPAIRED_READ_DUPLICATES": self.unpaired_duplicates,
            "READ_PAIR_DUPLICATES": self.paired_duplicates // 2,
            "READ_PAIR_OPTICAL_DUPLICATES": self.optical_duplicates // 2,
            "PERCENT_DUPLICATION": f"{self.rate:.6f}",
            "ESTIMATED_LIBRARY_SIZE": self.library_size() or "",
        }


def picard_text(bam_name: str, by_library: Mapping[str, DuplicateCounts]) -> str:
    """MultiQC knows the file by its class, and takes the sample's name from INPUT."""
    # A BAM stream is given the unknown library before it is known whether any read lacks a group.
    listed = {name: counts for name, counts in by_library.items() if name != UNKNOWN_LIBRARY or any(counts)}
    listed = listed or dict(by_library)
    lines = [
        "## htsjdk.samtools.metrics.StringHeader",
        f"# hpcsuite map, in the format of MarkDuplicates INPUT=[{bam_name}]",
        "",
        "## METRICS CLASS\tpicard.sam.DuplicationMetrics",
        "\t".join(["LIBRARY", *DuplicateCounts().picard_columns()]),
        *("\t".join([name, *map(str, counts.picard_columns().values())]) for name, counts in listed.items()),
    ]
    return "\n".join(lines) + "\n\n"
