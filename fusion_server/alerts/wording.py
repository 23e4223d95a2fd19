"""Drawing up the alert for a condition that has just begun."""

from crossfix.fusion_server.alerts.record import Alert, AlertType
from crossfix.fusion_server.anchors.health import AnchorHealth
from crossfix.fusion_server.history.pace import DAY_S, GRACE_S
from crossfix.fusion_server.tags.records import Position
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import AlertRule

EXPIRY_RULE_NAME = "Expiry of the history waits"


def about_tag(rule: AlertRule, position: Position, since_s: float, utc_s: float) -> Alert:
    """Tell of what a tag did, by its id."""
    place, lasting = _place(rule), f" for {_duration(rule.for_s)}" if rule.for_s else ""
    deed = {
        "enters": f"entered {place}",
        "leaves": f"left {place}",
        "stays": f"has been in {place}{lasting}",
        "silent": f"has not been heard{lasting}" if lasting else "is no longer heard",
    }[rule.when]
    alert = _waiting(rule, f"{position['tag']} {deed}", since_s, utc_s)
    return {
        **alert,
        "tag": position["tag"],
        "x_m": position["x_m"],
        "y_m": position["y_m"],
        "floor": position["floor"],
    }


def about_count(rule: AlertRule, utc_s: float) -> Alert:
    """Tell of a place that holds too many tags, or too few."""
    which = ", ".join(filter(None, [rule.kind, *(f"{key} = {value}" for key, value in rule.labels.items())]))
    tags = f"{rule.limit} tag{'s' * (rule.limit != 1)}" + (f" ({which})" if which else "")
    more = "More" if rule.when == "too_many" else "Fewer"
    return _waiting(rule, f"{more} than {tags} in {_place(rule)}", utc_s, utc_s)


def about_anchor(rule: AlertRule, site: Site, health: AnchorHealth, utc_s: float) -> Alert:
    """Tell of an anchor's trouble."""
    index = site.anchor_index[health["id"]]
    x_m, y_m, _ = site.anchors[index].position_m
    alert = _waiting(rule, f"Anchor {health['id']}: {health['problem'] or health['state']}", utc_s, utc_s)
    return {
        **alert,
        "anchor": health["id"],
        "cause": health["state"],
        "x_m": x_m,
        "y_m": y_m,
        "floor": site.anchor_floors[index],
    }


def about_broker(rule: AlertRule, utc_s: float) -> Alert:
    """Tell that no anchor can be heard."""
    return {**_waiting(rule, "The server has lost the broker, so it hears no anchor", utc_s, utc_s), "cause": "broker"}


def about_expiry(held_s: float, retention_days: float, utc_s: float) -> Alert:
    """Tell that expiry waits, and by how much it is behind."""
    span = f"{held_s / DAY_S:.0f} days" if held_s >= 2 * DAY_S else f"{held_s / 3600:.0f} h"
    message = (
        f"Expiry would delete {span} of history at once. Check the server's clock and retention_days, which is "
        f"{retention_days:g}. It goes ahead after {GRACE_S / DAY_S:g} days, or when an admin says so"
    )
    return _drafted("expiry", EXPIRY_RULE_NAME, message, utc_s, utc_s)


def _waiting(rule: AlertRule, message: str, since_s: float, utc_s: float) -> Alert:
    return {**_drafted(rule.when, rule.name, message, since_s, utc_s), "zone": rule.zone}


def _drafted(kind: AlertType, rule_name: str, message: str, since_s: float, utc_s: float) -> Alert:
    return {
        "id": 0,
        "state": "waiting",
        "type": kind,
        "rule": rule_name,
        "message": message,
        "tag": None,
        "name": None,
        "zone": None,
        "anchor": None,
        "cause": None,
        "x_m": None,
        "y_m": None,
        "floor": None,
        "since_s": round(since_s, 6),
        "time_s": utc_s,
        "acknowledged_s": None,
        "cleared_s": None,
        "ended_s": None,
    }


def _place(rule: AlertRule) -> str:
    return rule.zone or "the building"


def _duration(span_s: float) -> str:
    """Write a time in the largest unit that divides it."""
    unit_s, unit = next((pair for pair in ((3600, "h"), (60, "min")) if span_s % pair[0] == 0), (1, "s"))
    return f"{span_s / unit_s:g} {unit}"
