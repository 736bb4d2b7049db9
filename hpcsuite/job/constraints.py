"""What settings classes use to say which values they take."""

from dataclasses import dataclass

from hpcsuite.errors import InputError


class SettingError(InputError):
    """Raised by `__post_init__`. `key` is relative to that object, and "" is the object itself.

    The loader puts the place and the full key in front, so `cause` reads on from a key: "must exceed min".
    """

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(key, cause)
        self.key = key
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.key} {self.cause}".lstrip()


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """The range of a number in its base unit. On a tuple or a union, that of each number in it."""

    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None

    def admits(self, value: float) -> bool:
        return (
            (self.above is None or value > self.above)
            and (self.at_least is None or value >= self.at_least)
            and (self.below is None or value < self.below)
            and (self.at_most is None or value <= self.at_most)
        )

    def demand(self, unit: str) -> str:
        if self == Bounds(above=0):
            return "must be positive"
        if self == Bounds(at_least=0):
            return "must not be negative"
        limits = {"above": self.above, "at least": self.at_least, "below": self.below, "at most": self.at_most}
        terms = [f"{word} {limit:.15g}" for word, limit in limits.items() if limit is not None]
        return f"must be {' and '.join(terms)} {unit}".rstrip()


@dataclass(frozen=True, kw_only=True)
class Count:
    """How many items a tuple, or entries a mapping, may have."""

    at_least: int | None = None
    at_most: int | None = None

    def admits(self, count: int) -> bool:
        return (self.at_least is None or count >= self.at_least) and (self.at_most is None or count <= self.at_most)

    def demand(self) -> str:
        if self.at_most is None:
            return f"must have at least {_items(self.at_least)}"
        if self.at_least is None:
            return f"must have at most {_items(self.at_most)}"
        if self.at_least == self.at_most:
            return f"must have {_items(self.at_most)}"
        return f"must have {self.at_least} to {_items(self.at_most)}"


def _items(count: int | None) -> str:
    return "1 item" if count == 1 else f"{count} items"
