"""How long a tag was heard, how far it went, and for how long it moved.

A tag at rest is placed a little elsewhere with each fix, and those steps add up to kilometres a day. So a step counts
only when the tag has got further from the last counted place than the two positions' errors can explain (a dead band).
"""

import math
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

#: A step is at least this long, and this many times the sum of its ends' 95% radii. With honest radii that is five
#: standard deviations of their difference, which chance gives about once in a million.
LEAST_STEP_M, STEP_RADII = 1.0, 1.5
#: This soon after its last step a tag is likely to be under way, and less will do. Its radius then holds its way to
#: the next fix, and long steps would cut every corner.
UNDER_WAY_S, UNDER_WAY_RADII = 8.0, 0.75
#: A step that took longer than it would at this speed began with a rest.
SLOWEST_M_S = 0.3

_PACKED = struct.Struct("<8d")


class Odometer(NamedTuple):
    """One tag's sums so far."""

    heard_s: float = 0.0
    moving_s: float = 0.0
    distance_m: float = 0.0
    #: The time of its last position.
    last_s: float = -math.inf
    #: The last counted position.
    mark_s: float = 0.0
    x_m: float = 0.0
    y_m: float = 0.0
    radius_m: float = 0.0

    @staticmethod
    def unpacked(packed: bytes) -> "Odometer":
        """Undo `packed`."""
        return Odometer(*_PACKED.unpack(packed))

    def packed(self) -> bytes:
        """Return its bytes, to be stored."""
        return _PACKED.pack(*self)

    def after(self, positions: Iterable[Sequence[float]], lost_s: Sequence[float], silence_s: float) -> "Odometer":
        """Take further positions (time, x, y, 95% radius), in order.

        Nothing counts between two that are over `silence_s` apart, or have one of the sorted `lost_s` between them.
        """
        heard_s, moving_s, distance_m, last_s, mark_s, mark_x_m, mark_y_m, mark_radius_m = self
        for time_s, x_m, y_m, radius_m in positions:
            pause_s, step_m = time_s - last_s, math.hypot(x_m - mark_x_m, y_m - mark_y_m)
            if pause_s > silence_s or (lost_s and bisect_left(lost_s, last_s) < bisect_right(lost_s, time_s)):
                mark_s, mark_x_m, mark_y_m, mark_radius_m = time_s, x_m, y_m, radius_m
            else:
                heard_s += pause_s
                radii = UNDER_WAY_RADII if moving_s and time_s - mark_s <= UNDER_WAY_S else STEP_RADII
                if step_m > LEAST_STEP_M and step_m > radii * (radius_m + mark_radius_m):
                    distance_m += step_m
                    moving_s += min(time_s - mark_s, step_m / SLOWEST_M_S)
                    mark_s, mark_x_m, mark_y_m, mark_radius_m = time_s, x_m, y_m, radius_m
                elif radius_m < mark_radius_m / 2:  # A vague place is a poor one to measure from.
                    mark_s, mark_x_m, mark_y_m, mark_radius_m = time_s, x_m, y_m, radius_m
            last_s = time_s
        return Odometer(heard_s, moving_s, distance_m, last_s, mark_s, mark_x_m, mark_y_m, mark_radius_m)
