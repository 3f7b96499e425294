"""What the commands share, the roles among them: the settings as flags, and JSON output."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from runtime.config import SETTINGS, Setting, load_settings
from schemas.text import to_json

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_CONFIG_HELP = "A YAML file of settings. Each flag below is also a key in it, and an ALLOT_* variable."


def print_json(value: object, *, one_line: bool = False) -> None:
    """JSON is UTF-8, whatever the locale."""
    data = msgspec.json.encode(value)
    sys.stdout.flush()
    sys.stdout.buffer.write((data if one_line else msgspec.json.format(data, indent=2)) + b"\n")
    sys.stdout.buffer.flush()


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's `settings` parameter by --config and a flag for each setting."""

    @wraps(command)
    def wrapped(config: Path | None, **given: Any) -> None:
        flags = {name: given.pop(name) for name in SETTINGS}
        flags = {name: _joined(value) for name, value in flags.items() if value not in (None, [])}
        command(settings=load_settings(flags, os.environ, config), **given)

    config = typer.Option("--config", help=_CONFIG_HELP)
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    added = [_parameter("config", Annotated[Path | None, config]), *map(_flag, SETTINGS.values())]
    wrapped.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return wrapped


def _joined(value: Any) -> Any:
    return ",".join(value) if isinstance(value, list) else value


def _flag(setting: Setting) -> inspect.Parameter:
    is_switch = isinstance(setting.default, bool)
    names = f"{setting.flag}/--no-{setting.flag[2:]}" if is_switch else setting.flag
    choices = f" One of {', '.join(setting.choices)}." if setting.choices else ""
    default = (
        "" if setting.default in ("", (), None) else to_json(setting.default).strip('"').removesuffix(".0")
    )
    described = setting.description + choices + (f" Default: {default}" if default else "")
    option = typer.Option(names, help=described, show_default=False, metavar="" if is_switch else "VALUE")
    # Values stay text here, so that flags, variables and the file are all checked by the same code.
    text = list[str] if setting.is_list else str
    kind = bool if is_switch else text
    return _parameter(setting.name, Annotated[kind | None, option])


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
