"""A day in the demo's hospital: who goes where. The building is `demo_site/hospital.toml`."""

from itertools import cycle

import numpy as np

from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.simulator.walkers import Walkers, carried_m, numbered_tags, random_walks, there_and_back
from crossfix.ways.roadmap import Roadmap

SPEED_M_S = 1.1
#: The tags take turns at standing this far along x from a zone's middle, so that they do not hide each other.
ASIDE_M = (-1.8, 0.0, 1.8)
#: By tag, the zones that it visits and the seconds that it stays in each. It returns the way that it came.
ROUNDS = {
    "pump-1": [("Pharmacy", 3), ("Ward A", 15), ("Ward B", 15)],
    "wheelchair-1": [("X-ray", 4), ("Reception", 2)],
    "nurse-1": [("Nurses", 5), ("Ward B", 8), ("Ward A", 8), ("Theatre", 10), ("Day room", 8)],
    "doctor-1": [("Emergency", 8), ("X-ray", 6), ("Pharmacy", 5), ("Theatre", 20)],
    "bed-1": [("Ward A", 45), ("Theatre", 45)],
    "monitor-1": [("Emergency", 60)],
}
#: These join in where the site has the wing of gateways.
WING, WING_ROUNDS = (
    "Wing corridor",
    {
        "porter-1": [("Pharmacy", 6), ("Physiotherapy", 15), ("Workshop", 15)],
        "ventilator-1": [("Store", 60)],
    },
)
#: After its round this tag leaves by the front door, along these points (x, y), and waits at the last.
LEAVER, WAY_OUT_M, OUTSIDE_S = "wheelchair-1", [(1.2, 6.0), (-2.5, 6.0), (-4.5, 4.0)], 8.0


def hospital_walkers(site: Site, count: int, seed: int) -> Walkers:
    """Return the hospital's own tags, and as many others that walk at random as make `count`."""
    roadmap = Roadmap(site, np.random.default_rng(0))
    walks, rounds = [], ROUNDS | (WING_ROUNDS if any(zone.name == WING for zone in site.zones) else {})
    for (tag, visits), aside_m in zip(rounds.items(), cycle(ASIDE_M)):
        points_m, pauses_s = _round(site, roadmap, visits, aside_m)
        if tag == LEAVER:
            points_m += [np.array([*xy_m, points_m[-1][2]]) for xy_m in WAY_OUT_M]
            pauses_s += [0.0] * (len(WAY_OUT_M) - 1) + [OUTSIDE_S]
        walks.append(there_and_back(np.array(points_m) + carried_m(site, 0.5), np.array(pauses_s), SPEED_M_S))
    if (others := max(count - len(rounds), 0)) > 0:
        walks += random_walks(site, others, seed)
    return Walkers([*rounds, *numbered_tags(others)], walks)


def _round(
    site: Site, roadmap: Roadmap, visits: list[tuple[str, int]], aside_m: float
) -> tuple[list[np.ndarray], list[float]]:
    """Return the points (xyz,) of the shortest way through some zones, and the pause at each point."""
    zones = {zone.name: zone for zone in site.zones}
    levels_m = dict(zip(site.building.floor_names, site.building.levels_m, strict=True))
    nodes: list[int] = []
    pauses_s: list[float] = []
    for name, stay_s in visits:
        if name not in zones or (floor := zones[name].floor) is None:
            raise InputError(f"the hospital scene needs a zone {name!r} on a floor: use its own site, or --scene walk")
        x_m, y_m = np.mean(zones[name].polygon_m, axis=0)
        goal = roadmap.nearest_stop(np.array([x_m + aside_m, y_m, levels_m[floor]]))
        if not (way := roadmap.route(nodes[-1], goal) if nodes else [goal]):
            raise InputError(f"the hospital scene finds no way to the zone {name!r} by doors and stairs")
        nodes += way
        pauses_s += [0.0] * (len(way) - 1) + [stay_s]
    return list(roadmap.nodes_m[nodes]), pauses_s
