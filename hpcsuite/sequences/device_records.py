"""Records that stay on the device."""

from dataclasses import dataclass

from hpcsuite.backend import Array


@dataclass(frozen=True, eq=False)
class DeviceRecords:
    count: int
    letters: Array
    """Upper-case uint8, all records end to end."""
    starts: Array
    """int64 [count + 1], into `letters`."""
    names: Array
    """uint8, end to end."""
    name_starts: Array
    """int64 [count + 1], into `names`."""
    continues: bool = False
    """The first record goes on from the last one of the part before, and has no name here."""
