"""Type annotations of settings classes, in the form that the decoder walks."""

import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from hpcsuite.io.given_array import GivenArray
from hpcsuite.job.constraints import Bounds, Count
from hpcsuite.job.paths import MAY_BE_FOLDER, MAY_BE_PATTERN, FileName
from hpcsuite.job.units import Quantity
from hpcsuite.messages import either

TAG_KEY = "type"

Mark = TypeVar("Mark")


class Kind(Enum):
    """The kinds of value, in the order in which a union's members are tried: the strictest first."""

    NONE = auto()
    CHOICE = auto()
    INTEGER = auto()
    FLOAT = auto()
    BOOLEAN = auto()
    ARRAY = auto()
    FILE = auto()
    FILE_OR_FOLDER = auto()
    PATTERN = auto()
    FILE_NAME = auto()
    TEXT = auto()
    SETTINGS = auto()
    MAPPING = auto()
    FIXED_LIST = auto()
    LIST = auto()


class Option(NamedTuple):
    """One member of a union. Any other type is a union of one."""

    kind: Kind
    cls: Any = None  # of SETTINGS
    choices: tuple[str, ...] = ()
    items: tuple["Wanted", ...] = ()  # one for each item of a FIXED_LIST; else one for all
    quantity: Quantity | None = None
    bounds: tuple[Bounds, ...] = ()
    counts: tuple[Count, ...] = ()


Wanted = tuple[Option, ...]  # a type, as the members of a union


class Setting(NamedTuple):
    wanted: Wanted
    is_required: bool


class JobForm(NamedTuple):
    """How a workload's jobs are written."""

    settings_type: type
    variants: Mapping[type, type] = {}
    """For a class, the subclass that stands in for it wherever a key is given that only the subclass has."""


_SCALAR_KINDS = {
    type(None): Kind.NONE,
    int: Kind.INTEGER,
    float: Kind.FLOAT,
    bool: Kind.BOOLEAN,
    GivenArray: Kind.ARRAY,
    Path: Kind.FILE,
    FileName: Kind.FILE_NAME,
    str: Kind.TEXT,
}
_UNWRITTEN = (Kind.NONE, Kind.ARRAY)  # a job's file cannot hold an array
_KIND_NAMES = {
    Kind.INTEGER: "a whole number",
    Kind.FLOAT: "a number",
    Kind.FILE: "a file name",
    Kind.FILE_OR_FOLDER: "the name of a file or folder",
    Kind.PATTERN: "the name of a file or folder",
    Kind.FILE_NAME: "a file name",
    Kind.TEXT: "text",
    Kind.SETTINGS: "a mapping",
    Kind.MAPPING: "a mapping",
    Kind.LIST: "a list",
}


@cache
def settings_of(cls: type) -> dict[str, Setting]:
    """A dataclass's keys. They are looked up only on use, which lets classes refer to themselves."""
    hints = typing.get_type_hints(cls, include_extras=True)
    return {
        field.name: Setting(wanted_by(hints[field.name]), field.default is MISSING and field.default_factory is MISSING)
        for field in fields(cls)
        if field.init
    }


@cache
def tag_of(cls: type) -> str | None:
    """The value of `type: ClassVar[str]`, if the class has one."""
    tag = getattr(cls, TAG_KEY, None)
    # `settings_of` would evaluate the hints of every class that a job might have chosen.
    return tag if isinstance(tag, str) and TAG_KEY not in (field.name for field in fields(cls) if field.init) else None


def wanted_by(hint: Any, marks: tuple[object, ...] = ()) -> Wanted:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return wanted_by(arguments[0], (*arguments[1:], *marks))
    if origin in (typing.Union, types.UnionType):
        options = [option for member in arguments for option in wanted_by(member, marks)]
        return tuple(sorted(options, key=lambda option: option.kind.value))
    return (_option(hint, marks),)


def _option(hint: Any, marks: tuple[object, ...]) -> Option:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    bounds, counts = _only(Bounds, marks), _only(Count, marks)
    if origin is Literal and all(isinstance(choice, str) for choice in arguments):
        return Option(Kind.CHOICE, choices=arguments)
    if origin is tuple and arguments[-1:] == (...,):
        return Option(Kind.LIST, items=(wanted_by(arguments[0], bounds),), counts=counts)
    if origin is tuple:
        exact = Count(at_least=len(arguments), at_most=len(arguments))
        return Option(Kind.FIXED_LIST, items=tuple(wanted_by(item, bounds) for item in arguments), counts=(exact,))
    if origin is Mapping and arguments[0] is str:
        return Option(Kind.MAPPING, items=(wanted_by(arguments[1], bounds),), counts=counts)
    if is_dataclass(hint):
        return Option(Kind.SETTINGS, cls=hint)
    if MAY_BE_FOLDER in marks and hint is Path:
        return Option(Kind.PATTERN if MAY_BE_PATTERN in marks else Kind.FILE_OR_FOLDER)
    if hint in _SCALAR_KINDS:
        return Option(_SCALAR_KINDS[hint], quantity=next(iter(_only(Quantity, marks)), None), bounds=bounds)
    raise TypeError(f"a setting cannot have the type {hint!r}")


def _only(kind: type[Mark], marks: tuple[object, ...]) -> tuple[Mark, ...]:
    return tuple(mark for mark in marks if isinstance(mark, kind))


def describe_wanted(wanted: Wanted) -> str:
    """The words that follow "must be" in a message."""
    return either(name for option in wanted if option.kind not in _UNWRITTEN for name in _names(option))


def _names(option: Option) -> tuple[str, ...]:
    if option.kind is Kind.CHOICE:
        return option.choices
    if option.kind is Kind.BOOLEAN:
        return ("true", "false")
    if option.kind is Kind.FIXED_LIST:
        return (f"a list of {len(option.items)}",)
    return (option.quantity.name if option.quantity else _KIND_NAMES[option.kind],)
