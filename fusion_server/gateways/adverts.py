"""What every make of gateway is turned into, and the pieces that their parsers share.

Topics and payloads may hold keys and strangers' addresses. So no error here or in a parser quotes either.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import orjson

from crossfix.shared.reports.identities import address_of, identity_of
from crossfix.shared.reports.reports import LEVELS_DBM
from crossfix.shared.transport.drops import BadMessageError

MAX_ADVERTS = 10_000

Fields = dict[str, Any]


class Advert(NamedTuple):
    """One advertisement, or a gateway's summary of several."""

    #: As `address_of` spells it.
    address: str
    rssi_dbm: float  # NaN if there is none
    #: The gateway's own JSON object. Most are strangers', so the rest of it is read only when it is needed.
    fields: Fields
    #: The identity of an iBeacon or Eddystone frame in it.
    beacon: str | None = None
    structures: Sequence[bytes] = ()
    #: The name under which the gateway knows the device.
    alias: str | None = None


class Delivery(NamedTuple):
    """What one message of a gateway says."""

    adverts: Sequence[Advert] = ()
    #: Whether the gateway is connected, if the message is about that.
    online: bool | None = None
    problem: str | None = None
    #: How many of its entries could not be read.
    unread: int = 0


class Make(NamedTuple):
    """A make of gateway. Its functions take a topic as a list of levels."""

    name: str
    filters: tuple[str, ...]
    #: Gives the gateway's name, or None if the topic is not one of this make's.
    gateway_of: Callable[[list[str]], str | None]
    #: Reads a topic and its payload, or raises BadMessageError.
    read: Callable[[list[str], bytes], Delivery]
    #: How long a sound gateway may send no report while a tag is near.
    pause_s: float
    #: A gateway that has sent nothing for this long is offline, unless it has said that it is online.
    expiry_s: float
    #: Gives what the gateway has decoded itself, under the keys of `Telemetry`.
    readings: Callable[[Fields], Fields] = lambda _: {}
    #: Gives an advert's time on the gateway's clock, or NaN. None if the make has no clock.
    clock_s: Callable[[Fields], float] | None = None
    #: Its levels are means over this long.
    mean_of_s: float = 0.0


def json_of(payload: bytes) -> Any:
    """Parse a payload."""
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError:
        raise BadMessageError("it is not JSON") from None


def object_of(payload: bytes) -> Fields:
    """Parse a payload that must be a JSON object."""
    if type(fields := json_of(payload)) is not dict:
        raise BadMessageError("it is not a JSON object")
    return fields


def presence(payload: bytes) -> Delivery:
    """Read a message that says `online`, or a last will."""
    return Delivery(online=payload.strip().lower() == b"online")


def read_entries(entries: Any, read: Callable[[Fields], Advert]) -> Delivery:
    """Read an array of adverts. A bad entry costs no other."""
    if type(entries) is not list:
        raise BadMessageError("it holds no array of advertisements")
    if len(entries) > MAX_ADVERTS:
        raise BadMessageError(f"it may hold at most {MAX_ADVERTS:,} advertisements", "oversize")
    adverts = []
    for entry in entries:
        try:
            if type(entry) is dict:
                adverts.append(read(entry))
        except BadMessageError:
            continue
    return Delivery(adverts, unread=len(entries) - len(adverts))


def address(cell: Any) -> str:
    """Read a Bluetooth address."""
    if type(cell) is not str or (found := address_of(cell)) is None:
        raise BadMessageError("it has no Bluetooth address")
    return found


def number(cell: Any) -> float:
    """Read a number, which some gateways send as text. Anything else is NaN."""
    try:
        return math.nan if type(cell) is bool else float(cell)
    except (TypeError, ValueError):
        return math.nan


def level_dbm(cell: Any) -> float:
    """Read a level. NaN stands for none."""
    return level if LEVELS_DBM[0] < (level := number(cell)) < LEVELS_DBM[1] else math.nan


def positive(cell: Any, scale: float = 1.0) -> float | None:
    """Read a battery's value, for which gateways give 0 if they have none."""
    return round(value * scale, 3) if (value := number(cell)) > 0 else None


def hex_bytes(cell: Any) -> bytes:
    """Read bytes in hex. Anything else is no bytes, since the advertisement's level is of use all the same."""
    try:
        return bytes.fromhex(cell) if cell else b""
    except (TypeError, ValueError):
        return b""


def ibeacon(uuid: Any, major: Any, minor: Any) -> str | None:
    """Return the identity of an iBeacon that a gateway has decoded."""
    return identity_of(f"ibeacon:{uuid}-{major}-{minor}") if type(uuid) is str else None
