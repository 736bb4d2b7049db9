"""Settings classes that use every kind of type, and helpers to decode them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import pytest

from hpcsuite.errors import InputError
from hpcsuite.job import Angle, Bounds, Count, InputFile, Length, SettingError, Wavevector, load_job

Size = Annotated[Length, Bounds(above=0)]


@dataclass(frozen=True, kw_only=True)
class Placed:
    shift: tuple[Length, Length, Length] = (0.0, 0.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class Sphere(Placed):
    type: ClassVar[str] = "sphere"
    radius: Size


@dataclass(frozen=True, kw_only=True)
class Mesh(Placed):
    type: ClassVar[str] = "mesh"
    file: InputFile


@dataclass(frozen=True, kw_only=True)
class Group(Placed):
    type: ClassVar[str] = "group"
    members: Annotated[tuple["Shape", ...], Count(at_least=1)]


Shape = Sphere | Mesh | Group


@dataclass(frozen=True, kw_only=True)
class EvenAxis:
    min: Wavevector
    max: Wavevector
    points: Annotated[int, Bounds(at_least=1)] = 10

    def __post_init__(self):
        if self.max < self.min:
            raise SettingError("max", "must not be below min")
        if self.max == self.min and self.points > 1:
            raise SettingError("", "has no width")


@dataclass(frozen=True, kw_only=True)
class Optical:
    delta: float
    beta: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Compound:
    formula: str
    density: float


@dataclass(frozen=True, kw_only=True)
class Layer:
    material: str | Optical | Compound
    thickness: Size | None = None


@dataclass(frozen=True, kw_only=True)
class Film:
    shape: Shape | None = None
    layers: tuple[Layer, ...] = ()
    q: tuple[Wavevector, ...] | EvenAxis = (0.0,)
    tilt: Annotated[Angle, Bounds(at_least=0, below=90)] = 0.0
    precision: Literal["single", "double"] = "single"
    top: Annotated[int, Bounds(above=0)] | Literal["all"] | None = 10
    fit: Mapping[str, EvenAxis] = field(default_factory=dict)


FILM = """\
workload: film
shape: {type: sphere, radius: 50 Å}
layers:
  - {material: vacuum}
  - material: {delta: 2.35e-6, beta: 2.2e-9}
    thickness: 60 nm  # of polystyrene
  - {material: {formula: NO, density: 1.05}}
q:
  min: -1
  max: .2 1/A
  points: 512
tilt: 0.3°
"""


def load(content, overrides=()):
    Path("film.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_job("film.yaml", overrides)


def film(content, overrides=()):
    return load(content, overrides).decode(Film)


def value(hint, text):
    return load(f"x: {text}").decode(make_dataclass("One", [("x", hint)], frozen=True, kw_only=True)).x


def refusal(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    message = str(caught.value)
    assert message.isprintable()
    return message
