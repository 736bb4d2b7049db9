"""A destination that keeps nothing, and prints the parcels that are meant for that."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from hpcsuite.driver.checkpoint import folder_for
from hpcsuite.driver.destination import FileDestination
from hpcsuite.driver.document import printed_tickets
from hpcsuite.driver.store import FileStore, bytes_of
from hpcsuite.driver.team import Team
from hpcsuite.errors import HpcsuiteError
from hpcsuite.result.contents import Annex
from hpcsuite.workloads.contract import Workload
from hpcsuite.workloads.parcels import PRINTED, Parcel, Ticket


def _print(data: memoryview) -> None:
    if sys.stdout is None:
        raise HpcsuiteError("standard output cannot be written: it is closed")
    try:
        # A buffer of its own: with PYTHONUNBUFFERED, sys.stdout's would let a write end halfway.
        with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HpcsuiteError(f"standard output cannot be written: {error.strerror}") from None


class _PrintingStore(FileStore):
    def append(self, parcel: Parcel) -> Ticket:
        if parcel.kind != PRINTED:
            return super().append(parcel)
        _print(bytes_of(parcel.rows).data)
        return Ticket(parcel.kind, 0, {}, "", 0, 0, "")


class PrintDestination(FileDestination):
    """One rank takes the units in order, and prints as it goes. Several spool their text, and it is printed last."""

    def __init__(self, temporary: Path, team: Team) -> None:
        super().__init__(temporary, single_writer=team.node_size < team.size)
        if team.size == 1:
            self._store_type = _PrintingStore

    def _fingerprints(self, workload: Workload[Any, Any]) -> list[str]:
        return []  # nothing will resume

    def publish(self, annex: Annex) -> Path:
        tickets = printed_tickets(self.ledger)
        with contextlib.ExitStack() as stack, contextlib.suppress(BrokenPipeError):
            # Removed once they are open: a launcher whose pipe closes kills the ranks before they can tidy up.
            spools = {}
            for name in {ticket.spool for ticket in tickets}:
                spools[name] = stack.enter_context((path := folder_for(self._output) / name).open("rb"))
                path.unlink()
            for ticket in tickets:
                spools[ticket.spool].seek(ticket.offset)
                _print(memoryview(spools[ticket.spool].read(ticket.size)))
        return self._output
