"""The matches as text. Their picture is left to `plot`, since matplotlib is slow to import."""

from hpcsuite.workloads.exports import Export
from hpcsuite.workloads.mem.output.mummer import write_mummer
from hpcsuite.workloads.mem.output.paf import write_paf

EXPORTS = {
    "mummer": Export(write_mummer),
    "paf": Export(write_paf, suffixes=(".paf",)),
}
