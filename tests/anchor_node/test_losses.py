"""An anchor whose reports all come to nothing says so, and why."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.ops.doctor.listening import Overheard
from crossfix.ops.doctor.live import check_overheard
from crossfix.shared.site import BUILTIN
from tests.bus import Bus
from tests.helpers import plane_waves

SPOILT = {
    "angles": lambda own: replace(own, iq=0 * own.iq, azimuth_deg=np.full(len(own), 10.0)),
    "no counter": lambda own: replace(own, sequence=np.full(len(own), -1)),
    "bad channel": lambda own: replace(own, channel=np.full(len(own), 99)),
}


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


@pytest.mark.parametrize(
    ("fault", "state", "words"),
    [
        ("angles", "refused", "have the radio send IQ, or delete `model`"),
        ("no counter", "refused", "no sequence"),
        ("bad channel", "silent", "channel is 99"),
    ],
)
def test_an_anchor_is_not_up_while_it_drops_every_report(room, fault, state, words):
    bus = Bus(room, open_engine(room, BUILTIN))
    health = send(bus, SPOILT[fault], 2)
    assert (health["up"], health["state"]) == (False, state) and words in health["problem"]
    assert (said := doctors_word(bus)).startswith("PROBLEM") and words in said
    assert send(bus, lambda own: own, 1)["up"]
    assert send(bus, SPOILT[fault], 2)["up"]
    assert not send(bus, SPOILT[fault], 4)["up"]


def test_an_anchor_that_is_not_surveyed_is_told_to_calibrate(room):
    rough = room.changed(anchors=[room.anchors[0].model_dump() | {"surveyed": False}, *room.anchors[1:]])
    bus = Bus(rough, open_engine(rough, BUILTIN))
    said = send(bus, lambda own: own, 2)["problem"] + doctors_word(bus)
    assert "surveyed = false" in said and "crossfix calibrate" in said and "IQ" not in said
