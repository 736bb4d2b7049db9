"""Sorts the spectra of mzML into streams, and tells the data-dependent ones (DDA) from those.

The rules come from the start of the file alone, so every rank gets the same, as does a run that follows the file. The
first kind of scan keeps the plain name, and other kinds get a word that says how they differ.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.ims.readers.mzml_tags import ParsedWindow, StreamKey
from hpcsuite.workloads.ims.spectra import DRIFT_UNITS, Channel, StreamRole, channel_for

_ANALYSERS = {1: "FTMS", 2: "ASTMS", 3: "ITMS"}
_OPENING_FRAMES = 3  # the main kind of scan is chosen among so many

_MAX_NARROW_WINDOW = 4.5  # in m/z; a narrow window is DDA unless it is in a fixed cycle
_MAX_LATE_DDA_WINDOW = 10  # DIA would not start only after the surveyed part
_MAX_DDA_WINDOW = 100
_MAX_FUNCTION_WINDOW = 400  # a Waters function without isolation states its whole range as a window
_MIN_CYCLES = 3  # a member of a fixed cycle comes at least this often
_MAX_MS1_FRAMES_PER_CYCLE = 4
_MIN_FRAMES_TO_JUDGE = 8  # among fewer, even a fixed window need not come twice
_MIN_CYCLIC_FRACTION = 0.9
_MAX_OVERLAP, _MAX_RELATIVE_OVERLAP = 1.1, 0.15  # of neighbouring DIA windows, in m/z and of their width
_MIN_TILING_FRACTION = 0.6
_MAX_TURNS_PER_CYCLE = 8  # of one value of a setting
_MAX_ENERGIES, _MIN_ENERGY_STEP, _MAX_SURVEY_ENERGY = 8, 3, 10  # the last two in eV
_MIN_RANGE_CHANGE = 0.05  # of the width of a scan window

_Value: TypeAlias = tuple[float, ...]


class _Scans(NamedTuple):
    """Spectra with the same key."""

    key: StreamKey
    offset: int  # of the first
    times: NDArray[np.float64]  # distinct


def _width(key: StreamKey) -> float:
    return key.window_high - key.window_low


def _is_narrow(key: StreamKey) -> bool:
    return key.window_high > 0 and (bool(key.has_charge) or _width(key) <= _MAX_NARROW_WINDOW)


def _is_wide(key: StreamKey) -> bool:
    return key.window_high > 0 and not _is_narrow(key) and _width(key) <= _MAX_DDA_WINDOW


def _function(key: StreamKey) -> _Value:
    return key.level, max(key.function, 1), max(key.channel, 1)


def _isolation(key: StreamKey) -> _Value:
    return *_function(key), key.is_negative, key.has_faims, key.faims_voltage, key.window_low, key.window_high


def _family(key: StreamKey) -> _Value:
    """The spectra of a family differ at most in their settings, which may also be a ramp or a wobble."""
    return *_isolation(key), key.is_calibration, key.is_sim, key.analyser


def _scan_window(key: StreamKey) -> _Value:
    return key.scan_low, key.scan_high


def _settings(key: StreamKey) -> _Value:
    return key.energy, *_scan_window(key), key.selexion_voltage


def _preference(key: StreamKey) -> tuple[Any, ...]:
    return key.is_calibration, _ANALYSERS.get(int(key.analyser)) == "ITMS", key.energy, key.scan_low - key.scan_high


def _times_by(scans: Iterable[_Scans], value_of: Callable[[StreamKey], _Value]) -> dict[_Value, NDArray[np.float64]]:
    parts = defaultdict(list)
    for each in scans:
        parts[value_of(each.key)].append(each.times)
    return {value: np.unique(np.concatenate(own)) if len(own) > 1 else own[0] for value, own in parts.items()}


def _takes_turns(times: NDArray[np.float64], all_times: NDArray[np.float64]) -> bool:
    """Tells whether these frames come back in a fixed rhythm, with others between them."""
    places = all_times.searchsorted(times)
    if len(places) < _MIN_CYCLES or places[-1] - places[0] < len(places):
        return False
    for turns in range(1, min(_MAX_TURNS_PER_CYCLE, len(places) // 2) + 1):
        periods, counts = np.unique(places[turns:] - places[:-turns], return_counts=True)
        if periods[counts.argmax()] > turns and counts.max() >= _MIN_CYCLIC_FRACTION * counts.sum():
            return True
    return False


def _in_a_cycle(times: Mapping[_Value, NDArray[np.float64]]) -> Callable[[_Value], bool]:
    """Returns which values of a setting make streams. If all take turns, so do those that come later in the file."""
    all_times = np.unique(np.concatenate(list(times.values())))
    if sum(map(len, times.values())) == len(times) * len(all_times) > len(times) > 1:
        return lambda _: True  # the file gives the scans of a cycle one time
    cyclic = {value for value in times if _takes_turns(times[value], all_times)}
    if len(cyclic) < 2 or sum(len(times[value]) for value in cyclic) < _MIN_CYCLIC_FRACTION * len(all_times):
        return lambda _: False
    return lambda value: value in cyclic or len(cyclic) == len(times)


class _Family:
    """Knows which of a family's settings set streams apart."""

    def __init__(self, main: StreamKey, scans: list[_Scans]) -> None:
        self.main = main
        windows = _times_by(scans, _scan_window)
        self._is_fixed_window = _in_a_cycle(windows)
        # Selected ion monitoring may follow a schedule, so its windows need only recur.
        frames = np.array([len(times) for times in windows.values()])
        self.has_fixed_sim = frames.sum() < _MIN_FRAMES_TO_JUDGE or 2 * len(frames) <= frames.sum()
        self._is_fixed_voltage = _in_a_cycle(_times_by(scans, lambda key: (key.selexion_voltage,)))
        # An energy may ramp with the drift within a frame, or from frame to frame.
        energies = _times_by(scans, lambda key: (key.energy,))
        all_times = np.unique(np.concatenate(list(energies.values())))
        is_mixed = bool(main.drift_unit) and sum(map(len, energies.values())) > len(all_times)
        self._has_steps = 1 < len(energies) <= _MAX_ENERGIES and not is_mixed
        self._has_ramp = not self._has_steps and _takes_turns(energies[main.energy,], all_times)
        if self._has_ramp and is_mixed:
            others = np.concatenate([times for energy, times in energies.items() if energy != (main.energy,)])
            self._has_ramp = not np.isin(energies[main.energy,], others).any()
        self.has_other_energies = any(self.energy_word(each.key) for each in scans)

    def energy_word(self, key: StreamKey) -> str:
        if abs(key.energy - self.main.energy) < _MIN_ENERGY_STEP:
            return ""
        return f"CE {key.energy:g}" if self._has_steps else "CE ramp" if self._has_ramp else ""

    def words(self, key: StreamKey) -> list[str]:
        words = [self.energy_word(key)]
        if not key.is_sim and _has_other_range(key, self.main) and self._is_fixed_window(_scan_window(key)):
            words.append(f"scan {key.scan_low:g}-{key.scan_high:g}")
        if key.selexion_voltage != self.main.selexion_voltage and self._is_fixed_voltage((key.selexion_voltage,)):
            words.append(f"SelexION {key.selexion_voltage:g} V")
        return words


def _has_other_range(key: StreamKey, main: StreamKey) -> bool:
    change = max(abs(key.scan_low - main.scan_low), abs(key.scan_high - main.scan_high))
    return change > _MIN_RANGE_CHANGE * (main.scan_high - main.scan_low)


@dataclass
class StreamRules:
    configurations: Mapping[int, int]  # this and the next are as in TagParser
    is_time_of_flight: bool
    first_undecided: int | None = None  # the offset of the first spectrum whose stream more of the file may change
    _cyclic_windows: set[_Value] = field(default_factory=set)
    _max_dda_window: float = 0
    _analysers: dict[_Value, str] = field(default_factory=dict)  # the main one of each function
    _families: dict[_Value, _Family] = field(default_factory=dict)
    _first_survey: StreamKey | None = None
    _opens_with_ms1: bool = True

    @classmethod
    def of(
        cls, head: Iterable[ParsedWindow], configurations: Mapping[int, int], is_time_of_flight: bool
    ) -> "StreamRules":
        rules = cls(configurations, is_time_of_flight)
        scans = [each for parsed in head for each in _scans_in(parsed)]
        if not scans:
            return rules
        rules._find_cycles(scans)
        starts = np.unique(np.concatenate([each.times[: _OPENING_FRAMES + 1] for each in scans]))
        undecided = [0] if len(starts) <= _OPENING_FRAMES else []
        undecided += [each.offset for each in scans if _is_narrow(each.key) or _is_wide(each.key) or each.key.is_sim]
        # The main scans are the best of the opening, or else the first of their kind.
        last = starts[:_OPENING_FRAMES][-1]
        opening = sorted((each for each in scans if each.times[0] <= last), key=lambda each: _preference(each.key))
        members = defaultdict(list)
        for each in opening + [each for each in scans if each.times[0] > last]:
            if not rules.is_dependent(each.key):
                rules._analysers.setdefault(_function(each.key), rules._analyser(each.key))
                members[_family(each.key)].append(each)
        for family, own in members.items():
            rules._families[family] = _Family(own[0].key, own)
            undecided += [each.offset for each in own if _settings(each.key) != _settings(own[0].key)]
        mains = [family.main for family in rules._families.values() if not family.main.is_calibration]
        rules._first_survey = next((key for key in mains if _function(key) == (1, 1, 1)), None)
        rules._opens_with_ms1 = any(each.key.level == 1 for each in opening)
        rules.first_undecided = min(undecided, default=None)
        return rules

    def is_dependent(self, key: StreamKey) -> bool:
        if not key.window_high > 0:
            return False
        if key.is_dependent:
            return True
        return _isolation(key) not in self._cyclic_windows if _is_narrow(key) else _width(key) <= self._max_dda_window

    def channel(self, key: StreamKey) -> Channel:
        """Returns the stream of spectra that are not data-dependent."""
        family = self._families.get(_family(key))
        is_whole_range = (key.function or key.channel) and _width(key) > _MAX_FUNCTION_WINDOW
        window = (key.window_low, key.window_high) if key.window_high > 0 and not is_whole_range else None
        analyser = self._analyser(key)
        words = [f"channel {key.channel:.0f}"] if key.channel > 1 else []
        if key.is_calibration and _function(key)[1:] == (1, 1):
            words.append("calibration")
        if key.is_sim and key.level == 1:
            is_fixed = key.scan_high and not key.is_dependent and (not family or family.has_fixed_sim)
            words.append(f"SIM {key.scan_low:g}-{key.scan_high:g}" if is_fixed else "SIM")
        return channel_for(
            int(key.level),
            DRIFT_UNITS[int(key.drift_unit)],
            int(key.function),
            window,
            key.faims_voltage if key.has_faims else None,
            bool(key.is_negative),
            role=self._role(key, family),
            analyser="" if analyser == self._analysers.get(_function(key), analyser) else analyser,
            is_time_of_flight=self.is_time_of_flight or analyser == "ASTMS",
            more_words=words + (family.words(key) if family else []),
        )

    def _analyser(self, key: StreamKey) -> str:
        number = int(key.analyser)
        return _ANALYSERS.get(number) or f"analyser {self.configurations.get(number, number % 1000)}"

    def _role(self, key: StreamKey, family: _Family | None) -> StreamRole:
        """A lock spray that the file does not mark shows only in the whole run; see `with_lock_spray`."""
        if key.is_calibration:
            return "calibration"
        if family and family.energy_word(key) and (key.energy > family.main.energy or key.level > 1):
            return "fragments"
        if key.level > 1:
            # An all-ions run may call all its scans MS2.
            has_low_energy = family and family.has_other_energies and family.main.energy <= _MAX_SURVEY_ENERGY
            is_isolated = key.window_high > 0 and _width(key) <= _MAX_DDA_WINDOW
            return "survey" if has_low_energy and not is_isolated and not self._opens_with_ms1 else "fragments"
        first, own = self._first_survey, family.main if family else key
        if _function(key) == (1, 1, 1) or key.is_sim or not first or key.is_negative != first.is_negative:
            return "survey"
        # A further function has the high energy, unless the file shows another reason for it.
        if family and own.energy and first.energy:
            return "fragments" if own.energy >= first.energy + _MIN_ENERGY_STEP else "survey"
        overlap = min(own.scan_high, first.scan_high) - max(own.scan_low, first.scan_low)
        return "survey" if family and 2 * overlap < own.scan_high - own.scan_low else "fragments"

    def _find_cycles(self, scans: list[_Scans]) -> None:
        ms1 = _times_by((each for each in scans if each.key.level == 1), _isolation)
        ms1_frames = max(map(len, ms1.values()), default=0)
        # A background ion is selected again and again too, but not in nearly every cycle.
        min_frames = max(_MIN_CYCLES, ms1_frames / _MAX_MS1_FRAMES_PER_CYCLE)
        narrow = _times_by((each for each in scans if _is_narrow(each.key)), _isolation)
        cyclic = {window for window, times in narrow.items() if len(times) >= min_frames}
        if sum(len(narrow[window]) for window in cyclic) >= _MIN_CYCLIC_FRACTION * sum(map(len, narrow.values())):
            self._cyclic_windows = cyclic
        # Wide windows are DIA until they are seen not to last: DDA leaves a precursor once that has eluted.
        wide_scans = [each for each in scans if _is_wide(each.key)]
        if ms1_frames < _MIN_FRAMES_TO_JUDGE and _may_tile({each.key for each in wide_scans}):
            return
        wide = list(_times_by(wide_scans, _isolation).values())
        if not wide:
            self._max_dda_window = _MAX_LATE_DDA_WINDOW
            return
        span = np.ptp(np.concatenate(wide))
        lasting = [times for times in wide if len(times) >= min_frames or np.ptp(times) > span / 3]
        if 2 * sum(map(len, lasting)) < sum(map(len, wide)):
            self._max_dda_window = _MAX_DDA_WINDOW


def _may_tile(keys: set[StreamKey]) -> bool:
    """Tells whether most windows end about where another begins, as those of DIA do within a single cycle."""
    windows = sorted({(key.window_low, key.window_high) for key in keys})
    if len(windows) < _MIN_FRAMES_TO_JUDGE:
        return True
    lows, highs = np.array(windows).T
    reach = np.maximum(_MAX_OVERLAP, _MAX_RELATIVE_OVERLAP * (highs - lows))
    return bool(np.mean(lows.searchsorted(highs + reach) > lows.searchsorted(highs - reach)) > _MIN_TILING_FRACTION)


def _scans_in(parsed: ParsedWindow) -> list[_Scans]:
    """Returns the mass spectra by their keys, in the order of the file."""
    keys, key_of = parsed.keys()
    order = np.argsort(key_of, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(key_of[order])) + 1)
    times = parsed.records["time"]

    def distinct(values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.unique(values) if len(values) > 1 else values  # with DDA, most keys have one spectrum

    scans = [
        _Scans(key, parsed.offset + int(parsed.spectrum_starts[group[0]]), distinct(times[group]))
        for key, group in zip(keys, groups, strict=True)
        if key.level
    ]
    return sorted(scans, key=lambda each: each.offset)
