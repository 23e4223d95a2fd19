"""The site file's rules for alerts."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from crossfix.shared.site.schema import Button, Name, Section

MAX_RULES = 1000
ANCHOR_RULE_NAME = "Anchor in trouble"
#: A battery is low under this charge, unless a rule says otherwise.
LOW_PERCENT = 15.0

CountWhen = Literal["too_many", "too_few"]
MotionWhen = Literal["speeding", "too_near", "too_far"]
TelemetryWhen = Literal["press", "battery_low", "temperature", "refused"]
When = Literal["enters", "leaves", "stays", "silent", CountWhen, "anchor", MotionWhen, TelemetryWhen]
COUNTS, MOTION, TELEMETRY = get_args(CountWhen), get_args(MotionWhen), get_args(TelemetryWhen)
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]

#: How long a condition must last unless its rule says otherwise. An anchor that is restarted is back sooner, and a
#: track that catches up with its tag is fast, or far off, for a moment only. A tag is soon believed again after a
#: stray packet.
DEFAULT_FOR_S = {"anchor": 10.0, "refused": 10.0, "speeding": 2.0, "too_far": 5.0}
#: The keys that only some rules take, and the `when` of those.
_ONLY_WITH: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("limit", "zones"), COUNTS),
    "speed_m_s": ("speeding",),
    **dict.fromkeys(("distance_m", "other_kind", "other_labels", "paired_by"), ("too_near", "too_far")),
    "button": ("press",),
    **dict.fromkeys(("below_percent", "below_v"), ("battery_low",)),
    **dict.fromkeys(("above_c", "below_c"), ("temperature",)),
}
#: By `when`, the keys of which a rule must have one, and how to ask for them.
_NEEDS = {
    **dict.fromkeys(COUNTS, (("limit",), "a `limit` on the number of tags")),
    "speeding": (("speed_m_s",), "`speed_m_s`, the highest speed that is allowed"),
    **dict.fromkeys(("too_near", "too_far"), (("distance_m",), "`distance_m`, the distance between the tags")),
    "temperature": (("above_c", "below_c"), "`above_c`, `below_c` or both"),
}
_HOURS = re.compile(r"\s*(\d\d?):([0-5]\d)\s*[-\N{EN DASH}]\s*(\d\d?):([0-5]\d)\s*")


def _minutes_of(hours: str) -> tuple[int, int]:
    """Return the start and the end of some hours of the day, in minutes after midnight."""
    if match := _HOURS.fullmatch(hours):
        start, end = (60 * int(match[group]) + int(match[group + 1]) for group in (1, 3))
        if start < 24 * 60 >= end and start != end:
            return start, end
    raise ValueError('it must be two different times of the day, such as "22:00-06:00"')


def _tidy_hours(hours: str) -> str:
    return "-".join(f"{minutes // 60:02}:{minutes % 60:02}" for minutes in _minutes_of(hours))


Celsius = Annotated[float, Field(ge=-273.15, le=2000)]


class AlertRule(Section):
    """A condition that someone should be told of."""

    name: Name
    when: When
    #: Left out, the place is the whole building. For `silent`, and for rules on motion or telemetry, it is anywhere.
    zone: Name | None = None
    #: In place of `zone`: each of these is counted by itself.
    zones: tuple[Name, ...] = Field(default=(), max_length=1000)
    #: The tags that the rule is about have this kind and all of these labels.
    kind: Name | None = None
    labels: dict[Name, str] = Field(default_factory=dict, max_length=32)
    #: The alert is raised once the condition has held for this long.
    for_s: float | None = Field(default=None, ge=0, le=1e8)
    #: Alerts are raised only in these hours of the site's time, and on these days. A night is of its first day.
    hours: Annotated[str, Field(max_length=32), AfterValidator(_tidy_hours)] | None = None
    days: tuple[Day, ...] = Field(default=(), max_length=7)
    #: The most tags that are not too many, or the fewest that are not too few.
    limit: int | None = Field(default=None, ge=0)
    speed_m_s: float | None = Field(default=None, gt=0, le=100)
    #: The distance is to the nearest tag of `other_kind` that has all of `other_labels`.
    distance_m: float | None = Field(default=None, gt=0, le=10_000)
    other_kind: Name | None = None
    other_labels: dict[Name, str] = Field(default_factory=dict, max_length=32)
    #: A label, of which the two tags must have the same value.
    paired_by: Name | None = None
    #: Left out, any press counts.
    button: Button | None = None
    below_percent: float | None = Field(default=None, gt=0, le=100)
    below_v: float | None = Field(default=None, gt=0, le=100)
    above_c: Celsius | None = None
    below_c: Celsius | None = None
    enabled: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        keys, wording = _NEEDS.get(self.when, ((), ""))
        if keys and all(getattr(self, key) is None for key in keys):
            raise ValueError(f"when = {self.when!r} needs {wording}")
        for key, whens in _ONLY_WITH.items():
            if self.when not in whens and getattr(self, key) not in (None, (), {}):
                raise ValueError(f"`{key}` goes only with when = {' or '.join(map(repr, whens))}")
        if self.zone and self.zones:
            raise ValueError("give either `zone` or `zones`")
        if self.when == "too_few" and self.limit == 0:
            raise ValueError("there are never fewer than 0 tags: for an empty zone, write limit = 1")
        if self.when == "stays" and not self.for_s:
            raise ValueError("when = 'stays' needs `for_s`, the longest stay that is allowed")
        if self.when == "press" and self.for_s:
            raise ValueError("a press raises its alert at once, so it takes no `for_s`")
        if self.above_c is not None and self.below_c is not None and self.below_c >= self.above_c:
            raise ValueError("`below_c` must be less than `above_c`, or every temperature would raise an alert")
        if self.when == "anchor" and (self.zone or self.kind or self.labels):
            raise ValueError("when = 'anchor' is about every anchor, so it takes no `zone`, `kind` or `labels`")
        if self.when != "anchor" and self.name == ANCHOR_RULE_NAME:
            raise ValueError(f"the name {self.name!r} is that of the default rule for anchors: choose another")
        return self

    @property
    def delay_s(self) -> float:
        """`for_s`, or its default."""
        return DEFAULT_FOR_S.get(self.when, 0.0) if self.for_s is None else self.for_s

    @property
    def places(self) -> tuple[str | None, ...]:
        """Its zones, each once, or None alone if it names none."""
        return tuple(dict.fromkeys(self.zones)) or (self.zone,)

    @property
    def needs_positions(self) -> bool:
        """Whether it can be judged only by someone who knows where the tags are."""
        return self.when != "anchor" and (self.when not in TELEMETRY or self.zone is not None)

    def is_on_duty(self, local: datetime) -> bool:
        """Whether it may raise an alert at some time of the site's clocks."""
        start, end = _minutes_of(self.hours) if self.hours else (0, 24 * 60)
        minutes = 60 * local.hour + local.minute
        within = start <= minutes < end if start < end else not end <= minutes < start
        began_on = get_args(Day)[local.weekday() - (minutes < start)]
        return within and (not self.days or began_on in self.days)


#: Every site has these, until it has its own of the same name or, for anchors, of the same `when`.
BUILT_IN_RULES = (
    AlertRule(name=ANCHOR_RULE_NAME, when="anchor"),
    AlertRule(name="Button pressed", when="press"),
    AlertRule(name="Battery low", when="battery_low"),
    AlertRule(name="Tag refused", when="refused"),
)


def with_built_in(rules: tuple[AlertRule, ...]) -> dict[str, AlertRule]:
    """Return a site's rules by name, after the built-in ones that they do not replace."""
    has_anchor_rule = any(rule.when == "anchor" for rule in rules)
    built_in = (rule for rule in BUILT_IN_RULES if not (rule.when == "anchor" and has_anchor_rule))
    return {rule.name: rule for rule in (*built_in, *rules)}


def rules_in_force(rules: tuple[AlertRule, ...]) -> dict[str, AlertRule]:
    """Return the enabled rules by name, built-in ones too."""
    return {name: rule for name, rule in with_built_in(rules).items() if rule.enabled}
