"""Whole tables of wall losses, against the losses of single paths."""

import numpy as np
import pytest

from crossfix.cli.options import scene_site_file
from crossfix.radio.shadows import shadows_db
from crossfix.shared.site import load_site


@pytest.mark.parametrize("heading", [1, np.exp(0.35j)])
def test_shadows_and_slabs_add_up_to_the_loss_of_each_path(heading):
    site = load_site(scene_site_file("hospital"))
    building, side_m = site.building, np.linspace(-20, 20, 41) + 0.137  # Its diagonals meet the corners of walls.
    heights_m, flat_m = building.levels_m + 1, heading * (side_m[:, None] + 1j * side_m).ravel()
    for origin_m in site.path_origins_m[::3]:
        xy_m = np.column_stack([flat_m.real, flat_m.imag]) + origin_m[:2]
        found_db = shadows_db(building, origin_m, heading, np.array([side_m, side_m]), heights_m)
        for walls_db, height_m in zip(found_db, heights_m, strict=True):
            expected_db = building.loss_db(origin_m, np.column_stack([xy_m, np.full(len(xy_m), height_m)]))
            both_db = walls_db.ravel() + building.slab_loss_db(origin_m, xy_m, height_m)
            assert walls_db.any()
            assert np.mean(abs(both_db - expected_db) > 1e-3) < 0.002  # Rounding decides a path that grazes a corner.
