"""A job's input, as every rank can open it. What is packed or comes from a pipe is first unpacked into parcels."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from hpcsuite.sequences import is_plain
from hpcsuite.workloads.contract import Context, Stage
from hpcsuite.workloads.ims.readers import is_text, open_source
from hpcsuite.workloads.ims.spectra import Source
from hpcsuite.workloads.inputs import Inputs, JoinedParcels
from hpcsuite.workloads.parcels import Catalog

Opener: TypeAlias = Callable[[Context], Source]

_PACKED_BYTES_PER_POINT, _TEXT_BYTES_PER_POINT = 4, 11


@dataclass(frozen=True)
class Origin:
    path: Path
    needs_unpacking: bool
    is_followed: bool
    notices: Sequence[str]
    estimated_points: int

    @classmethod
    def of(cls, path: Path, follow: bool) -> "Origin":
        if is_text(path) and not is_plain(path):
            notices = [f"{path}: is packed or a pipe, so it is read to its end rather than followed"] * follow
            return cls(path, True, False, notices, path.stat().st_size // _PACKED_BYTES_PER_POINT)
        source = open_source(path, following=follow)
        size = int(source.extent().end * source.bytes_per_place)
        points = size // (_TEXT_BYTES_PER_POINT if is_text(path) else _PACKED_BYTES_PER_POINT)
        return cls(path, False, follow, source.notices(), points)

    @property
    def name(self) -> str:
        return str(self.path)

    def stages(self, catalog: Catalog) -> Generator[Stage, None, Opener]:
        if not self.needs_unpacking:
            return lambda _: open_source(self.path, following=self.is_followed)
        inputs = Inputs.of((self.path,), lines=False)
        yield inputs.unpacking()
        tickets = inputs.after_unpacking(catalog).tickets[self.path]
        return lambda context: open_source(self.path, JoinedParcels(context, self.name, tickets))
