"""`allot version` and `allot completion`."""

from enum import StrEnum, auto
from importlib import metadata

from typer.completion import get_completion_script  # type: ignore[attr-defined]

COMPLETE_VARIABLE = "_ALLOT_COMPLETE"


class Shell(StrEnum):
    BASH = auto()
    ZSH = auto()
    FISH = auto()


def version() -> None:
    """Print the version."""
    print(metadata.version("allot-scheduler"))


def completion(shell: Shell) -> None:
    """Print a shell's completion script. Load it with `source <(allot completion bash)`."""
    print(get_completion_script(prog_name="allot", complete_var=COMPLETE_VARIABLE, shell=shell))
