"""Folders for unfinished output, which do not outlive the command."""

import contextlib
import os
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_REMOVAL_ATTEMPTS = 5


@contextlib.contextmanager
def removed_afterwards(folder: Path) -> Iterator[None]:
    """For the main thread of a command: meanwhile, a signal to end removes the folder and ends the process."""

    def end(number: int, _: object) -> NoReturn:
        _remove(folder)
        os._exit(128 + number)

    # Under nohup, SIGHUP must stay ignored.
    heeded = [number for number in _ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, end) for number in heeded}
    try:
        yield
    finally:
        _remove(folder)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _remove(folder: Path) -> None:
    for _ in range(_REMOVAL_ATTEMPTS):  # other threads and ranks may still be adding files
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.lexists(folder):
            return
