"""Real servers die and hang while tags cross a border and press buttons. `pytest -s` prints each takeover's time."""

import json
import math
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing
from itertools import count, groupby
from urllib.error import HTTPError

import psutil
import pytest
import sqlalchemy as sa

from tests.fusion_server.outputs.receiver import Receiver
from tests.live import get_json, needs_mosquitto, wait_for

pytestmark = needs_mosquitto

SITE = """
name = "yard"
area = {{ min_m = [0, 0, 0], max_m = [8, 6, 3], tag_height_m = [1, 1] }}
anchors = [{anchors}]
zones = [{{ name = "far", polygon_m = [[4, 0], [8, 0], [8, 6], [4, 6]] }}]
joining = {{ partitions = {partitions}, spread_s = 0.02 }}
tracking = {{ gone_s = 600 }}
tags = {{ "AA:BB:CC:DD:EE:01" = "Badge" }}
alerts = [
    {{ name = "Keep out", when = "enters", zone = "far" }},
    {{ name = "-", when = "anchor", enabled = false }},
]
"""
OUTPUTS = 'home_assistant = {{}}\n[[webhooks]]\nurl = "{}"\nsecret = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"'
ANCHORS = {"a": (0, 3), "b": (4, 0), "c": (4, 6)}
#: Two in each partition.
TAGS = ["t2", "t3", "t4", "t5"]
#: A tag is in the zone for half of this, which is less than a takeover from a server that hangs.
ROUND_PACKETS = 48


class Yard:
    """Tags walk to and fro at 10 packets a second. Buttons are pressed near the anchor and near a gateway."""

    def __init__(self, lab, history, receiver, partitions=1):
        self.lab, self.history, self.receiver = lab, history, receiver
        self.packet, self.visits, self.presses, self.walking = 0, Counter(), [], False
        self.options = ["--partitions", "0"] * (partitions > 1)
        anchors = ", ".join(f'{{ id = "{name}", position_m = [{x}, {y}, 1] }}' for name, (x, y) in ANCHORS.items())
        (lab.folder / "site.toml").write_text(SITE.format(partitions=partitions, anchors=anchors))
        lab.mosquitto()
        self.client = lab.client("crossfix/yard/#")
        lab.anchor("site.toml", "a", "--id", "b", "--id", "c")
        self._phases, self._stop = dict.fromkeys(TAGS, 0), threading.Event()
        threading.Thread(target=self._send, daemon=True).start()

    def serve(self, name, *options):
        """With PostgreSQL each server has an outbox of its own, as on two machines."""
        own = f'outbox = "{name}.outbox"\n' * ("://" in self.history)
        (self.lab.folder / f"{name}.toml").write_text(own + OUTPUTS.format(self.receiver.url))
        return self.lab.serve("site.toml", "--history", self.history, "--outputs", f"{name}.toml", *options, name=name)

    def pair(self):
        servers = [self.serve(name, "--standby", *self.options) for name in ("one", "two")]
        first = wait_for(lambda: [each for each in servers if readiness(each).get("role") == "leader"])[0]
        second = servers[first is servers[0]]
        wait_for(
            lambda: readiness(first).get("has_standby") and {row["tag"] for row in self.heard("positions")} == {*TAGS}
        )
        assert wait_for(lambda: readiness(second)) == {"ready": False, "role": "standby"}
        with pytest.raises(HTTPError, match="503"):
            get_json(f"{second.url}/api/v1/tags")
        self.walking = True
        wait_for(lambda: len(self.heard("events")) >= 3)
        return first, second

    def heard(self, kind):
        return [
            row for topic, body in self.client.received if topic == f"crossfix/yard/{kind}" for row in json.loads(body)
        ]

    def await_takeover(self, successor, what):
        """Call it just after the fault. It ends when the successor is ready, and has located a packet of now."""
        started_s = time.monotonic()
        wait_for(
            lambda: readiness(successor).get("ready") and get_json(f"{successor.url}/api/v1/tags/t4")["age_s"] < 0.5
        )
        print(f"takeover after {what}: {time.monotonic() - started_s:.1f} s")

    def check(self, server, most_repeated_webhooks):
        """Let every tag come to rest, and compare all that was told with what happened."""
        self.walking = False
        wait_for(lambda: not any(self._phases.values()))
        visits, presses = self.visits.total(), len(self.presses)
        pressers = len({tag for tag, _ in self.presses})
        wanted = {"zone.entered": visits, "zone.exited": visits, "alert.raised": visits + presses}
        wanted["alert.cleared"] = visits + presses - pressers  # A press takes the place of its tag's last.

        def hooks():
            """A server that is killed between a request's headers and its body has delivered nothing."""
            return {each.headers["webhook-id"]: json.loads(each.body) for each in self.receiver.requests if each.body}

        try:
            wait_for(lambda: len(hooks()) >= sum(wanted.values()))
        finally:
            self._stop.set()
            raised = Counter(
                (each["data"]["type"], each["data"]["tag"]) for each in hooks().values() if "raised" in each["type"]
            )
            assert raised == Counter(("press", tag) for tag, _ in self.presses) + Counter(
                {("enters", tag): number for tag, number in self.visits.items()}
            )
            assert Counter(each["type"] for each in hooks().values()) == wanted
        assert len(self.receiver.requests) - len(hooks()) <= most_repeated_webhooks
        wait_for(lambda: sum(len(self.heard(kind)) for kind in ("events", "alerts")) >= sum(wanted.values()))
        events = sorted(self.heard("events"), key=lambda event: event["id"])
        for tag in TAGS:
            assert [each["type"] for each in events if each["tag"] == tag] == ["enter", "exit"] * self.visits[tag]
        wait_for(lambda: len(get_json(f"{server.url}/api/v1/events")["events"]) >= len(events))
        assert get_json(f"{server.url}/api/v1/events")["events"] == events
        told = Counter((alert["id"], alert["state"]) for alert in self.heard("alerts"))
        assert (len(told), set(told.values())) == (wanted["alert.raised"] + wanted["alert.cleared"], {1})
        assert sorted((press["tag"], press["packet"]) for press in self.heard("presses")) == sorted(self.presses)
        wait_for(lambda: len(get_json(f"{server.url}/api/v1/presses")["presses"]) == presses)
        received = self.client.received
        wait_for(
            lambda: [body for topic, body in received if topic.endswith("/home-assistant/status")][-1] == b"online"
        )
        assert not any("Traceback" in log.read_text() for log in self.lab.folder.glob("*.log"))

    def _send(self):
        numbers = count(1)
        while not self._stop.wait(0.1):  # Making up for a delay would have the tags leap.
            self.packet, rows, places_m = self.packet + 1, [], []
            for index, (tag, phase) in enumerate(self._phases.items()):
                if phase or (self.walking and self.packet % 24 == 6 * index):
                    self.visits[tag] += not phase
                    self._phases[tag] = (phase + 1) % ROUND_PACKETS
                places_m.append(4 - 1.5 * math.cos(2 * math.pi * phase / ROUND_PACKETS))
                rows.append({"tag": tag, "sequence": self.packet})
            if self.walking and self.packet % 10 == 0:
                self.presses.append((rows[0]["tag"], number := next(numbers)))
                rows[0] |= {"button": "press", "packet": number}
            if self.walking and self.packet % 10 == 5:
                self.presses.append(("AA:BB:CC:DD:EE:01", number := next(numbers)))
                advert = {"address": "AA:BB:CC:DD:EE:01", "rssi_dbm": -60, "data": f"0816d2fc4000{number:02x}3a01"}
                self.client.publish("crossfix-scanner/hall", json.dumps({"adverts": [advert]}))
            for name, (x, y) in ANCHORS.items():
                for row, x_m in zip(rows, places_m, strict=True):
                    row |= {
                        "azimuth_deg": math.degrees(math.atan2(3 - y, x_m - x)),
                        "range_m": math.hypot(3 - y, x_m - x),
                    }
                self.client.publish(f"crossfix/yard/report/{name}", json.dumps(rows))


def readiness(server):
    try:
        return get_json(f"{server.url}/readyz")
    except HTTPError as answer:
        return json.load(answer)
    except OSError:
        return {}


def freeze_while(server, is_writing):
    def caught():
        server.send_signal(signal.SIGSTOP)
        while psutil.Process(server.pid).status() != psutil.STATUS_STOPPED:
            time.sleep(0.001)
        return is_writing() or server.send_signal(signal.SIGCONT)

    wait_for(caught)


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as receiver:
        yield receiver


def test_a_server_hangs_with_its_sqlite_file_locked(lab, receiver):
    yard = Yard(lab, "history.db", receiver)
    first, second = yard.pair()

    def is_locked():
        with closing(sqlite3.connect(lab.folder / "history.db", timeout=0)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True

    freeze_while(first, is_locked)
    yard.await_takeover(second, "a hang in a write to SQLite")
    assert first.wait(60) == -signal.SIGKILL
    yard.check(second, 1)


def test_the_judge_hangs_in_a_write_to_postgresql_wakes_and_takes_over_again(lab, postgres, receiver):
    yard = Yard(lab, url := postgres.new_database(), receiver, partitions=2)
    other = yard.serve("other", "--partitions", "1")
    first, second = yard.pair()
    engine = sa.create_engine(url.replace(":", "+psycopg:", 1), isolation_level="AUTOCOMMIT")
    writing = """SELECT count(*) FROM pg_stat_activity, crossfix_writers
        WHERE crossfix_writers.pid = :pid AND application_name = 'crossfix ' || right(id, 16)
        AND backend_xid IS NOT NULL"""
    with engine.connect() as connection:
        freeze_while(first, lambda: connection.scalar(sa.text(writing), {"pid": first.pid}))
    engine.dispose()
    try:
        yard.await_takeover(second, "a hang in a write to PostgreSQL")
    finally:
        first.send_signal(signal.SIGCONT)
    wait_for(lambda: readiness(second).get("has_standby"))
    assert "starts again as its standby" in lab.log("one") + lab.log("two") and not list(
        lab.folder.glob("*.unwritten-*")
    )
    statuses = [json.loads(body) for topic, body in yard.client.received if topic == "crossfix/yard/status/server"]
    assert len([*groupby(each["session"] for each in statuses if "session" in each)]) == 2  # It has not spoken again.
    first.send_signal(signal.SIGSTOP)  # As on a crowded machine, the standby gets no turn for longer than a visit.
    second.kill()
    time.sleep(3)
    first.send_signal(signal.SIGCONT)
    yard.await_takeover(first, "kill -9 and a pause of the standby")
    yard.check(other, 2)
    lab.close()
    postgres.drop_database(url)
