"""Stanford PLY: a header that declares elements and their properties, then the records as text or binary."""

import re

import numpy as np

from hpcsuite.result.ragged import joined_ranges
from hpcsuite.workloads.scattering.mesh.arrays import Indices
from hpcsuite.workloads.scattering.mesh.formats.lines import LineReader, Lines
from hpcsuite.workloads.scattering.mesh.formats.pieces import Pieces
from hpcsuite.workloads.scattering.mesh.formats.ply_binary import read_binary_records
from hpcsuite.workloads.scattering.mesh.formats.ply_header import AXES, CORNERS, Element, read_header
from hpcsuite.workloads.scattering.mesh.polygons import Polygons

MAX_HEADER_BYTES = 1 << 20


def read_ply(data: bytes) -> Polygons:
    header = _binary_header(data[:MAX_HEADER_BYTES])
    reader = LineReader(header or data)
    byte_order, elements = read_header(reader)
    if byte_order:
        return read_binary_records(data, len(header or data), byte_order, elements)
    pieces = Pieces()
    for element in elements:
        for lines in reader.take(element.count, f"{element.name} records"):
            words = _locate(lines, element)
            if element.name == "vertex":
                pieces.add_vertices(lines.coordinates(np.stack([words[axis] for axis in AXES], axis=1)))
            elif element.name == "face":
                sizes = lines.integers(words[CORNERS])
                pieces.add_faces(lines.integers(joined_ranges(words[CORNERS] + 1, sizes)), sizes, lines.numbers)
    reader.expect_end()
    return pieces.polygons()


def _binary_header(head: bytes) -> bytes:
    """The header if binary records follow it, else nothing."""
    # After a lone carriage return, a line feed is the first byte of the records.
    line_end = rb"\r" if re.search(rb"(?i)ply[ \t]*\r[^\r\n]", head[:16]) else rb"\r*\n"
    end = re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*" + line_end, head)
    header = head[: end.end()] if end else b""
    return header if re.search(rb"(?i)[\r\n][ \t]*format[ \t]+binary", header) else b""


def _locate(lines: Lines, element: Element) -> dict[str, Indices]:
    """The word at which each property starts, for each line."""
    cause = f"{{line}} does not match the properties of the element declared on line {element.line}"
    words = {}
    word, end = lines.heads, lines.heads + lines.sizes
    for held in element.properties:
        lines.refuse(word >= end, cause)
        words[held.name] = word
        if held.count_type:
            sizes = lines.integers(word)
            lines.refuse(sizes < 0, cause)
            word = word + sizes
        word = word + 1
    lines.refuse(word != end, cause)
    return words
