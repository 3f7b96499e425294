import asyncio
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from runtime.event_loop import patch_wait_for
from runtime.service import until_signalled
from schemas.errors import InputError
from schemas.text import write_time
from tests.chaos.faults import kinds_named
from tests.chaos.rig import running_rig
from tests.chaos.run import BrokenPromiseError, FaultRun
from tests.chaos.sabotage import SAFEGUARDS


def main(
    faults: int = 500,
    seed: int = 1,
    kinds: Annotated[str, typer.Option(help="Only these kinds of fault, with commas between.")] = "",
    without: Annotated[Literal[*SAFEGUARDS] | None, typer.Option(help="Remove a safeguard.")] = None,
    logs: Annotated[Path, typer.Option(help="Where the logs of every process are left.")] = Path(
        "build/chaos"
    ),
):
    """Hurt a running Allot, and exit 1 if it breaks a promise."""
    try:
        chosen = kinds_named(kinds)
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--kinds") from None

    async def run():
        async with running_rig(without) as rig:
            fault_run = FaultRun(rig, seed, lambda text: print(write_time(time.time()), text, flush=True))
            try:
                await fault_run.run(faults, chosen)
            except BrokenPromiseError as error:
                print(f"A promise is broken. Logs are in {logs}.\n{error}")
                return False
            finally:
                await rig.keep_logs(logs)
                print(", ".join(f"{count} {what}" for what, count in fault_run.checker.tally.items()))
        print(f"Every promise held. The longest healing took {fault_run.longest_healing:.0f} s.")
        return True

    patch_wait_for()
    sys.exit(0 if asyncio.run(until_signalled(run())) else 1)


typer.run(main)
