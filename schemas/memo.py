"""Remembers what follows from a text that many objects have alike."""

from collections.abc import Callable
from typing import Generic, TypeVar

_LONGEST_TEXT = 4096

_T = TypeVar("_T")


class Memo(dict[bytes, _T], Generic[_T]):
    """`memo[text]` is `work_out(text)`. Many may be given the same result, so nobody may change it."""

    def __init__(self, work_out: Callable[[bytes], _T], most: int) -> None:
        super().__init__()
        self._work_out, self._most = work_out, most

    def __missing__(self, text: bytes) -> _T:
        result = self._work_out(text)
        if len(text) <= _LONGEST_TEXT:
            if len(self) >= self._most:
                self.clear()
            self[text] = result
        return result
