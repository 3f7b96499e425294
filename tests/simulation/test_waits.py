from allot.simulation import waits


def test_each_choice_of_backfill_and_consolidation_meets_the_same_pods(simulate, monkeypatch):
    monkeypatch.setattr(waits, "NODES", 5)
    monkeypatch.setattr(waits, "HOURS", 1)
    monkeypatch.setattr(waits, "_TICK_SECONDS", 1200)

    results = simulate("--waits", "--seed", "2")

    assert len({(each["backfill"], each["consolidation"]) for each in results}) == 4
    assert len({each["gangs"] for each in results}) == 1
    assert all(each["gangs"] and 0 < each["allocated_percent"] < 100 for each in results)
    assert not any(each["borrowers"] for each in results if not each["backfill"])
    assert not any(each["moves"] for each in results if not each["consolidation"])


def test_it_takes_no_input(simulate):
    assert "--waits has its own nodes and pods" in simulate("--waits", "--churn")
