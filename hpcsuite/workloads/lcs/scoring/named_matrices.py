"""The matrices that ship with hpcsuite."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from hpcsuite.workloads.lcs.scoring.matrix import Matrix
from hpcsuite.workloads.lcs.scoring.matrix_file import read_matrix

MatrixName = Literal[
    "BLOSUM45", "BLOSUM50", "BLOSUM62", "BLOSUM80", "BLOSUM90", "PAM30", "PAM70", "PAM250", "NUC.4.4", "EDNAFULL"
]

_FOLDER = Path(__file__).parent / "matrices"
_ALIASES = {"EDNAFULL": "NUC.4.4"}


@cache
def named_matrix(name: str) -> Matrix:
    name = _ALIASES.get(name.upper(), name.upper())
    return replace(read_matrix(_FOLDER / f"{name}.txt"), name=name)
