"""A tag's telemetry and its presses, as MQTT, REST and the history carry them."""

from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from crossfix.fusion_server.tags.records import Sample
from crossfix.locating.zones import Names
from crossfix.shared.site.schema import Button
from crossfix.shared.transport.telemetry import Telemetry

#: The keys of a `Telemetry` that stay true until the tag says otherwise.
READINGS = ("battery_percent", "battery_v", "battery_low", "temperature_c", "moving")


class Heard(NamedTuple):
    """One node's copy of what a tag said at some time in UTC. With a press comes where the tag was last seen."""

    said: Telemetry
    time_s: float
    place: Sample | None = None


class TagTelemetry(TypedDict):
    """The latest of each thing that a tag has said of itself, or null. `time_s` is when it last said anything."""

    tag: str
    time_s: float
    battery_percent: float | None
    battery_v: float | None
    battery_low: bool | None
    temperature_c: float | None
    moving: bool | None


class Press(TypedDict):
    """One press of a tag's button, however many nodes heard it. The place is the tag's last known, from `seen_s`."""

    id: str
    tag: str
    button: Button
    packet: int | None
    time_s: float
    zones: Names
    x_m: float | None
    y_m: float | None
    floor: str | None
    inside: bool | None
    seen_s: float | None
    #: As in a position.
    name: NotRequired[str | None]


def nothing_said(tag: str, time_s: float) -> TagTelemetry:
    """Make the record of a tag that has no reading yet."""
    return {
        "tag": tag,
        "time_s": time_s,
        "battery_percent": None,
        "battery_v": None,
        "battery_low": None,
        "temperature_c": None,
        "moving": None,
    }
