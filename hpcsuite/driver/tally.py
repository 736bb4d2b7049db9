"""Where a rank's time went."""

import contextlib
import threading
import time
from collections.abc import Iterator


class Tally:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("setup", "read", "compute", "write"), 0.0)
        self.units = 0
        self._thread = threading.local()

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """The time is taken out of whatever this thread is timing around it."""
        outer, self._thread.activity = getattr(self._thread, "activity", None), activity
        start = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            self._thread.activity = outer
            self.seconds[activity] += elapsed
            if outer:
                self.seconds[outer] -= elapsed
