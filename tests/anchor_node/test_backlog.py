"""Stored reports that come late, and clocks that really step."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.shared.transport.backlog import BacklogFilter
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.bus import EPOCH_S, Bus


def passed(*streams):
    """Merge streams of (arrival, time on the clock), and return for each which of its reports were taken as live."""
    backlog, taken = BacklogFilter(Drops(logged=False)), [[] for _ in streams]
    for now_s, stream, clock_s in sorted((at, n, own) for n, each in enumerate(streams) for at, own in each):
        taken[stream].append(bool(backlog.live(np.array([EPOCH_S + clock_s]), now_s)[0]))
    return taken


def stream(start_s, stop_s, period_s, offset_s=0.0, pace=1.0):
    return [(at, start_s + offset_s + pace * (at - start_s)) for at in np.arange(start_s, stop_s, period_s).tolist()]


@pytest.mark.parametrize("live_period_s", [0.1, 2, 20])
@pytest.mark.parametrize(("offset_s", "pace"), [(-600, 8), (-600, 1), (-600, -8), (-25, 1), (-86_400, 100)])
def test_a_backlog_between_live_reports_is_dropped(live_period_s, offset_s, pace):
    live, stored = passed(stream(0, 100, live_period_s), stream(41.05, 90, 0.25, offset_s, pace))
    assert all(live) and not any(stored)


def test_after_an_outage_a_backlog_is_dropped_until_it_has_caught_up():
    before, stored, after = passed(stream(0, 10, 1), stream(610, 676.6, 0.1, -600, 10), stream(677, 680, 1))
    assert all(before + after) and not any(stored[:650]) and stored[-1]


@pytest.mark.parametrize(("period_s", "most_lost"), [(0.1, 31), (2, 2), (60, 1)])
@pytest.mark.parametrize("step_s", [-3600, -30, -5, 5, 3e7])
def test_a_clock_that_steps_is_followed(period_s, most_lost, step_s):
    later = stream(300, 600, period_s, step_s)
    _, after, stored = passed(stream(0, 300, period_s), later, stream(490.01, 499, 1, step_s - 100, 3))
    assert after.count(False) <= (most_lost if step_s < 0 else 0) and not any(stored)


def test_wild_times_in_the_future_cost_no_live_report():
    assert all(passed(stream(0, 30, 0.1), stream(5.05, 30, 1, 1e6, 1e4))[0])


@pytest.mark.parametrize("period_s", [0.5, 30])
@pytest.mark.parametrize("pace", [0, 0.9, 4, 1000])
def test_a_clock_that_keeps_no_time_shuts_nothing_out(period_s, pace):
    assert all(passed(stream(0, 300, period_s, pace=pace))[0])


def test_a_quick_replay_may_start_again():
    assert all(passed(stream(0, 30, 0.5, pace=4), stream(30, 60, 0.5, -30, 4))[1][6:])


def test_a_gateway_may_collect_reports_for_some_seconds():
    backlog = BacklogFilter(Drops())
    assert all(backlog.live(EPOCH_S + now_s - np.arange(8.0), now_s).all() for now_s in range(0, 80, 8))


@pytest.mark.parametrize("spell", [float, lambda time_s: datetime.fromtimestamp(time_s, UTC).isoformat()])
def test_a_stored_walk_raises_no_event_though_the_anchors_clocks_differ(room, spell):
    corners = [[0, 0], [4, 0], [4, 6], [0, 6]]
    zones = [{"name": name, "polygon_m": np.add(corners, [x, 0]).tolist()} for name, x in [("west", 0), ("east", 4)]]
    site = room.changed(zones=zones)
    bus = Bus(site, open_engine(site))

    def send(x_m, counters, age_s):
        for anchor, name in enumerate(site.anchor_ids):
            range_m = float(np.linalg.norm(site.positions_m[anchor] - [x_m, 3, 1.2]))
            time_s = spell(EPOCH_S + 5000 * anchor + bus.now_s - age_s)
            rows = [{"tag": "t", "sequence": counter, "time_s": time_s, "range_m": range_m} for counter in counters]
            bus.publish([Message(bus.server.topics.of("report", name), json.dumps(rows).encode())])

    for second in range(12):
        send(7, [900 + second], 0)
        bus.wait(0.5, 0.5)
        send(1, range(4 * second, 4 * second + 4) if second > 2 else [], 300)
        bus.wait(0.5, 0.5)
    assert [(event["type"], event["zone"]) for event in bus.rows("events")] == [("enter", "east")]
    assert bus.nodes["a1"].drops.counts == {"backlog": 36}
