from watchers.pace import Pace


def pauses(pace, per_second, start=0):
    return [pace.pause_after(1, start + i / per_second) for i in range(3 * per_second)]


def test_a_calm_watch_never_pauses():
    assert not any(pauses(Pace(), per_second=80))


def test_a_busy_watch_pauses_until_it_is_calm_again():
    pace = Pace()

    assert all(pauses(pace, per_second=300)[300:])
    assert not any(pauses(pace, per_second=10, start=4))
