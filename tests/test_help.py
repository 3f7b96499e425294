from typer.testing import CliRunner

from allot.cli import COMMANDS, build_app
from runtime.config import SETTINGS


def help_of(*command):
    return CliRunner().invoke(build_app(*command), [*command, "--help"], env={"COLUMNS": "80"}).output


def test_the_help_names_every_command():
    words = help_of().split()

    assert [name for commands in COMMANDS.values() for name in commands if name not in words] == []


def test_a_narrow_terminal_shows_every_flag_whole():
    words = help_of("scheduler").split()

    assert [setting.flag for setting in SETTINGS.values() if setting.flag not in words] == []
