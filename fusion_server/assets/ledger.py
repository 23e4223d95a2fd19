"""Assets, and which of them bore which tag when. An asset that carries a tag is that tag's bearer."""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from crossfix.shared.errors import InputError

NO_LABELS: Mapping[str, str] = MappingProxyType({})
ID_PREFIX = "asset-"


class Asset(NamedTuple):
    """What is known of a thing or a person."""

    name: str | None = None
    kind: str | None = None
    labels: Mapping[str, str] = NO_LABELS

    def matches(self, kind: str | None = None, labels: Mapping[str, str] = NO_LABELS) -> bool:
        """Whether it is of some kind (None is any) and has all of some labels. Letter case does not count."""
        return (kind is None or _same(self.kind, kind)) and all(
            _same(self.labels.get(key), value) for key, value in labels.items()
        )


UNKNOWN = Asset()


class Period(NamedTuple):
    """A time in which a tag had one bearer, or none. The start is included and the end is not."""

    tag: str
    start_s: float = -math.inf
    end_s: float = math.inf
    #: The bearer's id.
    asset: str | None = None

    @property
    def is_all_time(self) -> bool:
        """Whether its tag has never changed hands."""
        return self.start_s == -math.inf and self.end_s == math.inf

    def holds(self, tag: str | None, time_s: float) -> bool:
        """Whether a record of some tag and time belongs to it."""
        return tag == self.tag and self.start_s <= time_s < self.end_s


@lru_cache(1 << 17)
def first_id(tag: str) -> str:
    """Return the id of a tag's first bearer. It follows from the tag, since the site file names bearers without ids."""
    return ID_PREFIX + hashlib.sha256(tag.encode()).hexdigest()[:16]


@dataclass
class Ledger:
    """Only a `copy` is changed, and only before others can see it."""

    #: By id. One with no name, kind or label is left out, though periods may still name it.
    assets: dict[str, Asset] = field(default_factory=dict)
    #: By tag, in order, and covering all time. A tag that never had a bearer is left out.
    periods: dict[str, tuple[Period, ...]] = field(default_factory=dict)

    def copy(self) -> "Ledger":
        """Return a ledger that can be changed."""
        return Ledger(self.assets.copy(), self.periods.copy())

    def period(self, tag: str, time_s: float = math.inf) -> Period:
        """Return a tag's period at some time, by default its present one."""
        if (periods := self.periods.get(tag)) is None:
            return Period(tag)
        return periods[bisect_right(periods, time_s, key=attrgetter("start_s")) - 1]

    def bearer(self, tag: str, time_s: float = math.inf) -> Asset:
        """Return what is known of a tag's bearer at some time, by default its present one."""
        return self.assets.get(self.period(tag, time_s).asset or "", UNKNOWN)

    @cached_property
    def by_asset(self) -> dict[str, list[Period]]:
        """Each bearer's periods, in order."""
        found: dict[str, list[Period]] = {}
        for periods in self.periods.values():
            for period in periods:
                if period.asset:
                    found.setdefault(period.asset, []).append(period)
        return {id: sorted(own, key=attrgetter("start_s")) for id, own in found.items()}

    def tag_of(self, id: str) -> str | None:
        """Return the tag that an asset bears now."""
        periods = self.by_asset.get(id)
        return periods[-1].tag if periods and periods[-1].end_s == math.inf else None

    def has(self, id: str) -> bool:
        """Whether some text is an asset's id."""
        return id.startswith(ID_PREFIX) and (id in self.assets or id in self.by_asset)

    def with_site_names(self, names: Mapping[str, str]) -> "Ledger":
        """Return a copy in which the site file's `[tags]` name the bearers of tags that have never changed hands."""
        named = self.copy()
        for tag, name in names.items():
            if (period := self.period(tag)).is_all_time and not (asset := self.bearer(tag)).name:
                id = period.asset or first_id(tag)
                named.assets[id], named.periods[tag] = asset._replace(name=name), (Period(tag, asset=id),)
        return named

    def describe(self, id: str, asset: Asset) -> None:
        """Replace what is known of an asset."""
        if any(asset):
            self.assets[id] = asset
        else:
            self.assets.pop(id, None)

    def hand_over(self, tag: str, id: str | None, since_s: float) -> None:
        """Give a tag another bearer, or none, from some time on. The start of its present period takes that back."""
        *earlier, last = self.periods.get(tag) or [Period(tag)]
        if since_s < last.start_s:
            raise InputError(f"the tag {tag} last changed hands at {iso(last.start_s)}, so `since` cannot be earlier")
        if since_s > last.start_s:
            earlier.append(last._replace(end_s=since_s))
        if earlier and earlier[-1].asset == id:
            since_s = earlier.pop().start_s
        self.periods[tag] = (*earlier, Period(tag, since_s, math.inf, id))
        if not earlier and id is None:
            del self.periods[tag]
        vars(self).pop("by_asset", None)


def iso(time_s: float) -> str:
    """Spell a time for a message."""
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds")


def _same(text: str | None, wanted: str) -> bool:
    return text is not None and text.casefold() == wanted.casefold()
