"""The radios that the site does not know, and which radio a tag is held under. None of it reaches a position."""

import math
from collections.abc import Callable
from typing import NamedTuple

from typing_extensions import TypedDict

from crossfix.fusion_server.gateways.makes import MAKES
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.levels import INTERVAL_S, LevelsMessage
from crossfix.shared.transport.topics import check_anchor_id

MAX_UNPLACED = 256
#: A radio that has sent no levels for this long is forgotten.
EXPIRY_S = 3.5 * INTERVAL_S
#: A tag is under a radio if that one hears it at least this strongly, as within about 5 m in free space, and by this
#: margin over every other: twice as near, which is more than boards and antenna patterns usually differ by.
NEAR_DBM, MARGIN_DB = -60.0, 6.0
_GATEWAY_SOURCES = {make.name for make in MAKES}


class Radio(TypedDict):
    """A radio that sends its levels."""

    id: str
    #: Whether the site lists it as an anchor.
    placed: bool
    source: str
    #: Whether it is a gateway, which gives only levels. Only known tags are listed for it.
    gateway: bool
    #: The mean level over the last second of each of its strongest tags, strongest first.
    rssi_dbm: dict[str, float]


class _Sent(NamedTuple):
    time_s: float
    levels: LevelsMessage


class Radios:
    """One thread writes, and any thread reads. Times are monotonic."""

    def __init__(self) -> None:
        self._sent: dict[str, _Sent] = {}

    def receive(self, site: Site, name: str, payload: bytes, now_s: float) -> None:
        """Take a radio's levels. A flood of new radios cannot push out those that are known."""
        if name not in self._sent and name not in site.anchor_index:
            try:
                check_anchor_id(name)
            except InputError as error:
                raise BadMessageError(str(error)) from error
            unplaced = self._sent.keys() - site.anchor_index.keys()
            if len(unplaced) >= MAX_UNPLACED:
                raise BadMessageError(f"at most {MAX_UNPLACED} unplaced radios are listed", "too_many_radios")
        self._sent[name] = _Sent(now_s, LevelsMessage.parse(payload))

    def sweep(self, now_s: float) -> None:
        """Forget the radios that have fallen silent."""
        self._sent = {name: sent for name, sent in self._sent.items() if now_s < sent.time_s + EXPIRY_S}

    def describe(self, site: Site, shown: Callable[[str], bool]) -> list[Radio]:
        """List the radios by id, with the tags that may be `shown`."""
        return [
            Radio(
                id=name,
                placed=name in site.anchor_index,
                source=sent.levels.source,
                gateway=sent.levels.source in _GATEWAY_SOURCES,
                rssi_dbm={tag: level for tag, level in sent.levels.rssi_dbm.items() if shown(tag)},
            )
            for name, sent in sorted(self._sent.copy().items())
        ]


def radio_over(radios: list[Radio], tag: str) -> str | None:
    """Return the id of the radio that a tag is held under, or None unless one clearly is."""
    heard = sorted(
        ((radio["rssi_dbm"][tag], radio["id"]) for radio in radios if tag in radio["rssi_dbm"]), reverse=True
    )
    (best_dbm, name), (next_dbm, _) = [*heard, (-math.inf, ""), (-math.inf, "")][:2]
    return name if best_dbm >= max(NEAR_DBM, next_dbm + MARGIN_DB) else None
