"""Expiry keeps to the pace of real time, whatever the clock or the site file says."""

import time

import pytest
import sqlalchemy as sa

from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.expiry import Expiry
from crossfix.fusion_server.history.schema import events, places, positions, visits
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.outputs.outbox import Letter, Outbox
from crossfix.fusion_server.tags.records import event_at
from tests.bus import EPOCH_S
from tests.fusion_server.alerts.stage import Stage
from tests.fusion_server.history.rows import sample
from tests.fusion_server.rest import ADMIN, Served
from tests.live import wait_for

DAY_S = 86_400


def filled(location, days, until_s=EPOCH_S):
    """Return a history with a position, an event and a visit in the middle of each of the last days."""
    rows = [sample(f"t{day}", until_s - (day + 0.5) * DAY_S, ("west",)) for day in range(days)]
    entered = [event_at(row, "enter", "west", row["time_s"]) for row in rows]
    store = Store(location)
    store.write(Changes(rows, entered, {row["tag"]: False for row in rows}, moved=rows))
    return store


def days_left(store):
    with store.database.reading() as connection:
        tables = (positions, events, visits, places)
        (count,) = {connection.scalar(sa.select(sa.func.count()).select_from(table)) for table in tables}
    return count


class Run:
    """One run of a server. Its clock is `ahead` days wrong, and `day` counts real days."""

    def __init__(self, store, retention=30, day=0, ahead=0, leads=True):
        self.store, self.expiry, self.now_s = store, Expiry(store, leads=leads), 0.0
        self.retention, self.day, self.ahead = retention, day, ahead
        self.after(0)

    def after(self, days, **changes):
        """Return how many days of history are left, and how many wait to be deleted."""
        vars(self).update(changes)
        self.day, self.now_s = self.day + days, self.now_s + days * DAY_S + 2
        self.expiry.step(self.retention, self.now_s, EPOCH_S + (self.day + self.ahead) * DAY_S)
        return days_left(self.store), round(self.expiry.pace.held_s / DAY_S)


def test_a_clock_that_is_a_year_ahead_and_comes_back_costs_nothing(location):
    run = Run(filled(location, 30))
    assert run.after(1) == (29, 0)
    assert run.after(0, ahead=365) == (29, 365)
    assert run.after(2) == (27, 365)  # What is truly old still goes.
    run = Run(run.store, day=3, ahead=365)
    assert run.after(1) == (26, 365)
    assert run.after(0, ahead=0) == (26, 0)
    assert run.after(8) == (18, 0)
    assert run.after(0, ahead=365) == (18, 365)
    assert run.after(6) == (12, 365)  # The earlier wait does not count.


def test_a_retention_that_fell_takes_effect_after_a_week_of_running(location):
    run = Run(filled(location, 365), 365)
    assert run.after(0, retention=30) == (365, 335)
    assert run.after(0, retention=365) == (365, 0)
    assert Run(run.store, 30).after(4) == (361, 335)
    run = Run(run.store, 30, day=4)
    assert run.after(2) == (359, 335)
    assert run.after(0, ahead=100) == (359, 435)
    assert run.after(1) == (23, 100)  # The clock's leap gets a week of its own.


@pytest.mark.parametrize(("down_days", "expected"), [(2.7, (27, 0)), (20, (30, 20)), (400, (30, 400))])
def test_a_weekend_without_a_server_is_caught_up_at_once_and_a_long_time_waits(down_days, expected):
    store = Run(filled("h.db", 30)).store
    assert Run(store, day=down_days).after(0) == expected


def test_a_change_that_deletes_nothing_does_not_wait():
    run = Run(filled("h.db", 5))
    assert run.after(0, retention=7) == (5, 0)
    assert run.after(3) == (4, 0)


@pytest.mark.parametrize(("days", "keys"), [(365, {"retention": 30}), (1, {"ahead": 31}), (30, {"ahead": 365})])
def test_a_history_of_an_earlier_release_is_guarded_from_the_first_start(days, keys):
    assert days_left(Run(filled("h.db", days), **keys).store) == days


def test_only_one_worker_expires_and_any_takes_an_admins_word(location):
    leader = Run(filled(location, 30))
    other = Run(Store(location), retention=1, ahead=2, leads=False)
    assert (other.after(0), other.expiry.go_ahead()) == ((30, 0), None)
    assert leader.after(0, retention=10) == (30, 20)
    assert other.expiry.go_ahead() == pytest.approx(EPOCH_S - 10 * DAY_S)
    assert leader.after(0, ahead=365) == (10, 365)  # The word was not for this.


def test_the_wait_is_one_alert_that_only_the_admins_word_ends(site):
    Run(store := filled("h.db", 100, time.time()), 365, day=(time.time() - EPOCH_S) / DAY_S)
    with Served(site, "h.db") as served:
        served.stand(1)
        (alert,) = served.get("/alerts", type="expiry")["alerts"]
        assert alert["message"].startswith("Expiry would delete 335 days of history at once")
        served.node.alerts.request(alert, "cleared_s", "admin")
        served.stand(1)
    with Served(site, "h.db") as served:
        served.stand(1)
        assert (served.bus.rows("alerts"), days_left(store)) == ([], 100)
        assert served.client.post("/history/expire").status_code == 403
        answer = served.client.post("/history/expire", headers=ADMIN).json()
        assert answer["before_s"] == pytest.approx(time.time() - 30 * DAY_S, abs=60)
        wait_for(lambda: served.stand(1) or served.get(f"/alerts/{alert['id']}")["ended_s"])
        wait_for(lambda: len(served.get("/history")["positions"]) == 30)
        assert served.client.post("/history/expire", headers=ADMIN).status_code == 409


def test_alerts_in_memory_outlast_a_clock_that_is_set_ahead(room):
    stage = Stage(room, {"name": "in", "when": "enters", "zone": "west"})
    stage.wait(1, p1="west")
    stage.epoch_s += 365 * DAY_S
    assert stage.wait(65) == []
    assert [alert["state"] for alert in stage.listed()] == ["active"]


def test_webhooks_that_wait_outlast_a_restart_with_the_clock_ahead(tmp_path):
    box = Outbox(tmp_path / "outbox", ["receiver"])
    box.add([Letter("m", "tag.lost", None, EPOCH_S, b"")], {})
    assert box.prune(3 * DAY_S, 0, EPOCH_S) == 0
    box.close()
    box = Outbox(tmp_path / "outbox", ["receiver"])
    assert [box.prune(3 * DAY_S, day * DAY_S, EPOCH_S + (365 + day) * DAY_S) for day in (0, 2, 4)] == [0, 0, 1]
    box.close()
