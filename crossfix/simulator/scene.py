"""Moving tags and the radio that hears them, as one stream of reports."""

from collections.abc import Sequence

import numpy as np

from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.simulator.cabin import Boarding
from crossfix.simulator.channel import Room
from crossfix.simulator.hospital import hospital_walkers
from crossfix.simulator.walkers import Walkers, numbered_tags, random_walks

#: The scenes, and how often their tags send unless told otherwise.
RATES_HZ = {"walk": 10.0, "hospital": 5.0, "cabin": 2.0}
#: The cabin stays full this long before the boarding starts over.
SEATED_S = 15.0


class Scene:
    """Every tag sends one packet at each tick, and the tick is its counter."""

    def __init__(self, site: Site, name: str, tags: int, rate_hz: float | None, seed: int) -> None:
        if name not in RATES_HZ:
            raise InputError(f"unknown scene {name!r}; {suggest(name, RATES_HZ)}")
        self.rate_hz = rate_hz or RATES_HZ[name]
        self._site, self._seed = site, seed
        self._movers: Walkers | Boarding
        self._radio: Room | Boarding
        #: When the scene starts over, if it does.
        self.duration_s: float | None = None
        if name == "cabin":
            self._movers = self._radio = boarding = Boarding(site, seed)
            self.duration_s = boarding.duration_s + SEATED_S
        elif name == "hospital":
            self._movers, self._radio = hospital_walkers(site, tags, seed), Room(site, seed)
        else:
            self._movers, self._radio = Walkers(numbered_tags(tags), random_walks(site, tags, seed)), Room(site, seed)

    def reports(self, ticks: range, anchors: Sequence[int] | None = None) -> Reports:
        """Return what some anchors (by index; all by default) hear at one or more ticks."""
        times_s = np.array(ticks) / self.rate_hz
        scene_s = times_s if self.duration_s is None else times_s % self.duration_s
        tags, positions_m = zip(*map(self._movers.positions, scene_s.tolist()), strict=True)
        counts = [len(aboard) for aboard in tags]
        if not any(counts):
            return Reports.build(self._site, 0)
        rng = np.random.default_rng([self._seed, ticks[0], *(anchors or ())])
        sequence, time_s = np.repeat(ticks, counts), times_s.repeat(counts)
        return self._radio.hear(np.concatenate(tags), sequence, time_s, np.concatenate(positions_m), rng, anchors)
