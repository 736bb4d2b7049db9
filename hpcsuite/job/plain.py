"""Decoded settings as plain data, for results and for comparing runs."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpcsuite.job.schema import TAG_KEY, tag_of


def to_plain(settings: object) -> Any:
    """JSON-able data that decodes to equal settings: defaults filled in, base units and absolute paths."""
    if isinstance(settings, Path):
        return str(settings)
    if isinstance(settings, tuple | list):
        return [to_plain(item) for item in settings]
    if isinstance(settings, Mapping):
        return {name: to_plain(item) for name, item in settings.items()}
    if dataclasses.is_dataclass(settings):
        tag = tag_of(type(settings))
        return ({} if tag is None else {TAG_KEY: tag}) | to_plain(_stated_values(settings))
    return settings


def input_files(settings: object) -> list[Path]:
    """Every `InputFile` and `InputPath`, in the order of the fields; one that is named twice comes twice."""
    if isinstance(settings, Path):
        return [settings]
    if isinstance(settings, tuple | list):
        return [path for item in settings for path in input_files(item)]
    if isinstance(settings, Mapping):
        return input_files(list(settings.values()))
    return input_files(_stated_values(settings)) if dataclasses.is_dataclass(settings) else []


def _stated_values(settings: Any) -> dict[str, object]:
    pairs = [(field, getattr(settings, field.name)) for field in dataclasses.fields(settings) if field.init]
    return {field.name: value for field, value in pairs if not _goes_unsaid(value, field.default)}


def _goes_unsaid(value: object, default: object) -> bool:
    # A None that replaces another default has to stay, and an infinite default could not be read back.
    return (value is None or (isinstance(value, float) and math.isinf(value))) and value == default
