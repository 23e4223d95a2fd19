"""Maps of an array's response, against the quadratic form written out."""

import numpy as np
import pytest

from crossfix.radio.beam_grid import BeamGrid

RANDOM = np.random.default_rng(0)
SQUARE_M = RANDOM.permutation(0.04 * np.argwhere(np.ones((4, 4))))


@pytest.mark.parametrize("elements_m", [SQUARE_M, SQUARE_M[:5], RANDOM.uniform(0, 0.15, (7, 2))])
def test_a_map_is_the_power_that_a_beam_in_each_direction_receives(elements_m):
    board, count = BeamGrid(elements_m), len(elements_m)
    iq = (np.random.default_rng(1).normal(size=(3, count, 2)) @ [1, 1j]).astype(np.complex64)
    doubled = np.where(abs(board.products(np.eye(count)).sum(axis=0)) > 0, 1, 2).astype(np.float32)
    wave_rad_m = np.stack(np.meshgrid(board.grid_rad_m, board.grid_rad_m, indexing="ij"), axis=-1)
    expected = abs(np.einsum("yze,re->ryz", np.exp(-1j * wave_rad_m @ elements_m.T), iq)) ** 2
    assert board.maps(board.products(iq) * doubled) == pytest.approx(expected, abs=1e-3)
