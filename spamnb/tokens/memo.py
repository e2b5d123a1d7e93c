"""A memo that `map` and `str.translate` can read at the speed of a plain dictionary."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_MOST_ENTRIES, _LONGEST_KEY = 1 << 15, 200


class Memo(dict[Key, Value]):
    """Works out each value when it is first asked for. Mail cannot make it grow without bound."""

    def __init__(self, rule: Callable[[Key], Value]) -> None:
        self._rule = rule

    def __missing__(self, key: Key) -> Value:
        value = self._rule(key)
        if len(self) >= _MOST_ENTRIES:
            self.clear()
        if not isinstance(key, bytes) or len(key) <= _LONGEST_KEY:
            self[key] = value
        return value
