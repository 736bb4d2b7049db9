"""Batch scripts for SLURM: those of `hpcsuite slurm`, and the templates in jobs/."""

from hpcsuite.slurm.script import Batch, Files, script_for
from hpcsuite.slurm.sites import SITES

__all__ = ["SITES", "Batch", "Files", "script_for"]
