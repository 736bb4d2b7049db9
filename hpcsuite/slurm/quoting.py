"""Any name as one word of bash."""

import os
import shlex
from collections.abc import Iterable


def quoted(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    # sbatch refuses a script with a CRLF in it, and a file's name need not be UTF-8.
    letters = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(text))
    return f"$'{''.join(letters)}'"


def words(texts: Iterable[str]) -> str:
    return " ".join(map(quoted, texts))
