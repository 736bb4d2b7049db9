"""Plain data as YAML in the style of a written job, which `load_job` and other YAML readers read alike."""

import re
from collections.abc import Iterator, Mapping

_BARE_TEXT = re.compile(r"[A-Za-z_/][A-Za-z0-9_./+-]*")
_RESERVED_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}


def to_yaml(plain: object) -> str:
    return "".join(f"{line}\n" for line in _lines(plain))


def _lines(value: object) -> Iterator[str]:
    if not _needs_block(value):
        yield _inline(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            if _needs_block(item):
                yield f"{_inline(name)}:"
                yield from (f"  {line}" for line in _lines(item))
            else:
                yield f"{_inline(name)}: {_inline(item)}"
    elif isinstance(value, list | tuple):
        for item in value:
            yield from (f"{'  ' if index else '- '}{line}" for index, line in enumerate(_lines(item)))


def _needs_block(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(isinstance(item, Mapping | list | tuple) for item in value)
    return isinstance(value, Mapping) and bool(value)


def _inline(value: object) -> str:
    if isinstance(value, str):
        is_bare = _BARE_TEXT.fullmatch(value) and value.lower() not in _RESERVED_WORDS
        return value if is_bare else f'"{"".join(map(_escaped, value))}"'
    if isinstance(value, float):
        digits = repr(float(value))
        return digits if "." in digits else digits.replace("e", ".0e")  # to YAML 1.1, 1e-06 is text
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if value is None:
        return "null"
    if isinstance(value, Mapping):
        return "{}"
    raise TypeError(f"{type(value).__name__} is not plain data")


def _escaped(char: str) -> str:
    if char in '"\\':
        return f"\\{char}"
    if char.isprintable():
        return char
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
