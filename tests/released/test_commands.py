"""Commands and their flags, and the --json of those that need no server."""

import json
import re
import subprocess
import sys

from typer.main import get_command

from allot.cli import build_app
from tests.released.kept import HERE, assert_nothing_lost, json_fields
from tests.support.recordings import read_lines, write_lines

RECORDING = HERE.parent / "recording/kept/format-1.jsonl.gz"


def usages(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments, 1):
        yield f"{name} takes argument {position}"
        if argument.nargs == -1:
            yield f"{name} takes any number of arguments"
    for option in (each for each in command.params if each not in arguments):
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{name} {flag}" if option.is_flag else f"{name} {flag} VALUE"
            if option.multiple:
                yield f"{name} {flag} may be repeated"
            if option.default is not None:
                yield f"{name} {option.opts[0]} is {json.dumps(option.default)} by default"
    required = [
        each.opts[0] if each not in arguments else "ARGUMENT" for each in command.params if each.required
    ]
    yield f"{name} needs only: {' '.join(required) or 'its name'}"


def test_every_command_takes_the_flags_that_it_took(allot):
    root = get_command(build_app())
    seen = set(usages("allot", root))
    for name, command in root.commands.items():
        seen |= set(usages(name, command))
        for flag, choices in re.findall(r"(--[\w-]+) <(\w+\|[\w|]+)>", allot(name, "--help")):
            seen |= {f"{name} {flag} {choice}" for choice in choices.split("|")}
    benchmarks = re.search(r"Any of: ([^.]+)\.", allot("bench", "--help"))[1]
    seen |= {f"bench {name}" for name in re.findall(r"[\w-]+", benchmarks)}

    assert_nothing_lost("commands", seen)


def with_faults(lines):
    """Return a recording in which decisions differ and cards are overbooked, so that replay lists both."""
    for step in (line for line in lines if "round" in line):
        for seat in (change["value"] for change in step["changes"] if change["table"] == "seat"):
            if seat and "amounts" in seat:
                seat["amounts"] = {counter: 100 * amount for counter, amount in seat["amounts"].items()}
    return lines


def test_the_tools_without_a_server_print_the_fields_that_they_printed(allot, tmp_path):
    (other := tmp_path / "other.yaml").write_text("preemption: false")
    faulty_and_cut = write_lines(tmp_path / "cut.jsonl", with_faults(read_lines(RECORDING))[:-1])
    runs = {
        "simulate": ("simulate", "--policy", "binpack", "--load", "0.1"),
        "replay": ("replay", faulty_and_cut),
        "replay --pod": ("replay", RECORDING, "--pod", "notebook"),
        "replay --until": ("replay", RECORDING, "--until", "1d"),
        "replay --config": ("replay", RECORDING, "--config", other, "--pod", "notebook"),
    }

    # In a process of its own, since it changes the event loop and the garbage collector.
    bench = (sys.executable, "-m", "allot", "bench", "gangs", "--scale", "0.002", "--json")
    seen = json_fields(json.loads(subprocess.check_output(bench)), "bench ")
    for name, arguments in runs.items():
        seen |= json_fields(json.loads(allot(*arguments, "--json", codes=(0, 1))), f"{name} ")

    assert_nothing_lost("json-fields-offline", seen)
