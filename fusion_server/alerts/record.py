"""An alert, as MQTT, REST, webhooks and the history carry it."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.ledger import Period
from crossfix.locating.zones import Names
from crossfix.shared.site.alerts import COUNTS, When

#: `waiting` is a condition that has not yet lasted for its rule's `for_s`. It is stored, but never handed out.
State = Literal["waiting", "active", "acknowledged", "cleared"]
#: A rule's `when`, or `expiry` for the one alert that no rule raises: expiry waits.
AlertType = Literal[When, "expiry"]
#: All that ever changes in an alert: each of these is set once, so copies can be merged in any order.
STAMPS = ("acknowledged_s", "cleared_s", "ended_s")
#: For each of those stamps that a person sets, the key that says who did. The two are set together.
SIGNATURES = {"acknowledged_s": "acknowledged_by", "cleared_s": "cleared_by"}
#: A search looks in these, in the zones, and in the tag's name.
SEARCHED = ("message", "rule", "floor", "acknowledged_by", "cleared_by")


@with_config(ConfigDict(allow_inf_nan=False))
class Alert(TypedDict):
    """One occasion on which a rule's condition held. The place is the tag's or the anchor's when that began."""

    id: int
    state: State
    type: AlertType
    rule: str
    message: str
    tag: str | None
    name: str | None
    zone: str | None
    anchor: str | None
    #: The anchor's state, as in /anchors, or how the button was pressed.
    cause: str | None
    x_m: float | None
    y_m: float | None
    floor: str | None
    #: The zones that the tag was in, whereas `zone` is the rule's. Like the two below, release 0.2.0 left it out.
    zones: Annotated[Names, Field(default=())]
    #: The user or the key that did so. `cleared_by` stays null if the condition ended first.
    acknowledged_by: Annotated[str | None, Field(default=None)]
    cleared_by: Annotated[str | None, Field(default=None)]
    #: When the condition began, and when the alert was raised.
    since_s: float
    time_s: float
    acknowledged_s: float | None
    #: When a person cleared it or the condition ended, whichever came first.
    cleared_s: float | None
    ended_s: float | None


class Condition(NamedTuple):
    """A rule as it applies to one tag, anchor or counted zone, if any. At most one of its alerts has not ended."""

    rule: str
    tag: str | None = None
    anchor: str | None = None
    zone: str | None = None

    @staticmethod
    def of(alert: Alert) -> "Condition":
        """Return the condition that an alert tells of."""
        return Condition(
            alert["rule"], alert["tag"], alert["anchor"], alert["zone"] if alert["type"] in COUNTS else None
        )


def stamped(alert: Alert, /, **stamps: Any) -> Alert:
    """Return a copy with those of some `STAMPS` that it lacks, their signatures, and the state that follows."""
    changed: Any = alert.copy()
    for key in STAMPS:
        if not changed[key]:
            changed[key] = stamps.get(key)
            if signature := SIGNATURES.get(key):
                changed[signature] = stamps.get(signature)
    if alert["state"] != "waiting":
        unresolved: State = "acknowledged" if changed["acknowledged_s"] else "active"
        changed["state"] = "cleared" if changed["cleared_s"] else unresolved
    return changed


def named(alert: Alert, names: Mapping[str, str]) -> Alert:
    """Return an alert with the name that its tag has among some, if any. Its message begins with that or the id."""
    if (tag := alert["tag"]) is None or (name := names.get(tag)) == alert["name"]:
        return alert
    return {**alert, "name": name, "message": (name or tag) + alert["message"].removeprefix(alert["name"] or tag)}


def merged(alert: Alert, other: Alert) -> Alert:
    """Join two copies of one alert."""
    return stamped(alert, **other)


def states_since(alerts: Iterable[Alert], since_s: float) -> list[tuple[float, Alert]]:
    """Return each state that some alerts have come into from a time on: when, and the alert as it was. Oldest first."""
    states = []
    for alert in (each for each in alerts if each["state"] != "waiting"):
        raised: Any = alert | dict.fromkeys([*STAMPS, *SIGNATURES.values()]) | {"state": "active"}
        states.append((alert["time_s"], raised))
        if (acknowledged_s := alert["acknowledged_s"]) and acknowledged_s <= (alert["cleared_s"] or acknowledged_s):
            signed = stamped(raised, acknowledged_s=acknowledged_s, acknowledged_by=alert["acknowledged_by"])
            states.append((acknowledged_s, signed))
        if alert["cleared_s"]:
            states.append((alert["cleared_s"], alert))
    return sorted((each for each in states if each[0] >= since_s), key=lambda each: each[0])


class Word(NamedTuple):
    """One word of a search, in lower case, and by tag the periods of the bearers whose names hold it."""

    text: str
    periods: dict[str, list[Period]]

    def is_in(self, alert: Any) -> bool:
        """Whether an alert holds it."""
        texts = filter(None, [*alert["zones"], *map(alert.get, SEARCHED)])
        is_named = any(period.holds(alert["tag"], alert["time_s"]) for period in self.periods.get(alert["tag"], ()))
        return is_named or self.text in "\n".join(texts).lower()


class AlertFilter(NamedTuple):
    """Which alerts are wanted. None is "any"."""

    states: tuple[State, ...] = ("active", "acknowledged", "cleared")
    id: int | None = None
    type: str | None = None
    rule: str | None = None
    tag: str | None = None
    zone: str | None = None
    anchor: str | None = None
    floor: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    #: Only those with a lower id.
    before: int | None = None
    #: All must be there.
    words: tuple[Word, ...] = ()
    #: Only alerts about these.
    assets: Choice | None = None

    @property
    def equalities(self) -> dict[str, object]:
        """The fields that must have a certain value."""
        keys = ("id", "type", "rule", "tag", "zone", "anchor", "floor")
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}

    def admits(self, alert: Alert) -> bool:
        """Apply the filter to an alert in memory."""
        return (
            alert["state"] in self.states
            and self.equalities.items() <= alert.items()
            and (self.start_s is None or alert["time_s"] >= self.start_s)
            and (self.end_s is None or alert["time_s"] < self.end_s)
            and (self.before is None or alert["id"] < self.before)
            and (self.assets is None or self.assets.admits(alert["tag"] or "", alert["time_s"]))
            and all(word.is_in(alert) for word in self.words)
        )
