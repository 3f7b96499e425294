"""Remembers what follows from a text that many objects have alike."""

from collections.abc import Callable
from typing import Generic, TypeVar

_LONGEST_TEXT = 4096
_BYTES_AN_ENTRY = 128  # So that short texts are bounded in number too.

_T = TypeVar("_T")


class Memo(dict[bytes, _T], Generic[_T]):
    """`memo[text]` is `work_out(text)`. Many may be given the same result, so nobody may change it."""

    def __init__(self, work_out: Callable[[bytes], _T], *, most_mib: int) -> None:
        """It forgets everything when the texts have come to `most_mib`."""
        super().__init__()
        self._work_out, self._most_bytes, self._bytes = work_out, most_mib << 20, 0

    def __missing__(self, text: bytes) -> _T:
        result = self._work_out(text)
        if len(text) <= _LONGEST_TEXT:
            if self._bytes >= self._most_bytes:
                self.clear()
                self._bytes = 0
            self[text] = result
            self._bytes += len(text) + _BYTES_AN_ENTRY
        return result
