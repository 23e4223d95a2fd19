"""Holding expiry to the pace of real time.

`now - retention` leaps ahead when the clock is set wrong, or when the retention falls, as with a site file that was cut
off. Deleting cannot be undone, so the time before which rows expire moves on only as fast as a monotonic clock does.
It makes a leap after a grace. A server that was down for long cannot be told from a wrong clock, and waits too.
"""

from collections.abc import Callable
from typing import NamedTuple

DAY_S = 86_400.0
#: How long a leap waits. Only the time that a server runs counts, since the calendar is what is in doubt.
GRACE_S = 7 * DAY_S
#: A leap of this share of the retention, within these bounds, does not wait. So a weekend without a server is no alarm.
SMALL_SHARE, SMALL_MIN_S, SMALL_MAX_S = 0.1, 3600.0, 3 * DAY_S

#: Says whether anything is kept from a period: its start, which is included, and its end.
HasRows = Callable[[float, float], bool]


class ExpiryPace(NamedTuple):
    """How far expiry has come, and what it waits for."""

    #: Rows from before this time, in UTC, expire.
    before_s: float
    #: How far that is behind what the clock and the retention call for. It is 0 unless a leap waits.
    held_s: float = 0.0
    #: The part of that whose grace is running, and for how long it has. A later leap gets a grace of its own.
    leap_s: float = 0.0
    waited_s: float = 0.0

    def advanced(self, passed_s: float, utc_s: float, retention_s: float, has_rows: HasRows) -> "ExpiryPace":
        """Return the pace after some real time has passed. A leap that would delete nothing is made at once."""
        before_s, leap_s, waited_s = self.before_s + passed_s, self.leap_s, self.waited_s + passed_s
        if waited_s >= GRACE_S:
            before_s, leap_s = before_s + leap_s, 0.0
        wanted_s = utc_s - retention_s
        held_s, small_s = wanted_s - before_s, min(max(SMALL_SHARE * retention_s, SMALL_MIN_S), SMALL_MAX_S)
        if held_s <= small_s or not has_rows(before_s, wanted_s):
            return ExpiryPace(wanted_s)
        return (
            ExpiryPace(before_s, held_s, min(leap_s, held_s), waited_s)
            if leap_s
            else ExpiryPace(before_s, held_s, held_s)
        )


class Pacer:
    """Advances a pace from call to call."""

    def __init__(self, pace: ExpiryPace | None = None) -> None:
        """With no pace, the first call's clock and retention are believed."""
        self.pace = pace
        self._now_s: float | None = None

    def advance(self, now_s: float, utc_s: float, retention_s: float, has_rows: HasRows) -> ExpiryPace:
        """Return the pace at a moment, given as a monotonic time (`now_s`) and in UTC."""
        passed_s = 0.0 if self._now_s is None else now_s - self._now_s
        self.pace = (self.pace or ExpiryPace(utc_s - retention_s)).advanced(passed_s, utc_s, retention_s, has_rows)
        self._now_s = now_s
        return self.pace
