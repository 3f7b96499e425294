"""What a member's reservation assumed about its gang."""

from collections.abc import Mapping

import msgspec

from schemas import keys
from schemas.fact import Record, WholeMoment
from schemas.text import to_json


class Quorum(Record, frozen=True, kw_only=True):
    """The binder holds it against the live group, which the ledger may lag behind."""

    minimum: int
    members: int  # Those that count, this commit's included.
    structure: str = ""  # That of the group's rule.
    kind: str = ""  # Of the group's fact, if the gang has one.
    name: str = ""


class Start(Record, frozen=True, kw_only=True):
    """Written on a member by its Binding. It tells a gang that is partly bound from one that has to grow."""

    format: int
    minimum: int
    at: WholeMoment


def start_annotation(quorum: Quorum | None, at: float) -> dict[str, str]:
    return {keys.GANG_START: to_json(Start(format=1, minimum=quorum.minimum, at=int(at)))} if quorum else {}


def read_start(annotations: Mapping[str, str]) -> Start | None:
    try:
        return msgspec.json.decode(annotations[keys.GANG_START], type=Start)
    except (KeyError, msgspec.DecodeError, RecursionError):
        return None
