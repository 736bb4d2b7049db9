"""The result of a search as tables. Its picture is left to `plot`, since matplotlib is slow to import."""

from hpcsuite.workloads.exports import Export
from hpcsuite.workloads.lcs.output.blast import write_blast
from hpcsuite.workloads.lcs.output.tsv import write_tsv

EXPORTS = {"tsv": Export(write_tsv), "blast": Export(write_blast)}
