"""Settings, as a role gets them from the real command line, the environment and a file."""

import json
from pathlib import Path

import msgspec
import pytest
import yaml

from runtime.config import SETTINGS
from tests.released.kept import RELEASES, assert_nothing_lost


@pytest.fixture
def settings_of(allot, monkeypatch):
    """Return the settings with which `allot scheduler` would start, given these flags."""
    started = []
    monkeypatch.setattr("allot.commands.roles.run_roles", lambda settings, *_: started.append(settings))

    def run(*flags):
        allot("scheduler", *flags)
        return json.loads(msgspec.json.encode(started.pop()))

    return run


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def stated(request, monkeypatch):
    """What a release's settings.yaml says. It is in the working folder, beside the files that it names."""
    monkeypatch.chdir(request.param)
    values = yaml.safe_load((request.param / "settings.yaml").read_text())
    del values["version"]
    return values


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def among(settings, names):
    return {name: settings.get(name) for name in names}


def test_every_setting_has_the_default_and_the_choices_that_it_had(settings_of):
    seen = set()
    for name, default in settings_of().items():
        shown = f"{default:g}" if isinstance(default, float) else json.dumps(default)  # 30.0 is 30.
        seen.add(f"{name} is {shown} by default")
        seen |= {f"{name} may be {choice}" for choice in SETTINGS[name].choices}

    assert_nothing_lost("settings", seen)


def test_the_kept_file_changes_every_setting_of_its_release(stated, settings_of):
    names = {line.split()[0] for line in Path("settings.txt").read_text().splitlines()}
    defaults = settings_of()

    assert stated.keys() == names
    assert [name for name, value in stated.items() if value == defaults[name]] == []


def test_the_file_is_read_whole_by_flag_and_by_variable(stated, settings_of, monkeypatch):
    assert among(settings_of("--config", "settings.yaml"), stated) == stated

    monkeypatch.setenv("ALLOT_CONFIG", "settings.yaml")
    assert among(settings_of(), stated) == stated


def test_every_variable_is_read(stated, settings_of, monkeypatch):
    for name, value in stated.items():
        monkeypatch.setenv(f"ALLOT_{name.upper()}", as_text(value))

    assert among(settings_of(), stated) == stated


def test_every_flag_is_read(stated, settings_of):
    flags = []
    for name, value in stated.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            flags.append(f"--{flag}={as_text(value)}")

    assert among(settings_of(*flags), stated) == stated
