from dataclasses import asdict

import numpy as np
import pytest

from crossfix.locating.fixes import Fixes
from crossfix.survey.score import score
from tests.sightings import site_of

WEST, EAST = [(0, 0), (6, 0), (6, 10), (0, 10)], [(6, 0), (12, 0), (12, 10), (6, 10)]
HOUSE = site_of(
    [(0, 0, 2)],
    max_m=(12, 10, 6),
    floors=[{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3}],
    zones=[{"name": "kitchen", "floor": "down", "polygon_m": WEST}, {"name": "stairs", "polygon_m": EAST}],
)


def batch(*rows):
    """Each row is an answer, its radius and the truth."""
    position_m, radius_m, truth_m = (np.array(column, float) for column in zip(*rows, strict=True))
    blank = np.zeros(len(rows))
    columns = dict.fromkeys(Fixes.__dataclass_fields__, blank) | {"position_m": position_m, "radius95_m": radius_m}
    return Fixes(**columns), truth_m


def test_floors_rooms_and_the_outside():
    inside = batch(
        ((1, 1, 1), 0.5, (1, 1.2, 1)),
        ((1, 1, 4), 0.5, (1, 1, 1)),  # The room above the kitchen.
        ((7, 1, 4), 0.5, (7, 1, 1)),  # The wrong floor of a zone that spans both.
        ((-1, 1, 1), 0.5, (1, 1, 1)),
        ((np.nan,) * 3, np.inf, (1, 1, 1)),
    )
    outside = batch(((-3, 1, 1), 2, (-4, 1, 1)), ((1, 1, 1), 3, (-4, 1, 1)))
    assert asdict(score(HOUSE, [inside, outside])) == pytest.approx(
        {
            "fixes": 7,
            "answered": 6 / 7,
            "mean_m": 8.2 / 6,
            "median_m": 0.6,
            "p95_m": 4.25,
            "coverage95": 4 / 6,
            "confidently_wrong": 1 / 6,
            "right_floor": 2 / 4,
            "right_room": 2 / 4,
            "inside_called_outside": 1 / 4,
            "outside_called_outside": 1 / 2,
        }
    )


def test_figures_that_do_not_apply_are_none(room):
    no_height = batch(((1, 1, 1), 0.5, (1, 1, np.nan)))
    for site in (HOUSE, room.changed(zones=())):
        found = score(site, [no_height])
        assert (found.right_floor, found.right_room, found.outside_called_outside) == (None, None, None)
