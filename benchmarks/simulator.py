"""The simulator's CPU time: in a building of ten floors, 240 anchors and 1,000 pieces of wall, and for training.

python benchmarks/simulator.py
"""

import time

import numpy as np

from crossfix.shared.reports import join
from crossfix.shared.site import Site
from crossfix.simulator.channel import hear_anywhere
from crossfix.simulator.random_sites import random_places_m, random_site
from crossfix.simulator.scene import Scene

FLOORS, ROOMS_IN_A_ROW, TAGS = 10, 24, 100


def tower() -> Site:
    """Return floors of 96 x 14 m, with a corridor, rooms on both sides, and an anchor in every other room."""
    floors = [{"name": str(number), "level_m": 3.3 * number} for number in range(FLOORS)]
    lines_m = [[[0, 0], [96, 0], [96, 14], [0, 14], [0, 0]]] + [
        [[4 * room, back_m], [4 * room, front_m], [4 * room + 2.9, front_m]]
        for room in range(ROOMS_IN_A_ROW)
        for back_m, front_m in ((0, 6), (14, 8))
    ]
    walls = [{"floor": floor["name"], "material": "plasterboard", "line_m": xy} for floor in floors for xy in lines_m]
    places_m = [(4 * n + 2, 3 + 8 * (n % 2), 3.3 * up + 2.9) for up in range(FLOORS) for n in range(ROOMS_IN_A_ROW)]
    anchors = [{"id": str(n), "position_m": at, "pitch_deg": -90, "array": "BRD4191A"} for n, at in enumerate(places_m)]
    area = {"min_m": [0, 0, 0], "max_m": [96, 14, 3.3 * FLOORS], "tag_height_m": [1, 1.2]}
    return Site.model_validate({"name": "tower", "area": area, "floors": floors, "walls": walls, "anchors": anchors})


def main() -> None:
    """Print the times."""
    site, start_s = tower(), time.process_time()
    scene = Scene(site, "walk", TAGS, 1, 0)
    print(f"routes for {TAGS} tags: {time.process_time() - start_s:.1f} s")
    for ticks in (10, 20, 40):
        start_s = time.process_time()
        reports = scene.reports(range(ticks))
        packet_ms = 1e3 * (time.process_time() - start_s) / (ticks * TAGS)
        heard_by = join(reports).heard(len(site.anchors)).sum(axis=1).mean()
        print(f"{ticks * TAGS} packets: {packet_ms:.1f} ms each, heard by {heard_by:.0f} anchors")

    rng, links, start_s = np.random.default_rng(0), 0, time.process_time()
    for site in (random_site(rng) for _ in range(100)):
        places_m = random_places_m(site, rng, 256)
        nearest = np.linalg.norm(places_m[:, None] - site.positions_m, axis=2).argsort(axis=1)[:, :6]
        hear_anywhere(site, places_m, nearest, rng.integers(37, size=(256, 1)), rng, dipole_share=0.5)
        links += nearest.size
    print(f"random sites, 256 fixes in each: {1e6 * (time.process_time() - start_s) / links:.0f} us a link")


if __name__ == "__main__":
    main()
