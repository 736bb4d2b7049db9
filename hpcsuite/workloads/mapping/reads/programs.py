"""The kernels that read reads."""

from pathlib import Path

from hpcsuite.backend import Program
from hpcsuite.sequences import reader_programs
from hpcsuite.workloads.mapping.batches import LONGEST_READ

LONGEST_NAME = 254
RECORDS = Program(Path(__file__).parent / "kernels" / "records.cu").define(
    LONGEST_READ=LONGEST_READ, LONGEST_NAME=LONGEST_NAME
)


def programs() -> list[Program]:
    return [RECORDS, *reader_programs()]
