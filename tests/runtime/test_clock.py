import time

import pytest

from runtime.clock import LedgerClock


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 50.0)
    clock = LedgerClock()
    clock.correct(1000, at_most_seconds_old=0.01)
    return clock


def test_it_runs_on_between_readings(clock, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 57.0)

    assert clock.now() == 1007


def test_a_reading_that_was_long_on_its_way_does_not_set_it_back(clock):
    clock.correct(994, at_most_seconds_old=8)

    assert clock.now() == 1000


@pytest.mark.parametrize("reading", [700, 1300])
def test_it_follows_a_ledger_whose_clock_was_set(clock, reading):
    clock.correct(reading, at_most_seconds_old=0.01)

    assert clock.now() == pytest.approx(reading, abs=0.011)
