"""`allot audit`."""

import asyncio

import typer

from allot.commands.options import JsonFlag, Stated, print_json, with_stated
from allot.reports.audit import lasting_drift
from allot.reports.terminal import console, plain


@with_stated
def audit(stated: Stated, json: JsonFlag = False) -> None:
    """Compare the ledger with Kubernetes, and exit 1 if they differ."""
    with stated.over_release("redis") as settings:
        drift = asyncio.run(lasting_drift(settings))
    if json:
        print_json({"clean": not drift, "drift": drift})
    elif drift:
        for each in drift:
            console.print(plain(f"{each.subject} {each.problem}"), soft_wrap=True)
    else:
        console.print("The ledger agrees with Kubernetes.")
    raise typer.Exit(1 if drift else 0)
