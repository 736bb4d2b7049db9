"""The keys of a mem job."""

from dataclasses import dataclass
from typing import Annotated, Literal

from hpcsuite.job import Bounds, Count, FileName, InputFile


@dataclass(frozen=True, kw_only=True)
class Settings:
    reference: InputFile
    queries: Annotated[tuple[InputFile, ...], Count(at_least=1)]
    min_length: Annotated[int, Bounds(at_least=1)] = 20
    matches: Literal["all", "unique_in_reference", "unique"] = "all"
    strands: Literal["both", "forward", "reverse"] = "both"
    letters: Literal["acgt", "any"] = "acgt"
    index: FileName | None = None
