"""Alignments as SAM or BAM, and their statistics. docs/map-output.md describes both."""

from hpcsuite.workloads.mapping.output.bgzf import Compressor
from hpcsuite.workloads.mapping.output.format import Format, parse_read_group
from hpcsuite.workloads.mapping.output.headers import footer, header
from hpcsuite.workloads.mapping.output.statistics import statistics_annex
from hpcsuite.workloads.mapping.output.writer import Writer, programs

__all__ = ["Compressor", "Format", "Writer", "footer", "header", "parse_read_group", "programs", "statistics_annex"]
