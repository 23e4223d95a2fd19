"""Which tags the history knows, and where it last had each."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.schema import positions, rewound
from crossfix.fusion_server.history.sql import among, given, insert_new, last_time_s, records, to_be_given
from crossfix.fusion_server.tags.records import Sample
from crossfix.locating.zones import OVERTAKEN_S

#: Ids come off the air, so there may be any number. Listing this many takes about a second.
MAX_LISTED_TAGS = 200_000
_NEWEST_AND_ANY_REWOUND = sa.select(
    sa.select(sa.func.max(positions.c.time_s)).scalar_subquery(), sa.exists(rewound.select())
)


def stored_tags(connection: sa.Connection, table: sa.Table = positions) -> list[str]:
    """Return the ids that have rows in a table. DISTINCT would read every row; this steps from id to id in the key."""
    found = sa.select(sa.func.min(table.c.tag).label("tag")).cte("found", recursive=True)
    following = sa.select(sa.func.min(table.c.tag)).where(table.c.tag > found.c.tag).scalar_subquery()
    found = found.union_all(sa.select(following).where(found.c.tag.is_not(None)))
    return list(connection.scalars(sa.select(found.c.tag).where(found.c.tag.is_not(None)).limit(MAX_LISTED_TAGS)))


def last_positions(connection: sa.Connection, tags: Iterable[str]) -> dict[str, Sample]:
    """Return the last position of each of some tags that has any."""
    found = records(connection, _last_positions(connection.dialect.name), {"rows": list(zip(tags))})
    return {row["tag"]: row for row in found}


@cache
def _last_positions(dialect: str) -> sa.Select[Any]:
    tag = to_be_given(dialect)[0].as_string()
    rewound_s = sa.select(rewound.c.time_s).where(rewound.c.tag == tag).correlate_except(rewound).scalar_subquery()
    keys = sa.select(tag, sa.func.coalesce(rewound_s, last_time_s(tag)))
    return sa.select(positions).where(sa.tuple_(positions.c.tag, positions.c.time_s).in_(keys))


def last_positions_in(connection: sa.Connection, periods: Iterable[Period]) -> list[Sample]:
    """Return each tag's last position before the end of each of some periods that have ended, if it has any."""
    row = given(connection, ((period.tag, period.end_s - 1e-6) for period in periods))
    keys = sa.select(row[0].as_string(), last_time_s(row[0].as_string(), row[1].as_float()))
    return records(connection, sa.select(positions).where(sa.tuple_(positions.c.tag, positions.c.time_s).in_(keys)))


def note_rewound(connection: sa.Connection, samples: Sequence[Sample]) -> None:
    """Take positions that have just been stored, in order of arrival, and note the tags whose last is not their latest.

    With a clock that only runs forward, this writes nothing.
    """
    if not (last_s := {row["tag"]: row["time_s"] for row in samples}):
        return
    newest_s, any_rewound = connection.execute(_NEWEST_AND_ANY_REWOUND).one()
    # A position that is a little late was overtaken, unless its tag is known to be catching up with its old times.
    late_s = dict.fromkeys(last_s, OVERTAKEN_S)
    if any_rewound:
        known = rewound.delete().where(among(connection, rewound.c.tag, last_s)).returning(rewound.c.tag)
        late_s |= dict.fromkeys(connection.scalars(known).all(), 0.0)
    if behind := [(tag, time_s + late_s[tag]) for tag, time_s in last_s.items() if time_s + late_s[tag] < newest_s]:
        row = given(connection, behind)
        tag = row[0].as_string()
        found = connection.scalars(sa.select(tag).where(last_time_s(tag) > row[1].as_float())).all()
        insert_new(connection, rewound, [{"tag": name, "time_s": last_s[name]} for name in found])
