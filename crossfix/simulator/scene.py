"""Moving tags and the radio that hears them, as one stream of reports."""

from collections.abc import Mapping, Sequence

import numpy as np

from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.simulator.cabin import Boarding
from crossfix.simulator.channel import Room
from crossfix.simulator.hospital import hospital_walkers
from crossfix.simulator.walkers import Walkers, numbered_tags, random_walks, walk_once

#: The scenes, and how often their tags send unless told otherwise.
RATES_HZ = {"walk": 10.0, "hospital": 5.0, "cabin": 2.0}
#: The cabin stays full this long before the boarding starts over.
SEATED_S = 15.0


class Scene:
    """Every tag sends one packet at each tick, and the tick is its counter."""

    def __init__(
        self,
        site: Site,
        name: str,
        tags: int,
        rate_hz: float | None,
        seed: int,
        walks: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`walks` holds waypoints (waypoint, time x y z) by tag. They take the place of the scene's own tags."""
        if name not in RATES_HZ:
            raise InputError(f"unknown scene {name!r}; {suggest(name, RATES_HZ)}")
        self.rate_hz = rate_hz or RATES_HZ[name]
        self._site, self._seed = site, seed
        self._radio: Room | Boarding = Boarding(site, seed) if name == "cabin" else Room(site, seed)
        self._movers: Walkers | Boarding
        #: How long it takes to see all that happens, if the scene has an end.
        self.duration_s: float | None = None
        self._starts_over_s = np.inf
        if walks is not None:
            self._movers = walk_once(walks)
            self.duration_s = max(float(walk[-1, 0]) for walk in walks.values()) + 1 / self.rate_hz
        elif isinstance(self._radio, Boarding):
            self._movers = self._radio
            self.duration_s = self._starts_over_s = self._radio.duration_s + SEATED_S
        elif name == "hospital":
            self._movers = hospital_walkers(site, tags, seed)
        else:
            self._movers = Walkers(numbered_tags(tags), random_walks(site, tags, seed))

    def positions(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the tags (tag,) that send at a time since the start, and where they are (tag, xyz)."""
        return self._movers.positions(time_s % self._starts_over_s)

    def reports(self, ticks: range, anchors: Sequence[int] | None = None) -> Reports:
        """Return what some anchors (by index; all by default) hear at one or more ticks."""
        times_s = np.array(ticks) / self.rate_hz
        tags, positions_m = zip(*map(self.positions, times_s.tolist()), strict=True)
        counts = [len(sending) for sending in tags]
        if not any(counts):
            return Reports.build(self._site, 0)
        rng = np.random.default_rng([self._seed, ticks[0], *(anchors or ())])
        sequence, time_s = np.repeat(ticks, counts), times_s.repeat(counts)
        return self._radio.hear(np.concatenate(tags), sequence, time_s, np.concatenate(positions_m), rng, anchors)
