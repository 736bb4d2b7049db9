"""Reads a CSV or TSV table of points, whose positions are its bytes. A kernel parses the rows."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsuite.backend import Backend
from hpcsuite.errors import InputError
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.ims.programs import ROWS
from hpcsuite.workloads.ims.readers import tables
from hpcsuite.workloads.ims.readers.files import TextFile
from hpcsuite.workloads.ims.readers.tables import ROLES, Columns
from hpcsuite.workloads.ims.spectra import UNBOUNDED, Extent, Interval, Spectra

_MAX_LINE = 1 << 16
_MAX_TITLE_LINES = 200
_BYTES_PER_ITEM = 1 << 15  # of a kernel
_MIN_WINDOW, _MAX_WINDOW = 1 << 12, 1 << 26  # bytes of text that are parsed at once
_MEMORY_PER_BYTE = 5  # of text, for it and its parsed values
_BLANKS = b" \t\x1a"
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_BREAK = re.compile(rb"[\r\n]")
_LAST_BREAK = re.compile(rb".*[\r\n]", re.DOTALL)


@dataclass(frozen=True)
class _Header:
    fields: list[str]
    columns: Columns
    delimiter: str
    decimal_mark: str
    end: int  # the offset of the first row

    def error_in(self, line: bytes) -> str:
        """Explains why the kernel refused a row."""
        fields = _split(line.decode(errors="replace"), self.delimiter)
        if line.count(b'"') % 2:
            return "a quote is not closed on its line"
        if any(fields[len(self.fields) :]) or len(fields) <= max(map(self.fields.index, self.columns.names.values())):
            return f"the row has {len(fields)} fields, and the header {len(self.fields)}"
        number = rf"[-+]?(\d+[{self.decimal_mark}]?\d*|[{self.decimal_mark}]\d+)([eE][-+]?\d{{1,2}})?"
        for name, field in zip(self.fields, fields, strict=False):
            if name in self.columns.names.values() and (len(field) > 99 or not re.fullmatch(number, field, re.ASCII)):
                return f"{name} must be a finite number like 12{self.decimal_mark}5, got {field[:40]!r}"
        if fields[0].startswith("#"):
            hint = "if the line is a comment, put a space after #"
            return f"{fields[0][:40]!r} may be a spreadsheet's error value; {hint}"
        return "the row is malformed"


def _read_header(text: TextFile) -> _Header | None:
    """Returns None if a followed file has no whole row yet."""
    is_growing = text.following and text.size < _MAX_LINE
    matches = _LINE.finditer(text.between(0, _MAX_LINE))
    whole = [line for line in matches if line[0] != line[1] or not (is_growing or text.size > _MAX_LINE)]
    lines = [line[1].decode("utf-8-sig", errors="replace") for line in whole]
    # A header may be marked as a comment, as NumPy does, but a comment that names the columns is not preferred.
    for number in sorted(range(min(len(lines), _MAX_TITLE_LINES)), key=lambda k: lines[k].startswith("#")):
        for delimiter in "\t;,| ":
            fields = _split(lines[number].lstrip("# "), delimiter)
            if not tables.has_point_columns(fields):
                continue
            rows = [row for row in lines[number + 1 :] if re.search(r"\d", row) and not row.lstrip().startswith("#")]
            if is_growing and not rows:
                return None
            columns = tables.choose_columns(fields, f"{text.name}:{number + 1}")
            decimal_mark = _decimal_mark(rows, fields, columns, delimiter)
            return _Header(fields, columns, delimiter, decimal_mark, whole[number].end())
    if is_growing:
        return None
    expected = tables.EXPECTED_COLUMNS
    raise InputError(f"{text.name}: the file is not mzML, and no line at its start names the columns {expected}")


def _decimal_mark(rows: list[str], fields: list[str], columns: Columns, delimiter: str) -> str:
    """Takes it from the first fraction outside the intensities, which alone are likely to have marks for thousands."""
    names = {name for role, name in columns.names.items() if role != "intensity"}
    for row in rows:
        for name, field in zip(fields, _split(row, delimiter), strict=False):
            if name in names and (marks := re.findall("[.,]", field)):
                return str(marks[-1])
    return "."


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    try:
        return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


class DelimitedSource:
    bytes_per_position = 1.0

    def __init__(self, text: TextFile) -> None:
        self.name = text.name
        self._text = text
        self._header = _read_header(text)
        self._value_pool, self._offset_pool = BufferPool(), BufferPool()

    def extent(self) -> Extent:
        if not self._text.following:
            return Extent(self._text.size, True)
        self._refresh()
        end = self._text.after_last(_LAST_BREAK)
        shortfall = "it ends in mid-line" if self._text.between(end, end + _MAX_LINE).strip(_BLANKS) else ""
        return Extent(end if self._header else 0, False, self._text.size, shortfall)

    def content(self, positions: range) -> Iterator[bytes]:
        self._text.refresh(positions.stop)
        return self._text.parts(positions.start, positions.stop)

    def read(self, host: Backend, positions: range, max_bytes: int, times: Interval = UNBOUNDED) -> Iterator[Spectra]:
        self._refresh(positions.stop)
        if self._header:
            step = min(max(max_bytes // _MEMORY_PER_BYTE, _MIN_WINDOW), _MAX_WINDOW)
            stop = min(positions.stop, self._text.size)
            for begin in range(max(positions.start, self._header.end), stop, step):
                yield from self._parse(host, self._header, begin, min(begin + step, stop))

    def warnings(self) -> list[str]:
        return list(self._header.columns.warnings) if self._header else []

    def _refresh(self, min_size: int = 0) -> None:
        self._text.refresh(min_size)
        self._header = self._header or _read_header(self._text)

    def _whole_lines(self, begin: int, end: int) -> Bytes:
        """Returns the text from the byte before `begin` to a line break after `end`."""
        window = self._text.window(begin - 1, end + _MAX_LINE)
        if _BREAK.search(window[end - begin :].tobytes()):
            return window
        if end + _MAX_LINE < self._text.size:
            raise InputError(f"{self._text.location_of(end - 1)}: the line is longer than {_MAX_LINE:,} bytes")
        return np.append(window, np.uint8(ord("\n")))

    def _parse(self, host: Backend, header: _Header, begin: int, end: int) -> Iterator[Spectra]:
        window = self._whole_lines(begin, end)
        text: dict[str, Any] = {"text": window, "item_bytes": _BYTES_PER_ITEM}
        counts = np.empty(ceil_div(end - begin, _BYTES_PER_ITEM), np.int64)
        host.module(ROWS).launch("count_rows", len(counts), **text, size=end - begin, counts=counts, grain=16)
        firsts = starts_of(counts)
        rows = int(firsts[-1])
        roles = {name: ROLES.index(role) for role, name in header.columns.names.items()}
        column_of_field = np.array([roles.get(name, len(ROLES)) for name in header.fields], np.int32)
        values = self._value_pool.acquire(len(ROLES) * rows, np.float64).reshape(len(ROLES), rows)
        offsets = self._offset_pool.acquire(rows, np.int32)
        host.module(ROWS).launch(
            "parse_rows", len(counts), **text, firsts=firsts, column_of_field=column_of_field,
            fields=len(header.fields), needed=len(roles), delimiter=ord(header.delimiter),
            decimal_mark=ord(header.decimal_mark), rows=rows, columns=values, offsets=offsets, grain=1,
        )  # fmt: skip
        # The kernel negates the offset of a bad row, and gives a blank one 0.
        if (offsets < 0).any():
            at = -int(offsets[offsets < 0][0])
            line = _BREAK.split(window[at : at + _MAX_LINE].tobytes(), maxsplit=1)[0]
            raise InputError(f"{self._text.location_of(begin - 1 + at)}: {header.error_in(line)}")
        if not offsets.all():
            values, offsets = values[:, offsets > 0], offsets[offsets > 0]
        if len(offsets):
            by_role = {role: values[ROLES.index(role)] for role in header.columns.names}
            locate = self._text.location_of
            yield tables.spectra_of_rows(header.columns, by_role, lambda row: locate(begin - 1 + int(offsets[row])))
