"""What the commands share, the roles among them: the settings as flags, and JSON output."""

import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum, auto
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

from runtime.config import SETTINGS, Setting, checked_settings, stated_settings
from runtime.settings import Settings
from schemas.text import to_json

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NamespaceFlag = Annotated[
    str, typer.Option("-n", metavar="NAMESPACE", show_default=False, help="The pods' namespace.")
]
AllNamespacesFlag = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]

Store = Literal["redis", "nats"]

_CONFIG_HELP = "A YAML file of settings. Each setting is also a flag, and an ALLOT_* variable."
_FINDING_THE_CLUSTER = ("kubeconfig", "context", "hami_config", "redis_url")


class _Format(StrEnum):
    JSON = auto()


class Stated:
    """The settings that a tool's user gave, by flags, variables or a file."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self.alone = checked_settings(values)

    @contextmanager
    def over_release(self, store: Store | None) -> Iterator[Settings]:
        """Fill in the rest from the installed release, whose `store` can be reached while the block runs."""
        own_stores = (f"{store}_",) if store else ("redis_", "nats_")
        if any(name.startswith(own_stores) for name in self._values):
            yield self.alone
            return
        from allot.commands.release import release_settings  # Slow to import, and the roles need none.

        with release_settings(self.alone, store) as installed:
            yield checked_settings({**installed, **self._values})


def point_to_n(context: typer.Context) -> None:
    """For a tool whose user may take --namespace for kubectl's."""
    if context.params.get("namespace"):
        print(
            "--namespace names where Allot's Leases are kept. For the pods of one namespace, use -n.",
            file=sys.stderr,
        )


def print_json(value: object, *, one_line: bool = False) -> None:
    """JSON is UTF-8, whatever the locale."""
    data = msgspec.json.encode(value)
    sys.stdout.flush()
    sys.stdout.buffer.write((data if one_line else msgspec.json.format(data, indent=2)) + b"\n")
    sys.stdout.buffer.flush()


def with_stated(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a tool's first parameter, a `Stated`, by flags. Its help lists those that find the cluster."""
    return _with_flags(command, Stated, listed=_FINDING_THE_CLUSTER)


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """The same, for a tool that takes `Settings` and has no use for the installed release's."""
    return _with_flags(command, checked_settings, listed=_FINDING_THE_CLUSTER)


def with_listed_settings(command: Callable[..., None]) -> Callable[..., None]:
    """The same, for a command that runs the scheduler, and whose help lists every setting."""
    return _with_flags(command, checked_settings, listed=SETTINGS.keys())


def with_output_flag(command: Callable[..., None]) -> Callable[..., None]:
    """Let kubectl's `-o json` stand for --json, unless the command has another use for -o."""
    own = inspect.signature(command).parameters
    if "json" not in own or "output" in own:
        return command

    @wraps(command)
    def wrapped(output: _Format | None, json: bool, **given: Any) -> None:
        command(json=json or output is _Format.JSON, **given)

    option = typer.Option("--output", "-o", case_sensitive=False, help="-o json is --json.")
    return _taking(wrapped, [*own.values(), _parameter("output", Annotated[_Format | None, option])])


def _with_flags(
    command: Callable[..., None], read: Callable[[Mapping[str, Any]], object], listed: Collection[str]
) -> Callable[..., None]:
    @wraps(command)
    def wrapped(config: Path | None, help_all: bool | None = None, **given: Any) -> None:
        flags = {name: given.pop(name) for name in SETTINGS}
        flags = {name: _joined(value) for name, value in flags.items() if value not in (None, [])}
        command(read(stated_settings(flags, os.environ, config)), **given)

    config = typer.Option("--config", help=_CONFIG_HELP)
    _, *own = inspect.signature(command).parameters.values()
    flags = (_flag(setting, hidden=name not in listed) for name, setting in SETTINGS.items())
    added = [_parameter("config", Annotated[Path | None, config]), *flags]
    if len(listed) < len(SETTINGS):
        option = typer.Option(
            "--help-all", callback=_show_all_flags, is_eager=True, help="List every setting too."
        )
        added.append(_parameter("help_all", Annotated[bool | None, option]))
    return _taking(wrapped, [*own, *added])


def _taking(function: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def _show_all_flags(context: typer.Context, asked: bool | None) -> None:
    if asked:
        for parameter in context.command.params:
            parameter.hidden = False  # type: ignore[attr-defined]
        print(context.get_help())
        raise typer.Exit


def _joined(value: Any) -> Any:
    return ",".join(value) if isinstance(value, list) else value


def _flag(setting: Setting, *, hidden: bool) -> inspect.Parameter:
    is_switch = isinstance(setting.default, bool)
    names = f"{setting.flag}/--no-{setting.flag[2:]}" if is_switch else setting.flag
    choices = f" One of {', '.join(setting.choices)}." if setting.choices else ""
    default = (
        "" if setting.default in ("", (), None) else to_json(setting.default).strip('"').removesuffix(".0")
    )
    described = setting.description + choices + (f" Default: {default}" if default else "")
    option = typer.Option(
        names, help=described, hidden=hidden, show_default=False, metavar="" if is_switch else "VALUE"
    )
    # Values stay text here, so that flags, variables and the file are all checked by the same code.
    text = list[str] if setting.is_list else str
    kind = bool if is_switch else text
    return _parameter(setting.name, Annotated[kind | None, option])


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
