"""Runs a role with a wrong clock or a slow core: `handicaps.py NAME SECONDS`, then Python's own arguments."""

import runpy
import signal
import sys
import time
from contextlib import asynccontextmanager


async def restart(role, handicap="", seconds=0):
    """Start a role's process anew, with this handicap or with none."""
    await role.stop(signal.SIGKILL)
    if __file__ in role.command:
        del role.command[1:5]
    if handicap:
        role.command[1:1] = ["-P", __file__, handicap, str(seconds)]
    role.start()


@asynccontextmanager
async def handicapped(cluster, role, handicap, seconds):
    """The next test starts roles of its own."""
    await role.stop()
    await restart(role, handicap, seconds)
    await role.ready()
    try:
        yield
    finally:
        print(role.log_tail(15))
        assert "Traceback" not in role.log.read_text()
        await role.stop()


def _skew_clock(seconds):
    true_time, true_time_ns = time.time, time.time_ns
    time.time = lambda: true_time() + seconds
    time.time_ns = lambda: true_time_ns() + int(seconds * 1e9)


def _slow_core(seconds):
    """Spend this long on each decision about the pod "slow", and be as busy as the core would be."""
    from scheduler.core import decide as core

    true_decide = core.decide

    def decide(view, keys, *others, **named):
        if any(view.pods[key].name == "slow" for key in keys if key in view.pods):
            print("a slow decision begins", flush=True)
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                pass
            print("a slow decision ends", flush=True)
        return true_decide(view, keys, *others, **named)

    core.decide = decide


if __name__ == "__main__":
    name, amount, *sys.argv = sys.argv[1:]
    {"clock": _skew_clock, "slow core": _slow_core}[name](float(amount))
    if sys.argv[0] == "-m":
        del sys.argv[0]
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
