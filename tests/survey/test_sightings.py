import numpy as np

from crossfix.survey.sightings import likely_clear
from tests.survey.faults import house


def test_a_light_wall_leaves_a_path_clear_but_a_light_slab_does_not():
    walls = [{"floor": "down", "line_m": [(6, 0), (6, 10)], "material": "wood"}]
    site = house(walls=walls, floors=[{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3, "material": "wood"}])
    anchor = np.full(3, np.argmin(site.positions_m.sum(axis=1)))
    assert likely_clear(site, anchor, np.array([[2, 2, 1], [8, 2, 1], [2, 2, 4]])).tolist() == [True, True, False]
