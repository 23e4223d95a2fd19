"""When a tag is stale or lost: by its own rhythm, and never because its anchors are away."""

import pytest

from crossfix.fusion_server.api.tags import as_tag
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.tags.latest import LatestPositions
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.drops import Drops
from tests.bus import EPOCH_S, Bus
from tests.fusion_server.rest import ZONES
from tests.helpers import plane_waves
from tests.sightings import site_of

#: Three anchors at each end of a long hall.
HALL = site_of([(x + east, y, 2.5) for east in (0, 90) for x, y in ((0, 0), (8, 0), (4, 9))], max_m=(100, 10, 3))


def lost_at(heard_s, until_s, away=lambda time_s: (), site=HALL):
    """Return the seconds at which a tag at the west end is lost, if it is heard at some seconds."""
    latest, found = LatestPositions(site, -10.0), []
    for time_s in range(-10, until_s):
        if latest.sweep([name for name in site.anchor_ids if name not in away(time_s)], time_s):
            found.append(time_s)
        if time_s in heard_s:
            latest.post(
                [
                    {
                        "tag": "t",
                        "time_s": time_s,
                        "x_m": 4,
                        "y_m": 4,
                        "floor": "",
                        "anchors": 3,
                        "zones": (),
                        "radius95_m": 0.3,
                    }
                ]
            )
    return found


@pytest.mark.parametrize(
    ("heard_s", "lost_s"),
    [
        (range(20), [50]),
        ([0], [151]),
        (range(0, 601, 60), [811]),
        ([0, 60, 120, 300, 360], [571]),  # Two packets are missed.
        ([start + n for start in (0, 60, 120) for n in range(3)], [33, 326]),  # Bursts are known from the second.
        ([0, 300, 600], [151, 1651]),
        ([0, 60, 120, *range(130, 200), 260], [471]),  # It sends quickly while it moves.
        ([*range(100), *range(125, 200)], [230]),  # One dropout is no rhythm.
    ],
)
def test_a_tag_is_lost_by_its_own_rhythm(heard_s, lost_s):
    assert lost_at(heard_s, 2000) == lost_s


def test_gone_s_is_a_floor():
    assert lost_at(range(0, 121, 60), 1000, site=HALL.changed(tracking={"gone_s": 500})) == [621]


@pytest.mark.parametrize(
    ("names", "from_s", "lost_s"),
    [
        (HALL.anchor_ids, 12, 130),
        (["a1", "a2", "a3"], 12, 130),
        (["a1", "a2"], 12, 130),
        (["a1"], 12, 40),
        (["a4", "a5", "a6"], 12, 40),
        (["a1", "a2"], -5, 40),  # It was located without these.
    ],
)
def test_silence_counts_only_while_a_tags_anchors_listen(names, from_s, lost_s):
    assert lost_at(range(10), 200, lambda time_s: names if from_s <= time_s < 100 else ()) == [lost_s]


def send(bus, sequence):
    bus.hear(plane_waves(bus.site, [[2, 3, 1.2]], first_sequence=sequence))


def test_a_slow_tag_enters_once_and_stays_fresh_also_across_a_restart(room, tmp_path):
    site, kinds = room.changed(zones=ZONES), []
    for run in range(2):
        history = HistoryWriter(Store(str(tmp_path / "h.db")), site, Drops())
        bus = Bus(site, open_engine(site), history, EPOCH_S + 360 * run)
        bus.wait(2 + 178 * run, 2)  # The second run waits longer than a tag of unknown rhythm is given.
        for minute in range(3):
            send(bus, 3 * run + minute)
            bus.wait(60, 2)
        assert as_tag(bus.view, bus.server.team.own.by_tag["t1"], bus.view.utc_s())["state"] == "fresh"
        kinds += [event["type"] for event in bus.rows("events")]
        bus.server.close()
    assert kinds == ["enter"]


def test_no_tag_is_lost_while_the_broker_is_away(room):
    bus = Bus(room, open_engine(room))
    for sequence in range(3):
        bus.wait(1, 0.5)
        send(bus, sequence)
    bus.wait(1, 0.5)
    for _ in range(100):
        bus.now_s += 1
        bus.server.step([], bus.now_s)
    bus.wait(28, 1)
    assert [*bus.server.team.own.by_tag] == ["t1"]
    bus.wait(4, 1)
    assert [event["type"] for event in bus.rows("events")] == ["lost"]
