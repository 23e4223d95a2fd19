"""Board profiles: the distortion that all boards of one make share, as the calibration that an anchor starts with.

`python -m benchmarks.board_profile` fits them. docs/guides/hardware.md says when one applies.
"""

import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crossfix.shared.site.arrays import BOARDS, Array
from crossfix.shared.site.calibration import (
    COUPLING_KEYS,
    PHASE_KEYS,
    AnchorCalibration,
    coupling_matrix,
    offset_masks,
)

#: By board, a TOML file of the calibration keys in `PROFILE_KEYS`.
PROFILE_FILES = {"BRD4191A": Path(__file__).with_name("BRD4191A.toml")}
PROFILE_KEYS = ("array_scale", *PHASE_KEYS, *COUPLING_KEYS)


@lru_cache(maxsize=64)
def profile_of(array: Array | None) -> dict[str, Any]:
    """Return the calibration keys of an array's board, for the patches that its pattern visits.

    There are none for an array that declines its profile, or whose patches lie elsewhere than the measured board's.
    """
    if array is None or array.board not in PROFILE_FILES or not array.profile:
        return {}
    board = BOARDS[array.board]
    if array.elements_m != tuple(board.elements_m[patch] for patch in array.patches):
        return {}
    whole = AnchorCalibration.model_validate(tomllib.loads(PROFILE_FILES[array.board].read_text("utf-8")))
    keys: dict[str, Any] = {"array_scale": whole.array_scale}
    for key in PHASE_KEYS:
        keys[key] = tuple(getattr(whole, key)[patch] for patch in array.patches)
    for key in COUPLING_KEYS:
        # Coupling is listed by offset, and fewer patches have fewer offsets between them.
        matrix = coupling_matrix(board, getattr(whole, key))[np.ix_(array.patches, array.patches)]
        shares = (complex(matrix[mask][0]) for mask in offset_masks(array))
        keys[key] = tuple((share.real, share.imag) for share in shares)
    return keys


def with_profile(own: AnchorCalibration, array: Array | None) -> AnchorCalibration:
    """Fill an anchor's calibration in from its board's profile, unless it describes the board itself.

    An anchor's own phases, coupling and scale are the board's whole distortion, and each makes up for what the others
    lack. So one that has any of them takes no part of the profile, which would correct it twice.
    """
    profile = profile_of(array)
    if not profile or own.describes_board:
        return own
    return own.model_copy(update=profile)
