"""SIGUSR1 asks a run to save and stop. Imports nothing heavy, since until it is caught the signal kills."""

import math
import signal
import time

_requests: list[float] = []


def catch_stop_requests() -> None:
    signal.signal(signal.SIGUSR1, lambda *_: _requests.append(time.monotonic()))


def seconds_since_stop_request() -> float:
    return time.monotonic() - _requests[0] if _requests else -math.inf
