"""When each anchor was away, so that the tags which it would have heard are not taken for lost."""

import math
from collections.abc import Collection

import numpy as np

from crossfix.fusion_server.tags.records import Position
from crossfix.shared.site import Site

#: A tag depends on this many anchors, the nearest that were listening at its last fix. It takes two to locate it.
NEAREST, NEEDED = 3, 2
#: Anchors on another floor count as this much further away.
_OTHER_FLOOR_M = 100.0


class Outages:
    """Keeps each anchor's latest outage. With no broker, every anchor is away. Times are UTC."""

    def __init__(self, site: Site, started_utc_s: float) -> None:
        #: By anchor id, when it was first and last seen to be away.
        self._spans_s: dict[str, tuple[float, float]] = {}
        self._away: set[str] = set()
        self._noted_s = self._last_away_s = started_utc_s
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take a changed site. A new anchor has been away until now."""
        self._site, self._floors = site, np.array(site.anchor_floors)
        self._away = {name for name in site.anchor_ids if name in self._away or name not in self._spans_s}
        self._spans_s = {name: self._spans_s.get(name, (self._noted_s, self._noted_s)) for name in site.anchor_ids}
        self._table_s: np.ndarray | None = None

    def note(self, listening: Collection[str], utc_s: float) -> None:
        """Take the ids of the anchors that are connected and whose messages the server takes."""
        away = self._spans_s.keys() - listening
        for name in away:
            self._spans_s[name] = self._spans_s[name][0] if name in self._away else utc_s, utc_s
        self._away, self._noted_s = away, utc_s
        if away:
            self._last_away_s, self._table_s = utc_s, None

    def covered_since_s(self, position: Position) -> float:
        """Return since when enough of a tag's anchors have been listening without a break, or else the present."""
        if self._last_away_s <= position["time_s"]:
            return -math.inf
        if self._table_s is None:
            self._table_s = np.array(list(self._spans_s.values())).T
        first_s, last_s = self._table_s
        distance_m = np.hypot(*(self._site.positions_m[:, :2] - (position["x_m"], position["y_m"])).T)
        distance_m += _OTHER_FLOOR_M * (self._floors != position["floor"])
        # An anchor that was away at the last fix had no part in it.
        heard = np.flatnonzero((first_s > position["time_s"]) | (last_s < position["time_s"]))
        heard = heard if len(heard) else np.arange(len(first_s))
        nearest = heard[distance_m[heard].argsort()[: min(max(position["anchors"], 1), NEAREST)]]
        return float(np.sort(last_s[nearest])[:NEEDED][-1])
