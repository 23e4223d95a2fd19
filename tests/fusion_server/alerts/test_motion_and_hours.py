"""Rules on speed and distance, a rule's hours, and one par level for many rooms."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from crossfix.fusion_server.assets.registry import Asset
from crossfix.shared.site.alerts import AlertRule
from crossfix.shared.site.schema import explain
from tests.fusion_server.alerts.stage import Stage

NEAR = {"name": "near", "when": "too_near", "kind": "bed", "other_kind": "pump", "distance_m": 1}


@pytest.fixture(autouse=True, params=[False, True], ids=["own tags", "another worker's tags"])
def _worker(request, monkeypatch):
    monkeypatch.setattr(Stage, "remote", request.param)


def states(changes):
    return [state for state, _ in changes]


def test_two_kinds_that_come_too_near(room):
    stage = Stage(room, NEAR)
    assert stage.wait(12, bed=(1, 3), p1=(3, 3), p2=(3.5, 3), stranger=(1, 3)) == []
    assert stage.wait(1, p1=(1.9, 3)) == [("active", "Bed is within 1 m of another tag (pump) in west")]
    assert stage.wait(3, p1=(2.3, 3)) == []
    assert states(stage.wait(1, p1=(2.6, 3))) == ["cleared"]


def test_a_tag_is_not_near_itself_or_through_a_wall(room):
    stage = Stage(room, NEAR | {"kind": "pump"})
    stage.change(walls=[{"line_m": [[2, 0], [2, 4]], "material": "brick"}])
    assert stage.wait(12, p1=(1.7, 3), p2=(2.3, 3)) == []
    assert states(stage.wait(1, p1=(1.7, 5), p2=(2.3, 5))) == ["active"] * 2


def test_a_tag_must_stay_with_its_own_partner(room):
    rule = {"name": "far", "when": "too_far", "kind": "baby", "other_kind": "mother", "paired_by": "Family"}
    stage = Stage(room, rule | {"distance_m": 2})
    people = {f"{kind}{n}": Asset(None, kind, {"family": n}) for kind in ("baby", "mother") for n in "12"}
    for node in {stage.node, stage.worker}:
        node.assets.update(people | {"baby3": Asset(kind="baby")})
    assert stage.wait(20, baby1=(1, 1), mother1=(2, 1), baby2=(6, 1), mother2=(7, 1), baby3=(4, 5)) == []
    assert stage.wait(3, baby1=(6.5, 1)) == []
    assert stage.wait(5) == [("active", "baby1 has no other tag (mother, same Family) within 2 m in east")]
    assert states(stage.wait(1, mother1=(5.5, 1))) == ["cleared"]
    stage.places, stage.silent_s = {}, {}  # An outage parts nobody.
    assert {alert["type"] for alert in stage.wait(60) and stage.sent[2:]} == {"anchor"}


def test_speeding_must_last(room):
    stage = Stage(room, {"name": "fast", "when": "speeding", "kind": "bed", "speed_m_s": 2})
    assert stage.wait(12, bed=(1, 1, 1.9), p1=(1, 1, 5)) + stage.wait(1, bed=(1, 1, 4)) == []
    assert stage.wait(5, bed=(1, 1, 0)) == []
    assert stage.wait(4, bed=(1, 1, 2.2)) == [("active", "Bed is faster than 2 m/s in west")]
    assert states(stage.wait(1, bed=(1, 1, 1.7))) == ["cleared"]


def test_one_par_level_counts_each_room_by_itself(room):
    par = {"name": "par", "when": "too_few", "kind": "pump", "zones": ["west", "east"], "limit": 1}
    stage = Stage(room, par)
    assert stage.wait(15, p1="west", p2="west") == [("active", "Fewer than 1 tag (pump) in east")]
    assert sorted(stage.wait(2, p1="east", p2="east")) == [
        ("active", "Fewer than 1 tag (pump) in west"),
        ("cleared", "Fewer than 1 tag (pump) in east"),
    ]
    stage.change(alerts=[par | {"zones": ["east"]}])
    assert stage.wait(2) == [("cleared", "Fewer than 1 tag (pump) in west")]


def test_alerts_are_raised_only_in_a_rules_hours_by_the_sites_clocks(room):
    night = {"zone": "west", "hours": "22:00-6:00"}
    rules = [{"name": "in", "when": "enters", **night}, {"name": "stay", "when": "stays", "for_s": 2, **night}]
    stage = Stage(room, *rules, epoch_s=datetime(2027, 7, 1, 21, 59, 40, tzinfo=ZoneInfo("Asia/Kolkata")).timestamp())
    stage.change(time_zone="Asia/Kolkata")
    assert stage.wait(18, p1="west") == []
    assert stage.wait(4) == [("active", "Pump 1 has been in west for 2 s")]
    assert stage.wait(1, p2="west") == [("active", "Pump 2 entered west")]


@pytest.mark.parametrize(
    ("keys", "on", "off"),
    [
        ({"hours": "08:00-17:30"}, ["01 08:00", "03 17:29"], ["01 07:59", "01 17:30"]),
        ({"hours": "22:00-06:00", "days": ["sun"]}, ["03 22:00", "04 05:59"], ["03 05:00", "04 06:00", "04 23:00"]),
        ({"hours": "18:00-24:00"}, ["01 23:59"], ["02 00:00"]),
        ({"days": ["sat", "sun"]}, ["02 00:00", "03 23:59"], ["01 23:59", "04 00:00"]),
    ],
)
def test_hours_and_days(keys, on, off):
    rule = AlertRule(name="r", when="leaves", **keys)  # 3 January 2027 is a Sunday.
    assert [when for when in on + off if rule.is_on_duty(datetime.fromisoformat(f"2027-01-{when}"))] == on


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"when": "leaves", "hours": "10pm-6am"}, 'such as "22:00-06:00"'),
        ({"when": "leaves", "hours": "25:00-06:00"}, 'such as "22:00-06:00"'),
        ({"when": "leaves", "zones": ["west"]}, "`zones` goes only with when = 'too_many' or 'too_few'"),
        ({"when": "too_near"}, "needs `distance_m`"),
        ({"when": "temperature", "above_c": 2, "below_c": 8}, "`below_c` must be less"),
        ({"when": "silent", "above_c": 0}, "`above_c` goes only with"),
        ({"when": "press", "for_s": 3}, "at once"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(keys, fault):
    with pytest.raises(ValidationError) as raised:
        AlertRule(name="r", **keys)
    assert fault in explain(raised.value)
