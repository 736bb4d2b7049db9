"""Geomview's OFF: a keyword, the counts, a line for each vertex and a line for each face, with indices from 0."""

import re
from dataclasses import dataclass

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.mesh.arrays import Floats
from hpcsuite.workloads.scattering.mesh.faults import MAX_COORDINATE, MeshFault, check_size
from hpcsuite.workloads.scattering.mesh.formats.lines import LineReader, Lines, quoted
from hpcsuite.workloads.scattering.mesh.formats.pieces import Pieces
from hpcsuite.workloads.scattering.mesh.polygons import Polygons

KEYWORD = re.compile(r"(?P<colour>(?i:(ST)?N?C))?(?i:ST)?N?(?P<weight>4?)(?P<dimension>n?)(?i:OFF)")
COUNTS = re.compile(r"([0-9]{1,30}) ([0-9]{1,30})( -?[0-9]+)?")
COLOUR_WORDS = 4


@dataclass(frozen=True)
class Header:
    vertices: int
    faces: int
    weighted: bool  # vertices are homogeneous: x y z w
    coloured: bool


def read_off(data: bytes) -> Polygons:
    reader = LineReader(data)
    header = _read_header(reader)
    pieces = Pieces()
    first_size = 0
    for lines in reader.take(header.vertices, "vertices"):
        pieces.add_vertices(_vertices(lines, header.weighted))
        first_size = first_size or int(lines.sizes[0])
        if not header.coloured:  # colours differ in length, but anything else that does is a slip or a wrong count
            lines.refuse(lines.sizes != first_size, f"expected a vertex of {first_size} numbers, got {{line}}")
    for lines in reader.take(header.faces, "faces"):
        sizes = lines.integers(lines.heads)
        spare = lines.sizes - 1 - sizes
        lines.refuse(
            (sizes < 0) | (spare < 0) | (spare > COLOUR_WORDS),
            "a face is a count, that many vertex indices and perhaps a colour; got {line}",
        )
        pieces.add_faces(lines.integers(joined_ranges(lines.heads + 1, sizes)), sizes, lines.numbers)
    reader.expect_end()
    return pieces.polygons()


def _read_header(reader: LineReader) -> Header:
    """The keyword is optional, and the counts may follow it on its line."""
    line = " ".join(reader.next_words("the OFF header"))
    keyword = KEYWORD.match(line)
    if keyword:
        line = line[keyword.end() :].strip() or " ".join(reader.next_words("the counts"))
        if line.upper().startswith("BINARY"):
            raise MeshFault("binary OFF is not read: save the mesh as text", reader.last_line)
        # nOFF states its dimension, and only that tells it from a NOFF in lower case.
        if keyword["dimension"] and len(line.split()) in (1, 4):
            dimension, _, line = line.partition(" ")
            if dimension != "3":
                raise MeshFault(f"the mesh must have 3 dimensions, got {quoted(dimension)}", reader.last_line)
            line = line or " ".join(reader.next_words("the counts"))
    counts = COUNTS.fullmatch(line)
    if counts is None:
        expected = "the counts of vertices, faces and edges" if keyword else "the keyword OFF"
        raise MeshFault(f"expected {expected}, got {quoted(line)}", reader.last_line)
    check_size(int(counts[1]), int(counts[2]), reader.last_line)
    weighted, coloured = (bool(keyword and keyword[name]) for name in ("weight", "colour"))
    return Header(int(counts[1]), int(counts[2]), weighted, coloured)


def _vertices(lines: Lines, weighted: bool) -> Floats:
    width = 4 if weighted else 3
    lines.refuse(lines.sizes < width, f"a vertex needs {width} coordinates, got {{line}}")
    values = lines.coordinates(lines.heads[:, None] + np.arange(width))
    if not weighted:
        return values
    vertices, weights = values[:, :3], values[:, 3:]
    at_infinity = np.abs(vertices).max(axis=1) >= MAX_COORDINATE * np.abs(weights[:, 0])
    lines.refuse(at_infinity, "the vertex {line} is at infinity")
    return vertices / weights
