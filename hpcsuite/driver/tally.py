"""Where a rank's time went."""

import contextlib
import time
from collections.abc import Iterator


class Tally:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("setup", "read", "compute", "write"), 0.0)
        self.units = 0

    @contextlib.contextmanager
    def timing(self, activity: str, within: str | None = None) -> Iterator[None]:
        """The time is taken out of `within`, which is being timed around it."""
        start = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - start
            self.seconds[activity] += elapsed
            if within:
                self.seconds[within] -= elapsed
