"""An anchor whose reports all come to nothing says so, and why."""

from dataclasses import replace

import numpy as np

from crossfix.locating.engines import open_engine
from crossfix.ops.doctor.listening import Overheard
from crossfix.ops.doctor.live import check_overheard
from crossfix.shared.site import BUILTIN
from tests.bus import Bus
from tests.helpers import plane_waves


def bad_channel(own):
    return replace(own, channel=np.full(len(own), 99))


def send(bus, spoil, seconds):
    """Send a packet a second, with the first anchor's rows spoilt. Return that anchor's health."""
    for _ in range(seconds):
        reports = plane_waves(bus.site, [[3, 2, 1.2]], first_sequence=round(bus.now_s))
        reports.time_s[:] = bus.now_s
        bus.hear(spoil(reports[reports.anchor == 0]))
        bus.hear(reports[reports.anchor > 0])
        bus.wait(1, 0.5)
    return bus.server.anchors.health(bus.now_s)[0]


def doctors_word(bus):
    heard = Overheard()
    for message in bus.sent:
        if "/status/" in message.topic:
            heard.take(bus.server.topics, message._replace(retain=False))
    verdicts = check_overheard(bus.site, heard)
    return "".join(str(verdict) for verdict in verdicts if verdict.subject == "anchor a1")


def test_an_anchor_is_not_up_while_it_drops_every_report(room):
    bus = Bus(room, open_engine(room, BUILTIN))
    health = send(bus, bad_channel, 2)
    assert (health["up"], health["state"]) == (False, "silent") and "channel is 99" in health["problem"]
    assert (said := doctors_word(bus)).startswith("PROBLEM") and "channel is 99" in said
    assert send(bus, lambda own: own, 1)["up"]
    assert send(bus, bad_channel, 2)["up"]
    assert not send(bus, bad_channel, 4)["up"]


def test_an_anchor_that_is_not_surveyed_is_told_to_calibrate(room):
    rough = room.changed(anchors=[room.anchors[0].model_dump() | {"surveyed": False}, *room.anchors[1:]])
    bus = Bus(rough, open_engine(rough, BUILTIN))
    health = send(bus, lambda own: own, 2)
    said = health["problem"] + doctors_word(bus)
    assert (health["up"], health["state"]) == (False, "refused")
    assert "surveyed = false" in said and "crossfix calibrate" in said and "IQ" not in said
