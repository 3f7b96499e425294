"""Runs `allot` with one safeguard removed, to show that the fault run notices."""

import sys


def _ceilings():
    """Commits are not checked against the ledger's counters."""
    import msgspec

    from scheduler import commits

    whole = commits.transaction_for
    commits.transaction_for = lambda *given: msgspec.structs.replace(whole(*given), ceilings=())


def _lock():
    """Binders do not take the node's lock."""
    from binders import bind

    bind.take_lock = _yes


def _epoch():
    """Binders carry out the orders of a ledger that has been lost."""
    from binders.context import EpochChecker

    EpochChecker.confirm = _yes


def _marks():
    """A rebuilt ledger books nothing for the orders of its predecessor that may still land."""
    from scheduler.core.placement import seats

    seats.read_mark = lambda *_: None


async def _yes(*_):
    return True


SAFEGUARDS = {"ceilings": _ceilings, "lock": _lock, "epoch": _epoch, "marks": _marks}

if __name__ == "__main__":
    from allot.cli import main

    SAFEGUARDS[sys.argv.pop(1)]()
    main()
