"""Listening to a live site for a while."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from crossfix.anchor_node.vendors.silabs import TOPIC
from crossfix.fusion_server.walking.tap import Tap
from crossfix.ops.doctor.data import MAX_ROWS
from crossfix.shared.reports import Reports
from crossfix.shared.site import MAX_ANCHORS, Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics


@dataclass
class Overheard:
    """All that came. Retained messages do not count, since they may be from a node that is long gone."""

    #: By node, its first status and its last.
    statuses: dict[str, tuple[Status, Status]] = field(default_factory=dict)
    #: The sites under whose names other nodes run, by node.
    elsewhere: dict[str, str] = field(default_factory=dict)
    #: Messages from hardware, by the source that reads them and the id in their topic.
    inputs: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: The radios that say what they hear, as unplaced ones do.
    radios: set[str] = field(default_factory=set)
    position_messages: int = 0
    reports: list[Reports] = field(default_factory=list)

    def take(self, topics: Topics, message: Message) -> None:
        """Note a message that is not a report's copy."""
        kind, node = topics.parse(message.topic)
        if message.retain or len(self.statuses) + len(self.elsewhere) + len(self.inputs) > 4 * MAX_ANCHORS:
            return
        if kind == "status":
            with suppress(BadMessageError):
                status = Status.parse(message.payload)
                self.statuses[node] = (self.statuses.get(node, (status,))[0], status)
        elif kind == "levels":
            self.radios.update([node] * (len(self.radios) < MAX_ANCHORS))
        elif kind == "positions":
            self.position_messages += 1
        elif kind == "report":
            self.inputs["report", node] += 1
        elif match := TOPIC.match(message.topic):
            self.inputs["silabs", match["locator"]] += 1
        elif message.topic.startswith("crossfix/"):
            _, site_name, _, node = map(unquote, message.topic.split("/"))
            self.elsewhere[node] = site_name


def listen(site: Site, broker: BrokerAddress, seconds: float) -> Overheard:
    """Raises InputError if the broker cannot be used."""
    topics, heard, rows = Topics(site.name), Overheard(), 0
    vendor = ["silabs/aoa/iq_report/+/+", "silabs/aoa/angle/+/+"]
    tap = Tap(
        site, broker, ["crossfix/+/status/+", topics.of("report"), topics.of("levels"), topics.positions, *vendor]
    )
    tap.connect()
    try:
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s:
            reports, messages = tap.poll()
            for message in messages:
                heard.take(topics, message)
            if len(reports) and rows < MAX_ROWS:
                heard.reports.append(reports)
                rows += len(reports)
    finally:
        tap.connection.close()
    return heard
