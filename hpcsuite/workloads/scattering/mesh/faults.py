"""What is wrong with a mesh, and where."""

from pathlib import Path

MAX_TRIANGLES = 50_000_000
MAX_VERTICES = 3 * MAX_TRIANGLES
MAX_COORDINATE = 1e30  # no product that the checks form can overflow below this


class MeshFault(Exception):
    """A cause and its place: a line number, or for a binary file words such as "face 7"."""

    def __init__(self, cause: str, place: int | str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.place = place

    def message(self, path: Path) -> str:
        if self.place is None:
            return f"{path}: {self.cause}"
        separator = ": " if isinstance(self.place, str) else ":"
        return f"{path}{separator}{self.place}: {self.cause}"


def check_size(vertices: int = 0, triangles: int = 0, place: int | str | None = None) -> None:
    if triangles > MAX_TRIANGLES:
        raise MeshFault(f"{triangles:,} faces are past the limit of {MAX_TRIANGLES:,} triangles", place)
    if vertices > MAX_VERTICES:
        raise MeshFault(f"{vertices:,} vertices are past the limit of {MAX_VERTICES:,}", place)
