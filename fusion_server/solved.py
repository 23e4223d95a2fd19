"""What the server's joins give."""

from typing import NamedTuple

import numpy as np

from crossfix.locating.fixes import Estimates
from crossfix.shared.reports import Joined


class Solved(NamedTuple):
    """Fixes that have left a gather, answered or not."""

    estimates: Estimates
    tag: np.ndarray  # (fix,)
    counter: np.ndarray  # (fix,), as heard, or NO_SEQUENCE
    opened_s: np.ndarray  # (fix,), monotonic
    joined: Joined | None  # The reports, where the server has them.
