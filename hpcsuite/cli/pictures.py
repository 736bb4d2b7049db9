"""What the commands that draw have in common."""

import io
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from hpcsuite.cli.file_kinds import PICTURE_SUFFIXES
from hpcsuite.errors import InputError


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=150, layout="constrained")


def check_picture_path(path: Path, sources: Iterable[Path]) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES or path.resolve() in map(Path.resolve, sources):
        raise InputError(f"{path}: a picture needs a name of its own, ending in .png, .pdf or .svg")


def save_picture(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix.lower().removeprefix("."))
    try:
        path.write_bytes(picture.getvalue())
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    print(f"wrote {path}")
