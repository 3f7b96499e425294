import pytest

from watchers.pace import Pace


def pauses(pace, per_second, start=0):
    waits = []
    for now in (start + i / per_second for i in range(3 * per_second)):
        waits.append(pace.pause(now))
        pace.count(1, now)
    return waits


def test_a_calm_watch_never_pauses():
    assert not any(pauses(Pace(), per_second=80))


def test_a_busy_watch_pauses_until_it_is_calm_again():
    pace = Pace()

    assert all(pauses(pace, per_second=300)[300:])
    assert not any(pauses(pace, per_second=10, start=4))


def test_changes_that_arrive_at_different_times_go_on_together():
    pace = Pace()
    pace.count(1000, 5)

    assert [now + pace.pause(now) for now in (5.01, 5.05, 5.09)] == pytest.approx([5.1] * 3)
