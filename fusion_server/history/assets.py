"""The table of assets, which all of a site's servers share."""

import secrets
from collections.abc import Mapping

import sqlalchemy as sa

from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.history.schema import assets, meta
from crossfix.fusion_server.history.sql import among, insert_new


def read_stamp(connection: sa.Connection, *, lock: bool = False) -> int:
    """Return a number that changes whenever the assets do. With `lock`, no other server changes them meanwhile."""
    query = sa.select(meta.c.assets_stamp)
    return connection.execute(query.with_for_update() if lock else query).scalar_one()


def read_assets(connection: sa.Connection) -> dict[str, Asset]:
    """Return all assets by tag id."""
    return {tag: Asset(name, kind, labels) for tag, name, kind, labels in connection.execute(sa.select(assets))}


def write_assets(connection: sa.Connection, changes: Mapping[str, Asset]) -> int:
    """Replace some assets, and remove those that are empty. Return the new stamp."""
    connection.execute(assets.delete().where(among(connection, assets.c.tag, changes)))
    kept = {tag: asset for tag, asset in changes.items() if any(asset)}
    insert_new(connection, assets, [{"tag": tag, **a._asdict(), "labels": dict(a.labels)} for tag, a in kept.items()])
    stamp = secrets.randbits(63)  # A count could come to the same number in a history that is restored.
    connection.execute(meta.update().values(assets_stamp=stamp))
    return stamp
