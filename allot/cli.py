"""The `allot` command."""

import errno
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from typer.completion import completion_init  # type: ignore[attr-defined]

from allot.commands.about import COMPLETE_VARIABLE, version
from allot.commands.options import with_output_flag
from runtime.event_loop import patch_wait_for
from runtime.logs import redact
from schemas.errors import InputError
from schemas.text import printable

# Each is the function of that name in the module. Only the one that is asked for is imported.
COMMANDS = {
    "Roles": {
        "run": "allot.commands.roles",
        "watcher": "allot.commands.roles",
        "scheduler": "allot.commands.roles",
        "binder": "allot.commands.roles",
        "extender": "allot.commands.extender",
        "webhook": "allot.commands.roles",
        "auditor": "allot.commands.auditor",
    },
    "Tools": {
        "sandbox": "allot.commands.sandbox",
        "top": "allot.commands.top",
        "queues": "allot.commands.queues",
        "usage": "allot.commands.usage",
        "why": "allot.commands.why",
        "defrag": "allot.commands.defrag",
        "cordon": "allot.commands.cards",
        "uncordon": "allot.commands.cards",
        "drain": "allot.commands.cards",
        "pause": "allot.commands.pause",
        "resume": "allot.commands.pause",
        "audit": "allot.commands.audit",
        "simulate": "allot.commands.simulate",
        "shadow": "allot.commands.shadow",
        "doctor": "allot.commands.doctor",
        "dashboard": "allot.commands.dashboard",
        "bench": "allot.commands.bench",
        "record": "allot.commands.record",
        "replay": "allot.commands.replay",
        "version": "allot.commands.about",
        "completion": "allot.commands.about",
    },
}


def _show_version(asked: bool) -> None:
    if asked:
        version()
        raise typer.Exit


def _allot(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Allot, a Kubernetes scheduler for shared GPUs."""


def build_app(asked: str = "") -> typer.Typer:
    known = any(asked in commands for commands in COMMANDS.values())
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        pretty_exceptions_enable=False,
        rich_markup_mode=None if known else "rich",  # Rich's tables cut long flags short.
    )
    app.callback()(_allot)
    for panel, commands in COMMANDS.items():
        for name, module in commands.items():
            if name == asked or not known:
                app.command(name, rich_help_panel=panel)(
                    with_output_flag(getattr(import_module(module), name))
                )
    return app


def main() -> None:
    patch_wait_for()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if COMPLETE_VARIABLE in os.environ:
        completion_init()
    name = "kubectl allot" if Path(sys.argv[0]).name == "kubectl-allot" else "allot"
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else "")(prog_name=name, complete_var=COMPLETE_VARIABLE)
    except InputError as error:
        lines = redact(str(error)).split("\n")
        print("allot: " + "\n".join(map(printable, lines)), file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        # Python would try once more to write what is buffered, and exit with a code of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"allot: {error.strerror}. Free some, or write elsewhere", file=sys.stderr)
        sys.exit(2)
