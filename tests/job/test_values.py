import math
from typing import Annotated, Literal

import pytest

from hpcsuite.job import Angle, Bounds, Count, Length, Quantity, Wavevector
from tests.job.settings import refusal, value

Energy = Annotated[float, Quantity("an energy", {"keV": 1, "eV": 1e-3})]
MINUS = "\N{MINUS SIGN}"


@pytest.mark.parametrize(
    ("hint", "text", "expected"),
    [
        (float, "1e-3", 0.001),
        (float, "-.5", -0.5),
        (float, "+5.", 5.0),
        (float, "1.5D3", 1500.0),
        (float, "'2'", 2.0),
        (float, f"{MINUS}1e{MINUS}3", -0.001),
        (int, "007", 7),
        (int, "010", 10),
        (int, "1_000", 1000),
        (int, "1e6", 10**6),
        (int, "9007199254740993", 2**53 + 1),
        (bool, "NO", False),
        (bool, "True", True),
        (str, "NO", "NO"),
        (str, "007", "007"),
        (str, "12:30", "12:30"),
        (str, "''", ""),
        (str | None, "'null'", "null"),
        (str | None, "~", None),
        (str | float, "1", 1.0),
        (Literal["BLOSUM62", "off"], "blosum62", "BLOSUM62"),
        (Literal["BLOSUM62", "off"], "OFF", "off"),
        (int | Literal["all"], "All", "all"),
        (int | Literal["all"], "0", 0),
        (tuple[float, ...], "3", (3.0,)),
        (tuple[float, ...], "[]", ()),
        (tuple[float, ...], "[0,5,10]", (0.0, 5.0, 10.0)),
        (tuple[float, ...], "[0,5]", (0.0, 5.0)),
        (tuple[float, ...], "[0,0.5, 1.5,2]", (0.0, 0.5, 1.5, 2.0)),
        (tuple[float, ...], "[1,0,0, 0,1,0]", (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)),
        (tuple[float, float, float], "[0,0, 1]", (0.0, 0.0, 1.0)),
        (tuple[int, str, Length], "[1, 1, 1 um]", (1, "1", 1000.0)),
        (Length | tuple[Length, Length], "[1, 2]", (1.0, 2.0)),
        (Energy, "12400 eV", 12.4),
        (Annotated[Length, Bounds(at_most=1)], "10 A", 1.0),
    ],
)
def test_text_is_read_by_the_wanted_type(hint, text, expected):
    result = value(hint, text)
    assert result == expected
    assert type(result) is type(expected)


@pytest.mark.parametrize("space", ["", " ", "\N{NO-BREAK SPACE}", "\N{THIN SPACE}"])
@pytest.mark.parametrize(
    ("hint", "units", "expected"),
    [
        (Length, ["nm"], 3),
        (Length, ["A", "\u00c5", "\u212b", "angstrom", "Ångström", "Angstroms"], 0.3),
        (Length, ["pm"], 0.003),
        (Length, ["um", "\u00b5m", "\u03bcm"], 3e3),
        (Length, ["mm"], 3e6),
        (Length, ["cm"], 3e7),
        (Length, ["m"], 3e9),
        (Wavevector, ["/nm", "nm^-1", "nm-1", "nm⁻¹", "nm**-1", "nm^(-1)", f"nm{MINUS}1"], 3),
        (Wavevector, ["/A", "Å⁻¹", "A^-1", "/angstrom"], 30),
        (Angle, ["deg", "°", "\u00ba", "Degrees", "DEG"], 3),
        (Angle, ["rad", "radians"], pytest.approx(math.degrees(3), rel=1e-15)),
        (Angle, ["mrad"], pytest.approx(math.degrees(0.003), rel=1e-15)),
    ],
)
def test_units(hint, units, expected, space):
    for unit in units:
        assert value(hint, f"3{space}{unit}") == expected


def test_the_one_of_a_reciprocal_unit_needs_a_space():
    assert value(Wavevector, "0.1 1/A") == 1.0
    assert value(Wavevector, "0.11/A") == 1.1


@pytest.mark.parametrize(
    ("hint", "text", "cause"),
    [
        (int, "1.5", "must be a whole number, got '1.5'"),
        (int, "1e-999", "must be a whole number"),
        (int, "1e999999999", "is too large"),
        (float, "1e999", "is too large"),
        (Length, "1e308 m", "is too large"),
        (float, ".nan", "NaN and infinity are not allowed"),
        (Length, "-inf nm", "NaN and infinity are not allowed"),
        (float, "true", "must be a number, got 'true'"),
        (float, "5 nm", "it takes no unit"),
        (float, "1.2.3", "must be a number"),
        (float, "10²", "must be a number"),
        (float, "[1]", "must be a number, got a list"),
        (float, "", "has no value; it must be a number"),
        (float | None, "", "has no value"),
        (str, "null", "has no value"),
        (Length, "1,5 nm", "write a decimal point"),
        (Length, "5 deg", "got '5 deg', which is an angle"),
        (Length, "5 Mm", "must be a length in nm, A, pm, um, mm, cm or m"),
        (Wavevector, "5 nm", "which is a length"),
        (bool, "2", "must be true or false, got '2'"),
        (Literal["single", "double"], "doubel", "must be single or double, got 'doubel'; did you mean double?"),
        (int | Literal["all"], "al", "must be all or a whole number, got 'al'; did you mean all?"),
        (tuple[int, ...] | Literal["all"], "al", "did you mean all?"),
        (tuple[float, ...], "[0,5, 1,5]", "has '0,5', which may be one number or two"),
        (tuple[float, ...], "[0,01]", "may be one number or two"),
        (tuple[float, ...], "0, 1", "[brackets]"),
        (tuple[float, float], "[1, 2, 3]", "must have 2 items, got 3"),
        (tuple[float, float], "1", "must be a list of 2"),
        (Annotated[tuple[int, ...], Count(at_least=1)], "[]", "must have at least 1 item, got 0"),
        (Annotated[tuple[int, ...], Count(at_least=2, at_most=3)], "1", "must have 2 to 3 items, got 1"),
        (Annotated[Length | None, Bounds(above=0)], "-3", "must be positive, got -3 nm"),
        (Annotated[Length, Bounds(at_least=0)], "-3 A", "must not be negative, got -3 A"),
        (Annotated[Angle, Bounds(above=0, below=90)], "2 rad", "must be above 0 and below 90 deg, got 2 rad"),
    ],
)
def test_wrong_value(hint, text, cause):
    message = refusal(value, hint, text)
    assert message.startswith("film.yaml:1: x ")
    assert cause in message


def test_bounds_on_a_list_hold_for_each_item():
    hint = Annotated[tuple[int, ...], Bounds(at_most=2)]
    assert refusal(value, hint, "[2,\n 3]") == "film.yaml:2: x[1] must be at most 2, got 3"


def test_unsupported_type_is_a_programming_error():
    with pytest.raises(TypeError, match="list"):
        value(list[int], "[1]")
