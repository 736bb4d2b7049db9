"""What a reader makes of a file: batches of spectra in the file's own values, not yet on a grid."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.io.buffers import BufferPool

DriftUnit: TypeAlias = Literal["", "ms", "Vs/cm^2"]  # empty without mobility
DRIFT_UNITS: tuple[DriftUnit, ...] = ("", "ms", "Vs/cm^2")
StreamRole: TypeAlias = Literal["survey", "fragments", "calibration"]  # a survey scan has the intact ions

MAX_LEVEL = 20
MAX_POINTS = 1 << 27  # in one spectrum or frame
POINT_BYTES = 16  # of m/z, drift and intensity in `Spectra`
_WINDOW_IN_NAME = re.compile(r"MS\d+(?: function \d+)? (-?[\d.]+)(?:-([\d.]+))?(?: |$)")
_FAIMS_IN_NAME = re.compile(r" FAIMS (\S+) V")

DEPENDENT = np.dtype(
    [
        ("time", "<f8"),  # in seconds
        ("selected_mz", "<f8"),  # the precursor, as the file states it
        ("window_low", "<f8"),  # of the isolation, in m/z; both are the selected m/z if the file has no window
        ("window_high", "<f8"),
        ("scan", "<i8"),  # the file's scan number, or else the spectrum's index plus 1; in TDF, the frame's id
        ("precursor", "<i8"),  # the id of a PASEF precursor, which several spectra may share, or -1
        ("points", "<i8"),
        ("drift", "<f4"),  # the precursor's mobility, and then the range that the spectrum covers; NaN without any
        ("drift_low", "<f4"),
        ("drift_high", "<f4"),
        ("energy", "<f4"),  # of the collisions, or NaN
        ("faims_voltage", "<f4"),  # or NaN
        ("charge", "<i4"),  # without its sign, or 0 if the file states none
        ("level", "u1"),
        ("drift_unit", "u1"),  # an index into DRIFT_UNITS
        ("is_negative", "u1"),
        ("is_centroided", "u1"),  # 0 if the file says that it is a profile
    ]
)
"""What is known of a data-dependent spectrum."""


class Interval(NamedTuple):
    """A range of times, m/z or mobilities, with both its ends."""

    low: float = -np.inf
    high: float = np.inf

    def holds(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return (values >= self.low) & (values <= self.high)

    def meets(self, low: float, high: float) -> bool:
        return low <= self.high and self.low <= high

    def within(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def joined(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))


UNBOUNDED = Interval()


@dataclass(frozen=True)
class Channel:
    """The identity of a stream, which is a series of spectra that is searched alone. Survey streams sort first."""

    level: int
    name: str
    drift_unit: DriftUnit
    is_negative: bool = False
    window: tuple[float, float] | None = None  # of the isolation, in m/z
    role: StreamRole = "survey"
    analyser: str = ""  # empty for the main analyser of its level
    is_time_of_flight: bool = field(default=False, compare=False)  # whether the file says so

    @property
    def faims_voltage(self) -> float:
        """NaN without FAIMS."""
        return float(found[1]) if (found := _FAIMS_IN_NAME.search(self.name)) else np.nan

    def __lt__(self, other: "Channel") -> bool:
        return self._rank() < other._rank()

    def _rank(self) -> tuple[Any, ...]:
        return self.role != "survey", self.level, self.name, self.drift_unit


def channel_for(
    level: int,
    drift_unit: DriftUnit,
    function: int = 0,
    window: tuple[float, float] | None = None,
    faims_voltage: float | None = None,
    is_negative: bool = False,
    *,
    role: StreamRole | None = None,
    analyser: str = "",
    is_time_of_flight: bool = False,
    more_words: Sequence[str] = (),
) -> Channel:
    """Names a stream in the same way for every format, such as "MS1", "MS2 function 2" or "MS2 400-425"."""
    words = [f"MS{level}"]
    if function > 1:
        words.append(f"function {function}")
    if window:
        window = round(window[0], 3), round(window[1], 3)
        words.append("-".join(dict.fromkeys(f"{edge:.10g}" for edge in window)))
    if faims_voltage is not None:
        words.append(f"FAIMS {faims_voltage:g} V")
    if is_negative:
        words.append("negative")
    name = " ".join(filter(None, [*words, analyser, *more_words]))
    role = role or ("fragments" if level > 1 or function > 1 else "survey")
    return Channel(level, name, drift_unit, is_negative, window, role, analyser, is_time_of_flight)


def channel_named(level: int, name: str, drift_unit: DriftUnit) -> Channel:
    """Release 0.1 stored no more than this of a channel, so the rest is taken from its name."""
    edges = _WINDOW_IN_NAME.match(name)
    window = (float(edges[1]), float(edges[2] or edges[1])) if edges else None
    role: StreamRole = "fragments" if level > 1 or " function " in name else "survey"
    return Channel(level, name, drift_unit, " negative" in name, window, role)


def channel_from(values: Sequence[Any]) -> Channel:
    """Restores a channel from its fields, as JSON holds them."""
    level, name, drift_unit, *rest = values
    if not rest:
        return channel_named(level, name, drift_unit)
    is_negative, window, *others = rest
    return Channel(level, name, drift_unit, is_negative, window and (window[0], window[1]), *others)


def dependent_rows(count: int) -> NDArray[Any]:
    """Returns rows of DEPENDENT for a reader to fill in: centroids of level 2, of which nothing else is known."""
    rows = np.zeros(count, DEPENDENT)
    for name in ("drift", "drift_low", "drift_high", "energy", "faims_voltage"):
        rows[name] = np.nan
    rows["precursor"] = -1
    rows["level"] = 2
    rows["is_centroided"] = 1
    return rows


class DependentBatch(NamedTuple):
    """Data-dependent spectra, in the order of the file. Their points lie end to end, and are as in `Spectra`."""

    rows: NDArray[Any]  # of DEPENDENT
    mz: NDArray[np.float64]
    drift: NDArray[np.float32]
    intensity: NDArray[np.float32]


@dataclass(frozen=True)
class Spectra:
    """Spectrum k has the points from starts[k] to starts[k + 1], in any order. The spectra of one time are a frame."""

    channels: tuple[Channel, ...]
    channel: NDArray[np.int32]  # of each spectrum, as an index into `channels`
    time: NDArray[np.float64]  # of each spectrum, in seconds
    starts: NDArray[np.int64]
    mz: NDArray[np.float64]  # positive and finite
    drift: NDArray[np.float32]  # finite, and 0 without mobility
    intensity: NDArray[np.float32]  # finite; zeros are kept, since they show the grid
    is_centroided: NDArray[np.bool_] | None = None  # of each spectrum: whether the file says so
    dependent: DependentBatch | None = None  # these belong to no stream, and are not among the spectra above

    @classmethod
    def of_dependent(cls, batch: DependentBatch) -> "Spectra":
        none = np.empty(0, np.float32)
        return cls((), np.empty(0, np.int32), np.empty(0), np.zeros(1, np.int64), np.empty(0), none, none, None, batch)


@dataclass(frozen=True)
class Extent:
    """How much of a file can be read now."""

    end: int  # the position after the last whole spectrum
    is_complete: bool
    written: int = 0  # changes while a followed file is being written, even if `end` does not
    shortfall: str = ""  # the evidence, if there is any, that the file is unfinished; it follows "but" in a message
    held_back: int = 0  # whole positions after `end` that are read once more of the file is known, or no more comes


class Source(Protocol):
    """An open run. A position counts from 0, in bytes of text, rows or frames, as suits the format."""

    name: str

    @property
    def bytes_per_position(self) -> float: ...

    def extent(self) -> Extent:
        """Looks at the file as it is now. An incomplete file is an InputError unless it is being followed."""

    def read(self, host: Backend, positions: range, max_bytes: int, times: Interval = UNBOUNDED) -> Iterator[Spectra]:
        """Yields the spectra that start at these positions, in batches that need about `max_bytes` of memory.

        Those outside the `times` are not wanted, and are left out if that saves work.
        """

    def warnings(self) -> list[str]: ...


class FollowedSource(Source, Protocol):
    def content(self, positions: range) -> Iterator[bytes]:
        """Yields all the bytes that the spectra at these positions are made from."""


class PointPool:
    """Provides the per-point arrays of `Spectra`, by name."""

    def __init__(self) -> None:
        self._pools = {"mz": BufferPool(), "drift": BufferPool(), "intensity": BufferPool()}

    def acquire(self, count: int) -> dict[str, Any]:
        return {name: pool.acquire(count, "f8" if name == "mz" else "f4") for name, pool in self._pools.items()}
