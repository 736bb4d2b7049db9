"""Parses the XML of an mzML file: its header in Python, and the tags of its spectra in kernels, on all cores."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend, Program
from hpcsuite.errors import InputError
from hpcsuite.framework.tiling import ceil_div, even_size
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.programs import MZML_TAGS
from hpcsuite.workloads.ims.readers.files import TextFile
from hpcsuite.workloads.ims.spectra import MAX_POINTS

_HEADER_SIZES = (1 << 15, 1 << 19, 1 << 24)  # tried in turn, since most headers are short
_MAX_GROUP_BYTES = 1 << 18
_TAG_SEARCH_BYTES = 1 << 14
_BYTES_PER_ITEM = 1 << 16  # of a kernel that looks for spectra
_MIN_WINDOW, _MAX_SPECTRUM = 1 << 12, 1 << 30  # in bytes
_QUOTED_BYTES = 300
PREFIX = rb"(?:[\w.-]{1,64}:)?"
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_ROOT = re.compile(rb"<%s(indexedmzML|mzML|mzXML|mzData)[\s>]" % PREFIX)
_LIST = re.compile(rb"<%sspectrumList[\s>/]|</%srun\s*>|<%schromatogramList" % (PREFIX, PREFIX, PREFIX))
_GROUP_TAG = re.compile(rb"<(/?)%sreferenceableParamGroup(?=[\s>])([^<>]*)>" % PREFIX)
_ID = re.compile(rb"""\sid\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_CONFIGURATION = re.compile(rb"<%sinstrumentConfiguration(\s[^<>]*)>" % PREFIX)
_DEFAULT_CONFIGURATION = re.compile(rb"""\sdefaultInstrumentConfigurationRef\s*=\s*["']([^"']*)""")
_TIME_OF_FLIGHT = re.compile(rb"""["']MS:1000084["']""")
_FOURIER_TRANSFORM = re.compile(rb"""["']MS:1000(?:484|079)["']""")  # an Orbitrap or an FT-ICR
_FIRST_ENTRY = re.compile(rb"<%s(spectrum|chromatogram)\s" % PREFIX)
_SRM = re.compile(rb"""MS:1001473|\sid\s*=\s*["'][^"']{0,8}SRM""")


class StreamKey(NamedTuple):
    """This, the record and the errors mirror kernels/mzml_record.h."""

    level: float
    drift_unit: float
    function: float
    channel: float
    is_negative: float
    has_faims: float
    faims_voltage: float
    window_low: float
    window_high: float
    has_charge: float
    is_dependent: float
    is_calibration: float
    is_sim: float
    analyser: float
    energy: float
    scan_low: float
    scan_high: float
    selexion_voltage: float


ARRAYS = ("m/z", "intensity", "mobility")
_ARRAY = np.dtype([("begin", "i8"), ("end", "i8"), ("scale", "f8"), ("encoding", "i4"), ("compression", "i4")])
_RECORD = np.dtype(
    [(name, "i8") for name in ("error", "end", "points", "lacks_time_unit", "has_unmatched_mobility")]
    + [(name, "i8") for name in ("scan", "charge", "is_centroided", "is_profile", "selected_unit")]
    + [(name, "f8") for name in ("time", "drift", "selected_mz", "selected_drift", "energy")]
    + [("key", "f8", len(StreamKey._fields)), ("arrays", _ARRAY, len(ARRAYS))]
)
FIRST_ZSTD = 2  # of the kinds of compression
BAD_BASE64, BAD_ZSTD = 12, 14
_UNFINISHED = 1
_ERRORS = (
    "",
    "it has no end tag",
    "the XML is malformed at {tag}",
    "what follows it is neither a spectrum nor the list's end (spectra cannot be commented out)",
    "the file defines no parameter group for {tag}",
    "the value is not a number in range: {tag}",
    "a time or a mobility has an unknown unit, at or before {tag}",
    f"defaultArrayLength must be a whole number from 0 to {MAX_POINTS:,}",
    "it has no scan start time (MS:1000016)",
    "it lacks an m/z or an intensity array",
    "truncation with prediction (MS:1003089, MS:1003090) is not supported; convert the file with msconvert --zlib",
    "an array holds neither floats nor integers of 32 or 64 bits",
    "the {array} array is not base64",
    "the {array} array's zlib data is damaged",
    "the {array} array's zstd data is damaged, or does not hold the {points:,} values of defaultArrayLength",
    "the {array} array's numpress data is damaged, or does not hold the {points:,} values of defaultArrayLength",
    "the {array} array does not hold the {points:,} values of defaultArrayLength",
    "the {array} array has a value that is not finite, or an m/z that is not positive",
)


class Dialect(NamedTuple):
    """What differs between mzML and mzXML once the header is read."""

    program: Program
    element: str  # of a spectrum
    name: re.Pattern[bytes]  # finds that of a spectrum
    last_spectrum: re.Pattern[bytes]  # matches up to the end of the last whole one
    errors: tuple[str, ...]


_MZML = Dialect(MZML_TAGS, "spectrum", _ID, re.compile(rb".*</%sspectrum\s{0,64}>" % PREFIX, re.DOTALL), _ERRORS)


@dataclass(frozen=True)
class ParsedWindow:
    """A window of the text, with a record for each spectrum that starts in it."""

    name: str
    offset: int
    text: Bytes
    spectrum_starts: NDArray[np.int64]  # in the window
    records: NDArray[np.void]
    dialect: Dialect

    def keys(self) -> tuple[list[StreamKey], NDArray[np.intp]]:
        """Returns the distinct keys, and the index of each spectrum's key among them."""
        keys = self.records["key"]
        is_new = np.concatenate([[True], (keys[1:] != keys[:-1]).any(axis=1)])
        distinct, inverse = np.unique(keys[is_new], axis=0, return_inverse=True)
        return [StreamKey(*key) for key in distinct.tolist()], inverse.ravel()[np.cumsum(is_new) - 1]

    def error(self, spectrum: int, code: int, array: int = 0) -> InputError:
        begin, end = int(self.spectrum_starts[spectrum]), int(self.records["end"][spectrum])
        tag = b"<" + self.text[max(begin, end - _QUOTED_BYTES) : end].tobytes().rpartition(b"<")[2]
        quoted = ascii(" ".join(tag.decode(errors="replace").split()))
        points = int(self.records["points"][spectrum])
        cause = self.dialect.errors[code].format(tag=quoted, array=ARRAYS[array], points=points)
        match = self.dialect.name.search(self.text[begin : begin + _QUOTED_BYTES].tobytes())
        name = (match[1] or match[2] or b"").decode(errors="replace") if match else ""
        return InputError(f"{self.name}: {self.dialect.element} {name!r} at byte {self.offset + begin:,}: {cause}")


class TagParser:
    dialect = _MZML

    def __init__(self, text: TextFile, root: bytes, header: bytes, groups: list[bytes]) -> None:
        """`root` is the name of the outermost element, and `groups` are as `_parameter_groups` returns them."""
        self.configurations = _configurations(header)
        self.is_time_of_flight = bool(_TIME_OF_FLIGHT.search(header)) and not _FOURIER_TRANSFORM.search(header)
        self._text = text
        self._root = root
        self._header_end = len(header)
        self._group_text = np.frombuffer(b"".join(groups), np.uint8)
        self._group_starts = starts_of(np.array([len(part) for part in groups], np.int64))
        self._record_pool = BufferPool()
        self._overhang = _MIN_WINDOW  # so that a window's last spectrum is parsed with the others, and not alone

    def is_complete(self) -> bool:
        tail = self._text.between(self._text.size - _TAG_SEARCH_BYTES, self._text.size)
        return bool(re.search(rb"</%s%s\s*>" % (PREFIX, self._root), tail))

    def check_has_spectra(self) -> None:
        """Triple quadrupoles give chromatograms alone."""
        entry = _FIRST_ENTRY.search(self._text.between(self._header_end, self._header_end + _TAG_SEARCH_BYTES))
        if entry and entry[1] == b"chromatogram":
            kind = "SRM chromatograms" if _SRM.search(self._text.between(0, _HEADER_SIZES[-1])) else "chromatograms"
            raise InputError(f"{self._text.name}: holds only {kind}, and no spectra in which to find ions")

    def start_of_spectra(self) -> int:
        """Returns the offset after the tag that opens the list of spectra."""
        start = self._header_end
        return start + self._text.between(start, start + _TAG_SEARCH_BYTES).find(b">") + 1

    def parse(self, host: Backend, offsets: range, window_bytes: int) -> Iterator[ParsedWindow]:
        """Yields the spectra that start at these offsets, a window at a time."""
        text = self._text
        at, stop = max(offsets.start, self._header_end), min(offsets.stop, text.size)
        min_size = _MIN_WINDOW
        while at < stop:
            step = even_size(stop - at, max(window_bytes, _MIN_WINDOW))
            end = min(at + max(step + self._overhang, min_size), text.size)
            found, is_last_cut = self._parse_window(host, at, end, min(stop, at + step))
            starts, records = found.spectrum_starts, found.records
            whole = len(records) - 1 if is_last_cut and end < text.size else len(records)
            if len(failed := np.flatnonzero(records["error"][:whole])):
                if is_last_cut and failed[0] == len(records) - 1:
                    raise InputError(f"{text.name}: the file is truncated in the spectrum at byte {at + starts[-1]:,}")
                raise found.error(failed[0], records["error"][failed[0]])
            if whole:
                longest = int((records["end"] - starts)[:whole].max())
                self._overhang = max(self._overhang, longest + longest // 2)
                yield replace(found, spectrum_starts=starts[:whole], records=records[:whole])
            if whole == len(records):
                at += step
                min_size = _MIN_WINDOW
                continue
            # Start again at the spectrum that the window cut, with a larger window.
            at += int(starts[-1])
            if end - at >= _MAX_SPECTRUM:
                raise InputError(f"{text.name}: the spectrum at byte {at:,} is longer than 1 GiB")
            min_size = min(4 * (end - at), _MAX_SPECTRUM)

    def _parse_window(self, host: Backend, begin: int, end: int, stop: int) -> tuple[ParsedWindow, bool]:
        """Parses the spectra that start before `stop`. Also returns whether the window ends inside the last of them."""
        kernels = host.module(self.dialect.program)
        text = self._text.window(begin, end)
        search: dict[str, Any] = {"text": text, "size": len(text), "item_bytes": _BYTES_PER_ITEM, "grain": 8}
        counts = np.empty(ceil_div(len(text), _BYTES_PER_ITEM), np.int64)
        kernels.launch("count_spectra", len(counts), **search, counts=counts)
        firsts = starts_of(counts)
        starts = np.full(firsts[-1] + 1, len(text), np.int64)
        kernels.launch("list_spectra", len(counts), **search, firsts=firsts, starts=starts)
        count = int(np.searchsorted(starts[:-1], stop - begin))
        records = self._record_pool.acquire(count, _RECORD)
        kernels.launch(
            "parse_spectra", count, text=text, size=len(text), starts=starts, group_text=self._group_text,
            group_starts=self._group_starts, groups=len(self._group_starts) // 2, records=records.view(np.uint8),
            grain=1 + count * 4 * _BYTES_PER_ITEM // len(text),
        )  # fmt: skip
        is_last_cut = 0 < count == firsts[-1] and records["error"][-1] == _UNFINISHED
        return ParsedWindow(self._text.name, begin, text, starts[:count], records, self.dialect), bool(is_last_cut)


def heads_of(text: TextFile) -> Iterator[tuple[bytes, re.Match[bytes] | None]]:
    """Yields ever longer starts of the text, with comments blanked, and the root element's tag if that is in them."""
    for size in _HEADER_SIZES:
        head = _COMMENT.sub(lambda comment: b" " * len(comment[0]), text.between(0, size))
        yield head, _ROOT.search(head)


def read_header(text: TextFile) -> TagParser | None:
    """Returns a parser for the spectra after the header, or None if a followed file does not have all of it yet."""
    for head, root in heads_of(text):
        if root and not root[1].endswith(b"mzML"):
            raise InputError(f"{text.name}: this is {root[1].decode()}; convert it with msconvert --mzML")
        if root and (spectra := _LIST.search(head, root.end())):
            groups = _parameter_groups(head[root.end() : spectra.start()])
            if sum(map(len, groups)) > _MAX_GROUP_BYTES:
                raise InputError(f"{text.name}: the parameter groups take more than {_MAX_GROUP_BYTES:,} bytes")
            return TagParser(text, root[1], head[: spectra.start()], groups)
    if text.size <= _HEADER_SIZES[-1] and text.following:
        return None
    if root and text.size <= _HEADER_SIZES[-1]:
        raise InputError(f"{text.name}: the file is truncated: it ends before its list of spectra")
    raise InputError(f"{text.name}: this XML is not mzML: no list of spectra starts in its first 16 MiB")


def configuration_hash(name: bytes) -> int:
    """As in kernels/mzml_spectrum.h."""
    return reduce(lambda value, byte: (257 * value + byte) % (1 << 32), name, 0) | 1 << 31


def _configurations(header: bytes) -> dict[int, int]:
    """Numbers the instrument's configurations from 1, by their hashes. A scan that names none has the hash 0."""
    names = filter(None, map(_ID.search, _CONFIGURATION.findall(header)))
    numbers = {configuration_hash(name[1] or name[2] or b""): number for number, name in enumerate(names, 1)}
    default = _DEFAULT_CONFIGURATION.search(header)
    return numbers | {0: numbers.get(configuration_hash(default[1]), 1) if default else 1}


def _parameter_groups(head: bytes) -> list[bytes]:
    """Returns the id of each referenceableParamGroup, followed by the tags in it."""
    parts = []
    tags = list(_GROUP_TAG.finditer(head))
    for tag, following in zip(tags, [*tags[1:], None], strict=False):
        if not tag[1] and (name := _ID.search(tag[2])):
            parts += [name[1] or name[2] or b"", head[tag.end() : following.start()] if following else b""]
    return parts
