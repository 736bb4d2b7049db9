"""Lets a search that calls for its costs be driven by a loop that yields stages."""

import queue
import threading
from collections.abc import Callable, Generator

from hpcsuite.workloads.scattering.gisaxs.fit.parameters import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.searches import Costs


class _AbandonedError(Exception):
    pass


def in_turns(search: Callable[[Costs], None]) -> Generator[Floats, Floats, None]:
    """Yields each generation, and is sent its costs. The search's thread runs only while the caller waits."""
    asked: queue.SimpleQueue[Floats | BaseException | None] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Floats | None] = queue.SimpleQueue()

    def costs(candidates: Floats) -> Floats:
        asked.put(candidates)
        if (answer := answers.get()) is None:
            raise _AbandonedError
        return answer

    def run() -> None:
        try:
            search(costs)
            asked.put(None)
        except BaseException as error:
            asked.put(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while (question := asked.get()) is not None:
            if isinstance(question, BaseException):
                raise question
            answers.put((yield question))
    finally:
        answers.put(None)
