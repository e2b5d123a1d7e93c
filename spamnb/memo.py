"""A memo that `map` and `str.translate` can read at the speed of a plain dictionary."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_ROOM, _ENTRY_SIZE = 1 << 18, 32  # in characters of keys. A full memo takes a few megabytes.


class Memo(dict[Key, Value]):
    """Works out each value when it is first asked for. Mail cannot make it grow without bound."""

    def __init__(self, rule: Callable[[Key], Value]) -> None:
        self._rule, self._used = rule, 0

    def __missing__(self, key: Key) -> Value:
        value = self._rule(key)
        self._used += _ENTRY_SIZE + (len(key) if isinstance(key, (str, bytes)) else 0)
        if self._used > _ROOM:
            self.clear()
            self._used = 0
        else:
            self[key] = value
        return value
