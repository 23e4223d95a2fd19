"""A server that is told of positions and anchors directly, on a clock that the test turns."""

import json

from crossfix.fusion_server.alerts.record import AlertFilter
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.tags.records import last_known
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Status
from tests.bus import EPOCH_S

ZONES = [
    {"name": "west", "polygon_m": [[0, 0], [4, 0], [4, 6], [0, 6]]},
    {"name": "east", "polygon_m": [[4, 0], [8, 0], [8, 6], [4, 6]]},
]
ASSETS = {
    "p1": Asset("Pump 1", "pump", {"state": "free"}),
    "p2": Asset("Pump 2", "pump", {"state": "busy"}),
    "bed": Asset("Bed", "bed"),
}
OUTSIDE = None


class Stage:
    """The worker that judges, of several. `places` holds the zone of each tag that is heard twice a second.

    In place of a zone it may hold (x, y) or (x, y, speed).

    With `remote`, another worker follows the tags.
    """

    remote = False
    #: The 95% radius of every position.
    radius_m = 0.3

    def __init__(self, room, *rules, history=None, partitions=(0,), epoch_s=EPOCH_S):
        self.site = room.changed(zones=ZONES, alerts=rules, joining={"partitions": 64}, tracking={"gone_s": 10})
        self.now_s, self.epoch_s, self.places, self.sent, self.broker = 0.0, epoch_s, {}, [], True
        #: Every message that has reached the judge.
        self.received = []
        self.published = []
        #: By anchor that is connected, how long it has heard nothing.
        self.silent_s = dict.fromkeys(room.anchor_ids, 0.0)
        self.node, self.view = assemble(self.site, open_engine(self.site), Drops(), history, partitions, self.utc_s)
        self.node.assets.update(ASSETS)
        self.worker = self.start_worker() if self.remote else self.node

    def start_worker(self):
        self.worker = assemble(self.site, open_engine(self.site), Drops(), None, range(1, 64), self.utc_s).node
        self.worker.assets.update(ASSETS)
        return self.worker

    def utc_s(self):
        return self.epoch_s + self.now_s

    def change(self, **keys):
        self.site = self.site.changed(**keys)
        for node in {self.node, self.worker} - {None}:
            node.reconfigure(self.site, open_engine(self.site))

    def wait(self, duration_s, **places):
        """Move some tags and let time pass. Return the (state, message) of each alert that is published meanwhile."""
        self.places |= places
        topics, before = self.node.topics, len(self.sent)
        for _ in range(round(duration_s * 2)):
            self.now_s += 0.5
            messages = [Status(online=True, silent_s=s).message(topics, name) for name, s in self.silent_s.items()]
            messages.append(self.node.status(self.now_s).message(topics, self.node.name))
            if self.worker and self.broker:
                self.worker.team.own.post(positions := list(map(self._position, self.places)))
                self.worker.alerts.follow(positions, self.utc_s())
                self.worker.team.follow(positions)
            if self.worker not in (self.node, None):
                messages += self.worker.step([*messages] if self.broker else [], self.now_s)
                messages.append(self.worker.status(self.now_s).message(topics, self.worker.name))
            self.step([message for message in messages if self.broker and not message.topic.endswith("events")])
        return [(alert["state"], alert["message"]) for alert in self.sent[before:]]

    def say(self, *records, node="gateway"):
        """Send telemetry. Return the (state, message) of each alert that is published at once."""
        message, before = Message(self.node.topics.of("telemetry", node), json.dumps(records).encode()), len(self.sent)
        self.node.telemetry.inbox.step([message], self.now_s)
        self.step([])
        return [(alert["state"], alert["message"]) for alert in self.sent[before:]]

    def step(self, messages):
        self.received += messages
        outgoing = self.node.step(messages, self.now_s)
        self.published += outgoing
        self.sent += [row for m in outgoing if m.topic == self.node.topics.alerts for row in json.loads(m.payload)]
        return outgoing

    def listed(self, **wanted):
        return self.node.alerts.read(AlertFilter(**wanted), 1000)

    def _position(self, tag):
        zone = self.places[tag]
        x_m, y_m, *speed_m_s = {"west": (2.0, 3.0), "east": (6.0, 3.0), OUTSIDE: (50.0, 3.0)}.get(zone, zone)
        zone = zone and ("west" if x_m < 4 else "east")
        place = {"x_m": x_m, "y_m": y_m, "z_m": 1.2, "floor": ""}
        fix = {"tag": tag, "sequence": 0, "time_s": self.utc_s(), "radius95_m": self.radius_m, "anchors": 4}
        position = last_known({**fix, **place, "zones": (zone,) if zone else (), "inside": bool(zone)})
        del position["restored"]
        return position | {"vx_m_s": sum(speed_m_s)}
