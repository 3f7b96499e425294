"""The table, by project. docs/reference/compatibility.md is written from it: see tests/test_docs.py."""

from schemas.compatibility.allot import ALLOT
from schemas.compatibility.coscheduling import COSCHEDULING
from schemas.compatibility.entry import Entry
from schemas.compatibility.hami import HAMI
from schemas.compatibility.kai import KAI
from schemas.compatibility.kubernetes import KUBERNETES
from schemas.compatibility.volcano import VOLCANO

TABLE: dict[str, tuple[Entry, ...]] = {
    "Allot": ALLOT,
    "HAMi": HAMI,
    "Volcano": VOLCANO,
    "KAI": KAI,
    "coscheduling": COSCHEDULING,
    "Kubernetes": KUBERNETES,
}
