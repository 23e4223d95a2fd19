"""Which tags a rule is about, and when it may raise an alert."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.record import Alert, Condition
from crossfix.fusion_server.assets.edits import label_key, one_line
from crossfix.fusion_server.assets.registry import Registry
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import AlertRule

#: A kind and labels, spelt as an asset's are.
Wanted = tuple[str | None, Mapping[str, str]]


class Scopes:
    """The tags and the hours of some rules."""

    def __init__(self, assets: Registry, site: Site, rules: Iterable[AlertRule]) -> None:
        self.assets = assets
        self.rules = {rule.name: rule for rule in rules}
        self._own = {name: _spelt_as_assets(rule.kind, rule.labels) for name, rule in self.rules.items()}
        self._others = {name: _spelt_as_assets(r.other_kind, r.other_labels) for name, r in self.rules.items()}
        timed = any(rule.hours or rule.days for rule in self.rules.values())
        self._local_time: tzinfo = site.local_time if timed else UTC

    def of(self, *whens: str) -> list[AlertRule]:
        """Return the rules of some types."""
        return [rule for rule in self.rules.values() if rule.when in whens]

    def is_about(self, rule: AlertRule, tag: str) -> bool:
        """Whether a tag has a rule's kind and labels."""
        return self.assets.of(tag).matches(*self._own[rule.name])

    def is_other(self, rule: AlertRule, tag: str) -> bool:
        """Whether a tag is one of those to which a rule measures distances."""
        return rule.distance_m is not None and self.assets.of(tag).matches(*self._others[rule.name])

    def pair_of(self, rule: AlertRule, tag: str) -> str | None:
        """Return what a tag shares with its partners under a rule, or None if it lacks the label that pairs them."""
        if rule.paired_by is None:
            return ""
        with suppress(ValueError):
            return self.assets.of(tag).labels.get(label_key(rule.paired_by), "").casefold() or None
        return None

    def is_on_duty(self, rule: AlertRule, utc_s: float) -> bool:
        """Whether a time is within a rule's hours."""
        return not (rule.hours or rule.days) or rule.is_on_duty(datetime.fromtimestamp(utc_s, self._local_time))

    def begin(self, book: AlertBook, waiting: Alert, utc_s: float) -> None:
        """Note that a condition holds, and raise its alert now if its rule has it wait for nothing."""
        rule = self.rules[waiting["rule"]]
        book.begin(waiting)
        if not rule.delay_s and self.is_on_duty(rule, utc_s):
            book.raise_(Condition.of(waiting), utc_s)


def _spelt_as_assets(kind: str | None, labels: Mapping[str, str]) -> Wanted:
    """Return a kind and labels as they would be kept if they were entered for an asset."""
    with suppress(ValueError):  # No asset can have such a label, so the rule is about none.
        return kind and one_line(kind), {label_key(key): one_line(text) for key, text in labels.items()}
    return kind, labels
