"""Which tags the history knows, and where it last had each."""

from collections.abc import Iterable

import sqlalchemy as sa

from crossfix.fusion_server.history.schema import positions
from crossfix.fusion_server.history.sql import given, last_time_s, records
from crossfix.fusion_server.records import Sample

#: Ids come off the air, so there may be any number. Listing this many takes about a second.
MAX_LISTED_TAGS = 200_000


def stored_tags(connection: sa.Connection) -> list[str]:
    """Return the ids that have positions. DISTINCT would read every row; this steps from id to id in the key."""
    found = sa.select(sa.func.min(positions.c.tag).label("tag")).cte("found", recursive=True)
    following = sa.select(sa.func.min(positions.c.tag)).where(positions.c.tag > found.c.tag).scalar_subquery()
    found = found.union_all(sa.select(following).where(found.c.tag.is_not(None)))
    return list(connection.scalars(sa.select(found.c.tag).where(found.c.tag.is_not(None)).limit(MAX_LISTED_TAGS)))


def last_positions(connection: sa.Connection, tags: Iterable[str]) -> dict[str, Sample]:
    """Return the last position of each of some tags that has any."""
    tag = given(connection, zip(tags))[0].as_string()
    keys = sa.select(tag, last_time_s(tag))
    query = sa.select(positions).where(sa.tuple_(positions.c.tag, positions.c.time_s).in_(keys))
    return {row["tag"]: row for row in records(connection, query)}
