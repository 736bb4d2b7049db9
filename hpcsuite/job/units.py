"""Physical quantities and the units that they may be written in."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

_LOOKALIKES = str.maketrans("\N{MASCULINE ORDINAL INDICATOR}\N{RING ABOVE}", "°°")
_RECIPROCAL = re.compile(r"1?/(\w+)|(\w+?)(?:\^|\*\*)?(?:-1|\(-1\)|\{-1\})")


@dataclass(frozen=True, eq=False)
class Quantity:
    """Marks a float as having units: `Annotated[float, Quantity("an energy", {"keV": 1, "eV": 1e-3})]`.

    `factors` gives each unit in the base unit, which comes first. A unit written `1/x` takes every usual spelling.
    """

    name: str
    factors: Mapping[str, float]

    @property
    def base_unit(self) -> str:
        return next(iter(self.factors))

    def factor(self, written_unit: str) -> float | None:
        unit = _standard_spelling(written_unit)
        # Case tells short symbols apart (mm, Mm), but not words (Angstrom, DEG).
        return self.factors.get(unit) or (self.factors.get(unit.lower()) if len(unit) > 2 else None)


def _standard_spelling(unit: str) -> str:
    # NFKC unites the two code points of Å and of µ, and lowers superscripts.
    unit = unicodedata.normalize("NFKC", unit.translate(_LOOKALIKES))
    unit = "".join(unit.split()).replace("\N{MINUS SIGN}", "-").replace("\N{GREEK SMALL LETTER MU}", "u")
    unit = re.sub(r"(?i)[aå]ngstr[oö]ms?|Å", "A", unit)
    unit = re.sub(r"(?i)^(deg|rad)(?:rees?|ians?)$", r"\1", unit)
    reciprocal = _RECIPROCAL.fullmatch(unit)
    return f"1/{reciprocal[1] or reciprocal[2]}" if reciprocal else unit


_NANOMETRES = {"nm": 1, "A": 0.1, "pm": 1e-3, "um": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}
_LENGTH = Quantity("a length", _NANOMETRES)
_WAVEVECTOR = Quantity("a wavevector", {f"1/{unit}": 1 / size for unit, size in _NANOMETRES.items()})
_ANGLE = Quantity("an angle", {"deg": 1, "°": 1, "rad": 180 / math.pi, "mrad": 0.18 / math.pi})

Length = Annotated[float, _LENGTH]
Wavevector = Annotated[float, _WAVEVECTOR]
Angle = Annotated[float, _ANGLE]


def quantity_measured_in(unit: str) -> Quantity | None:
    return next((quantity for quantity in (_LENGTH, _WAVEVECTOR, _ANGLE) if quantity.factor(unit)), None)
