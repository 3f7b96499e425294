"""Recordings as they arrive: cut, damaged, converted, or not recordings at all."""

import codecs
import gzip
import json
from contextlib import suppress
from pathlib import Path

import pytest

from allot.commands.record import _replaced_when_whole
from allot.recording import reader
from allot.recording.reader import Recording
from allot.recording.times import read_moment
from allot.replay.verify import verify
from schemas.errors import InputError
from schemas.text import read_time
from tests.support.recordings import read_lines, write_lines


def unpacked(path):
    return gzip.decompress(path.read_bytes())


@pytest.mark.parametrize("packed", [True, False], ids=["gzip", "plain"])
def test_a_file_cut_anywhere_replays_up_to_the_cut(packed, incident, tmp_path):
    data, cut = incident.read_bytes() if packed else unpacked(incident), tmp_path / "cut"
    reached = []
    for size in [*range(0, len(data) - 8, len(data) // 60), len(data) - 4]:
        cut.write_bytes(data[:size])
        with suppress(InputError):
            result = verify(recording := Recording(cut))
            assert recording.flaw.truncated
            assert result.same == result.decisions
            reached.append(result.steps)

    assert len(reached) > 35
    assert reached == sorted(reached)
    assert reached[-1] == verify(Recording(incident)).steps


def test_the_command_says_that_a_file_is_truncated(incident, allot, tmp_path):
    cut = write_lines(tmp_path / "cut.jsonl", read_lines(incident)[:5])

    code, output, errors = allot("replay", cut)

    assert code == 0
    assert "1 of 1 decisions came out the same" in output
    assert "cut.jsonl is truncated at line 6. It was read up to 2027-01-15T08:00:00.000Z" in errors
    assert "truncated" in json.loads(allot("replay", cut, "--json")[1])["cut"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(),
        lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
        lambda data: b"\n".join(
            json.dumps(json.loads(x), sort_keys=True).encode() for x in data.splitlines()
        ),
        lambda data: data.replace(b'{"type":', b'{"later_field":1,"type":'),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline", "two gzip members", "sorted keys", "new fields"],
)
def test_a_converted_file_gives_the_same_result(convert, incident, tmp_path):
    (converted := tmp_path / "converted").write_bytes(convert(unpacked(incident)))

    assert verify(recording := Recording(converted)) == verify(Recording(incident))
    assert recording.flaw is None


def without_line(number):
    return lambda data: b"".join(x for i, x in enumerate(data.splitlines(True), 1) if i != number)


def with_line(number, line):
    return lambda data: b"".join(line if i == number else x for i, x in enumerate(data.splitlines(True), 1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not an Allot recording: it is empty"),
        (lambda data: b"apiVersion: v1\nkind: Pod\n", "not an Allot recording"),
        (lambda data: b'{"format": 1}\n', "not an Allot recording"),
        (lambda data: b"\x89PNG\r\n" + bytes(range(256)), "not an Allot recording"),
        (lambda data: b"[" * 100_000, "not an Allot recording"),
        (lambda data: data.decode().encode("utf-16"), "Save it as UTF-8"),
        (lambda data: b'{\n  "type": "allot-recording"', "`jq -c`"),
        (lambda data: gzip.compress(gzip.compress(data)), "compressed twice"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), "newer format 2, from Allot"),
        (without_line(2), "does not begin with a checkpoint"),
        (without_line(5), "line 5: there is a gap: position 2 is followed by 4"),
        (lambda data: data.replace(b'"records":0', b'"records":3'), "lines of a checkpoint are missing"),
        (with_line(5, b"{oops\n"), "line 5: it cannot be read"),
        (with_line(5, b'{"type":"step","x":' + b"[" * 100_000 + b"\n"), "line 5: it cannot be read"),
        (with_line(5, b'{"type":"end","at":1e30}\n'), "not in Unix seconds"),
        (with_line(5, b"x" * 2**20 + b"\n"), "longer than the limit of 1 MiB"),
        (lambda data: data + data, "Replay joined files one by one"),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "the compressed data is damaged"),
    ],
)
def test_a_file_that_cannot_be_used_gets_its_cause(spoil, message, incident, allot, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "LONGEST_LINE", 2**20)
    (spoiled := tmp_path / "spoiled").write_bytes(spoil(unpacked(incident)))

    code, _, errors = allot("replay", spoiled)

    assert code == 2
    assert str(spoiled) in errors
    assert message in errors


def test_a_path_that_is_no_file_gets_its_cause(allot, tmp_path):
    assert "is not a file" in allot("replay", tmp_path)[2]
    assert "No such file" in allot("replay", tmp_path / "absent")[2]


NOON = read_time("2027-01-15T12:00:00Z")


@pytest.mark.parametrize(
    ("text", "direction", "seconds"),
    [
        ("2h", -1, -7200),
        (" 1H 30m ", -1, -5400),
        ("+1.5s", 1, 1.5),
        ("11:59", -1, -60),
        ("13:00", -1, 3600 - 86400),
        ("9:00:01.5", 1, 86400 - 3 * 3600 + 1.5),
        ("13:01+01:00", 1, 60),
        ("2027-01-15 12:00:05", 1, 5),
        ("2027-01-15t14:00:05+02:00", 1, 5),
        (str(NOON + 7), 1, 7),
    ],
)
def test_times_are_read_as_people_write_them(text, direction, seconds):
    assert read_moment(text, "--until", NOON, direction) == NOON + seconds


@pytest.mark.parametrize("text", ["", "2", "yesterday", "1:", "25:00", "15/01/2027", "1e9s", "2h!"])
def test_any_other_time_is_refused_with_examples(text):
    with pytest.raises(InputError, match=r"--since is .* like 90s or 2h"):
        read_moment(text, "--since", NOON, -1)


def test_a_dash_is_not_taken_for_the_name_of_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InputError, match="Give -o a name"), _replaced_when_whole(Path("-")):
        pass
