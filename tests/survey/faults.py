"""Sites and recordings with known faults."""

import numpy as np

from crossfix.shared.reports.reports import arrange
from tests.sightings import altered, site_of


def with_ids_swapped(joined, first, second):
    anchor = joined.reports.anchor
    swapped = altered(joined, anchor=np.select([anchor == first, anchor == second], [second, first], anchor))
    return arrange(swapped.reports, swapped.fix)


def house(**keys):
    """Two floors of two rooms, with three anchors under the ceiling of each room."""
    places_m = [(x + east, y, z) for z in (2.7, 5.7) for east in (0, 6) for x, y in ((1, 2), (5, 3), (3, 8))]
    site = site_of(places_m, max_m=(12, 10, 6))
    walls = [{"floor": floor, "line_m": [(6, 0), (6, 10)], "material": "brick"} for floor in ("down", "up")]
    floors = [{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3}]
    anchors = [anchor.model_dump() | {"pitch_deg": -90} for anchor in site.anchors]
    return site.changed(**{"floors": floors, "walls": walls, "anchors": anchors} | keys)
