"""Servers that share a site: what each holds, and how each still answers for all."""

import json
import threading
import time

import pytest

from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.workers import asking
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus
from tests.fusion_server.alerts.stage import Stage
from tests.helpers import plane_waves
from tests.live import wait_for

OWN = {"server": {"t4", "t5"}, "server-1": {"t1", "t2"}, "server-api": set()}
ALL = OWN["server"] | OWN["server-1"]
ENTERS = {"name": "in", "when": "enters", "zone": "west"}
SILENT = {"name": "silent", "when": "silent", "for_s": 4}


@pytest.fixture(autouse=True)
def remote_tags(monkeypatch):
    monkeypatch.setattr(Stage, "remote", True)


@pytest.fixture
def bus(room, tmp_path):
    """Three servers that have heard four tags. A thread carries their questions and answers."""
    site = room.changed(joining={"partitions": 2})
    bus, stop = Bus(site, engine := open_engine(site), epoch_s=time.time()), threading.Event()
    for own in ([0], [1], []):
        history = HistoryWriter(Store(str(tmp_path / "h.db")), site, Drops(), own)
        node = assemble(site, engine, Drops(), history, own, bus.server.utc_s).node
        bus.nodes[node.name] = node
    servers, bus.asked = [bus.nodes[name] for name in OWN], []

    def carry(messages=()):
        while not stop.wait(0.001):
            bus.asked += [message.topic.split("/", 2)[2] for message in messages if "/ask/" in message.topic]
            tasks, arriving, messages = [node.team.asking for node in servers if node.name in bus.nodes], messages, []
            for task in tasks:
                messages += task.step([each for each in arriving if each.topic in task.subscriptions], 0)

    threading.Thread(target=carry).start()
    for tag in ALL:
        bus.hear(plane_waves(site, [[3, 3, 1.2]], tag=tag))
    bus.wait(1.5, 0.25)
    yield bus
    stop.set()
    for node in servers:
        node.close()


def test_a_worker_holds_only_its_own_tags_and_asks_only_the_owner_for_others(bus, monkeypatch):
    monkeypatch.setattr(asking, "FIXES_PER_MESSAGE", 1)
    published = {row["tag"]: row | {"zones": ()} for row in bus.rows("positions")}
    for name, own in OWN.items():
        node = bus.nodes[name]
        assert (
            {each["tag"] for batch in node.recent.after(0) for each in batch.positions}
            == own
            == {*node.team.own.by_tag}
        )
        assert not any(topic.endswith(("positions", "moves/+")) for topic in node.subscriptions)
        assert (node.team.latest(), node.team.tags) == (published, 4)
    bus.asked.clear()
    assert bus.nodes["server-api"].team.latest(["t1"]) == {"t1": published["t1"]}
    assert bus.nodes["server-1"].team.latest(["t1"]) == {"t1": published["t1"]}
    assert bus.asked == ["ask/server-1"]
    assert bus.nodes["server"].team.latest(["nobody", "nothing"]) == {}


@pytest.mark.parametrize("known_to_be_down", [True, False])
def test_the_history_stands_in_for_a_worker_that_does_not_answer(bus, monkeypatch, known_to_be_down):
    monkeypatch.setattr(asking, "PATIENCE_S", 0.05)
    node = bus.nodes["server"]
    wait_for(lambda: len(node.history.store.last_known()) == 4)
    del bus.nodes["server-1"]
    bus.wait(3 * known_to_be_down, 0.5)
    assert {tag: "restored" in position for tag, position in node.team.latest().items()} == {
        tag: tag in OWN["server-1"] for tag in ALL
    }
    assert [*node.team.latest(["t1"])] == ["t1"]
    assert node.drops.counts["unanswered"] == (0 if known_to_be_down else 2)


def test_the_positions_of_other_workers_come_only_while_a_stream_wants_them(bus):
    node = bus.nodes["server"]
    for sequence, wanted in enumerate([True, False], 1):
        before = node.recent.number
        assert not wanted or node.team.follow_all()
        for tag in ("t4", "t1"):
            bus.hear(plane_waves(bus.site, [[3, 3, 1.2]], tag=tag, first_sequence=sequence))
        bus.wait(6, 0.5)
        streamed = sorted(each["tag"] for batch in node.recent.after(before) for each in batch.positions)
        assert streamed == ["t1"] * wanted + ["t4"]


def test_bad_questions_answers_and_moves_are_counted(room):
    node = Stage(room, ENTERS).node
    ask, answer = node.team.asking.subscriptions
    bad = [Message(ask, b'{"asker": "#", "number": 1, "tags": null}'), Message(answer, b"[]")]
    assert node.team.asking.step(bad, 0) == []
    node.step([Message(node.topics.of("moves", "server-1"), b'{"number": 1}')], 0)
    assert node.drops.counts == {"malformed": 3}


def test_the_judge_is_sent_no_position_that_changes_nothing(room):
    stage = Stage(room, ENTERS, SILENT)
    stage.wait(3, p1="east")
    stage.received.clear()
    assert stage.wait(20) + stage.wait(20, p1="west") == [("active", "Pump 1 entered west")]
    moves = [json.loads(message.payload) for message in stage.received if "/moves/" in message.topic]
    assert [position["zones"] for each in moves for position in each["positions"]] == [["west"]]


def test_the_judge_catches_up_after_lost_messages(room, monkeypatch):
    stage = Stage(room, ENTERS)
    assert len(stage.wait(3, p1="east", p2="west")) == 1
    with monkeypatch.context() as patch:
        patch.setattr(stage.node.team, "take_moves", lambda *_: [])
        del stage.places["p2"]
        assert stage.wait(12, p1="west") == []
    stage.wait(3)
    assert sorted((alert["tag"], alert["state"]) for alert in stage.listed()) == [("p1", "active"), ("p2", "cleared")]


def test_the_tags_of_a_worker_that_is_down_are_neither_silent_nor_missing(room):
    stage = Stage(room, SILENT, {"name": "few", "when": "too_few", "zone": "west", "limit": 1})
    stage.wait(12, p1="west")
    stage.worker = None
    assert stage.wait(30) == []
    stage.start_worker()
    assert stage.wait(15) == []
