"""The site file's rules for alerts."""

from typing import Literal, Self

from pydantic import Field, model_validator

from crossfix.shared.site.schema import Name, Section

MAX_RULES = 1000
#: How long an anchor's trouble must last unless a rule says otherwise. An anchor that is restarted is back sooner.
ANCHOR_FOR_S = 10.0
ANCHOR_RULE_NAME = "Anchor in trouble"

When = Literal["enters", "leaves", "stays", "silent", "too_many", "too_few", "anchor"]


class AlertRule(Section):
    """A condition that someone should be told of."""

    name: Name
    when: When
    #: Left out, the place is the whole building. For `silent` it is anywhere.
    zone: Name | None = None
    #: The tags that the rule is about have this kind and all of these labels.
    kind: Name | None = None
    labels: dict[Name, str] = Field(default_factory=dict, max_length=32)
    #: The alert is raised once the condition has held for this long.
    for_s: float | None = Field(default=None, ge=0, le=1e8)
    #: The most tags that are not too many, or the fewest that are not too few.
    limit: int | None = Field(default=None, ge=0)
    enabled: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        counts = self.when in ("too_many", "too_few")
        if counts and self.limit is None:
            raise ValueError(f"when = {self.when!r} needs a `limit` on the number of tags")
        if not counts and self.limit is not None:
            raise ValueError("`limit` goes only with when = 'too_many' or 'too_few'")
        if self.when == "too_few" and self.limit == 0:
            raise ValueError("there are never fewer than 0 tags: for an empty zone, write limit = 1")
        if self.when == "stays" and not self.for_s:
            raise ValueError("when = 'stays' needs `for_s`, the longest stay that is allowed")
        if self.when == "anchor" and (self.zone or self.kind or self.labels):
            raise ValueError("when = 'anchor' is about every anchor, so it takes no `zone`, `kind` or `labels`")
        if self.when != "anchor" and self.name == ANCHOR_RULE_NAME:
            raise ValueError(f"the name {self.name!r} is that of the default rule for anchors: choose another")
        return self

    @property
    def delay_s(self) -> float:
        """`for_s`, or its default."""
        if self.for_s is not None:
            return self.for_s
        return ANCHOR_FOR_S if self.when == "anchor" else 0.0


DEFAULT_ANCHOR_RULE = AlertRule(name=ANCHOR_RULE_NAME, when="anchor")


def rules_in_force(rules: tuple[AlertRule, ...]) -> dict[str, AlertRule]:
    """Return the enabled rules by name, with the default rule for anchors unless there is another."""
    default = () if any(rule.when == "anchor" for rule in rules) else (DEFAULT_ANCHOR_RULE,)
    return {rule.name: rule for rule in (*default, *rules) if rule.enabled}
