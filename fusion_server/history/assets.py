"""The tables of assets and their periods, which all of a site's servers share."""

import secrets
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.ledger import Asset, Ledger, Period
from crossfix.fusion_server.history.schema import assets, meta, periods
from crossfix.fusion_server.history.sql import among, insert_new


def read_stamp(connection: sa.Connection, *, lock: bool = False) -> int:
    """Return a number that changes whenever the assets do. With `lock`, no other server changes them meanwhile."""
    query = sa.select(meta.c.assets_stamp)
    return connection.execute(query.with_for_update() if lock else query).scalar_one()


def read_ledger(connection: sa.Connection) -> Ledger:
    """Return all assets and periods."""
    rows = connection.execute(sa.select(*(periods.c[name] for name in Period._fields)).order_by(*periods.primary_key))
    by_tag = {tag: tuple(own) for tag, own in groupby(map(Period._make, rows), lambda period: period.tag)}
    return Ledger(
        {id: Asset(name, kind, labels) for id, name, kind, labels in connection.execute(assets.select())}, by_tag
    )


def write_ledger(connection: sa.Connection, before: Ledger, after: Ledger) -> int:
    """Store what differs from the ledger that is stored. Return the new stamp."""
    ids, tags = _differing(before.assets, after.assets), _differing(before.periods, after.periods)
    connection.execute(assets.delete().where(among(connection, assets.c.id, ids)))
    connection.execute(periods.delete().where(among(connection, periods.c.tag, tags)))
    kept = {id: after.assets[id] for id in ids if id in after.assets}
    insert_new(connection, assets, [{"id": id, **a._asdict(), "labels": dict(a.labels)} for id, a in kept.items()])
    insert_new(connection, periods, [period._asdict() for tag in tags for period in after.periods.get(tag, ())])
    stamp = secrets.randbits(63)  # A count could come to the same number in a history that is restored.
    connection.execute(meta.update().values(assets_stamp=stamp))
    return stamp


def bearer_at(tag: sa.ColumnElement[str], time_s: sa.ColumnElement[float]) -> sa.ScalarSelect[str]:
    """Give the id of a tag's bearer at some time. It is one look into the key."""
    own = periods.alias()
    query = sa.select(own.c.asset).where(own.c.tag == tag, own.c.end_s > time_s).order_by(own.c.end_s).limit(1)
    return query.correlate_except(own).scalar_subquery()


def chosen(
    connection: sa.Connection, choice: Choice, tag: sa.ColumnElement[str], bearer: sa.ColumnElement[str]
) -> sa.ColumnElement[bool]:
    """Say a choice in SQL, for rows with some tag and bearer. The latter is looked at only if the tag changed hands."""
    found = choice.periods()
    # The bearers that only the site file names have no stored periods.
    always = among(connection, tag, [period.tag for period in found if period.is_all_time])
    if not (partial := [period for period in found if not period.is_all_time]):
        return always
    borne = among(connection, bearer, {period.asset or "" for period in partial})
    return among(connection, tag, {period.tag for period in found}) & (always | borne)


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [key for key in before.keys() | after.keys() if before.get(key) != after.get(key)]
