"""Applying the site's rules as time passes."""

import math
from collections.abc import Mapping

from crossfix.fusion_server.alerts.anchor_rules import deaf_anchors, judge_anchors
from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.motion_rules import MotionRules
from crossfix.fusion_server.alerts.record import Condition
from crossfix.fusion_server.alerts.scopes import Scopes
from crossfix.fusion_server.alerts.tag_rules import TagRules
from crossfix.fusion_server.alerts.telemetry_rules import TelemetryRules
from crossfix.fusion_server.alerts.wording import about_broker
from crossfix.fusion_server.anchors.health import AnchorWatch
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.telemetry.desk import TelemetryNews
from crossfix.fusion_server.telemetry.records import TagTelemetry
from crossfix.fusion_server.workers.team import Team
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import TELEMETRY, rules_in_force
from crossfix.shared.transport.broker import SILENT_S
from crossfix.shared.transport.status import EXPIRY_S

INTERVAL_S = 1.0
#: After an outage, a condition that began before it must still hold for its `for_s`, or for this long if that is less.
#: In this time even a slow tag has been heard again.
RECOVERY_S = 300.0


class Judge:
    """Raises and clears alerts. While the server can hear no anchor, nothing is concluded about tags.

    `now_s` is monotonic.
    """

    def __init__(
        self,
        book: AlertBook,
        site: Site,
        anchors: AnchorWatch,
        team: Team,
        assets: Registry,
        telemetry: Mapping[str, TagTelemetry],
        utc_s: float,
    ) -> None:
        self.tags, self._motion = TagRules(book), MotionRules(book)
        self._telemetry = TelemetryRules(book, telemetry, self._last_place)
        #: When the last message came. A server hears its own heartbeat for as long as it has a broker.
        self.message_s = -math.inf
        #: Its owner sets this to `GatewayReader.refusals`, which another thread changes.
        self.refusals: dict[str, str] = {}
        self._book, self._anchors, self._team, self._assets = book, anchors, team, assets
        self._due_s, self._listening = -math.inf, False
        #: When the server last had no broker, and when it last had no anchor either way, in UTC.
        self._no_broker_s = self._no_anchor_s = utc_s
        #: When it took over from another judge with no outage between, if it did.
        self.took_over_s: float | None = None
        self.reconfigure(site, utc_s)

    def reconfigure(self, site: Site, utc_s: float) -> None:
        """Take a changed site. A rule that keeps its name and `when` keeps the alerts that still hold."""
        self._site, self._rules = site, rules_in_force(site.alerts)
        self._scopes = Scopes(self._assets, site, self._rules.values())
        self.reassess(utc_s)

    def reassess(self, utc_s: float) -> None:
        """Bring the book into line with the rules, the anchors and the assets as they now are."""
        self._judged_assets, self._judged_workers = self._assets.by_tag, self._introduced
        for condition, alert in list(self._book.holding.items()):
            rule = self._rules.get(condition.rule)
            removed = condition.anchor is not None and condition.anchor not in self._site.anchor_index
            if alert["type"] != "expiry" and (rule is None or rule.when != alert["type"] or removed):
                self._book.end(condition, utc_s)
            elif condition.tag and self._assets.has_changed_hands(condition.tag, alert["time_s"]):
                self._book.end(condition, utc_s)  # It is about the tag's last bearer.
        self.tags.reassess(self._scopes, self._team.placed, utc_s)
        self._motion.reassess(self._scopes)
        self._telemetry.reassess(self._scopes, utc_s)

    def hear(self, news: TelemetryNews, utc_s: float) -> None:
        """Take what tags have said of themselves."""
        self._telemetry.follow(news.heard, utc_s)
        for press in news.presses:
            self._telemetry.press(press, self._site.tracking.gone_s, utc_s)

    def note_clock_step(self, step_s: float, utc_s: float) -> None:
        """Take a clock that has been set as an outage that has just ended, in which no time has passed."""
        self._no_broker_s = self._no_anchor_s = utc_s
        self._book.shift_waiting(step_s, utc_s)

    def sweep(self, now_s: float, utc_s: float) -> None:
        """Judge what depends on time, if that is due."""
        if self._introduced != self._judged_workers:
            self.reassess(utc_s)
        settled = abs(utc_s - self._no_anchor_s) >= self._site.tracking.gone_s
        if self._motion and self._listening:  # A forklift goes far in a second.
            self._motion.sweep(self._site, self._team.placed, utc_s, settled=settled)
        if now_s < self._due_s:
            return
        self._due_s = now_s + INTERVAL_S
        if self._assets.by_tag is not self._judged_assets:
            self.reassess(utc_s)
        anchors, has_broker = self._anchors.health(now_s), now_s < self.message_s + SILENT_S
        if not has_broker:
            self._no_broker_s = utc_s
        listening = has_broker and any(anchor["state"] not in ("offline", "refused") for anchor in anchors)
        self._listening = listening
        if listening:
            talking = self._team.mirror.talking if self._team.mirror else ()
            self.tags.sweep(self._team.placed, talking, utc_s, settled=settled)
        else:
            self._no_anchor_s = utc_s
        for rule in (rule for rule in self._rules.values() if rule.when == "anchor"):
            if not has_broker:
                self._book.begin(about_broker(rule, utc_s))
                continue
            self._book.end(Condition(rule.name), utc_s)
            if abs(utc_s - self._no_broker_s) >= EXPIRY_S:  # By now every anchor that is up has said so.
                deaf = deaf_anchors(self._site, anchors, self._team.own.by_tag, utc_s)
                deaf.update(*(status.unheard or () for status in self._team.others.values()))
                judge_anchors(
                    self._book, rule, self._site, anchors, deaf, utc_s, on_duty=self._scopes.is_on_duty(rule, utc_s)
                )
        self._telemetry.sweep(self.refusals.copy(), utc_s)
        self._raise_due(utc_s, has_broker=has_broker, listening=listening)

    @property
    def _introduced(self) -> int:
        return len(self._team.mirror.introduced) if self._team.mirror else 0

    def _last_place(self, tag: str) -> Position | None:
        place = self._team.own.by_tag.get(tag) or self.tags.last_place(tag)
        return None if place is None or self._assets.has_changed_hands(tag, place["time_s"]) else place

    def _raise_due(self, utc_s: float, *, has_broker: bool, listening: bool) -> None:
        for condition, alert in [item for item in self._book.holding.items() if item[1]["state"] == "waiting"]:
            rule = self._rules[condition.rule]
            delay_s, due_s = rule.delay_s, -math.inf
            if alert["cause"] != "broker":
                by_broker = condition.anchor or rule.when in TELEMETRY
                able, unable_s = (has_broker, self._no_broker_s) if by_broker else (listening, self._no_anchor_s)
                # After a takeover, it need only see past the tags' last stored positions.
                recovery_s = self._site.history.sample_s + INTERVAL_S if unable_s == self.took_over_s else RECOVERY_S
                due_s = min(unable_s, utc_s) + min(delay_s, recovery_s) if able else math.inf
            if utc_s >= max(due_s, alert["since_s"] + delay_s) and self._scopes.is_on_duty(rule, utc_s):
                self._book.raise_(condition, utc_s)
