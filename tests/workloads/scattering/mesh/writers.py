"""Meshes as the contents of files."""

import struct

from .bodies import fanned


def _row(values):
    return " ".join(map(str, values))


def _text(*lines):
    return "\n".join(lines) + "\n"


def off(mesh):
    vertices, faces = mesh
    return _text("OFF", f"{len(vertices)} {len(faces)} 0", *map(_row, vertices), *(_row([len(f), *f]) for f in faces))


def obj(mesh):
    vertices, faces = mesh
    return _text(*(f"v {_row(v)}" for v in vertices), *(f"f {_row(i + 1 for i in face)}" for face in faces))


def stl(mesh):
    vertices, faces = fanned(mesh)
    lines = []
    for face in faces:
        corners = (f"  vertex {_row(vertex)}" for vertex in vertices[face])
        lines += ["facet normal 0 0 0", " outer loop", *corners, " endloop", "endfacet"]
    return _text("solid body", *lines, "endsolid body")


def binary_stl(mesh, header=b""):
    vertices, faces = fanned(mesh)
    records = (struct.pack("<12fH", 0, 0, 0, *vertices[face].ravel(), 0) for face in faces)
    return header.ljust(80) + struct.pack("<I", len(faces)) + b"".join(records)


def _ply_header(mesh, encoding):
    return _text(
        "ply",
        f"format {encoding} 1.0",
        f"element vertex {len(mesh[0])}",
        *(f"property double {axis}" for axis in "xyz"),
        f"element face {len(mesh[1])}",
        "property list uchar int vertex_indices",
        "end_header",
    )


def ply(mesh):
    return _ply_header(mesh, "ascii") + off(mesh).split("\n", 2)[2]


def binary_ply(mesh, order="<"):
    vertices, faces = mesh
    header = _ply_header(mesh, "binary_little_endian" if order == "<" else "binary_big_endian")
    records = (struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces)
    return header.encode() + vertices.astype(f"{order}f8").tobytes() + b"".join(records)


TEXT_WRITERS = {"a.off": off, "a.obj": obj, "a.stl": stl, "a.ply": ply}
WRITERS = {**TEXT_WRITERS, "binary.stl": binary_stl, "binary.ply": binary_ply}
