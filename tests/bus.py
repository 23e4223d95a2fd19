"""A whole site in one process, on a clock that the test turns."""

import json
from functools import cache

from paho.mqtt.client import topic_matches_sub

from crossfix.anchor_node.node import AnchorNode
from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.fusing.node import FusionNode
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.helpers import report_messages

EPOCH_S = 1_800_000_000.0
#: paho builds a tree for every question, which would take a quarter of a test's time.
matches = cache(topic_matches_sub)


class Bus:
    """Anchors on the report topic and a server. `sent` keeps every message; `deliver` may drop or repeat them."""

    def __init__(self, site, engine, history=None, epoch_s=EPOCH_S):
        self.site, self.epoch_s, self.now_s, self.sent = site, epoch_s, 0.0, []
        self.deliver = lambda messages: messages
        self.server, self.view = assemble(site, engine, Drops(), history, utc_s=lambda: self.epoch_s + self.now_s)
        self.nodes = {"server": self.server}
        for anchor in range(len(site.anchors)):
            self.start_anchor(anchor, engine)

    def start_anchor(self, anchor, engine, **options):
        node = AnchorNode(self.site, engine.distributed, self.site.anchor_ids[anchor], ReportTopic, **options)
        self.nodes[node.name] = node

    def publish(self, messages=()):
        """Pass messages round until none is left. No time goes by."""
        messages = [
            *messages,
            *(node.status(self.now_s).message(node.topics, name) for name, node in self.nodes.items()),
        ]
        while messages:
            self.sent += messages
            arriving, messages = self.deliver(messages), []
            for node in self.nodes.values():
                topics = node.subscriptions
                own = [m._replace(retain=False) for m in arriving if any(matches(each, m.topic) for each in topics)]
                messages += node.step(own, self.now_s)
                if isinstance(node, FusionNode):  # A fit takes no time on this clock, however busy the machine is.
                    node.learning.wait()

    def hear(self, reports):
        self.publish(
            Message(self.server.topics.of("report", name), rows) for name, rows in report_messages(self.site, reports)
        )

    def wait(self, duration_s, step_s=0.05):
        for _ in range(round(duration_s / step_s)):
            self.now_s += step_s
            self.publish()

    def rows(self, kind):
        """Everything that was published on `positions` or `events`."""
        return [row for m in self.sent if m.topic == self.server.topics.prefix + kind for row in json.loads(m.payload)]
