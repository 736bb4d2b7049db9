"""What `hpcsuite export` may know of a format, beyond the function that writes it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from hpcsuite.errors import InputError

if TYPE_CHECKING:
    import h5py


@dataclass(frozen=True)
class Export:
    write: Callable[["h5py.Group", BinaryIO], None]
    suffixes: tuple[str, ...] = ()
    """An output whose name ends in one of these gets this format."""
    is_binary: bool = False
    objection: Callable[["h5py.Group"], str | None] = lambda _: None
    """Why the format does not suit a result, if it does not."""

    def __call__(self, group: "h5py.Group", stream: BinaryIO) -> None:
        if objection := self.objection(group):
            raise InputError(f"the result {objection}")
        self.write(group, stream)
