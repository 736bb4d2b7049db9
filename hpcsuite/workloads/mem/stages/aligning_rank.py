"""What a rank keeps through the stages of an alignment."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.alignment import layout
from hpcsuite.workloads.mem.alignment.extension import Extender
from hpcsuite.workloads.mem.alignment.joining import Joiner
from hpcsuite.workloads.mem.alignment.paged_text import PagedText
from hpcsuite.workloads.mem.matcher.letters import StoredLetters
from hpcsuite.workloads.mem.matcher.stored import SequenceReader, StoredSequences
from hpcsuite.workloads.mem.settings import Alignment

_BUDGET_PER_REQUEST = 4096


class Rank:
    """What a rank keeps from one stage to the next, above all the letters on its device."""

    def __init__(self, context: Context, shared: "Ranks") -> None:
        self.settings = shared.settings
        self._sequences = shared.reference, shared.queries
        self.enter(context)
        self._device_lock = threading.Lock()
        self.targets: dict[int, NDArray[np.int64]] = {}
        """Those of the joiner of each unfinished group that this rank has walked."""
        self.kept: tuple[Joiner, int] | None = None
        """The joiner of the only unfinished group, for which all ranks wait, and how many chunks it has learnt."""

    def enter(self, context: Context) -> None:
        """Each stage has a context of its own."""
        self.context = context
        self._letters = StoredLetters(context, [chunk_ref for side in self._sequences for chunk_ref in side.letters])

    @cached_property
    def _text(self) -> PagedText:
        return PagedText(self.context.backend, self._letters.size, self.context.budget // 2)

    @property
    def extender(self) -> Extender:
        return Extender(self.context, self._letters, self._text, self.settings.break_length)

    @property
    def host(self) -> Backend:
        return self.context.host()

    @cached_property
    def starts(self) -> layout.RecordStarts:
        readers = (SequenceReader(self.context, sequences) for sequences in self._sequences)
        references, queries = (starts_of(reader.sizes[0] + 1) for reader in readers)
        return layout.RecordStarts(references, references[-1] + queries)

    def answers(self, requests: NDArray[np.void]) -> Iterator[tuple[NDArray[np.void], NDArray[np.uint32]]]:
        for part in even_ranges(len(requests), self.context.budget // _BUDGET_PER_REQUEST):
            with self._device_lock, self.context.timer.timing("extending"):
                answer = self.extender.answer(requests[part.start : part.stop])
            yield answer


@dataclass
class Ranks:
    """Sets this process up once for all the stages."""

    settings: Alignment
    reference: StoredSequences
    queries: StoredSequences
    _rank: Rank | None = None

    def of(self, context: Context) -> Rank:
        context.backend.release_memory()  # of the stages before
        if self._rank is None:
            self._rank = Rank(context, self)
        else:
            self._rank.enter(context)
        return self._rank

    def forget(self) -> None:
        self._rank = None


def counted_stage(name: str, start: Callable[[Context], Compute], noun: str, amounts: Sequence[int]) -> Stage:
    return Stage(name, len(amounts), start, noun, amounts.__getitem__, sum(amounts))
