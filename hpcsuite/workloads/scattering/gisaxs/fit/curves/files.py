"""Reads curves from ORSO's files and from columns of text, with what their headers say."""

import io
import math
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.io.compression import read_whole
from hpcsuite.io.given_array import GivenArray
from hpcsuite.io.hdf5 import is_hdf5
from hpcsuite.io.text import decode_text
from hpcsuite.io.text_images import ERROR_CELL, holds_text, parse_table
from hpcsuite.messages import one_line, quoted
from hpcsuite.workloads.scattering.gisaxs.common import Floats
from hpcsuite.workloads.scattering.gisaxs.fit.settings import CurveAxis, CurveColumns, q_factor
from hpcsuite.workloads.scattering.gisaxs.instrument.coverage import Coverage

SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))

_MAX_BYTES = 256 << 20
_SAY_WHICH = "say which is which, as in columns: {q: 1, value: 2, error: 3, dq: 4}"
_ORSO_TITLE = re.compile(r"#\s*#\s*ORSO reflectivity data file")
_NUMBER = r"[-+\N{MINUS SIGN}]?[.,]?\d[^\s;a-cf-z]*"
_ROW = re.compile(rf"""(?i)[\s"',;]*{_NUMBER}["']?[\s,;]+["']?(?:{_NUMBER}|nan|inf|#)""")
_PROSE = re.compile(r"\s*(?:$|[#%]|(?!nan|NaN|inf)[^\d\s.,;+\"-].*[^\W\d]{3})")
_NOTE = re.compile(r"[#%\s]*(\w+)\s*[:=]\s*(.+)")
_UNITS = {
    unit: re.compile(rf"(?i)(?:/|per_|inv_?) ?{length}(?![a-z])|(?<![a-z]){length}(?:\^?[({{]?-1|⁻¹)")
    for unit, length in {"1/A": "[aå\N{ANGSTROM SIGN}](?:ng[a-zö]*)?", "1/nm": "nm"}.items()
}
# The first that matches a heading names its column.
_HEADINGS = {
    "dq": re.compile(r"(?i)(?:d|s|δ|Δ|delta|sig|sigma|err|error)[ _]?q|q\w?[ _]?(?:res|dev|err|sig|fwhm)|fwhm|resol"),
    "error": re.compile(r"(?i)(?:d|s|δ|Δ|e|delta)[ _]?[riy](?:ef\w*|qz?)?(?![a-z])|sig|std|\w*[ _]?(?:err|unc|dev)"),
    "q": re.compile(r"(?i)q_?[xyzr]?(?![a-z])"),
    "two_theta": re.compile(r"(?i)(?:2|two)[ _-]?(?:th|θ)|tth"),
    "alpha_i": re.compile(r"(?i)alpha|theta|θ|omega"),
    "value": re.compile(r"(?i)[ri](?:qz?)?(?![a-z])|ref|int|counts|cps|signal"),
}


@dataclass(frozen=True)
class StoredCurve:
    """The numbers as the file has them. None is what the file does not say."""

    positions: Floats
    values: Floats
    errors: Floats | None
    dq: Floats | None
    axis: CurveAxis | None = None
    q_factor: float | None = None  # to 1/nm
    dq_factor: float | None = None  # to a standard deviation
    data_set: str | None = None
    frame: int | None = None  # within a series
    notes: dict[str, str] = field(default_factory=dict)  # the header's lines of the form `key: value`
    coverage: Coverage | None = None


def read_curves(path: Path | GivenArray, columns: CurveColumns | None) -> list[StoredCurve]:
    if isinstance(path, GivenArray):
        if path.values.ndim != 2 or path.values.dtype.kind not in "iuf" or not len(path.values):
            raise InputError(f"{path}: must be real numbers with a row for each point, as np.column_stack gives")
        table = path.values.astype(np.float64)
        return [StoredCurve(*_taken(path, table, columns or _usual_columns(path, table)))]
    content = read_whole(path, _MAX_BYTES, "a curve")
    if is_hdf5(content):
        return _read_orso(path, io.BytesIO(content), columns)
    if not holds_text(content[:1024]):
        raise InputError(f"{path}: is neither an ORSO file nor columns of text; an image belongs in fit.data")
    text = decode_text(content)
    if _ORSO_TITLE.match(text.lstrip()):
        return _read_orso(path, io.StringIO(re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text.lstrip())), columns)
    return [_read_columns(path, text, columns)]


def _read_orso(path: Path, stream: io.StringIO | io.BytesIO, columns: CurveColumns | None) -> list[StoredCurve]:
    from orsopy.fileio import load_nexus, load_orso

    is_text = isinstance(stream, io.StringIO)
    if isinstance(stream, io.StringIO):
        _check_rows(path, stream.getvalue())
    try:
        with warnings.catch_warnings(action="ignore"):  # of metadata that a fit has no use for
            data_sets = load_orso(stream) if is_text else load_nexus(stream)
    except Exception as error:  # orsopy lets its parsers' errors through
        raise InputError(one_line(f"{path}: is not a sound ORSO file: {error}")) from None
    if not data_sets:
        raise InputError(f"{path}: holds no ORSO data set; an image belongs in fit.data")
    return [_orso_curve(path, each.info, np.asarray(each.data, np.float64), columns) for each in data_sets]


def _check_rows(path: Path, text: str) -> None:
    """orsopy would end a row silently at what is no number, and does not name the line of a short one."""
    before = 0
    for part in re.split(r"(?m)^(?=# data_set)", text):
        if re.search(r"(?m)^[^#\n]", part):
            parse_table(path, "\n" * before + part, has_titles=False)
        before += part.count("\n")


def _orso_curve(path: Path, info: Any, table: Floats, columns: CurveColumns | None) -> StoredCurve:
    described = info.columns
    if table.ndim != 2 or table.shape[1] < 2:
        raise InputError(f"{path}: the data set {quoted(str(info.data_set))} has no rows of q and R")
    errors = {getattr(column, "error_of", None): index for index, column in enumerate(described)}
    places = columns or CurveColumns(
        q=0, value=1, error=errors.get(described[1].name), dq=errors.get(described[0].name)
    )
    positions, values, deviations, dq = _taken(path, table, places)

    def to_sigma(index: int | None) -> float:
        column = None if index is None else described[index]
        if getattr(column, "distribution", None) == "lorentzian":
            raise InputError(f"{path}: column {index} is the width of a Lorentzian; leave it out by the key columns")
        return float(getattr(column, "to_sigma", 1.0))

    notes = {"type": "reflectivity"}
    if radiation := {"neutron": "neutron", "x-ray": "xray"}.get(getattr(info.data_source.experiment, "probe", "")):
        notes["radiation"] = radiation
    wavelength: Any = getattr(getattr(info.data_source.measurement, "instrument_settings", None), "wavelength", None)
    if getattr(wavelength, "magnitude", None) and wavelength.unit:
        notes["wavelength"] = f"{wavelength.magnitude} {wavelength.unit}"
    factor = q_factor(getattr(described[places.q], "unit", None) or "")
    deviations = None if deviations is None else deviations * to_sigma(places.error)
    return StoredCurve(
        positions, values, deviations, dq, "q", factor, to_sigma(places.dq), str(info.data_set), notes=notes
    )


def _read_columns(path: Path, text: str, columns: CurveColumns | None) -> StoredCurve:
    # 1. The numbers lie between a header and a footer, neither of which need be comments.
    lines = text.split("\n")
    first = next((number for number, line in enumerate(lines) if _ROW.match(line)), None)
    if first is None:
        raise InputError(f"{path}: has no rows of two numbers or more")
    last = next(number for number in range(len(lines), first, -1) if not _PROSE.match(lines[number - 1]))
    count = len(_cells(lines[first]))
    while first and _is_damaged_row(lines[first - 1], count):
        first -= 1
    while last < len(lines) and _is_damaged_row(lines[last], count):
        last += 1
    table = parse_table(path, "\n" * first + "\n".join(lines[first:last]), has_titles=False)
    header = [line for line in lines[:first] if re.search(r"\w", line)]
    notes = {match[1].lower(): match[2].strip() for line in header if (match := _NOTE.fullmatch(line))}

    if header and header[-1].split()[:2] == ["cut", "frame"]:
        raise InputError(f"{path}: holds several cuts or frames; name the result of the reduction itself")

    # 2. Headings tell the columns apart. Without them, the order is q, value, error, dq.
    legend = [line for line in header[-2:] if not _NOTE.fullmatch(line) or line.lstrip("# ").lower().startswith("col")]
    empty = len(re.findall("[,;\t]", lines[first].removeprefix(lines[first].rstrip(",; \t"))))  # at the row's end
    named = (_headings(line, table.shape[1] + more) for line in legend[::-1] for more in (0, empty))
    headings = {role: cell for role, cell in next(filter(None, named), {}).items() if cell[0] < table.shape[1]}
    if columns is None and not headings and any(map(_has_unusual_order, legend)):
        raise InputError(f"{path}: has headings that do not match its {table.shape[1]} columns; {_SAY_WHICH}")
    axis: CurveAxis | None = next((name for name in ("q", "two_theta", "alpha_i") if name in headings), None)
    if columns is None:
        columns = _named_columns(headings, axis, table.shape[1]) or _usual_columns(path, table)
    elif axis and headings[axis][0] != columns.q:
        axis = None
    units = [unit for unit, pattern in _UNITS.items() if any(map(pattern.search, legend))]
    dq_factor = None
    if any("fwhm" in line.lower() for line in legend):
        dq_factor = SIGMA_PER_FWHM
    elif re.search(r"(?i)sig|\bsq|\bsd\b|dev", headings.get("dq", (0, ""))[1]):
        dq_factor = 1.0
    factor = q_factor(units[0]) if len(units) == 1 else None
    coverage = None
    if "along" in notes and "coverage" in notes and not (coverage := Coverage.of_text(notes.pop("coverage"))):
        raise InputError(f"{path}: its line of coverage is damaged; export the cut again")
    return StoredCurve(*_taken(path, table, columns), axis, factor, dq_factor, notes=notes, coverage=coverage)


def _cells(line: str) -> list[str]:
    return re.findall(r"[^\s;]+" if re.search(r"[;\t]|\d +[-+\d]", line) else r"[^,]+", line.replace('"', "").strip())


def _is_damaged_row(line: str, count: int) -> bool:
    """One whose first cell alone is no number would pass for a line of the header or the footer."""
    first, *others = _cells(line) or [""]
    if len(others) != count - 1 or not all(re.fullmatch(_NUMBER, cell.strip(" ,"), re.IGNORECASE) for cell in others):
        return False
    is_missing = re.fullmatch(rf"(?i:nan|-?inf\w*|n/?a)|{ERROR_CELL}", first)
    return bool(is_missing or (count > 2 and not re.search("^[#%]|[:=]", first)))


def _headings(line: str, count: int) -> dict[str, tuple[int, str]]:
    """The column and the text of each heading that is understood, if the line has one for each column."""
    return next((_roles(cells) for cells in _splits(line) if len(cells) == count), {})


def _has_unusual_order(line: str) -> bool:
    """Whether it names columns, and in another order than the one that is taken without headings."""
    roles = ["q" if role in ("two_theta", "alpha_i") else role for role in _roles(_splits(line)[0])]
    # A title such as "Intensity against q" names no columns.
    return roles[:1] == ["q"] and "value" in roles and roles[1:] != ["value", "error", "dq"][: len(roles) - 1]


def _splits(line: str) -> tuple[list[str], list[str]]:
    """A line of headings as words, each with its unit in brackets, and as cells that may have several words."""
    line = re.sub(r"(?i)^[#%\s]*?(?:columns?\s*:)?(?=[^#%\s])", "", line.replace('"', ""))
    return re.findall(r"(?:\s*[(\[][^)\]]*[)\]]|[^\s,;])+", line), re.split(r"\s*[\t,;]\s*|\s{2,}", line.strip())


def _roles(cells: list[str]) -> dict[str, tuple[int, str]]:
    found: dict[str, tuple[int, str]] = {}
    for index, cell in enumerate(cells):
        if role := next((role for role, pattern in _HEADINGS.items() if pattern.match(cell)), None):
            found.setdefault(role, (index, cell))
    return found


def _named_columns(headings: dict[str, tuple[int, str]], axis: str | None, count: int) -> CurveColumns | None:
    places = {role: index for role, (index, _) in headings.items()}
    if axis is None or "value" not in places:
        return None
    # A heading that is not understood must not cost a curve its errors or its resolution.
    for role, usual in (("error", 2), ("dq", 3)):
        if (places[axis], places["value"]) == (0, 1) and usual < count <= 4 and usual not in places.values():
            places.setdefault(role, usual)
    return CurveColumns(q=places[axis], value=places["value"], error=places.get("error"), dq=places.get("dq"))


def _usual_columns(path: object, table: Floats) -> CurveColumns:
    count = table.shape[1]
    is_numbered = count > 2 and table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all()
    if not 2 <= count <= 4 or is_numbered:
        cause = "has the rows' numbers in its first column" if is_numbered else f"has {count} columns"
        raise InputError(f"{path}: {cause}; {_SAY_WHICH}")
    return CurveColumns(q=0, value=1, error=2 if count > 2 else None, dq=3 if count > 3 else None)


def _taken(path: object, table: Floats, columns: CurveColumns) -> tuple[Floats, Floats, Floats | None, Floats | None]:
    for role, index in vars(columns).items():
        if index is not None and index >= table.shape[1]:
            raise InputError(f"{path}: has the columns 0 to {table.shape[1] - 1}, but columns.{role} is {index}")
    errors, dq = (None if index is None else table[:, index] for index in (columns.error, columns.dq))
    return table[:, columns.q], table[:, columns.value], errors, dq
