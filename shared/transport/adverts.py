"""Advertising data that a receiver passes on as it heard it. The server decodes it, as only the server has the keys."""

from typing import NotRequired, TypedDict

from crossfix.shared.transport.topics import level

#: A scanner is a gateway like any other, and needs to know nothing of a site. So its topic is under none.
SCANNER_PREFIX = "crossfix-scanner"
#: A scanner sends at least this often, even if it has heard nothing.
SCANNER_HEARTBEAT_S = 1.0


class RawAdvert(TypedDict):
    """One advertisement."""

    address: str
    rssi_dbm: NotRequired[float]
    #: Its advertising structures, in hex.
    data: str
    #: True if `data` is remembered from an earlier advertisement, so that a press in it is no new one.
    remembered: NotRequired[bool]
    #: How long it has waited out an outage. Its level is then too old for a position.
    age_s: NotRequired[float]


class AdvertsMessage(TypedDict):
    """The payload of `crossfix-scanner/<id>`, and of a site's `payloads/<anchor>`."""

    adverts: list[RawAdvert]
    #: Why a scanner cannot scan.
    problem: NotRequired[str]
    #: False in a scanner's last will.
    online: NotRequired[bool]


def scanner_topic(name: str) -> str:
    """Return the topic of one scanner."""
    return f"{SCANNER_PREFIX}/{level(name)}"
