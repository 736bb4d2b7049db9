"""Decoded settings as plain data and as YAML, for results and for comparing runs."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import yaml

from hpcsuite.io.given_array import GivenArray
from hpcsuite.job.schema import TAG_KEY, settings_of, tag_of

# Words that YAML 1.1 or 1.2 reads as something other than text, and some more.
_NOT_TEXT = re.compile(r"(?i)[-+]?\.?(\d.*|inf|nan)|~|<<|=|null|true|false|yes|no|on|off|y|n|")
_NEVER_WRAPPED = 1 << 30
_PLAIN_TYPES = frozenset({float, int, bool, str, type(None)})


def to_plain(settings: object) -> Any:
    """JSON-able data that decodes to equal settings: defaults filled in, base units and absolute paths."""
    if isinstance(settings, Path):
        return str(settings)
    if isinstance(settings, GivenArray):
        return settings.name
    if isinstance(settings, tuple | list):
        return [to_plain(item) for item in settings]
    if isinstance(settings, Mapping):
        return {name: to_plain(item) for name, item in settings.items()}
    if dataclasses.is_dataclass(settings):
        tag = tag_of(cast(type, type(settings)))
        values = {name: _with_needed_unit(settings, name, value) for name, value in _stated_values(settings).items()}
        return ({} if tag is None else {TAG_KEY: tag}) | to_plain(values)
    return settings


def _with_needed_unit(settings: Any, name: str, value: object) -> object:
    if isinstance(value, float):
        for option in settings_of(settings.__class__)[name].wanted:
            if option.quantity and option.quantity.needs_unit:
                return f"{float(value)!r} {option.quantity.base_unit}"
    return value


def input_files(settings: object) -> list[Path]:
    """Every `InputFile` and `InputPath`, in the order of the fields; one that is named twice comes twice."""
    if isinstance(settings, tuple | list):
        return [path for item in settings if type(item) not in _PLAIN_TYPES for path in input_files(item)]
    if dataclasses.is_dataclass(settings):
        return input_files([getattr(settings, name) for name in settings_of(cast(type, type(settings)))])
    if isinstance(settings, Mapping):
        return input_files(list(settings.values()))
    return [settings] if isinstance(settings, Path) else []


def _stated_values(settings: Any) -> dict[str, object]:
    pairs = [(field, getattr(settings, field.name)) for field in dataclasses.fields(settings) if field.init]
    return {field.name: value for field, value in pairs if not _is_omitted(value, field.default)}


def _is_omitted(value: object, default: object) -> bool:
    # A None that replaces another default has to stay, and an infinite default could not be read back.
    return (value is None or (isinstance(value, float) and math.isinf(value))) and value == default


def _is_flat_list(value: object) -> bool:
    return isinstance(value, list | tuple) and not any(isinstance(item, dict | list | tuple) for item in value)


def to_yaml(plain: object, is_inline: Callable[[object], bool] = _is_flat_list, width: int = _NEVER_WRAPPED) -> str:
    """Writes YAML that all readers read alike. `is_inline` chooses the lists and mappings that stand in brackets."""

    def emitted(dumper: Any) -> str:
        # From events, since yaml.dump takes up to 6 times as long on a large job.
        start = yaml.StreamStartEvent(), yaml.DocumentStartEvent()
        end = yaml.DocumentEndEvent(), yaml.StreamEndEvent()
        events = itertools.chain(start, _events(plain, is_inline), end)
        return str(yaml.emit(events, Dumper=dumper, width=width, allow_unicode=True))

    try:
        return emitted(getattr(yaml, "CDumper", yaml.Dumper))
    except UnicodeEncodeError:  # libyaml refuses a file name that is not UTF-8
        return emitted(yaml.Dumper)


def _events(value: object, is_inline: Callable[[object], bool]) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=is_inline(value))
        for key, item in value.items():
            yield _scalar(key)
            yield from _events(item, is_inline)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=is_inline(value))
        for item in value:
            yield from _events(item, is_inline)
        yield yaml.SequenceEndEvent()
    else:
        yield _scalar(value)


def _scalar(value: object) -> yaml.ScalarEvent:
    style = None
    if isinstance(value, str):
        text = str(value)
        style = '"' if _NOT_TEXT.fullmatch(text) or not text.isprintable() else None
    elif isinstance(value, float):
        text = repr(float(value))
        text = text if "." in text else text.replace("e", ".0e")  # to YAML 1.1, 1e-06 is text
    elif isinstance(value, int) or value is None:
        text = "null" if value is None else str(value).lower()
    else:
        raise TypeError(f"{type(value).__name__} is not plain data")
    return yaml.ScalarEvent(None, None, (True, True), text, style=style)
