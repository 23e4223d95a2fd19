"""What users do to assets, worked out on a copy of the ledger."""

import math
import secrets
from collections.abc import Mapping

from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.assets.ledger import ID_PREFIX, UNKNOWN, Asset, Ledger, Period, first_id, iso
from crossfix.shared.errors import InputError


class InUseError(InputError):
    """A tag that was to be free has a bearer, of some kind."""

    def __init__(self, tag: str, bearer: Asset) -> None:
        super().__init__(f"the id {tag} is in use" + (f" by “{bearer.name}”" if bearer.name else ""))
        self.kind = bearer.kind


class Draft:
    """Changes that are taken together or not at all. A `key` is an asset's id, or the id of the tag that it bears."""

    def __init__(self, stored: Ledger, site_names: Mapping[str, str], utc_s: float) -> None:
        self.ledger = stored.copy()
        #: The earliest time from which a tag has another bearer than it had.
        self.since_s = math.inf
        #: The kinds, before and after, of the assets that were edited or whose tags changed.
        self.kinds_touched: set[str | None] = set()
        self._before, self._site_names = stored.with_site_names(site_names), site_names
        self._now_s = math.floor(utc_s * 1000) / 1000  # So that it comes back unchanged as `since`.

    def check_free(self, tag: str, but_for: str | None = None) -> None:
        """Raise `InUseError` if a tag's bearer has a name, a kind or a label, unless it is the asset with some id."""
        if any(asset := self._before.bearer(tag)) and (but_for is None or self._before.period(tag).asset != but_for):
            raise InUseError(tag, asset)

    def edit(self, edits: Mapping[str, Edit | None]) -> int:
        """Correct some assets, by key, or with None remove them. Return how many differ.

        A tag with no bearer gets one: for all of its past if it never had any, and otherwise from now on.
        """
        old = {key: self._id_of(key) for key in edits}
        untouched = self.ledger.assets.keys() - old.values()
        kinds = {kind.casefold(): kind for id in untouched if (kind := self.ledger.assets[id].kind)}
        changed = 0
        for key, edit in edits.items():
            before = self.ledger.assets.get(old[key] or "", UNKNOWN)
            asset = UNKNOWN if edit is None else edit.applied_to(key, before)
            if asset.kind:  # `Pump` and `pump` are one kind, spelt as it was first.
                asset = asset._replace(kind=kinds.setdefault(asset.kind.casefold(), asset.kind))
            self._touch(asset)
            if old[key] in self._before.by_asset or any(before):
                self.kinds_touched.add(before.kind)
            changed += self._put(key, old[key], asset, removed=edit is None) != before
        return changed

    def create(self, edit: Edit) -> str:
        """Make an asset that bears no tag yet, and return its id."""
        id = _new_id()
        self.ledger.assets[id] = UNKNOWN
        self.edit({id: edit})
        if id not in self.ledger.assets:
            raise InputError("a new asset needs a name, a kind or a label")
        return id

    def give(self, id: str, tag: str | None, since_s: float | None = None) -> None:
        """Have an asset bear a tag, or none, from some time on, by default from now. The past stays as it was."""
        self._keep_site_name(self._before.tag_of(id))
        self._keep_site_name(tag)
        self._touch(self.ledger.bearer(tag or ""))
        self.kinds_touched.add(self.ledger.assets.get(id, UNKNOWN).kind)
        if (old_tag := self.ledger.tag_of(id)) == tag:
            return
        own = self.ledger.by_asset.get(id)
        changed_s = -math.inf if not own else own[-1].start_s if old_tag else own[-1].end_s
        if since_s is None:  # The clock may have been set back.
            since_s = max(self._now_s, changed_s, self.ledger.period(tag or "").start_s)
        elif since_s > self._now_s + 0.001:
            raise InputError(f"`since` lies ahead of the server's clock, which reads {iso(self._now_s)}")
        elif since_s < changed_s:
            raise InputError(f"the asset last changed its tag at {iso(changed_s)}, so `since` cannot be earlier")
        if old_tag:
            self.ledger.hand_over(old_tag, None, since_s)
        if tag:
            self.ledger.hand_over(tag, id, since_s)
        self.since_s = min(self.since_s, since_s)

    def _touch(self, *assets: Asset) -> None:
        self.kinds_touched.update(asset.kind for asset in assets if any(asset))

    def _id_of(self, key: str) -> str | None:
        return key if key in self.ledger.assets or self._before.has(key) else self._before.period(key).asset

    def _put(self, key: str, id: str | None, asset: Asset, *, removed: bool) -> Asset:
        """Store what is known of an asset, and return what was stored."""
        tag = self._before.tag_of(key) if key == id else key
        if tag and self.ledger.period(tag).is_all_time:
            if asset.name == self._site_names.get(tag):  # So a later change in the site file still shows.
                asset = asset._replace(name=None)
            id = id or first_id(tag)
            # What is removed keeps its period, or the tag's next bearer would be given its past.
            if any(asset) or (removed and id in self.ledger.assets and tag not in self._site_names):
                self.ledger.periods[tag] = (Period(tag, asset=id),)
            else:
                self.ledger.periods.pop(tag, None)
        elif tag and id is None and any(asset):
            self.ledger.hand_over(tag, id := _new_id(), max(self._now_s, self.ledger.period(tag).start_s))
        if id:
            self.ledger.describe(id, asset)
        if removed and tag and (period := self.ledger.period(tag)).asset:
            self.ledger.hand_over(tag, None, max(self._now_s, period.start_s))
        return asset

    def _keep_site_name(self, tag: str | None) -> None:
        """Before a tag changes hands, let its bearer keep the name that it has from the site file."""
        if tag and tag in self._site_names and (period := self._before.period(tag)).is_all_time and period.asset:
            self.ledger.hand_over(tag, period.asset, -math.inf)
            self.ledger.describe(period.asset, self._before.bearer(tag))


def _new_id() -> str:
    return ID_PREFIX + secrets.token_hex(8)
