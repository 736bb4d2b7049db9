"""Amounts of memory, such as `2G`, in binary multiples."""

import re
from decimal import Decimal

from hpcsuite.job.wording import quoted

_PREFIXES = ("", "K", "M", "G", "T")
_SIZE = re.compile(r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:E[-+]?[0-9]{1,2})?)\s*(?:([KMGT])(?:I?B|I)?|B)?")


def parse_bytes(text: str) -> int:
    """Read `2G`, `1.5 GiB`, `512mb` or a bare count of bytes. Raises ValueError."""
    match = _SIZE.fullmatch(text.strip().upper())
    if match is None:
        raise ValueError(f"{quoted(text)} is not a size: write a positive number and K, M, G or T, such as 1.5G")
    numerator, denominator = Decimal(match[1]).as_integer_ratio()
    size = (numerator << 10 * _PREFIXES.index(match[2] or "")) // denominator
    if size < 1:
        raise ValueError(f"{quoted(text)} is less than one byte")
    return size


def format_bytes(size: int) -> str:
    """About three digits, in a form that `parse_bytes` reads: `512 B`, `1.5 KiB`, `694 MiB`."""
    amount, power = float(size), 0
    while abs(amount) >= 1023.5 and power < len(_PREFIXES) - 1:
        amount, power = amount / 1024, power + 1
    digits = f"{amount:.3g}" if abs(amount) < 100 else f"{amount:.0f}"
    return f"{digits} {_PREFIXES[power]}iB" if power else f"{size} B"
