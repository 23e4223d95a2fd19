"""Making one press of the many copies that a tag sends and that many nodes hear."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import orjson

from crossfix.fusion_server.tags import stores
from crossfix.fusion_server.tags.stores import TagTable
from crossfix.fusion_server.telemetry.records import Heard, Press
from crossfix.shared.site.schema import Button

#: A copy of a press comes within this time of another. With a packet's number it may be later, since a gateway may
#: gather for seconds before it sends, but not so late that a counter of one byte has come round.
REPEAT_S, NUMBERED_REPEAT_S = 3.0, 20.0
#: This many of a tag's latest presses are kept to know their copies by.
MAX_PER_TAG = 64


class _Burst(NamedTuple):
    """The copies of one press: what they say, and when the first and the last of them were heard."""

    id: str
    button: Button
    packet: int | None
    first_s: float
    last_s: float

    def holds(self, copy: "_Burst") -> bool:
        numbered = self.packet is not None and copy.packet is not None
        slack_s = NUMBERED_REPEAT_S if numbered else REPEAT_S
        alike = self.button == copy.button and (not numbered or self.packet == copy.packet)
        return self.id == copy.id or (alike and self.first_s - slack_s <= copy.first_s <= self.last_s + slack_s)


class PressCounter:
    """Use it from the fusion thread."""

    def __init__(self) -> None:
        self._bursts: TagTable[str, list[_Burst]] = TagTable()

    def count(self, heard: Heard) -> Press | None:
        """Take a record, and return its press unless it has none or repeats one."""
        said, time_s, place = heard
        if said.button is None:
            return None
        copy = _Burst(press_id(heard), said.button, said.packet, time_s, time_s)
        if not self._add(said.tag, copy):
            return None
        return {
            "id": copy.id,
            "tag": said.tag,
            "button": said.button,
            "packet": said.packet,
            "time_s": time_s,
            "zones": tuple(place["zones"]) if place else (),
            "x_m": place["x_m"] if place else None,
            "y_m": place["y_m"] if place else None,
            "floor": place["floor"] if place else None,
            "inside": place["inside"] if place else None,
            "seen_s": place["time_s"] if place else None,
        }

    def restore(self, presses: Iterable[Press]) -> None:
        """Take up presses that another run has counted, so that their late copies are not counted again."""
        for each in presses:
            self._add(each["tag"], _Burst(each["id"], each["button"], each["packet"], each["time_s"], each["time_s"]))

    def forget(self, tag: str) -> None:
        """Drop a tag."""
        self._bursts.pop(tag, None)

    def _add(self, tag: str, copy: _Burst) -> bool:
        """Note a copy, and return whether it is the first of its press."""
        bursts = self._bursts.get(tag, [])
        for index, burst in reversed([*enumerate(bursts)]):
            if burst.holds(copy):
                packet = copy.packet if burst.packet is None else burst.packet
                bursts[index] = burst._replace(packet=packet, last_s=max(burst.last_s, copy.last_s))
                return False
        bursts = sorted([*bursts, copy], key=lambda burst: burst.first_s)
        self._bursts.put(tag, bursts[-MAX_PER_TAG:], stores.MAX_PRESSING)
        return True


def press_id(first: Heard) -> str:
    """Name a press after its first copy, so that servers which read the same messages give it the same id.

    If the sender gave no `sent_s`, the slot of time in which it came stands in. Two servers then differ only if its
    edge falls between their clocks. A slot is too short for two presses that are otherwise alike.
    """
    said = first.said
    slot_s = REPEAT_S if said.packet is None else NUMBERED_REPEAT_S
    moment = first.time_s // slot_s if said.sent_s is None else said.sent_s
    return hashlib.sha256(orjson.dumps([said.tag, said.button, said.packet, moment])).hexdigest()[:16]
