"""Ends the job when a rank dies and the launcher lets the others wait, as srun does without -K.

Each rank watches the process of one neighbour on its node, and the heartbeat of one in the whole team.
"""

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

_STEP_SECONDS = 0.5

Identity = tuple[int, str | None]


def own_identity() -> Identity:
    return os.getpid(), _start_time(os.getpid())


def _start_time(process: int) -> str | None:
    """None unless the process is running. It tells a process from a later one with the same number."""
    with contextlib.suppress(OSError, IndexError):
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] in "ZX" else fields[19]
    return None


class Watchdog:
    def __init__(
        self, patience: int, heard_rank: int, neighbour: tuple[int, Identity], abort: Callable[[str], None]
    ) -> None:
        self._patience = patience
        self._silence = 0.0
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=lambda: self._watch(heard_rank, *neighbour, abort), daemon=True)
        self._thread.start()

    def heard(self) -> None:
        self._silence = 0.0

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self, heard_rank: int, seen_rank: int, identity: Identity, abort: Callable[[str], None]) -> None:
        process, started = identity
        # Ranks in containers of their own cannot see each other's processes.
        visible = started is not None and _start_time(process) == started
        advice = "the same command resumes the run"
        while not self._stopped.wait(_STEP_SECONDS):
            # Counted in steps, so that the time for which a whole job is suspended does not count.
            self._silence += _STEP_SECONDS
            if visible and _start_time(process) != started:
                abort(f"rank {seen_rank} has died; {advice}")
            if self._silence > self._patience:
                abort(f"rank {heard_rank} has been silent for {self._patience:g} s; {advice}")
