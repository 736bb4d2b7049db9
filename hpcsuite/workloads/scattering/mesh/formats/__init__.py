"""One reader for each file format, and the choice between them."""

import re
from collections.abc import Callable
from pathlib import Path

from ..faults import MeshFault
from ..polygons import Polygons
from .obj import read_obj
from .off import read_off
from .ply import read_ply
from .source import is_text, plain_text, read_bytes
from .stl import holds_counted_triangles, read_stl

READERS: dict[str, Callable[[bytes], Polygons]] = {
    ".obj": read_obj,
    ".off": read_off,
    ".ply": read_ply,
    ".stl": read_stl,
}
SNIFFED_BYTES = 1 << 16
SIGNATURES = {
    ".ply": rb"\s*ply\s",
    ".stl": rb"\s*solid",
    ".off": rb"\s*(st)?c?n?4?n?off",
    ".obj": rb"(?s)(.*\n)?[ \t]*(v|mtllib)[ \t]",
}


def read_polygons(path: Path) -> Polygons:
    data = read_bytes(path)
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    return READERS[extension if extension in READERS else _extension_for(data)](data)


def _extension_for(data: bytes) -> str:
    head = data[:SNIFFED_BYTES]
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*ply\s", head):
        return ".ply"
    if holds_counted_triangles(data):
        return ".stl"
    if is_text(head):
        text = re.sub(rb"#.*", b"", plain_text(head)).lower()
        for extension, signature in SIGNATURES.items():
            if re.match(signature, text):
                return extension
    raise MeshFault("this is not an OBJ, STL, PLY or OFF mesh, by its extension or by its content")
