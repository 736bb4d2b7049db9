"""A stage, its units, and what a rank offers them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from numpy.typing import DTypeLike, NDArray

from hpcsuite.backend import Array, Backend, Program
from hpcsuite.framework.chunks import Chunk, ChunkRef, LazyChunk
from hpcsuite.framework.timer import Timer
from hpcsuite.io.index_file import SavedIndex
from hpcsuite.result.contents import ArraySpec, Shape

MIN_BUDGET = 256 << 10
TILES_IN_FLIGHT = 4
"""The driver holds up to this many tiles at once, while it writes one and the next is computed."""
MAX_TILE_BYTES = 32 << 20
_MAX_HELD_TEXT_BYTES = 2 << 30  # a few of the largest units


def tile_bytes(budget: int) -> int:
    """Returns the size of the largest tile that a unit may yield."""
    return min(MAX_TILE_BYTES, budget // (8 * TILES_IN_FLIGHT))


def held_text_bytes(budget: int) -> int:
    """Returns the host memory in which each of several ranks holds a text output until its offset is known."""
    return min(_MAX_HELD_TEXT_BYTES, budget // 16)


@dataclass(frozen=True)
class Tile:
    """A box of one of the workload's arrays."""

    array: str
    start: Shape
    values: NDArray[Any]


class DeviceContext(Protocol):
    """What work on a device needs, whether or not it is part of a run."""

    backend: Backend
    budget: int
    """This rank's share of the device, in bytes."""

    def host(self) -> Backend:
        """Returns the CPU back end, for work that has no GPU form."""

    def check_stop(self, patience: float = ...) -> None:
        """A long unit calls this every few seconds. It raises once a stop has been wanted for `patience` seconds."""

    def warning(self, text: str) -> None:
        """Warns the user. Only rank 0 is heard, so this suits a stage of one unit."""


class Context(DeviceContext, Protocol):
    """What a rank offers the units that it computes."""

    timer: Timer
    host_budget: int
    """It sizes the work on the host. With a GPU, it is the lesser of `budget` and this rank's share of the node."""
    pool_size: int
    """How many ranks can pool their cores and memory with this one, itself included: the CPU ranks of its node."""

    def host_for(self, threads: int, programs: Iterable[Program]) -> Backend:
        """Returns a CPU back end for so many threads to launch on at once. If they are several, each gets one core.

        Launches on `host` take turns, so short ones wait behind those of other threads. The `programs` are loaded now,
        or else every thread would load them.
        """

    def pooled(self) -> AbstractContextManager["Context"]:
        """Gives a context with the cores of the whole pool, for work during which the other ranks are idle."""

    def shared(self, name: str, make: Callable[["Context"], Mapping[str, Array]]) -> Mapping[str, Array]:
        """Returns arrays of which the pool has one copy in this stage. They must not be changed.

        The first rank that asks for a name calls `make` with a pooled context, and the others wait for it.
        """

    def read(self, array: str, start: Shape, shape: Shape) -> NDArray[Any]:
        """Returns a box of an array that an earlier stage filled."""

    def fetch(self, chunk_ref: ChunkRef, dtype: DTypeLike, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Returns rows of a chunk from an earlier stage."""

    def fetch_into(self, chunk_ref: ChunkRef, start: int, into: NDArray[Any]) -> None:
        """Fills an array of bytes from a chunk of bytes, faster than `fetch` and a copy."""

    def locate(self, chunk_ref: ChunkRef) -> Path | NDArray[Any] | None:
        """Returns the file that has a chunk at its offset, its bytes in memory, or None if it must be fetched."""

    def stash(self, chunk: Chunk) -> ChunkRef:
        """Stores a temporary chunk at once. Any thread of rank 0 may call this, also during later stages.

        The other ranks can fetch it once a stage has ended after the call. Its rows must not be changed while anything
        refers to them, since they may stay in memory in place of a copy.
        """

    def discard(self, spool: str) -> None:
        """Frees all the temporary chunks whose references name this spool. It is for rank 0, in any stage."""

    def reading(self) -> AbstractContextManager[None]:
        """Counts the time within as reading rather than computing."""


Compute: TypeAlias = Callable[[int], Iterator[Tile | Chunk | LazyChunk]]


@dataclass
class SharedIndex:
    """A stage of one unit may set it. After that stage every rank has it, with a path that the rank can read."""

    index: SavedIndex | None = None


@dataclass(frozen=True)
class Stage:
    """Units that may run anywhere and in any order, once the stages before are done. Rank 0 gets the first."""

    name: str
    units: int
    start: Callable[[Context], Compute]
    """Sets a rank up, and returns the function that computes a unit, given its number."""
    noun: str
    """What the progress line counts, such as "reads". `total` is their number."""
    amount: Callable[[int], int]
    """How many of `noun` a unit holds."""
    total: int
    arrays: Mapping[str, ArraySpec] = field(default_factory=dict)
    """Arrays of the result whose sizes the earlier stages decided. A stage that fills these is not checkpointed."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What the earlier stages found, in words, by topic."""
    warnings: Sequence[str] = ()
    checkpointed: bool = True
    """If not, a resumed run does it again. Its chunks then serve this run alone, and are no text output."""
    shows_progress: bool = True
    in_flight: int = TILES_IN_FLIGHT
    """More suits units whose output comes in bursts. Their tiles must be smaller to match."""
    shares: SharedIndex | None = None
    """An index file that this stage finds or builds, and that the driver then makes readable for every rank."""
