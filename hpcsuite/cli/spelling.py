"""Messages about a job that a command has made, reworded for someone who typed its arguments."""

import contextlib
import re
from collections.abc import Iterator, Mapping

from hpcsuite.errors import InputError

_LEADING_KEY = re.compile(r"^job: (\w+)(\[\d+\])?")


@contextlib.contextmanager
def keys_spelled_as(spellings: Mapping[str, str]) -> Iterator[None]:
    """An item of a list, such as `reads[1]`, has the list's spelling unless it has its own."""

    def spelled(found: re.Match[str]) -> str:
        key = found[1] + (found[2] or "")
        return spellings.get(key, spellings.get(found[1], key))

    try:
        yield
    except InputError as error:
        raise type(error)(_LEADING_KEY.sub(spelled, str(error))) from None
