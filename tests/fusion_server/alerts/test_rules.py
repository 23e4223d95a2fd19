"""What each kind of rule raises and clears, and when."""

import random

import pytest
from pydantic import ValidationError

from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.assets.registry import Asset
from crossfix.shared.site.schema import explain
from tests.fusion_server.alerts.stage import OUTSIDE, ZONES, Stage


@pytest.fixture(autouse=True, params=["own tags", "another worker's tags"])
def whose_tags(request, monkeypatch):
    monkeypatch.setattr(Stage, "remote", request.param != "own tags")


def rule(when, **keys):
    return {"name": when, "when": when, **keys}


def test_entering_is_told_at_once_and_only_of_the_kind_and_labels_asked_for(room):
    stage = Stage(room, rule("enters", zone="east", kind="pump", labels={"state": "free"}))
    assert stage.wait(3, p1="west", p2="west", bed="west", stranger="west") == []
    assert stage.wait(0.5, p1="east", p2="east", bed="east", stranger="east") == [("active", "Pump 1 entered east")]
    assert stage.sent == [
        {
            "id": 1_800_000_003_500_001,
            "state": "active",
            "type": "enters",
            "rule": "enters",
            "message": "Pump 1 entered east",
            "tag": "p1",
            "name": "Pump 1",
            "zone": "east",
            "zones": ["east"],
            "acknowledged_by": None,
            "cleared_by": None,
            "anchor": None,
            "cause": None,
            "x_m": 6.0,
            "y_m": 3.0,
            "floor": "",
            "since_s": 1_800_000_003.5,
            "time_s": 1_800_000_003.5,
            "acknowledged_s": None,
            "cleared_s": None,
            "ended_s": None,
        }
    ]
    assert stage.wait(0.5, p1="west") == [("cleared", "Pump 1 entered east")]


def test_leaving_the_building_needs_a_tag_that_was_in_it(room):
    stage = Stage(room, rule("leaves"))
    assert stage.wait(3, p1="west", passer_by=OUTSIDE) + stage.wait(3, p1="east") == []
    assert stage.wait(30, p1=OUTSIDE) == [("active", "Pump 1 left the building")]
    del stage.places["p1"]
    assert stage.wait(60) == []
    assert stage.wait(1, p1="west") == [("cleared", "Pump 1 left the building")]


def test_a_lost_tag_has_left_a_zone_only_when_it_turns_up_elsewhere(room):
    stage = Stage(room, rule("leaves", zone="west"))
    stage.wait(3, p1="west", p2="west")
    stage.places.clear()
    assert stage.wait(60) == []
    assert stage.wait(1, p1="east", p2="west") == [("active", "Pump 1 left west")]


def test_a_lost_tag_leaves_a_zone_that_was_renamed_meanwhile(room):
    stage = Stage(room, rule("leaves", zone="west"))
    stage.wait(3, p1="west")
    stage.places.clear()
    stage.wait(30)
    stage.change(zones=[ZONES[0] | {"name": "depot"}, ZONES[1]], alerts=[rule("leaves", zone="depot")])
    assert stage.wait(1, p1="east") == [("active", "Pump 1 left depot")]


@pytest.mark.parametrize(("then", "told"), [("west", []), ("east", [("active", "Pump 1 left west")])])
@pytest.mark.parametrize("sharpens", [True, False])
def test_a_vague_first_fix_does_not_move_a_tag(room, then, told, sharpens):
    stage = Stage(room, rule("leaves", zone="west"))
    stage.wait(3, p1="west")
    stage.places.clear()
    stage.wait(30)
    stage.radius_m = 20
    assert stage.wait(2, p1="east") == []
    stage.radius_m = 0.3 if sharpens else 20
    assert stage.wait(0.5 if sharpens else 4, p1=then) == told


def test_a_vague_tag_of_which_nothing_else_is_known_is_believed(room):
    stage = Stage(room, rule("enters", zone="east"))
    stage.radius_m = 20
    assert stage.wait(0.5, p1="west") + stage.wait(0.5, p1="east") == [("active", "Pump 1 entered east")]


def test_a_rules_labels_may_be_spelt_as_they_were_entered(room):
    stage = Stage(room, rule("enters", kind="pump ", labels={"Next service": " Due"}))
    stage.node.assets.update({"p1": Edit(kind="pump", labels={"Next service": "due"}).applied_to("p1", Asset())})
    assert stage.wait(2, p1="west", p2="west") == [("active", "p1 entered the building")]


@pytest.mark.parametrize("step_s", [-3600, 365 * 86_400])
def test_a_clock_that_is_set_neither_hastens_nor_delays_an_alert(room, step_s):
    stage = Stage(room, rule("stays", for_s=400), rule("silent"))
    stage.wait(20, p1="west")
    stage.epoch_s += step_s
    stage.places.clear()
    assert stage.wait(2) + stage.wait(375, p1="west") == []
    assert stage.wait(6) == [("active", "Pump 1 has been in the building for 400 s")]


def test_a_short_absence_is_forgiven(room):
    stage = Stage(room, rule("leaves", zone="west", for_s=10))
    assert stage.wait(20, p1="west") + stage.wait(8, p1="east") + stage.wait(20, p1="west") == []
    assert stage.wait(9, p1="east") + stage.listed() == []
    assert stage.wait(3) == [("active", "Pump 1 left west")]


def test_a_stay_is_timed_from_each_entry_and_ends_with_a_loss(room):
    stage = Stage(room, rule("stays", zone="west", for_s=60))
    assert stage.wait(50, p1="west", p2="west") + stage.wait(1, p2="east") + stage.wait(8, p2="west") == []
    assert stage.wait(3) == [("active", "Pump 1 has been in west for 1 min")]
    stage.places.clear()
    assert stage.wait(120) == [("cleared", "Pump 1 has been in west for 1 min")]


@pytest.mark.parametrize(
    ("keys", "after_s", "message"),
    [
        ({}, 10, "Pump 1 is no longer heard"),
        ({"for_s": 4}, 4, "Pump 1 has not been heard for 4 s"),
        ({"for_s": 120, "zone": "west"}, 120, "Pump 1 has not been heard for 2 min"),
    ],
)
def test_silence(room, keys, after_s, message):
    stage = Stage(room, rule("silent", kind="pump", **keys))
    stage.wait(20, p1="west", p2="west", bed="west")
    del stage.places["p1"], stage.places["bed"]
    assert stage.wait(after_s - 1) == []
    assert stage.wait(3) == [("active", message)]
    assert (stage.sent[0]["since_s"], stage.sent[0]["x_m"]) == (stage.epoch_s + 20, 2.0)
    assert stage.wait(30) == []
    assert stage.wait(2, p1="east") == [("cleared", message)]


def test_counts(room):
    stage = Stage(room, rule("too_many", zone="west", limit=2), rule("too_few", zone="west", kind="pump", limit=1))
    assert stage.wait(5) + stage.wait(20, p1="west", bed="west") == []  # At the start, tags get time to be heard.
    assert stage.wait(2, p2="west") == [("active", "More than 2 tags in west")]
    assert stage.wait(2, p1="east", p2=OUTSIDE) == [
        ("cleared", "More than 2 tags in west"),
        ("active", "Fewer than 1 tag (pump) in west"),
    ]
    stage.node.assets.update({"bed": Asset(kind="Pump")})
    assert stage.wait(2) == [("cleared", "Fewer than 1 tag (pump) in west")]


@pytest.mark.parametrize("cause", ["broker", "anchors"])
def test_an_outage_is_not_blamed_on_the_tags(room, cause):
    rules = [rule("silent", for_s=20), rule("too_few", limit=1), rule("stays", for_s=5)]
    stage = Stage(room, *rules, rule("silent", name="lost"))
    assert len(stage.wait(20, p1="west")) == 1
    connected, stage.places = stage.silent_s, {}
    stage.broker, stage.silent_s = cause != "broker", {}
    stage.wait(100)
    stage.broker, stage.silent_s = True, connected
    stage.wait(5)
    stage.wait(30, p1="west")
    expected = ["broker"] if cause == "broker" else ["offline"] * 4
    assert [(a["cause"], a["state"]) for a in stage.listed()] == [*((c, "cleared") for c in expected), (None, "active")]


def test_an_anchor_that_is_away_for_long_is_in_trouble_by_default(room, caplog):
    stage, message = Stage(room), "Anchor a2: it is not connected to the broker"
    stage.wait(5)
    del stage.silent_s["a2"]
    assert stage.wait(10) == []
    assert stage.wait(5) == [("active", message)]
    assert (stage.sent[0]["anchor"], stage.sent[0]["x_m"], message in caplog.text) == ("a2", 7.8, True)
    stage.silent_s["a2"] = 0
    assert stage.wait(2) == [("cleared", message)]


def test_a_silent_anchor_is_in_trouble_only_once_a_tag_is_near(room):
    stage, message = Stage(room), "Anchor a1: it is connected, but hears no tags"
    stage.silent_s["a1"] = 100
    assert stage.wait(60, far=OUTSIDE) == []
    assert stage.wait(13, p1="west") == [("active", message)]
    stage.places.clear()
    assert stage.wait(60) == []
    stage.silent_s["a1"] = 0
    assert stage.wait(2) == [("cleared", message)]


def test_a_verdict_on_an_anchor_is_told_at_once_and_a_new_one_replaces_it(room, monkeypatch):
    stage, verdict = Stage(room), {}
    health = stage.node.anchors.health
    monkeypatch.setattr(stage.node.anchors, "health", lambda now_s: [health(now_s)[0] | verdict])
    stage.wait(5)
    verdict.update(state="turned", problem="it has turned")
    assert stage.wait(1) == [("active", "Anchor a1: it has turned")]
    verdict.update(state="moved", problem="it has moved")
    assert stage.wait(1) == [("cleared", "Anchor a1: it has turned"), ("active", "Anchor a1: it has moved")]


def test_the_default_rule_can_be_turned_off_and_ends_with_its_anchor(room):
    stage = Stage(room)
    del stage.silent_s["a1"], stage.silent_s["a2"]
    assert len(stage.wait(20)) == 2
    stage.change(anchors=room.anchors[1:])
    assert [(state, text[:9]) for state, text in stage.wait(2)] == [("cleared", "Anchor a1")]
    stage.change(alerts=[rule("anchor", enabled=False)])
    assert [(state, text[:9]) for state, text in stage.wait(30)] == [("cleared", "Anchor a2")]


def test_rules_follow_a_changing_site(room):
    stage = Stage(room)
    stage.wait(20, p1="west", bed="west")
    stays, enters = rule("stays", zone="west", for_s=5), rule("enters", zone="west")
    stage.change(alerts=[stays, enters])
    assert sorted(stage.wait(7)) == [("active", f"{name} has been in west for 5 s") for name in ("Bed", "Pump 1")]
    stage.places = {"p1": "east", "bed": "west"}
    stage.wait(1)
    stage.places = {}
    stage.change(zones=[ZONES[0] | {"name": "depot"}, ZONES[1]], alerts=[stays | {"zone": "depot"}])
    assert stage.wait(2) == []
    stage.change(alerts=[stays | {"zone": "depot", "kind": "pump"}])
    assert stage.wait(2) == [("cleared", "Bed has been in west for 5 s")]


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        ([rule("enters", zone="wset")], "alert 'enters': unknown zone 'wset'; the nearest known one is 'west'"),
        ([rule("stays")], "alerts #1: when = 'stays' needs `for_s`"),
        ([rule("too_many")], "alerts #1: when = 'too_many' needs a `limit`"),
        ([rule("too_few", limit=0)], "write limit = 1"),
        ([rule("silent", limit=3)], "`limit` goes only with"),
        ([rule("anchor", zone="west")], "takes no `zone`"),
        ([rule("leaves"), rule("leaves")], "the alert name 'leaves' is used 2 times"),
        ([rule("leaves", name="Anchor in trouble")], "that of the default rule"),
        ([rule("exits")], "alerts #1.when: Input should be 'enters', 'leaves'"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(room, rules, fault):
    with pytest.raises(ValidationError) as raised:
        room.changed(zones=ZONES, alerts=rules)
    assert fault in explain(raised.value)


@pytest.mark.parametrize("seed", range(3))
def test_the_open_alerts_are_always_those_that_the_present_state_calls_for(room, seed):
    """Tags move, vanish and change kind, and the rules' zone changes, all at random."""
    rng, stage, zone = random.Random(seed), Stage(room), None
    for _ in range(40):
        if zone is None or rng.random() < 0.2:
            zone = rng.choice(["west", "east"])
            scopes = {"stays": {"for_s": 2}, "too_many": {"limit": 2}, "too_few": {"limit": 2}}
            stage.change(alerts=[rule(when, zone=zone, kind="pump", **keys) for when, keys in scopes.items()])
        for tag in rng.sample("abcdefgh", 3):
            stage.places[tag] = rng.choice(["west", "west", "east", "east", OUTSIDE])
            if rng.random() < 0.2:
                del stage.places[tag]
        if rng.random() < 0.7:
            stage.node.assets.update({rng.choice("abcdefgh"): Asset(kind=rng.choice(["pump", "pump", "pump", "bed"]))})
        stage.wait(13)
        pumps = {tag for tag, at in stage.places.items() if at == zone and stage.node.assets.of(tag).kind == "pump"}
        expected = [("stays", tag) for tag in sorted(pumps)]
        expected += [] if len(pumps) == 2 else [("too_many" if len(pumps) > 2 else "too_few", None)]
        assert sorted((alert["type"], alert["tag"]) for alert in stage.listed(states=("active",))) == expected


def test_a_count_alert_outlasts_the_renaming_of_its_zone(room):
    rule = {"name": "Par", "when": "too_few", "kind": "pump", "limit": 1}
    stage = Stage(room, rule | {"zones": ["west", "east"]})
    assert stage.wait(12, p1="west") == [("active", "Fewer than 1 tag (pump) in east")]
    for name in ("store", "depot"):
        stage.change(zones=[ZONES[0], ZONES[1] | {"name": name}], alerts=[rule | {"zones": ["west", name]}])
        assert stage.wait(3) == []
    stage.change(alerts=[rule | {"zones": ["west", "depot"], "enabled": False}])
    assert stage.wait(1) == [("cleared", "Fewer than 1 tag (pump) in east")]
    stage.change(alerts=[rule | {"zones": ["west", "depot"]}])
    assert stage.wait(2) == [("active", "Fewer than 1 tag (pump) in depot")]
