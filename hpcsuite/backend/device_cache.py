"""Arrays that stay on the device while there is room, and are made again when there is not."""

from collections.abc import Callable, Hashable

from hpcsuite.backend.base import Array


class DeviceCache:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held = 0
        self._arrays: dict[Hashable, Array] = {}  # least recently used first

    def get(self, key: Hashable, make: Callable[[], Array]) -> Array:
        array = self._arrays.pop(key, None)
        if array is None:
            array = make()
            self._held += _footprint(array)
            while self._held > self._limit and self._arrays:
                self._held -= _footprint(self._arrays.pop(next(iter(self._arrays))))
        self._arrays[key] = array
        return array


def _footprint(array: Array) -> int:
    return int(array.nbytes) + 512  # the most that an allocator rounds up by
