"""The kernels of clustering and extension, and the constants that they share with the Python code."""

from pathlib import Path

from hpcsuite.backend import Program
from hpcsuite.framework.workload import Kernels

REACH = 10_000  # the most letters of either sequence in one extension, as in nucmer
PROBE_MODE = 8  # the bit of an extension's mode that limits it to PROBE_LENGTH letters
PROBE_LENGTH = 512
UNKNOWN_TARGET = -2
QUERY_KEY_BITS = 24  # of an extension's key, which leaves 40 for its position in the reference
GAPLESS_OPERATIONS = 5  # two mismatches, and the runs around them
WORKSPACE_ARRAYS = 15  # of a matrix
WORKSPACE_MARGIN = 40  # a warp may read and write this far past an array's last column
TILE = 512  # the matches that one thread chains
TILE_HALO = 128  # it sees this many more on each side
TILE_WORDS = 8 * (TILE + 2 * TILE_HALO)


def _program(name: str) -> Program:
    program = Program(Path(__file__).parent / "kernels" / name)
    return program.define(REACH=REACH, PROBE_MODE=PROBE_MODE, PROBE_LENGTH=PROBE_LENGTH)


CLUSTER = _program("cluster.cu").define(TILE_WORDS=TILE_WORDS)
EXTEND = (
    _program("extend.cu")
    .define(GAPLESS_OPERATIONS=GAPLESS_OPERATIONS, WORKSPACE_ARRAYS=WORKSPACE_ARRAYS, WORKSPACE_MARGIN=WORKSPACE_MARGIN)
    .define(RESIDENT_BLOCKS=5)
)
PIECES, ASSEMBLE = map(_program, ("pieces.cu", "assemble.cpp"))
JOIN = _program("join.cpp").define(UNKNOWN_TARGET=UNKNOWN_TARGET, QUERY_KEY_BITS=QUERY_KEY_BITS)
PLACE = {"int32": _program("place.cu").define(NUMBER="i32"), "int64": _program("place.cu").define(NUMBER="i64")}
ON_DEVICE = (*PLACE.values(), CLUSTER, EXTEND, PIECES)


def kernels() -> list[Kernels]:
    return [Kernels(ON_DEVICE), Kernels([JOIN, ASSEMBLE], gpu=False)]
