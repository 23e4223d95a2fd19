"""Drawing up the alert for a condition that has just begun."""

from collections.abc import Mapping

from crossfix.fusion_server.alerts.record import Alert, AlertType
from crossfix.fusion_server.anchors.health import AnchorHealth
from crossfix.fusion_server.history.pace import DAY_S, GRACE_S
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import AlertRule

EXPIRY_RULE_NAME = "Expiry of the history waits"
_PRESSES = {"hold_press": "button held", "press": "button pressed"}


def about_tag(rule: AlertRule, position: Position, since_s: float, utc_s: float) -> Alert:
    """Tell of what a tag did, by its id."""
    place, lasting = rule.zone or "the building", f" for {_duration(rule.for_s)}" if rule.for_s else ""
    where = _whereabouts(position)
    other = _which(rule.other_kind, rule.other_labels, paired_by=rule.paired_by) or "any"
    deed = {
        "enters": f"entered {place}",
        "leaves": f"left {place}",
        "stays": f"has been in {place}{lasting}",
        "silent": f"has not been heard{lasting}" if lasting else "is no longer heard",
        "speeding": f"is faster than {rule.speed_m_s or 0:g} m/s{where}",
        "too_near": f"is within {rule.distance_m or 0:g} m of another tag ({other}){where}",
        "too_far": f"has no other tag ({other}) within {rule.distance_m or 0:g} m{where}",
    }[rule.when]
    return _placed(_waiting(rule, f"{position['tag']} {deed}", since_s, utc_s), position["tag"], position)


def about_press(rule: AlertRule, press: Press, stale_s: float, utc_s: float) -> Alert:
    """Tell of a press, and of how old its place is if that is more than `stale_s`."""
    where = " (place unknown)"
    if press["seen_s"] is not None:
        where, age_s = _whereabouts(press), press["time_s"] - press["seen_s"]
        where = f" (last seen{where} {_rough_duration(age_s)} before)" if age_s > stale_s else where
    deed = _PRESSES.get(press["button"], press["button"].replace("_", " "))
    alert = _placed(_waiting(rule, f"{press['tag']}: {deed}{where}", press["time_s"], utc_s), press["tag"], press)
    return {**alert, "cause": press["button"], "zone": rule.zone if rule.zone in press["zones"] else None}


def about_reading(rule: AlertRule, record: TagTelemetry, place: Position | None, utc_s: float) -> Alert:
    """Tell of a low battery, or of a temperature that is out of its range."""
    if rule.when == "temperature":
        now_c = record["temperature_c"] or 0
        is_warm = rule.above_c is not None and now_c > rule.above_c
        deed = f"is at {now_c:g} °C, " + (f"above {rule.above_c:g} °C" if is_warm else f"below {rule.below_c:g} °C")
    else:
        charge = [f"{n:g}{unit}" for n, unit in ((record["battery_percent"], "%"), (record["battery_v"], " V")) if n]
        deed = "has a low battery" + (f" ({', '.join(charge)})" if charge else "")
    return _placed(_waiting(rule, f"{record['tag']} {deed}", utc_s, utc_s), record["tag"], place)


def about_refusal(rule: AlertRule, tag: str, reason: str, place: Position | None, utc_s: float) -> Alert:
    """Tell of a tag with a key whose telemetry is not believed."""
    return _placed(_waiting(rule, f"{tag} is refused, its button too: {reason}", utc_s, utc_s), tag, place)


def about_count(rule: AlertRule, zone: str | None, utc_s: float) -> Alert:
    """Tell of one of a rule's places that holds too many tags, or too few."""
    which = _which(rule.kind, rule.labels)
    tags = f"{rule.limit} tag{'s' * (rule.limit != 1)}" + (f" ({which})" if which else "")
    more = "More" if rule.when == "too_many" else "Fewer"
    alert = _waiting(rule, f"{more} than {tags} in {zone or 'the building'}", utc_s, utc_s)
    return {**alert, "zone": zone, "zones": (zone,) if zone else ()}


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
        "zones": (),
        "acknowledged_by": None,
        "cleared_by": None,
        "since_s": round(since_s, 6),
        "time_s": utc_s,
        "acknowledged_s": None,
        "cleared_s": None,
        "ended_s": None,
    }


def _placed(alert: Alert, tag: str, place: Position | Press | None) -> Alert:
    if place is None:
        return {**alert, "tag": tag}
    x_m, y_m, floor, zones = place["x_m"], place["y_m"], place["floor"], tuple(place["zones"])
    return {**alert, "tag": tag, "x_m": x_m, "y_m": y_m, "floor": floor, "zones": zones}


def _whereabouts(place: Position | Press) -> str:
    """Say where a tag is, with a space before it, or nothing if the site has no name for that place."""
    if place["zones"]:
        return f" in {', '.join(place['zones'])}"
    return " outside" if not place["inside"] else f" on floor {place['floor']}" if place["floor"] else ""


def _which(kind: str | None, labels: Mapping[str, str], paired_by: str | None = None) -> str:
    parts = [kind, *(f"{key} = {value}" for key, value in labels.items()), paired_by and f"same {paired_by}"]
    return ", ".join(filter(None, parts))


def _rough_duration(span_s: float) -> str:
    unit_s = 3600 if span_s >= 7200 else 60 if span_s >= 120 else 1
    return _duration(round(span_s / unit_s) * unit_s)


def _duration(span_s: float) -> str:
    """Write a time in the largest unit that divides it."""
    unit_s, unit = next((pair for pair in ((3600, "h"), (60, "min")) if span_s % pair[0] == 0), (1, "s"))
    return f"{span_s / unit_s:g} {unit}"
