"""The result of a search as tables. Its picture is left to `plot`, since matplotlib is slow to import."""

from collections.abc import Callable
from typing import BinaryIO

import h5py

from hpcsuite.workloads.lcs.output.blast import write_blast
from hpcsuite.workloads.lcs.output.tsv import write_tsv

EXPORTS: dict[str, Callable[[h5py.Group, BinaryIO], None]] = {"tsv": write_tsv, "blast": write_blast}
