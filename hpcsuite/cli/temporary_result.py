"""A place for the checkpoint of a command that only prints."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hpcsuite.driver.team import Team
from hpcsuite.errors import HpcsuiteError
from hpcsuite.result.temporary import removed_afterwards


@contextlib.contextmanager
def temporary_result(team: Team) -> Iterator[Path]:
    """Collective. Other nodes cannot see it."""
    folder = team.on_root(_temporary_folder)
    # On every rank: once the first has ended, a launcher may kill the others before they can tidy up.
    with removed_afterwards(folder):
        yield folder / "result.h5"


def _temporary_folder() -> Path:
    try:
        return Path(tempfile.mkdtemp(prefix="hpcsuite-")).absolute()
    except OSError as error:
        raise HpcsuiteError(f"no temporary folder can be made: {error.strerror}; set TMPDIR") from None
