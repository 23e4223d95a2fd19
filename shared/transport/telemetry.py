"""What tags say of themselves: battery, button, motion and temperature."""

import time
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from crossfix.shared.site.schema import Button as Button
from crossfix.shared.site.schema import Name
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import BadMessageError, parse_json
from crossfix.shared.transport.topics import Topics

#: The most that one message may hold.
MAX_RECORDS, MAX_TELEMETRY_BYTES = 5000, 2 << 20


class Telemetry(BaseModel):
    """What one packet of a tag said. A key that is left out was not in it. Keys from later releases are ignored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    tag: Name
    battery_percent: float | None = Field(default=None, ge=0, le=100)
    battery_v: float | None = Field(default=None, ge=0, le=100)
    battery_low: bool | None = None
    temperature_c: float | None = Field(default=None, ge=-273.15, le=2000)
    moving: bool | None = None
    button: Button | None = None
    #: The tag's own number for the packet, which is the same whoever hears it. It may wrap, as early as after 255.
    packet: int | None = Field(default=None, ge=0, lt=2**63)
    #: How long the sender held it before sending.
    age_s: float = Field(default=0.0, ge=0, le=1e7)
    #: The sender's clock, which may be wrong. It serves only to name a press, so that every server names it alike.
    sent_s: float | None = None


_RECORDS: TypeAdapter[list[Telemetry]] = TypeAdapter(Annotated[list[Telemetry], Field(max_length=MAX_RECORDS)])


def parse_telemetry(payload: bytes) -> list[Telemetry]:
    """Read the payload of `telemetry/<node>`: a JSON array of records, or one record."""
    if len(payload) > MAX_TELEMETRY_BYTES:
        raise BadMessageError(f"telemetry may hold at most {MAX_TELEMETRY_BYTES} bytes", "oversize")
    return parse_json(_RECORDS.validate_json, b"[%b]" % payload if payload.lstrip().startswith(b"{") else payload)


def telemetry_messages(topics: Topics, node: str, records: Sequence[Telemetry]) -> list[Message]:
    """Address a node's records, at QoS 1. With no records there is no message. A press gets its `sent_s`."""
    records = [each.model_copy(update={"sent_s": time.time()}) if each.button else each for each in records]
    parts = (list(records[start : start + MAX_RECORDS]) for start in range(0, len(records), MAX_RECORDS))
    topic = topics.of("telemetry", node)
    return [Message(topic, _RECORDS.dump_json(part, exclude_defaults=True), qos=1) for part in parts]
