"""The records of a binary PLY file. Lists make them differ in length, so each must be found from the one before."""

from dataclasses import dataclass

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, first
from hpcsuite.workloads.scattering.mesh.faults import MAX_COORDINATE, MeshFault, check_size
from hpcsuite.workloads.scattering.mesh.formats.lines import quoted
from hpcsuite.workloads.scattering.mesh.formats.ply_header import AXES, CORNERS, Element
from hpcsuite.workloads.scattering.mesh.polygons import Polygons

WINDOW_BYTES = 1 << 15
INTEGER_BOUND = 1 << 40  # past any file's size, yet sums of such lengths cannot overflow


@dataclass(frozen=True)
class Records:
    data: bytes
    byte_order: str
    element: Element

    def values(self, type_code: str, positions: Indices) -> Floats:
        """The numbers at byte positions. One past the end gives an arbitrary number."""
        dtype = np.dtype(self.byte_order + type_code)
        at_every_byte = np.ndarray(len(self.data) - dtype.itemsize + 1, dtype, self.data, strides=(1,))
        with np.errstate(invalid="ignore"):  # a signalling NaN
            values: Floats = at_every_byte[np.minimum(positions, len(at_every_byte) - 1)].astype(np.float64)
        return values

    def integers(self, type_code: str, positions: Indices) -> Indices:
        """As `values`, with -1 for what is not a whole number."""
        values = self.values(type_code, positions)
        with np.errstate(invalid="ignore"):
            whole = (np.abs(values) < INTEGER_BOUND) & (values == np.floor(values))
        return np.where(whole, values, -1).astype(np.int64)

    def walk(self, position: Indices, until: str | None = None) -> Indices:
        """From the starts of records to their property `until`, or to their ends."""
        for held in self.element.properties:
            if held.name == until:
                break
            if held.count_type:
                counts = self.integers(held.count_type, position)
                counts[counts < 0] = len(self.data)
                position = position + _size(held.count_type) + counts * _size(held.value_type)
            else:
                position = position + _size(held.value_type)
        return position

    def bounds(self, start: int) -> Indices:
        """Where each record starts, and last where they all end."""
        found = [np.array([start])]
        missing = self.element.count
        while missing:
            ends = (self._equal_run(start, missing) if len(found) == 1 else self._chain(start))[:missing]
            ends = ends[ends <= len(self.data)]
            if len(ends) == 0:
                name, count = self.element.name, self.element.count
                raise MeshFault(
                    f"the file is truncated or damaged: it ends after {count - missing} of {count} records",
                    f"{name if name.isalnum() else quoted(name)} {count - missing + 1}",
                )
            found.append(ends)
            start, missing = int(ends[-1]), missing - len(ends)
        return np.concatenate(found)

    def _equal_run(self, start: int, count: int) -> Indices:
        """The ends of the leading records that are as long as the first: in most files, of all."""
        size = int(self.walk(np.array([start]))[0]) - start
        starts = start + size * np.arange(min(count, (len(self.data) - start) // size))
        ends = self.walk(starts)
        differs = ends != starts + size
        return ends[: first(differs) + 1] if differs.any() else ends

    def _chain(self, start: int) -> Indices:
        """The ends of the records that start within a window, by doubling the jumps from every byte in it."""
        ends = self.walk(start + np.arange(WINDOW_BYTES))
        jump = np.append(np.minimum(ends - start, WINDOW_BYTES), WINDOW_BYTES)
        chain = np.zeros(1, np.int64)
        while chain[-1] < WINDOW_BYTES:
            chain = np.append(chain, jump[chain])
            jump = jump[jump]
        return ends[chain[chain < WINDOW_BYTES]]


def read_binary_records(data: bytes, start: int, byte_order: str, elements: list[Element]) -> Polygons:
    for element in elements:
        records = Records(data, byte_order, element)
        bounds = records.bounds(start)
        if element.name == "vertex":
            vertices = _vertices(records, bounds[:-1])
        elif element.name == "face":
            corners, sizes = _faces(records, bounds[:-1])
        start = int(bounds[-1])
    if data[start:].strip(b"\0 \r\n"):
        raise MeshFault(f"the file goes on for {len(data) - start} bytes past the counts in its header")
    return Polygons(vertices, corners, sizes, np.arange(1, len(sizes) + 1), binary=True).checked()


def _vertices(records: Records, starts: Indices) -> Floats:
    types = {held.name: held.value_type for held in records.element.properties}
    vertices = np.stack([records.values(types[axis], records.walk(starts, axis)) for axis in AXES], axis=1)
    wrong = ~(np.abs(vertices.ravel()) <= MAX_COORDINATE)
    if wrong.any():
        raise MeshFault(
            f"expected a finite number within {MAX_COORDINATE:g}, got {vertices.flat[first(wrong)]:g}",
            f"vertex {first(wrong) // 3 + 1}",
        )
    return vertices


def _faces(records: Records, starts: Indices) -> tuple[Indices, Indices]:
    held = next(held for held in records.element.properties if held.name == CORNERS)
    lists = records.walk(starts, CORNERS)
    sizes = records.integers(held.count_type, lists)
    check_size(triangles=int(sizes.sum()) - 2 * len(sizes))
    positions = joined_ranges(lists + _size(held.count_type), sizes, step=_size(held.value_type))
    return records.integers(held.value_type, positions), sizes


def _size(type_code: str) -> int:
    return np.dtype(type_code).itemsize
