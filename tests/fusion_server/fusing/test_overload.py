"""Shedding load. Time is simulated, and each test says how far its nodes lag."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.fusing.overload import TARGET_LAG_S, Overload
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.site import load_site
from crossfix.shared.site.service import Tracking
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.bus import EPOCH_S, Bus
from tests.helpers import plane_waves

pytestmark = pytest.mark.slow

SITE = load_site(DEMO_FOLDER / "site.toml")
PACKET = plane_waves(SITE, [[5.0, 3.0, 1.1]], channels=(37,))
FAST = ["cart", "bed", "t1", "t4"]  # Of both partitions.


def play(bus, until_s, change=lambda reports: reports):
    """The fast tags send ten packets a second, and "slow" sends one."""
    while (tick := round(bus.now_s * 10)) < until_s * 10:
        counters = dict.fromkeys(FAST, tick) | ({} if tick % 10 else {"slow": tick // 10})
        parts = [replace(PACKET, tag=np.full(4, tag, object), sequence=np.full(4, n)) for tag, n in counters.items()]
        bus.hear(change(Reports.concat(parts)))
        bus.wait(0.1, 0.1)


def times_s(bus, tag, start_s, end_s):
    found = [row["time_s"] - EPOCH_S for row in bus.rows("positions") if row["tag"] == tag]
    return sorted(time_s for time_s in found if start_s - 0.01 < time_s < end_s - 0.01)


def overloaded(bus, node):
    """Have a node lag until shedding begins, and then just as much as holds the limit."""
    play(bus, 1)
    node.lag_s = 0.16
    play(bus, 2)
    node.lag_s = TARGET_LAG_S
    return bus


@pytest.mark.parametrize("engine", ["neural", "likelihood"])
@pytest.mark.parametrize("lagging", ["a3", "server-1"])
def test_all_nodes_shed_the_same_packets_of_fast_tags_until_the_load_is_over(engine, lagging):
    bus = Bus(SITE, engine := open_engine(SITE, name=engine))
    for partition in (0, 1):
        worker = assemble(SITE, engine, Drops(), partitions=[partition], utc_s=bus.server.utc_s).node
        bus.nodes[worker.name] = worker
    play(overloaded(bus, bus.nodes[lagging]), 7)
    assert all(node.shedding for node in bus.nodes.values())
    assert len(times_s(bus, "slow", 0, 7)) == 7
    assert bus.nodes["a1"].status(bus.now_s).silent_s <= 0.1
    for tag in FAST:
        assert 6 <= len(times_s(bus, tag, 3, 7)) <= 10
        assert np.diff(times_s(bus, tag, 0, 7)).max() < 1
    assert {row["anchors"] for row in bus.rows("positions")} == {4}
    assert {cause for node in bus.nodes.values() for cause in node.drops.counts} == {"shed"}
    assert not any(message.topic.endswith("alerts") for message in bus.sent)

    bus.nodes[lagging].lag_s = None
    play(bus, 12)
    assert [len(times_s(bus, tag, 9, 12)) for tag in FAST] == [30] * 4
    assert not any(node.shedding for node in bus.nodes.values())


@pytest.mark.parametrize("engine", ["neural", "likelihood"])
def test_an_anchor_that_learns_the_limit_late_makes_no_partial_fix_but_a_deaf_one_still_does(engine):
    bus, held = Bus(SITE, open_engine(SITE, name=engine)), []
    step = overloaded(bus, bus.server).nodes["a2"].step

    def with_late_statuses(messages, now_s):
        held.extend((now_s, message) for message in messages if message.topic.endswith("status/server"))
        late = [held.pop(0)[1] for _ in range(sum(time_s < now_s - 0.45 for time_s, _ in held))]
        return step(late + [message for message in messages if not message.topic.endswith("status/server")], now_s)

    bus.nodes["a2"].step, bus.server.lag_s = with_late_statuses, 0.02  # The limit keeps rising.
    play(bus, 9, lambda reports: reports[(reports.tag != "bed") | (reports.anchor != 0)])
    heard_by = {(row["tag"], row["anchors"]) for row in bus.rows("positions")}
    assert heard_by - {("bed", 4)} == {("bed", 3), ("cart", 4), ("t1", 4), ("t4", 4), ("slow", 4)}
    assert bus.nodes["a2"].drops.counts["shed"] > bus.nodes["a3"].drops.counts["shed"] + 2
    assert np.diff(times_s(bus, "bed", 3, 9)).max() < 1


def test_reports_with_no_counter_are_thinned_by_the_server_once_they_are_joined():
    bus = Bus(SITE, open_engine(SITE, name="likelihood"))
    overloaded(bus, bus.server)
    play(bus, 8, lambda reports: replace(reports, sequence=np.full(len(reports), NO_SEQUENCE)))
    assert 6 <= len(times_s(bus, "cart", 3, 7)) <= 9
    assert {row["anchors"] for row in bus.rows("positions")} == {4}


def test_a_recording_gets_the_packets_that_are_shed():
    bus = Bus(SITE, open_engine(SITE))
    play(overloaded(bus, bus.server), 3)
    bus.publish([Message(bus.server.topics.tap, b"1")])
    play(bus, 5)
    assert sum(message.payload.count(b"cart") for message in bus.sent if message.topic.endswith("raw/a1")) == 20
    assert len(times_s(bus, "cart", 3, 5)) <= 5


@pytest.mark.parametrize(("sample_s", "stored"), [(1, range(1, 3)), (0, range(9, 14))])
def test_the_history_is_thinned_too_unless_it_keeps_every_fix(tmp_path, sample_s, stored):
    site = SITE.changed(history={"sample_s": sample_s, "retention_days": 36_500})
    bus = Bus(site, open_engine(site), HistoryWriter(Store(str(tmp_path / "h.db")), site, Drops()))
    play(overloaded(bus, bus.server), 9)
    bus.server.close()
    period = Filter("cart", start_s=EPOCH_S + 2.5, end_s=EPOCH_S + 8)
    assert len(Store(str(tmp_path / "h.db")).positions(period, None, 100)) in stored


def test_a_hiccup_sheds_nothing():
    bus = Bus(SITE, open_engine(SITE))
    for until_s, lag_s in [(0.4, 0.3), (1, None), (1.4, 0.3), (2, None)]:
        bus.server.lag_s = lag_s
        play(bus, until_s)
    assert len(times_s(bus, "cart", 0, 2)) == 20


@pytest.mark.parametrize("overload", [1.3, 2.5, 5])
def test_the_limit_settles_near_capacity(overload):
    """A queue in which each batch takes 5 ms, plus the work that came during the one before. Tags send at 10 Hz."""
    drops, now_s, lag_s, shares = Drops(logged=False), 0.0, 0.0, []
    control = Overload(Tracking(), drops, leads=True)
    while now_s < 30:
        control.step(lag_s, now_s)
        used = overload * min((control.limit_hz or 10) / 10, 1)
        drops.count("shed", used < overload)
        now_s += (period_s := max(0.005 + lag_s, 0.035))
        lag_s = min(used * period_s, 0.25)  # As in `lag_of`, the fixed part is no lag.
        shares += [(used, lag_s)] * (now_s > 6)
    used, lag_s = np.transpose(shares)
    assert used.mean() > 0.85 and lag_s.max() < 0.08


def test_a_slow_machine_whose_lag_cannot_be_shed_comes_out_of_an_overload():
    control = Overload(Tracking(), drops := Drops(logged=False), leads=True)
    for step in range(200):
        drops.count("shed", (control.limit_hz or 10) < 10)
        control.step(0.3 if step < 5 else 0.07, step * 0.21)
        assert step != 10 or control.limit_hz
    assert control.limit_hz is None
