"""The time zone in which a site's days and hours are counted."""

import logging
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, Field
from tzlocal import get_localzone

from crossfix.shared.errors import suggest

log = logging.getLogger(__name__)


@cache
def _known(name: str) -> str:
    names = available_timezones() - {"localtime"}
    if name not in names:
        by_city = {known.rpartition("/")[2].casefold(): known for known in sorted(names)}
        meant = by_city.get(name.rpartition("/")[2].replace(" ", "_").casefold())
        hint = suggest(name, [meant] if meant else names)
        raise ValueError(f'{name!r} is no name of a time zone, such as "Europe/Berlin"; {hint}')
    return name


#: A name in the IANA time zone database.
TimeZoneName = Annotated[str, Field(max_length=64), AfterValidator(_known)]


@cache
def time_zone_of(name: str | None) -> ZoneInfo:
    """Return the zone of a name, or with None this machine's. That may have no name, as with `TZ=CET-1`."""
    try:
        return ZoneInfo(name) if name else get_localzone()
    except ZoneInfoNotFoundError:
        log.warning("this machine's time zone has no name, so UTC is used: give the site file a time_zone")
        return ZoneInfo("UTC")
