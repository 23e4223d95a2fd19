"""Choosing records by their asset: the one that bore the record's tag at the record's time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from crossfix.fusion_server.assets.ledger import UNKNOWN, Period
from crossfix.fusion_server.assets.registry import Registry


@dataclass(frozen=True)
class Choice:
    """It asks the registry each time, so a stream follows changes. `history/assets.py` says it in SQL."""

    registry: Registry
    #: Casefolded. None is any kind, or none.
    kinds: frozenset[str] | None = None
    #: All must hold. An asset's past is chosen by the kind and labels that it has now.
    labels: Mapping[str, str] = field(default_factory=dict)
    #: One asset's id.
    asset: str | None = None

    def __contains__(self, tag: str) -> bool:
        """Whether a tag's present bearer is chosen."""
        return self.admits(tag, math.inf)

    def admits(self, tag: str, time_s: float) -> bool:
        """Whether a tag's bearer at some time is chosen."""
        return self.admits_asset(self.registry.ledger.period(tag, time_s).asset)

    def admits_asset(self, id: str | None) -> bool:
        """Whether the asset with some id is chosen. None, for a tag with no bearer, never is."""
        if id is None or self.asset not in (None, id):
            return False
        asset = self.registry.ledger.assets.get(id, UNKNOWN)
        of_kind = self.kinds is None or (asset.kind is not None and asset.kind.casefold() in self.kinds)
        return of_kind and asset.matches(None, self.labels)

    def periods(self, tag: str | None = None, start_s: float = -math.inf, end_s: float = math.inf) -> list[Period]:
        """Return the chosen assets' periods, with one tag or any, cut to some time."""
        by_asset = self.registry.ledger.by_asset
        return [
            period._replace(start_s=max(period.start_s, start_s), end_s=min(period.end_s, end_s))
            for id in filter(self.admits_asset, by_asset if self.asset is None else [self.asset])
            for period in by_asset.get(id, ())
            if tag in (None, period.tag) and period.start_s < end_s and period.end_s > start_s
        ]
