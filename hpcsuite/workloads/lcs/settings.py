"""The keys of an lcs job."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from hpcsuite.job import Bounds, Count, InputFile, SettingError
from hpcsuite.workloads.lcs.scoring import Scoring

Method: TypeAlias = Literal["auto", "dp", "bitvector"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    queries: InputFile
    database: Annotated[tuple[InputFile, ...], Count(at_least=1)]
    format: Literal["auto", "fasta", "fastq", "lines"] = "auto"
    top: Annotated[int, Bounds(at_least=1)] | Literal["all"] = 10
    scoring: Scoring | None = None
    strands: Literal["forward", "both"] = "forward"
    candidates: Annotated[int, Bounds(at_least=1)] | None = None
    alignments: bool = False
    min_score: Annotated[int, Bounds(at_least=-(2**61), at_most=2**61)] | None = None
    max_evalue: Annotated[float, Bounds(above=0)] | None = None
    method: Method = "auto"

    def __post_init__(self) -> None:
        if self.strands == "both" and self.format == "lines":
            raise SettingError("strands", "cannot be both with format: lines, since text has no reverse complement")
