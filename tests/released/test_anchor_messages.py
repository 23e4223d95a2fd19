"""Servers are upgraded first and anchors one at a time, so both must work with the last release's anchors.

`anchors/` holds what each release's anchors took and sent. `python -m tests.released.test_anchor_messages` writes
`unreleased.json` anew. A release gives that file its number, and from then on it never changes.
"""

import json
from base64 import b64decode, b64encode
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from crossfix.fusion_server.anchors import health
from crossfix.locating.engines import open_engine
from crossfix.shared.site import load_site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.offer import make_offer
from crossfix.shared.transport.status import RELEASE
from tests.bus import Bus
from tests.helpers import plane_waves, report_messages

FOLDER = Path(__file__).with_name("anchors")
SITE = load_site(FOLDER / "site.toml")
ENGINES = {"builtin": None, "likelihood": "likelihood"}
PLACE_M = [5, 3, 1.1]


def offer_of(engine):
    return make_offer(SITE, engine.distributed.bundle if engine.distributed else None)[0].model_dump_json()


def take_telemetry(bus, messages):
    bus.server.telemetry.inbox.step([each for each in messages if "/telemetry/" in each.topic], bus.now_s)


def freeze(name):
    bus = Bus(SITE, engine := open_engine(SITE, None, ENGINES[name]))
    bus.wait(0.5, 0.25)
    bus.sent.clear()
    for anchor, rows in report_messages(SITE, plane_waves(SITE, [PLACE_M], tag="cart")):
        pressed = [row | {"button": "press", "packet": 7} for row in json.loads(rows)]
        bus.sent += [Message(bus.server.topics.of("report", anchor), json.dumps(pressed).encode())]
    reports, bus.sent = bus.sent, []
    bus.publish(reports)
    bus.wait(0.25, 0.25)
    bus.server.close()
    statuses = {each.topic: each for each in bus.sent if "/status/" in each.topic}
    messages = [
        *statuses.values(),
        *(each for each in bus.sent if each.topic.count("/") > 2 and each.topic not in statuses),
    ]
    return {"offer": offer_of(engine), "messages": [[topic, b64encode(body).decode()] for topic, body, *_ in messages]}


@pytest.mark.parametrize(("file", "name"), [*product(sorted(path.name for path in FOLDER.glob("*.json")), ENGINES)])
def test_no_fix_or_press_is_missed_while_anchors_are_upgraded(file, name, monkeypatch):
    monkeypatch.setattr(health, "RELEASE", "99.0.0")
    frozen, engine = json.loads((FOLDER / file).read_text())[name], open_engine(SITE, None, ENGINES[name])
    messages = [Message(topic, b64decode(body)) for topic, body in frozen["messages"]]
    assert offer_of(engine) == frozen["offer"]  # So an anchor that is shipped its site has nothing new to read.
    for upgraded in range(len(SITE.anchors) + 1):
        bus, old = Bus(SITE, engine), SITE.anchor_ids[upgraded:]
        for anchor in old:
            del bus.nodes[anchor]
        theirs = [each for each in messages if each.topic.rpartition("/")[2] in old]
        bus.publish(each for each in theirs if "/status/" in each.topic)
        bus.wait(0.5, 0.25)
        bus.publish([each for each in messages if "/report/" in each.topic or each in theirs])
        bus.wait(0.25, 0.01)
        take_telemetry(bus, bus.sent)
        bus.wait(0.01, 0.01)
        bus.server.close()
        (position,) = bus.rows("positions")
        assert position["anchors"] == 4 and np.hypot(position["x_m"] - PLACE_M[0], position["y_m"] - PLACE_M[1]) < 0.3
        assert [press["packet"] for press in bus.rows("presses")] == [7]
        assert not any(any(node.drops.counts.values()) for node in bus.nodes.values())
        assert all(
            each["up"] and each["behind"] and each["release"] for each in bus.view.anchors.health(bus.now_s, old)
        )

    # An old anchor also reads its upgraded neighbours' embeddings, and the server's status.
    sent = {each.topic: each.payload for each in bus.sent}
    for topic, body, *_ in (each for each in messages if "/embedding/" in each.topic):
        assert sent[topic][:14] == body[:14] and columns(sent[topic]) >= columns(body)
    then, now = (json.loads(each["crossfix/demo/status/server"]) for each in (dict(m[:2] for m in messages), sent))
    assert all(now.get(key) == then.get(key) for key in ("bundle", "geometry", "revision"))


def columns(batch):
    return set(batch[20 : 20 + int.from_bytes(batch[18:20], "little")].split(b","))


def test_only_an_anchor_of_an_older_release_is_behind():
    bus = Bus(SITE, open_engine(SITE, None, "likelihood"))
    statuses = [{}, {"release": "0.1.10"}, {"release": RELEASE}, {"pause_s": 0}]
    for anchor, status in zip(SITE.anchor_ids, statuses, strict=True):
        bus.server.step([Message(f"crossfix/demo/status/{anchor}", json.dumps({"online": True} | status).encode())], 0)
    bus.server.close()
    assert [each["behind"] for each in bus.view.anchors.health(0)] == [True, True, False, False]


if __name__ == "__main__":
    (FOLDER / "unreleased.json").write_text(json.dumps({name: freeze(name) for name in ENGINES}, indent=1) + "\n")
