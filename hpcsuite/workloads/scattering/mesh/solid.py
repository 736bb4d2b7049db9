"""The steps from a mesh file to a solid: read, close, orient, triangulate, unite and untangle."""

import contextlib
import re
import stat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import InputError
from hpcsuite.io.compression import MAGIC_BYTES, compression_of, read_whole
from hpcsuite.io.suffixes import COMPRESSED
from hpcsuite.workloads.scattering.mesh.closure import close_surface
from hpcsuite.workloads.scattering.mesh.crossings import miscounted_volume
from hpcsuite.workloads.scattering.mesh.formats.facets import Facets, holds_facets, read_facets, reconstruct
from hpcsuite.workloads.scattering.mesh.formats.obj import read_obj
from hpcsuite.workloads.scattering.mesh.formats.off import read_off
from hpcsuite.workloads.scattering.mesh.formats.ply import read_ply
from hpcsuite.workloads.scattering.mesh.formats.stl import is_binary_stl, read_stl
from hpcsuite.workloads.scattering.mesh.formats.text import is_text, plain_text
from hpcsuite.workloads.scattering.mesh.orientation import orient
from hpcsuite.workloads.scattering.mesh.outer_surface import MAX_MISCOUNT, outer_surface
from hpcsuite.workloads.scattering.mesh.polygons import MeshError, Polygons
from hpcsuite.workloads.scattering.mesh.union import unite
from hpcsuite.workloads.scattering.mesh.winding import measure_shells, wind_consistently

MAX_BYTES = 4 << 30
SNIFFED_BYTES = 1 << 16
# By extension: the reader, and how a text file of the format starts.
FORMATS = {
    ".ply": (read_ply, rb"\s*ply\s"),
    ".stl": (read_stl, rb"\s*solid"),
    ".off": (read_off, rb"\s*(st)?c?n?4?n?off"),
    ".obj": (read_obj, rb"(?s)(.*\n)?[ \t]*(v|mtllib)[ \t]"),
}


class Solid(NamedTuple):
    """A closed surface. Triangles that are fanned from a non-convex polygon are right only as a signed sum."""

    vertices: NDArray[np.float64]  # [vertices, 3]: in the file's units and about its origin; only those that are used
    triangles: NDArray[np.int32]  # [triangles, 3]: anticlockwise as seen from outside; in file order unless repaired
    warnings: tuple[str, ...] = ()  # about repairs and doubtful parts; each names the file


def read_solid(path: Path, content: bytes | None = None) -> Solid:
    """Reads a mesh file, or raises an InputError that says where it is wrong. `content` saves reading it again."""
    try:
        surface = _read_surface(path, content)
        if isinstance(surface, Facets):
            vertices, corners, warnings = reconstruct(surface)
            return Solid(vertices, corners, tuple(f"{path}: {warning}" for warning in warnings))
        polygons, edges = close_surface(surface)
        del surface  # a welded mesh is a copy
        shells = measure_shells(polygons, wind_consistently(polygons, edges))
        flipped, nesting, warnings = orient(shells)
        union = unite(shells, nesting)
    except MeshError as error:
        raise InputError(error.message(path)) from None
    vertices = polygons.vertices
    triangles, face = polygons.fan()
    triangles[flipped[face]] = triangles[flipped[face]][:, [0, 2, 1]]
    if union:
        triangles = np.concatenate([triangles[~union.replaces[face]], union.triangles + len(vertices)])
        vertices = np.concatenate([vertices, union.vertices])
        warnings.append("bodies overlap: united them, so that the volume that they share counts once")
    used = np.zeros(len(vertices), bool)
    used[triangles] = True
    renumbered = np.cumsum(used, dtype=np.int32) - 1
    vertices, triangles = vertices[used], renumbered[triangles]
    if (miscount := miscounted_volume(vertices, triangles)) and miscount.share > MAX_MISCOUNT:
        try:
            vertices, triangles = outer_surface(vertices, triangles, miscount)
        except MeshError as error:
            raise InputError(error.message(path)) from None
        warnings.append("the surface passes through itself: kept its outside, so that all that it encloses counts once")
    return Solid(vertices, triangles, tuple(f"{path}: {warning}" for warning in (*polygons.warnings, *warnings)))


def _read_surface(path: Path, content: bytes | None) -> Polygons | Facets:
    """Chooses the reader by the file's extension, or failing that by its content."""
    data = _read_bytes(path) if content is None else content
    if not data:
        raise MeshError("the file is empty")
    name = Path(path.name.lower())
    extension = Path(name.stem).suffix if name.suffix in COMPRESSED else name.suffix
    known = extension if extension in FORMATS else _extension_for(data)
    if known:
        read, _ = FORMATS[known]
        return read(data)
    if holds_facets(data) or (extension == ".dat" and is_text(data)):
        return read_facets(path, data)
    raise MeshError("this is not an OBJ, STL, PLY or OFF mesh, by its extension or by its content")


def _read_bytes(path: Path) -> bytes:
    """Returns the file's content, decompressed if need be."""
    with contextlib.suppress(OSError):  # which read_whole then explains
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise MeshError("this is not a regular file")
        if status.st_size > MAX_BYTES:
            raise MeshError(f"the file is larger than the limit of {MAX_BYTES >> 30} GiB")
        data = path.read_bytes()  # in one read, without a copy
        if not compression_of(data[:MAGIC_BYTES]):
            return data
    return read_whole(path, MAX_BYTES, "a mesh")


def _extension_for(data: bytes) -> str | None:
    head = data[:SNIFFED_BYTES]
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*ply\s", head):
        return ".ply"
    if is_binary_stl(data):
        return ".stl"
    if is_text(head):
        text = re.sub(rb"#.*", b"", plain_text(head)).lower()
        for extension, (_, signature) in FORMATS.items():
            if re.match(signature, text):
                return extension
    return None
