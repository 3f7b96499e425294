"""One result of a benchmark, beside its peer from the same run."""

import msgspec


class Figure(msgspec.Struct, frozen=True, kw_only=True):
    measure: str  # With its unit.
    value: float
    peer: str = ""
    peer_value: float | None = None
    # The target: for the ratio to the peer if there is one, else for the value.
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.peer_value if self.peer_value else None

    @property
    def met(self) -> bool | None:
        judged = self.value if self.ratio is None else self.ratio
        if self.at_least is not None:
            return judged >= self.at_least
        return None if self.at_most is None else judged <= self.at_most


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))
