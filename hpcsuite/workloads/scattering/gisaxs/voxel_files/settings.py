"""A voxel volume as a job gives it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from hpcsuite.job import Count, InputFile, SettingError
from hpcsuite.workloads.scattering.shapes import Size


@dataclass(frozen=True, kw_only=True)
class Voxels:
    """An array [z, y, x] with slice 0 at the bottom. Several files are one slice each."""

    type: ClassVar[str] = "voxels"
    file: InputFile | Annotated[tuple[InputFile, ...], Count(at_least=1)]
    dataset: str | None = None
    voxel_size: Size | tuple[Size, Size, Size]
    threshold: float | None = None
    label: int | None = None
    subtract_mean: bool = False

    def __post_init__(self) -> None:
        if self.threshold is not None and self.label is not None:
            raise SettingError("label", "cannot be given together with threshold; keep one")

    def files(self) -> tuple[Path, ...]:
        return self.file if isinstance(self.file, tuple) else (self.file,)

    def spacing(self) -> tuple[float, float, float]:
        """A voxel's edges along x, y and z, in nm."""
        size = self.voxel_size
        return size if isinstance(size, tuple) else (size, size, size)
