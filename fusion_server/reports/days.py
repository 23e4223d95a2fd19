"""Days of a site's calendar, numbered from 1 January 1970. With summer time, not all are 24 hours long."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

_FIRST = date(1970, 1, 1)
#: The last number that the totals can store. It is in the year 2149.
LAST_DAY = 65_535


def number_of(day: date) -> int:
    """Return a date's number, or the nearest that can be stored."""
    return min(max((day - _FIRST).days, 0), LAST_DAY)


def date_of(day: int) -> date:
    """Undo `number_of`."""
    return _FIRST + timedelta(day)


def day_at(time_s: float, zone: ZoneInfo) -> int:
    """Return the day that a moment lies in."""
    return number_of(datetime.fromtimestamp(min(max(time_s, 0), 86_400 * LAST_DAY), zone).date())


def midnight_s(day: int, zone: ZoneInfo) -> float:
    """Return the moment at which a day begins."""
    return datetime.combine(date_of(day), time(), zone).timestamp()
