"""Judging the rules about tags: where they go, how many there are, and whether they are heard."""

import math
from collections.abc import Container, Iterable

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.record import Condition
from crossfix.fusion_server.alerts.scopes import Scopes
from crossfix.fusion_server.alerts.wording import about_count, about_tag
from crossfix.fusion_server.tags import stores
from crossfix.fusion_server.tags.records import Position, with_renamed_zones
from crossfix.fusion_server.tags.stores import TagTable
from crossfix.locating.zones import OVERTAKEN_S
from crossfix.shared.site.alerts import COUNTS, AlertRule

#: A zone's name, or None for the building.
Place = str | None
WHENS = ("enters", "leaves", "stays", "silent", *COUNTS)


class TagRules:
    """Begins and ends the conditions of the rules about tags. Work is done only when a tag changes its place."""

    def __init__(self, book: AlertBook) -> None:
        self._book, self._follows = book, False
        #: The rules by their zones: those about silence, and the others.
        self._silences: dict[str | None, list[AlertRule]] = {}
        self._by_place: dict[Place, list[AlertRule]] = {}
        self._shortest_silence_s = math.inf
        #: For each place of each rule that counts, the tags that it counts now.
        self._members: dict[Condition, set[str]] = {}
        #: For those whose zones have been renamed, the condition of the alert that was open then.
        self._before_renaming: dict[Condition, Condition] = {}
        self._present: dict[str, Position] = {}
        self._lost: TagTable[str, Position] = TagTable()

    @property
    def watches_leaving(self) -> bool:
        """Whether any rule needs to know where the lost tags were."""
        rules = self._scopes.of("leaves", "battery_low", "temperature", "refused")
        return any(rule.needs_positions for rule in rules)

    def last_place(self, tag: str) -> Position | None:
        """Return where a tag is, or where it was lost. It is known only while some rule needs positions."""
        return self._of_its_bearer(self._present.get(tag) or self._lost.get(tag))

    def restore_lost(self, last: Iterable[Position]) -> None:
        """Take up tags' last stored positions. Those of the tags that are not known otherwise are of lost ones."""
        lost = sorted((each for each in last if each["tag"] not in self._present), key=lambda each: each["time_s"])
        self._lost = TagTable({each["tag"]: each for each in lost[-stores.MAX_LOST :]} | self._lost)

    def rename_zones(self, names: dict[str, str | None]) -> None:
        """Give zones new names, or with None remove them. An open alert goes on under the name that it has."""
        self._lost.update((each["tag"], each) for each in with_renamed_zones(self._lost.values(), names))
        for counted in self._members:
            if name := names.get(counted.zone or ""):
                self._before_renaming[counted._replace(zone=name)] = self._before_renaming.pop(counted, counted)

    def reassess(self, scopes: Scopes, latest: dict[str, Position], utc_s: float) -> None:
        """Start from where the tags are, as after a change of rules or assets. No tag counts as having moved."""
        self._scopes, rules, own = scopes, scopes.rules, scopes.of(*WHENS)
        self._follows = any(rule.needs_positions for rule in rules.values())
        self._by_place, self._silences = {}, {}
        self._shortest_silence_s = min((r.for_s for r in own if r.when == "silent" and r.for_s), default=math.inf)
        self._members = {Condition(r.name, zone=place): set() for r in scopes.of(*COUNTS) for place in r.places}
        self._before_renaming = {
            new: old for new, old in self._before_renaming.items() if new in self._members and old not in self._members
        }
        for rule in own:
            for place in rule.places:
                # The copy for each of a rule's places is a rule of one zone, as the others are.
                each = rule.model_copy(update={"zone": place, "zones": ()}) if rule.zones else rule
                (self._silences if rule.when == "silent" else self._by_place).setdefault(place, []).append(each)
        believed = {tag: position for tag, position in latest.items() if not self._doubted_for(position)}
        self._present = self._present | believed if self._follows else {}
        if not self._follows:
            self._lost.clear()
        for condition, alert in list(self._book.holding.items()):
            if alert["type"] in WHENS and not self._may_hold(rules[condition.rule], condition, alert["zone"]):
                self._book.end(condition, utc_s)
        for position in self._present.values():
            for rule in self._rules_of(_places(position), position["tag"]):
                if rule.when != "enters":
                    self._arrive(rule, position, utc_s, utc_s)

    def follow(self, positions: Iterable[Position], utc_s: float) -> None:
        """Take new positions."""
        if not self._follows:
            return
        present = self._present
        for position in positions:
            before = present.get(tag := position["tag"])
            if before is not None and 0 < before["time_s"] - position["time_s"] < OVERTAKEN_S:
                continue
            if "settling" in position and (last := self._doubted_for(position)):
                if before is None and _places(last) != _places(position):
                    continue  # It stays lost, and so enters no place.
                position = {**last, "time_s": position["time_s"]}  # It is heard, and is where it was.
                position.pop("restored", None)
            present[tag] = position
            if before is None or before["zones"] != position["zones"] or before["inside"] != position["inside"]:
                self._move(before, position, utc_s)

    def sweep(self, latest: dict[str, Position], talking: Container[str], utc_s: float, *, settled: bool) -> None:
        """Judge silences and counts. Until the server has listened long enough (`settled`), no tag is missed.

        The tags that are `talking` are not silent, however old their positions here are.
        """
        for tag in self._present.keys() - latest.keys() if settled else ():
            self._lose(self._present.pop(tag), utc_s)
        if self._silences:
            self._judge_silences(talking, utc_s)
        for counted, members in self._members.items():
            rule, condition = self._scopes.rules[counted.rule], self._before_renaming.get(counted, counted)
            excess = len(members) - (rule.limit or 0)
            if not (excess > 0 if rule.when == "too_many" else excess < 0):
                self._book.end(condition, utc_s)
            elif condition not in self._book.holding and (settled or rule.when == "too_many"):
                self._before_renaming.pop(counted, None)
                self._book.begin(about_count(rule, counted.zone, utc_s))

    def forget(self, tag: str) -> None:
        """Drop a tag that was deleted."""
        self._present.pop(tag, None)
        self._lost.pop(tag, None)
        for members in self._members.values():
            members.discard(tag)

    def _of_its_bearer(self, position: Position | None) -> Position | None:
        """Return a position, unless its tag has changed hands since."""
        is_past = position and self._scopes.assets.has_changed_hands(position["tag"], position["time_s"])
        return None if is_past else position

    def _doubted_for(self, position: Position) -> Position | None:
        """Return a tag's last place on an earlier track, if a new track is still too vague to rule that out."""
        last = self.last_place(position["tag"])
        if "settling" not in position or last is None or "settling" in last:
            return None
        apart_m = math.hypot(position["x_m"] - last["x_m"], position["y_m"] - last["y_m"])
        return last if apart_m <= position["radius95_m"] + last["radius95_m"] else None

    def _move(self, before: Position | None, position: Position, utc_s: float) -> None:
        tag, places = position["tag"], _places(position)
        last = before or self._of_its_bearer(self._lost.pop(tag, None))
        for rule in self._rules_of(_places(last) - places, tag):
            self._depart(rule, tag, utc_s)
            if rule.when == "leaves":
                self._begin(rule, position, position["time_s"], utc_s)
        for rule in self._rules_of(places - _places(before), tag):
            self._arrive(rule, position, position["time_s"], utc_s)

    def _arrive(self, rule: AlertRule, position: Position, since_s: float, utc_s: float) -> None:
        if rule.when in COUNTS:
            self._members[Condition(rule.name, zone=rule.zone)].add(position["tag"])
        elif rule.when == "leaves":
            self._book.end(Condition(rule.name, position["tag"]), utc_s)
        else:
            self._begin(rule, position, since_s, utc_s)

    def _depart(self, rule: AlertRule, tag: str, utc_s: float) -> None:
        if rule.when in COUNTS:
            self._members[Condition(rule.name, zone=rule.zone)].discard(tag)
        elif rule.when != "leaves":
            self._book.end(Condition(rule.name, tag), utc_s)

    def _lose(self, position: Position, utc_s: float) -> None:
        """A lost tag is in no place, but it is not known to have left one."""
        tag = position["tag"]
        for rule in self._rules_of(_places(position), tag):
            self._depart(rule, tag, utc_s)
        for rule in self._silences_of(position):
            self._begin(rule, position, position["time_s"], utc_s)
        self._lost.put(tag, position, stores.MAX_LOST)

    def _judge_silences(self, talking: Container[str], utc_s: float) -> None:
        """End the silence of the tags that are heard again, and catch a `for_s` that runs out before a tag is lost."""
        for condition, alert in [item for item in self._book.holding.items() if item[1]["type"] == "silent"]:
            position = self._present.get(condition.tag or "")
            if position and position["time_s"] != alert["since_s"] and "restored" not in position:
                self._book.end(condition, utc_s)
        heard_by_s = utc_s - self._shortest_silence_s
        quiet = [each for tag, each in self._present.items() if each["time_s"] <= heard_by_s and tag not in talking]
        for position in quiet:
            for rule in self._silences_of(position):
                if rule.for_s and position["time_s"] <= utc_s - rule.for_s:
                    self._begin(rule, position, position["time_s"], utc_s)

    def _silences_of(self, position: Position) -> list[AlertRule]:
        if self._of_its_bearer(position) is None:
            return []
        rules = (rule for zone in (None, *position["zones"]) for rule in self._silences.get(zone, ()))
        return [rule for rule in rules if self._scopes.is_about(rule, position["tag"])]

    def _begin(self, rule: AlertRule, position: Position, since_s: float, utc_s: float) -> None:
        if Condition(rule.name, position["tag"]) in self._book.holding:
            return
        # A position from before the clock was set back lies ahead.
        alert = about_tag(rule, position, min(since_s, utc_s), utc_s)
        if rule.when == "silent":
            self._book.begin(alert)
        elif rule.when == "stays" or self._scopes.is_on_duty(rule, utc_s):
            self._scopes.begin(self._book, alert, utc_s)  # Not left to the sweep, which could miss a short visit.

    def _may_hold(self, rule: AlertRule, condition: Condition, zone: str | None) -> bool:
        """Whether the condition of an alert about a zone can still hold under a rule as it now is."""
        if (tag := condition.tag) is None:
            return condition in self._members or condition in self._before_renaming.values()
        if rule.when in ("enters", "stays"):
            return self._scopes.is_about(rule, tag) and rule.zone in _places(self._present.get(tag))
        return self._scopes.is_about(rule, tag) and (rule.zone is None) == (zone is None)

    def _rules_of(self, places: set[Place], tag: str) -> list[AlertRule]:
        return [rule for place in places for rule in self._by_place.get(place, ()) if self._scopes.is_about(rule, tag)]


def _places(position: Position | None) -> set[Place]:
    if position is None:
        return set()
    return {*position["zones"], None} if position["inside"] else set(position["zones"])
