"""The assets in memory, as every part of a server looks them up."""

import math
import threading
import zlib
from collections.abc import Iterator, Mapping

import orjson

from crossfix.fusion_server.assets.ledger import UNKNOWN, Asset, Ledger, Period, first_id

__all__ = ["UNKNOWN", "Asset", "Registry"]


class Registry:
    """The assets that users have entered, laid over the names in the site file's `[tags]`.

    Safe to use from any thread. Reading takes no lock, since the dictionaries are replaced and never changed.
    """

    def __init__(self, site_names: Mapping[str, str]) -> None:
        #: What users have entered.
        self.stored = Ledger()
        #: That, with the site file's names.
        self.ledger = Ledger()
        #: The tags that are known now, with their bearers: those that are described, or listed in the site file.
        #: It is a new object after each change.
        self.by_tag: dict[str, Asset] = {}
        #: The names alone.
        self.names: dict[str, str] = {}
        #: A checksum of `ledger`, the same on every server that has the same assets.
        self.revision = ""
        self._of_kinds: dict[frozenset[str], Registry] = {}
        self._writing = threading.Lock()
        self.reconfigure(site_names)

    @property
    def entered(self) -> dict[str, Asset]:
        """By tag, what users have entered of its present bearer."""
        stored = self.stored
        return {tag: asset for tag in stored.periods if any(asset := stored.bearer(tag))}

    def of(self, tag: str) -> Asset:
        """Return a tag's present bearer, which is empty if nobody has described it."""
        return self.by_tag.get(tag, UNKNOWN)

    def at(self, tag: str, time_s: float) -> Asset:
        """Return the same for some time in the past."""
        return self.ledger.bearer(tag, time_s)

    def has_changed_hands(self, tag: str, since_s: float) -> bool:
        """Whether a tag has had another bearer since some time. Its place from then is not its present bearer's."""
        return self.ledger.period(tag, since_s).end_s < math.inf

    def names_at(self, time_s: float) -> Mapping[str, str]:
        """Return `names` for some time in the past."""
        return _NamesAt(self.ledger, time_s)

    def of_kinds(self, kinds: frozenset[str]) -> "Registry":
        """Return a registry, as of now, in which only the assets of some casefolded kinds have ever borne tags."""
        known = self._of_kinds  # Taken before the ledger, so that no change leaves an outdated one there.
        if kinds not in known:
            ledger, narrow = self.ledger, Registry({})
            kept = {id: asset for id, asset in ledger.assets.items() if (asset.kind or "").casefold() in kinds}
            periods = {
                tag: tuple(each if each.asset in kept else each._replace(asset=None) for each in own)
                for tag, own in ledger.periods.items()
                if any(each.asset in kept for each in own)
            }
            narrow.site_names = {tag: name for tag, name in self.site_names.items() if len(periods.get(tag, ())) == 1}
            narrow.adopt(Ledger(kept, periods))
            known[kinds] = narrow
        return known[kinds]

    def reconfigure(self, site_names: Mapping[str, str]) -> None:
        """Take the names of a changed site file."""
        self.site_names = site_names
        self.adopt(None)

    def update(self, changes: Mapping[str, Asset]) -> None:
        """Describe some tags' present bearers, in memory alone."""
        draft = self.stored.copy()
        for tag, asset in changes.items():
            draft.periods.setdefault(tag, (Period(tag, asset=first_id(tag)),))
            draft.describe(draft.period(tag).asset or "", asset)
        self.adopt(draft)

    def adopt(self, stored: Ledger | None) -> None:
        """Replace what users have entered. None keeps it."""
        with self._writing:
            self.stored = stored or self.stored
            self.ledger = ledger = self.stored.with_site_names(self.site_names)
            bearers = ((tag, ledger.assets.get(periods[-1].asset or "")) for tag, periods in ledger.periods.items())
            by_tag = dict.fromkeys(self.site_names, UNKNOWN) | {tag: asset for tag, asset in bearers if asset}
            self.by_tag, self.names = by_tag, {tag: asset.name for tag, asset in by_tag.items() if asset.name}
            plain = orjson.dumps([ledger.assets, ledger.periods], _as_plain, orjson.OPT_SORT_KEYS)
            self.revision = f"{zlib.crc32(plain):08x}"
            self._of_kinds = {}


def _as_plain(value: tuple[object, ...] | Mapping[str, str]) -> object:
    return list(value) if isinstance(value, tuple) else dict(value)


class _NamesAt(Mapping[str, str]):
    def __init__(self, ledger: Ledger, time_s: float) -> None:
        self._ledger, self._time_s = ledger, time_s

    def __getitem__(self, tag: str) -> str:
        if (name := self._ledger.bearer(tag, self._time_s).name) is None:
            raise KeyError(tag)
        return name

    def __iter__(self) -> Iterator[str]:
        return (tag for tag in self._ledger.periods if tag in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
