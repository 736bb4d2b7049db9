"""SIGUSR1 asks a run to save and stop. Imports nothing heavy, since until it is caught the signal kills."""

import signal
import threading

stop_requested = threading.Event()


def catch_stop_requests() -> None:
    signal.signal(signal.SIGUSR1, lambda *_: stop_requested.set())
