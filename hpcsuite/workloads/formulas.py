"""The stage that writes a workload's formulas into a result file."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

import numpy as np

from hpcsuite.result.contents import Formula, Shape
from hpcsuite.workloads.contract import Compute, Context, Piece, Stage
from hpcsuite.workloads.tiling import Box, Tiling, size_of, start_of, whole

_FEWEST_VALUES_IN_A_UNIT, _MOST_UNITS = 1 << 19, 1 << 14
_VALUES_AT_ONCE = 1 << 16  # keeps a formula's temporaries in the cache
_WORKING_BYTES_PER_VALUE = 512


def formula_stage(formulas: Mapping[str, Formula]) -> Stage:
    boxes = [whole(formula.spec.shape) for formula in formulas.values()]
    total = sum(map(size_of, boxes))
    tilings = [_in_runs(box, max(_FEWEST_VALUES_IN_A_UNIT, total // _MOST_UNITS)) for box in boxes]
    firsts = np.array([0, *accumulate(map(len, tilings))])

    def locate(unit: int) -> tuple[str, Box]:
        number = int(firsts.searchsorted(unit, "right")) - 1
        return list(formulas)[number], tilings[number][unit - int(firsts[number])]

    def start(context: Context) -> Compute:
        def compute(unit: int) -> Iterator[Piece]:
            name, tile = locate(unit)
            for box in _in_runs(tile, min(_VALUES_AT_ONCE, context.budget // _WORKING_BYTES_PER_VALUE)):
                yield Piece(name, start_of(box), formulas[name].values(box).astype(formulas[name].spec.dtype))

        return compute

    specs = {name: own.spec for name, own in formulas.items()}
    return Stage("axes", int(firsts[-1]), start, "values", lambda unit: size_of(locate(unit)[1]), total, specs)


def _in_runs(box: Box, values: int) -> Tiling:
    tile: Shape = ()
    for side in reversed(box):
        tile = (max(1, min(len(side), values)), *tile)
        values //= len(side)
    return Tiling(box, tile)
