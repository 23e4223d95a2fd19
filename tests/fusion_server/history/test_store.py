import random
import subprocess

import pytest
import sqlalchemy as sa

from crossfix.fusion_server.history import store as store_module
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.tags.records import event_at, last_known
from tests.fusion_server.history.rows import sample

ODD = "x'); DROP TABLE crossfix_positions; --%"


def test_filters_and_pages(location):
    store = Store(location)
    samples = [sample(tag, t + 0.125, ("Dock", "a_%") if t % 2 else ("dock",)) for t in range(6) for tag in ("a", ODD)]
    store.write(Changes(samples))
    first = store.positions(Filter(), None, 5)
    assert first + store.positions(Filter(), (2.125, "a", 2), 100) == samples
    assert store.positions(Filter(), (1.125, "a", 1), 100, newest_first=True) == samples[1::-1]
    assert [row["time_s"] for row in store.positions(Filter(ODD, "Dock", 1.125, 5.125), None, 100)] == [1.125, 3.125]
    assert [len(store.positions(Filter(zone=zone), None, 100)) for zone in ("a_%", "a%", "ock")] == [6, 0, 0]


def test_a_write_that_is_repeated_stores_nothing_twice(location):
    store = Store(location)
    changes = Changes([sample("a", 1)], [event_at(last_known(sample("a", 1)), "lost", None, 2)], {"a": True})
    assert [event["id"] for event in store.write(changes)] == [1]
    store.write(changes)
    assert (len(store.events(Filter(), 0, 10)), store.last_known()) == (1, [sample("a", 1)])


def test_erasing_and_expiry(location, monkeypatch):
    monkeypatch.setattr(store_module, "EXPIRY_ROWS", 2)
    store = Store(location)
    samples = [sample(tag, t) for tag in ("a", ODD) for t in range(10)]
    store.write(
        Changes(
            samples, [event_at(last_known(row), "enter", "z", row["time_s"]) for row in samples], {"a": True, ODD: True}
        )
    )
    assert store.erase(ODD, 10) == 20
    assert [store.expire(7), store.expire(7), store.expire(7)] == [(3, 3, True), (3, 3, True), (1, 1, False)]
    assert store.positions(Filter(), None, 100) == samples[7:10]
    assert [event["time_s"] for event in store.events(Filter(), 0, 100)] == [7, 8, 9]
    assert store.last_known() == [samples[9]]


def test_floors_are_stored_and_filtered(location):
    store = Store(location)
    samples = [sample("a", 1, floor="ground"), sample("a", 2, floor="first", inside=False)]
    store.write(Changes(samples, [event_at(row, "exit", "z", row["time_s"]) for row in samples]))
    assert store.positions(Filter(floor="first"), None, 10) == samples[1:]
    assert [(event["floor"], event["inside"]) for event in store.events(Filter(floor="first"), 0, 10)] == [
        ("first", False)
    ]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("tag", [None, "a"])
def test_a_page_takes_no_more_steps_for_being_far_from_the_first(tmp_path, tag, newest_first):
    store = Store(str(tmp_path / "h.db"))
    store.write(Changes([sample(name, t) for t in range(1, 2000) for name in "ab"]))
    steps = []
    sa.event.listen(
        store.database.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 1)
    )

    def steps_after(time_s):
        steps.clear()
        page = store.positions(Filter(tag, start_s=1, end_s=2000), (time_s, "a", time_s), 10, newest_first=newest_first)
        assert len(page) == 10
        return len(steps)

    counts = steps_after(50), steps_after(1950)
    assert max(counts) < min(2 * min(counts), 2000)  # A scan takes several steps for each of thousands of rows.


def test_an_erased_tag_is_gone_from_the_files_which_only_their_owner_reads(tmp_path):
    """Rows of many tags arrive in turn, so pages are split, which leaves copies that `secure_delete` misses."""
    store, rng = Store(str(tmp_path / "h.db")), random.Random(1)
    tags = [f"nurse-{rng.getrandbits(48):012x}" for _ in range(60)]
    for t in range(150):
        store.write(Changes([sample(tag, t + rng.random(), ("z" * rng.randint(1, 20),)) for tag in tags]))
    for tag in tags[:40]:
        assert store.erase(tag, 1000) == 150
        assert subprocess.run(["grep", "-rq", tag, tmp_path]).returncode == 1  # Closing the file here would unlock it.
    assert [path.stat().st_mode & 0o077 for path in tmp_path.iterdir()] == [0, 0, 0]


def test_another_workers_queue_cannot_write_an_erased_tag_back(location):
    worker, other = Store(location), Store(location)
    worker.write(Changes([sample("a", 1)], presence={"a": True}))
    other.erase("a", 5)
    queued = [sample("a", 4), sample("b", 4)]
    worker.write(Changes(queued, [event_at(row, "enter", "z", 4) for row in queued], {"a": True, "b": True}))
    worker.write(Changes(events=[event_at(queued[0], "lost", None, 34)], presence={"a": False}))
    assert [row["tag"] for row in other.positions(Filter(), None, 10) + other.events(Filter(), 0, 10)] == ["b", "b"]

    worker.write(Changes([sample("a", 40)], presence={"a": True}))  # Heard again, it is recorded again.
    worker.write(Changes(events=[event_at(sample("a", 40), "lost", None, 70)], presence={"a": False}))
    rows = other.positions(Filter("a"), None, 10) + other.events(Filter("a"), 0, 10)
    assert [row["time_s"] for row in rows] == [40, 70]
