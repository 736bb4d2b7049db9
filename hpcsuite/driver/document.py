"""A file in a workload's own format, which is its PRINTED parcels end to end."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from hpcsuite.driver.journal import Ledger
from hpcsuite.driver.store import SPOOL_PREFIX, Store, reporting_disk_errors
from hpcsuite.workloads.parcels import PRINTED, Ticket, first_rows


def printed_tickets(ledger: Ledger) -> list[Ticket]:
    entries = sorted(ledger.entries(), key=lambda entry: (entry.stage, entry.unit))
    return [ticket for entry in entries for ticket in entry.tickets if ticket.kind == PRINTED and ticket.size]


def write_document(path: Path, tickets: Sequence[Ticket], store: Store, spools: Path | None) -> None:
    """It appears whole or not at all. A spool that holds its start is completed and renamed, which spares a copy."""
    target = Path(os.path.realpath(path))
    with reporting_disk_errors(path):
        if spools and spools.stat().st_dev == target.parent.stat().st_dev:
            kept = _spooled_start(tickets)
            draft = spools / (tickets[0].spool if kept else f"{SPOOL_PREFIX}document")
            _complete(draft, tickets, kept, store)
            try:
                _rename(draft, target)
            except OSError:  # two mounts of one file system
                _copy(draft, target)
            return
        with _draft_beside(target) as draft:
            _complete(draft, tickets, 0, store)


def _spooled_start(tickets: Sequence[Ticket]) -> int:
    """How many of the first tickets lie in place in one spool; 0 if that spool holds later ones too."""
    own = [number for number, ticket in enumerate(tickets) if ticket.spool == tickets[0].spool]
    places = first_rows(tickets)
    return len(own) if all(tickets[number].offset == places[number] for number in own) and own[-1] < len(own) else 0


def _complete(draft: Path, tickets: Sequence[Ticket], kept: int, store: Store) -> None:
    with draft.open("ab") as file:
        file.truncate(sum(ticket.size for ticket in tickets[:kept]))
        for ticket in tickets[kept:]:
            file.write(store.fetch(ticket, 0, ticket.size).data)


def _rename(draft: Path, target: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.copymode(target, draft)
    target.unlink(missing_ok=True)  # a rename over a file makes ext4 write all of the new one out first
    draft.rename(target)


def _copy(source: Path, target: Path) -> None:
    with _draft_beside(target) as draft:
        shutil.copyfile(source, draft)


@contextlib.contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        yield draft
        _rename(draft, target)
    finally:
        draft.unlink(missing_ok=True)
