"""Engines that are given the anchors' poses as they were learned."""

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.radio.learned import Correction, Learned
from crossfix.shared.site import BUILTIN
from tests.sightings import errors_m, scattered, waves

TURNS_DEG = [(1, -2, 5), (0, 2, -6), (-2, 0, 4), (2, 1, 6)]


@pytest.mark.parametrize("model", [None, BUILTIN], ids=["likelihood", "builtin"])
def test_corrections_give_the_positions_of_the_exact_site(room, model):
    turns = dict(zip(room.anchor_ids, TURNS_DEG, strict=True))

    def learned(sign):
        shift_m = (sign * 0.06, sign * -0.05, sign * -0.02)
        corrections = {name: Correction(shift_m, tuple(sign * np.array(turn))) for name, turn in turns.items()}
        return Learned(room.error_model, corrections=corrections)

    joined, taped = waves(room, scattered(room, 60)), open_engine(learned(1).posed(room), model)
    engines = taped, taped.posed(learned(-1)), open_engine(room, model)
    taped_m, posed_m, exact_m = (errors_m(engine.locate(joined), joined).mean() for engine in engines)
    assert posed_m < exact_m + 0.02 and posed_m < taped_m / 2
    assert engines[1].site.positions_m == pytest.approx(room.positions_m, abs=1e-3)
    if model:  # So the server goes on taking the anchors' latents.
        assert [engines[1].part(index) for index in range(4)] == [taped.part(index) for index in range(4)]
