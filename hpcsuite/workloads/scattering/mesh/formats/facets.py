"""Tables of facets without vertices, as text or HDF5. A row is an area, a unit outward normal and a centroid."""

import io
import re
from typing import NamedTuple

import numpy as np

from hpcsuite.result.contents import HDF5_SIGNATURE
from hpcsuite.workloads.scattering.mesh.arrays import Floats, first, length
from hpcsuite.workloads.scattering.mesh.faults import MAX_COORDINATE, MeshFault
from hpcsuite.workloads.scattering.mesh.formats.lines import LineReader
from hpcsuite.workloads.scattering.mesh.formats.source import is_text, plain_text

MOST_FACETS = 2_000_000
_DATASET, _COLUMNS = "shape_def", 7
_ERROR_CELL = re.compile(rb"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_TEXT_START = re.compile(rb"(?:\s++|#.*+)*+[-+.0-9][-+.,0-9eE]*+[ \t;]++[-+.0-9]")


class Facets(NamedTuple):
    areas: Floats
    normals: Floats
    centroids: Floats


def holds_facets(data: bytes) -> bool:
    head = data[: 1 << 16]
    return head.startswith(HDF5_SIGNATURE) or (is_text(head) and bool(_TEXT_START.match(plain_text(head))))


def read_facets(data: bytes) -> Facets:
    table = _stored_table(data) if data.startswith(HDF5_SIGNATURE) else _written_table(data)
    is_wrong = ~(np.abs(table) <= MAX_COORDINATE).all(axis=1) | (table[:, 0] < 0)
    if is_wrong.any():
        raise MeshFault("a facet needs finite numbers, and an area that is not negative", f"face {first(is_wrong) + 1}")
    has_area, lengths = table[:, 0] > 0, length(table[:, 1:4])
    if (is_wrong := has_area & (np.abs(lengths - 1) > 0.01)).any():
        raise MeshFault("the numbers 2 to 4 of a facet must be a unit normal", f"face {first(is_wrong) + 1}")
    if not has_area.any():
        raise MeshFault("the file holds no faces")
    table = table[has_area]
    return Facets(table[:, 0], table[:, 1:4] / lengths[has_area, None], table[:, 4:])


def _written_table(data: bytes) -> Floats:
    text = plain_text(data)
    if cell := _ERROR_CELL.search(text):  # it would pass for a comment
        raise MeshFault(f"expected a number, got {cell[0].decode()}", text.count(b"\n", 0, cell.start()) + 1)
    blocks, count = [np.empty((0, _COLUMNS))], 0
    for lines in LineReader(text).rest():
        lines.refuse(lines.sizes != _COLUMNS, "a facet is 7 numbers: its area, normal and centroid; got {line}")
        _check_count(count := count + len(lines))
        blocks.append(lines.coordinates(lines.heads[:, None] + np.arange(_COLUMNS)))
    return np.concatenate(blocks)


def _stored_table(data: bytes) -> Floats:
    import h5py

    try:
        with h5py.File(io.BytesIO(data), "r") as file:
            table = file.get(_DATASET)
            if not isinstance(table, h5py.Dataset) or (table.shape or ())[1:] != (7,) or table.dtype.kind not in "fiu":
                raise MeshFault(f"an HDF5 mesh needs a dataset {_DATASET} of numbers, with {_COLUMNS} columns")
            _check_count(len(table))
            return np.asarray(table, np.float64)
    except (OSError, KeyError, ValueError, RuntimeError, OverflowError):
        raise MeshFault("the HDF5 file is truncated or damaged") from None


def _check_count(count: int) -> None:
    if count > MOST_FACETS:
        raise MeshFault(f"the table is past the limit of {MOST_FACETS:,} facets")
