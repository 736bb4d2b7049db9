"""A fit's variables as dotted keys. They are found by changing the deck's number and seeing what moves in the job."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hpcsuite.errors import InputError
from hpcsuite.workloads.scattering.gisaxs.decks.context import Context, Plain
from hpcsuite.workloads.scattering.gisaxs.decks.simulation import simulation_of
from hpcsuite.workloads.scattering.gisaxs.decks.tree import Block, Entry

NEARLY_ZERO = 1e-200
"""Keeps a key in the job that 0 would leave out, and is written as 0."""
_STEP = re.compile(r"""\s*(\w+)\s*(?:\[\s*['"]?([^]]*?)['"]?\s*\])?((?:\[[0-9]{1,9}\])*)\s*(?::|\Z)""")
_DEFAULTS = {"xrot": "0", "yrot": "0", "zrot": "0", "iratio": "1", "scaling": "1", "smearing": "1"}
_PROBE = 1e-3  # of the range


@dataclass(frozen=True)
class Variable:
    entry: Entry
    indices: tuple[int, ...]

    def get(self) -> float:
        value: Any = self.entry.value
        for index in self.indices:
            value = value[index] if isinstance(value, list) and index < len(value) else []
        return self.entry.number(value)

    def set(self, number: float) -> None:
        text = repr(number or NEARLY_ZERO)
        if not self.indices:
            self.entry.value = text
            return
        items: Any = self.entry.value
        for index in self.indices[:-1]:
            items = items[index]
        items[self.indices[-1]] = text


def find_variable(deck: Block, path: str) -> Variable | None:
    """`path` is such as shape['p']:param['radius']:min or structure['g']:grain:transvec[2]."""
    block, start = deck, 0
    while step := _STEP.match(path, start):
        (key, chosen, further), start = step.groups(), step.end()
        found = [entry for entry in block.entries if entry.key == key]
        if start == len(path):
            if not found and key in (*_DEFAULTS, "transvec"):
                found = [Entry(key, block.origin, _DEFAULTS.get(key) or ["0", "0", "0"])]
                block.entries += found
            return _number_in(found[0], f"{chosen or ''}{further}") if found else None
        blocks = [own.value for own in found if isinstance(own.value, Block) and _is_named(own.value, chosen)]
        if len(blocks) != 1:
            return None
        block = blocks[0]
    return None


def slopes_of(deck: Block, variable: Variable, job: Plain, low: float, high: float) -> dict[str, tuple[float, float]]:
    """The factor and the offset of each number of the job that follows it; none unless all do so linearly."""
    start, numbers = variable.get(), dict(_numbers(job, ""))
    step = _PROBE * (high - low)
    for signed in (step, -step):  # a shape may change its kind on one side
        try:
            near, far = (_moved(deck, variable, start + signed * count) for count in (1, 2))
        except InputError:
            continue
        finally:
            variable.set(start)
        if not near.keys() == far.keys() == numbers.keys():
            continue
        moved = {key: own for key, own in numbers.items() if not math.isclose(own, far[key], rel_tol=1e-11)}
        if all(math.isclose(2 * (near[key] - own), far[key] - own, rel_tol=1e-6) for key, own in moved.items()):
            factors = {key: float(f"{(far[key] - own) / (2 * signed):.9g}") for key, own in moved.items()}
            return {key: (factor, _offset(moved[key], factor * start)) for key, factor in factors.items()}
    return {}


def _offset(value: float, product: float) -> float:
    return 0.0 if math.isclose(value, product, rel_tol=1e-7) else value - product


def _moved(deck: Block, variable: Variable, value: float) -> dict[str, float]:
    variable.set(value)
    return dict(_numbers(simulation_of(Context(deck)), ""))


def _numbers(value: object, key: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, float):
        yield key[1:], value
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(item, f"{key}.{name}")


def _is_named(block: Block, name: str | None) -> bool:
    return name is None or any(own.key in ("key", "type", "shape:key") and own.value == name for own in block.entries)


def _number_in(entry: Entry, indices: str) -> Variable | None:
    variable = Variable(entry, tuple(map(int, re.findall(r"[0-9]{1,9}", indices))))
    try:
        variable.get()
    except InputError:
        return None
    return variable
