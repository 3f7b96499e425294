"""What each of `doctor`'s checks yields."""

from typing import NamedTuple


class Remark(NamedTuple):
    """What is wrong with one subject. Those with the same message make one finding."""

    message: str
    subject: str
    blocking: bool
