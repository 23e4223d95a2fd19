"""Judging the rules about what tags say of themselves: presses, batteries, temperatures, and refusals."""

from collections.abc import Callable, Iterable, Mapping

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.record import Condition
from crossfix.fusion_server.alerts.scopes import Scopes
from crossfix.fusion_server.alerts.wording import about_press, about_reading, about_refusal
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry
from crossfix.shared.site.alerts import LOW_PERCENT, AlertRule

#: A reading must come back this far past its limit to end an alert, so that one which hovers there raises just one.
MARGIN_PERCENT, MARGIN_V, MARGIN_C = 5.0, 0.1, 0.5


class TelemetryRules:
    """They need no anchor, so an outage does not hold them back. `place_of` gives where a tag was last seen."""

    def __init__(
        self, book: AlertBook, latest: Mapping[str, TagTelemetry], place_of: Callable[[str], Position | None]
    ) -> None:
        self._book, self._latest, self._place_of = book, latest, place_of

    def reassess(self, scopes: Scopes, utc_s: float) -> None:
        """Start from the tags' latest readings, as after a change of rules or assets."""
        self._scopes, self._of_presses = scopes, scopes.of("press")
        self._of_readings = scopes.of("battery_low", "temperature")
        self.follow(self._latest.values(), utc_s)

    def follow(self, records: Iterable[TagTelemetry], utc_s: float) -> None:
        """Take tags' latest readings."""
        for record in records:
            tag = record["tag"]
            for rule in self._of_readings:
                condition = Condition(rule.name, tag)
                holds = condition in self._book.holding
                if is_beyond(rule, record, lenient=holds) and self._covers(rule, tag):
                    if not holds:
                        self._scopes.begin(self._book, about_reading(rule, record, self._place_of(tag), utc_s), utc_s)
                elif holds:
                    self._book.end(condition, utc_s)

    def press(self, press: Press, stale_s: float, utc_s: float) -> None:
        """Raise an alert that stays until someone clears it. It takes the place of the tag's last under the rule."""
        for rule in self._of_presses:
            # A call for help from a tag that has never been located may be from any zone.
            in_place = rule.zone is None or rule.zone in press["zones"] or press["seen_s"] is None
            wanted = in_place and rule.button in (None, press["button"]) and self._scopes.is_about(rule, press["tag"])
            if wanted and self._scopes.is_on_duty(rule, press["time_s"]):
                self._book.end(condition := Condition(rule.name, press["tag"]), utc_s)
                self._book.begin(about_press(rule, press, stale_s, utc_s))
                self._book.raise_(condition, utc_s)

    def sweep(self, refusals: Mapping[str, str], utc_s: float) -> None:
        """Take, by tag, why its telemetry is being refused.

        A restart or a new key empties the refusals and proves nothing, so an alert ends only once its tag is believed.
        """
        for condition, alert in [item for item in self._book.holding.items() if item[1]["type"] == "refused"]:
            tag = condition.tag or ""
            is_believed = tag in self._latest and self._latest[tag]["time_s"] > alert["since_s"]
            is_over = tag not in refusals and (is_believed or alert["state"] == "waiting")
            if is_over or not self._covers(self._scopes.rules[condition.rule], tag):
                self._book.end(condition, utc_s)
        for rule in self._scopes.of("refused"):
            for tag, reason in refusals.items():
                is_new = tag in self._scopes.assets.by_tag and Condition(rule.name, tag) not in self._book.holding
                if is_new and self._covers(rule, tag):
                    self._scopes.begin(self._book, about_refusal(rule, tag, reason, self._place_of(tag), utc_s), utc_s)

    def _covers(self, rule: AlertRule, tag: str) -> bool:
        """Whether a rule is about a tag, where it is. If nobody knows where that is, its alert stays as it was."""
        if not self._scopes.is_about(rule, tag):
            return False
        if rule.zone is None:
            return True
        place = self._place_of(tag)
        return rule.zone in place["zones"] if place else Condition(rule.name, tag) in self._book.holding


def is_beyond(rule: AlertRule, record: TagTelemetry, *, lenient: bool = False) -> bool:
    """Whether a tag's readings are past a rule's limits on battery or temperature, or if `lenient` near them."""
    if rule.when == "temperature":
        now_c = record["temperature_c"]
        return _under(now_c, rule.below_c, lenient * MARGIN_C) or _under(rule.above_c, now_c, lenient * MARGIN_C)
    return (
        bool(record["battery_low"])
        or _under(record["battery_percent"], rule.below_percent or LOW_PERCENT, lenient * MARGIN_PERCENT)
        or _under(record["battery_v"], rule.below_v, lenient * MARGIN_V)
    )


def _under(low: float | None, high: float | None, margin: float) -> bool:
    return low is not None and high is not None and low < high + margin
