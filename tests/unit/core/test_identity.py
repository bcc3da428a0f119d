from opengrade.core import identity


def test_ids_keep_their_order_on_a_clock_that_ticks_slowly(monkeypatch):
    monkeypatch.setattr(identity.time, "time_ns", lambda: 1_700_000_000_000_000_000)
    ids = [identity.new_id() for _ in range(50)]
    assert ids == sorted(set(ids))
