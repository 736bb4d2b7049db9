from types import SimpleNamespace

import numpy as np

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.workloads.mem.alignment.assembly import assemble, read_stretches
from hpcsuite.workloads.mem.alignment.layout import SEGMENT
from hpcsuite.workloads.mem.alignment.records import ALIGNMENT, IDENTICAL, MAX_OPERATION_LENGTH
from tests.workloads.mem.alignment.rows import arrays_of, cigars_of


def test_segments_are_merged_and_a_run_too_long_for_one_operation_is_split():
    stored = arrays_of([(0, 0, 1, 0, 0, "200000000=1X" + "1I1D" * 2000 + "3D100000000=")])[1].view(np.uint8)

    def read_into(offset, data):
        data[:] = stored[offset : offset + len(data)]

    segments = np.array([(5, 4002, 2), (5, 0, 2), (5, -IDENTICAL, 1), (6, 0, 1), (6, -IDENTICAL, 1)], SEGMENT)
    stretches = read_stretches(segments, SimpleNamespace(read_into=read_into))
    rows, operations = assemble(CpuBackend(1), np.zeros(2, ALIGNMENT), segments, stretches)
    rest = 300_000_000 - MAX_OPERATION_LENGTH
    assert cigars_of(rows, operations) == [f"3D{MAX_OPERATION_LENGTH}={rest}=1X1=", "200000001="]
    assert rows[["identical", "mismatches", "deleted"]].tolist() == [(300_000_001, 1, 3), (200_000_001, 0, 0)]
