"""The alignments behind the scores: CIGARs and longest common subsequences, found on the host in linear memory."""

from hpcsuite.workloads.lcs.traceback.alignments import Alignments
from hpcsuite.workloads.lcs.traceback.batches import align
from hpcsuite.workloads.lcs.traceback.programs import PROGRAMS

__all__ = ["PROGRAMS", "Alignments", "align"]
