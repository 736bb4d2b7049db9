"""Geomview's OFF: a keyword, the counts, a line for each vertex and a line for each face, with indices from 0."""

import re

import numpy as np

from ..arrays import Floats, ranges
from ..faults import MAX_COORDINATE, MeshFault, check_size
from ..polygons import Polygons
from .lines import LineReader, Lines, quoted
from .pieces import Pieces

KEYWORD = re.compile(r"(?i:ST|C|N(?=[4Cc]))*N?(?P<weight>4?)(?P<dimension>n?)(?i:OFF)")
COUNTS = re.compile(r"([0-9]{1,30}) ([0-9]{1,30})( -?[0-9]+)?")
COLOUR_WORDS = 4


def read_off(data: bytes) -> Polygons:
    reader = LineReader(data)
    vertex_count, face_count, weighted = _read_header(reader)
    pieces = Pieces()
    for lines in reader.take(vertex_count, "vertices"):
        pieces.add_vertices(_vertices(lines, weighted))
    for lines in reader.take(face_count, "faces"):
        sizes = lines.integers(lines.heads)
        spare = lines.sizes - 1 - sizes
        lines.refuse(
            (sizes < 0) | (spare < 0) | (spare > COLOUR_WORDS),
            "a face is a count, that many vertex indices and perhaps a colour; got {line}",
        )
        pieces.add_faces(lines.integers(ranges(lines.heads + 1, sizes)), sizes, lines.numbers)
    reader.expect_end()
    return pieces.polygons()


def _read_header(reader: LineReader) -> tuple[int, int, bool]:
    """The counts of vertices and faces, and whether vertices are homogeneous. The keyword is optional."""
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
    return int(counts[1]), int(counts[2]), bool(keyword and keyword["weight"])


def _vertices(lines: Lines, weighted: bool) -> Floats:
    width = 4 if weighted else 3
    lines.refuse(lines.sizes < width, f"a vertex needs {width} coordinates, got {{line}}")
    values = lines.coordinates(lines.heads[:, None] + np.arange(width))
    if not weighted:
        return values
    vertices, weights = values[:, :3], values[:, 3:]
    lines.refuse((np.abs(vertices) >= MAX_COORDINATE * np.abs(weights)).any(axis=1), "the vertex {line} is at infinity")
    return vertices / weights
