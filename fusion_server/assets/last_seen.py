"""Where tags were last seen, also long after they are gone."""

from collections import OrderedDict
from collections.abc import Iterable

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.history.database import Database
from crossfix.fusion_server.history.last_seen import last_positions, last_positions_in, stored_tags
from crossfix.fusion_server.outputs import News, Output
from crossfix.fusion_server.tags import stores
from crossfix.fusion_server.tags.records import Sample


class StoredLastSeen:
    """Each tag's last stored position. So it outlasts restarts, and goes when that expires or is deleted."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def tags(self) -> list[str]:
        """Return the ids that have been seen."""
        with self._database.reading() as connection:
            return stored_tags(connection)

    def of(self, tags: Iterable[str]) -> dict[str, Sample]:
        """Return the last position of those of some tags that have one."""
        with self._database.reading() as connection:
            return last_positions(connection, tags)

    def before_ends(self, periods: list[Period]) -> list[Sample]:
        """Return positions among which is the last of each of some periods that have ended, if it has any."""
        with self._database.reading() as connection:
            return last_positions_in(connection, periods)


class RememberedLastSeen(Output):
    """The same for a server with no history, in memory."""

    def __init__(self, assets: Registry) -> None:
        self._assets = assets
        self._by_tag: OrderedDict[str, Sample] = OrderedDict()

    def send(self, news: News) -> tuple[()]:
        """Take positions and deletions. When there are too many tags, the longest silent that is no asset goes."""
        by_tag, assets = self._by_tag, self._assets.by_tag
        for tag in news.forgotten:
            by_tag.pop(tag, None)
        for position in news.positions:
            by_tag[position["tag"]] = position
            by_tag.move_to_end(position["tag"])
        while len(by_tag) > stores.MAX_STRANGERS + len(assets):
            if (oldest := next(iter(by_tag))) in assets:
                by_tag.move_to_end(oldest)
            else:
                del by_tag[oldest]
        return ()

    def tags(self) -> list[str]:
        """Return the ids that have been seen."""
        return list(self._by_tag)

    def of(self, tags: Iterable[str]) -> dict[str, Sample]:
        """Return the last position of those of some tags that have one."""
        return {tag: position for tag in tags if (position := self._by_tag.get(tag))}

    def before_ends(self, periods: list[Period]) -> list[Sample]:
        """See `StoredLastSeen`. Here a period has no position once its tag has been heard again."""
        return list(self.of(period.tag for period in periods).values())
