"""Two people's changes to one site. Each change is made as the editor makes it."""

from copy import deepcopy
from itertools import count

import pytest

from crossfix.fusion_server.editing.identities import UID, entries_of, with_uids, without_uids
from crossfix.fusion_server.editing.merging.site import merge
from crossfix.shared.site import Site

WEST, EAST = [[0, 0], [6, 0], [6, 8], [0, 8]], [[6, 0], [12, 0], [12, 8], [6, 8]]
BARE = {
    "name": "wing",
    "area": {"min_m": [0, 0, 0], "max_m": [12, 8, 3], "tag_height_m": [1, 1]},
    "anchors": [{"id": "a", "position_m": [3, 4, 2.5]}],
    "walls": [{"line_m": [[6, 0], [6, 8]], "material": "glass"}],
    "zones": [{"name": "West", "polygon_m": WEST}],
    "alerts": [{"name": "In", "when": "enters", "zone": "West"}],
}
FLOORS = BARE | {
    "area": BARE["area"] | {"max_m": [12, 8, 6]},
    "floors": [{"name": "Ground", "level_m": 0}, {"name": "First", "level_m": 3}],
    "anchors": [*BARE["anchors"], {"id": "b", "position_m": [3, 4, 5.123456789012]}],
    "walls": [BARE["walls"][0] | {"floor": "Ground"}],
    "zones": [BARE["zones"][0] | {"floor": "First"}],
}
NEW_UIDS = (f"new{number}" for number in count())


def edited(values, *changes):
    values = deepcopy(values)
    for change in changes:
        change(values)
    for entry in (entry for entries in entries_of(values).values() for entry in entries):
        entry.setdefault(UID, next(NEW_UIDS))
    return values


def joined(site, mine, theirs, winner="mine", clashes=()):
    """Return the values that two changes make together, which must be a sound site."""
    base = with_uids(site, {})
    merged = merge(base, edited(base, mine), edited(base, theirs), winner)
    assert merged.clashes == list(clashes)
    assert all(len({each[UID] for each in own}) == len(own) for own in entries_of(merged.values).values())
    Site.model_validate(values := without_uids(merged.values))
    return values


def add(key, **entry):
    return lambda values: values.setdefault(key, []).append(dict(entry))


def put(key, index=0, **keys):
    return lambda values: values[key][index].update(keys)


def both(*changes):
    return lambda values: [change(values) for change in changes]


def rename_zone(name):
    return both(put("zones", name=name), put("alerts", zone=name))


def cut(first, *others, material="glass"):
    return both(put("walls", line_m=first), *(add("walls", line_m=each, material=material) for each in others))


def area(**keys):
    return lambda values: values["area"].update(keys)


def listed(values, kind, *keys):
    return [tuple(each.get(key) for key in keys) for each in values[kind]]


def lines(values):
    return sorted(wall["line_m"] for wall in values["walls"])


@pytest.mark.parametrize("site", [BARE, FLOORS])
def test_what_nobody_changed_stays_exactly(site):
    assert joined(site, lambda values: values.update(tags={"t": "Pump"}), both()) == site | {"tags": {"t": "Pump"}}


def test_two_things_that_were_given_one_name_both_stay():
    def adding(x_m):
        corners_m = [[x_m, 0], [x_m + 1, 0], [x_m, 1]]
        zones = (add("zones", name=name, polygon_m=corners_m[::step]) for name, step in (("Room 1", 1), ("Dock", -1)))
        return both(add("anchors", id="anchor-1", position_m=[x_m, 1, 2]), *zones)

    values = joined(BARE, adding(7), adding(9))
    assert listed(values, "anchors", "id", "position_m")[1:] == [("anchor-1", [9, 1, 2]), ("anchor-2", [7, 1, 2])]
    assert [zone["name"] for zone in values["zones"]] == ["West", "Room 1", "Dock", "Room 2", "Dock-2"]


def test_one_thing_that_both_added_stays_one():
    mine, theirs = (add("zones", name=name, polygon_m=EAST) for name in ("Room 1", "East"))
    assert listed(joined(BARE, mine, theirs), "zones", "name") == [("West",), ("East",)]
    mine, theirs = (add("anchors", id="radio", position_m=[x_m, 1, 2]) for x_m in (7, 9))
    assert listed(joined(BARE, mine, theirs, "theirs", ["anchor “radio”"]), "anchors", "position_m")[1:] == [
        ([9, 1, 2],)
    ]


@pytest.mark.parametrize(("winner", "name"), [("mine", "Lobby"), ("theirs", "Hall")])
def test_a_room_that_both_renamed_stays_one_and_keeps_its_rule(winner, name):
    values = joined(BARE, rename_zone("Lobby"), rename_zone("Hall"), winner, ["zone “West”"])
    assert (listed(values, "zones", "name"), listed(values, "alerts", "zone")) == ([(name,)], [(name,)])


def test_a_rule_for_many_zones_follows_those_that_the_other_renames_or_deletes():
    site = edited(BARE, *(add("zones", name=name, polygon_m=[[n, 0], [9, 0], [9, 1]]) for n, name in enumerate("AB")))
    par = add("alerts", name="Par", when="too_few", limit=1, zones=["West", "A", "B"])
    values = joined(site, par, both(put("zones", 1, name="Store"), lambda values: values["zones"].pop()))
    assert values["alerts"][-1]["zones"] == ["West", "Store"]


def test_a_thing_that_one_renamed_and_moved_takes_the_others_change():
    values = joined(
        BARE, put("anchors", position_m=[3, 4, 2.8], yaw_deg=9), put("anchors", id="z", position_m=[1, 1, 2.5])
    )
    assert values["anchors"] == [{"id": "z", "position_m": [1, 1, 2.8], "yaw_deg": 9}]


def test_a_new_thing_with_a_deleted_ones_name_is_another_thing():
    anew = both(lambda values: values["anchors"].clear(), add("anchors", id="a", position_m=[9, 1, 2]))
    values = joined(BARE, put("anchors", yaw_deg=9), anew, "theirs", ["anchor “a”"])
    assert values["anchors"] == [{"id": "a", "position_m": [9, 1, 2]}]


def test_a_hand_edit_is_recognised_with_no_record_of_uids():
    base, by_hand = with_uids(BARE, {}), deepcopy(BARE)
    both(rename_zone("Hall"), put("anchors", position_m=[1, 1, 2.5]))(by_hand)
    mine = edited(base, put("zones", polygon_m=EAST), put("anchors", id="z"))
    # The second pair is a draft that release 0.2.0 left in a browser.
    for versions in ((base, mine), (BARE, without_uids(mine))):
        values = without_uids(merge(*versions, with_uids(by_hand, {})).values)
        assert values["zones"] == [{"name": "Hall", "polygon_m": EAST}]
        assert values["anchors"] == [{"id": "z", "position_m": [1, 1, 2.5]}]


def test_what_one_draws_follows_the_floor_that_the_other_renames_or_raises():
    drawn = both(
        add("walls", floor="First", line_m=[[0, 1], [4, 1]], material="wood"),
        add("anchors", id="c", position_m=[1, 1, 3.2]),
    )
    raised = both(
        put("floors", 1, name="Top", level_m=3.6),
        put("zones", floor="Top"),
        put("anchors", 1, position_m=[3, 4, 5.7]),
        area(max_m=[12, 8, 6.6]),
    )
    for sides in ((drawn, raised), (raised, drawn)):
        values = joined(FLOORS, *sides)
        assert (values["walls"][1]["floor"], values["anchors"][2]["position_m"]) == ("Top", [1, 1, 3.8])


def test_what_one_draws_stays_on_the_ground_when_the_other_adds_the_first_floors():
    def adding(name):
        floors = [add("floors", name=name, level_m=0), add("floors", name="Floor 1", level_m=3)]
        return both(*floors, put("walls", floor=name), put("zones", floor=name), area(max_m=[12, 8, 6]))

    drawn = both(add("walls", line_m=[[0, 1], [4, 1]], material="wood"), add("zones", name="East", polygon_m=EAST))
    for sides in ((drawn, adding("Hall")), (adding("Hall"), drawn)):
        values = joined(BARE, *sides)
        assert listed(values, "walls", "floor") == listed(values, "zones", "floor") == [("Hall",), ("Hall",)]
    assert listed(joined(BARE, adding("Ground"), adding("Hall")), "floors", "name") == [("Hall",), ("Floor 1",)]


@pytest.mark.parametrize(
    "use", [add("anchors", id="c", position_m=[1, 1, 5]), put("anchors", position_m=[1, 1, 5]), rename_zone("Hall")]
)
def test_a_floor_that_one_deleted_and_the_other_used_goes_or_stays_whole(use):
    def delete(values):
        del values["floors"][1], values["anchors"][1], values["zones"], values["alerts"]
        values["area"]["max_m"][2] = 3

    for sides, deleter, user in (((use, delete), "theirs", "mine"), ((delete, use), "mine", "theirs")):
        assert joined(FLOORS, *sides, deleter, ["floor “First”"]) == without_uids(edited(FLOORS, delete))
        kept, expected = joined(FLOORS, *sides, user, ["floor “First”"]), without_uids(edited(FLOORS, use))
        assert Site.model_validate(kept).revision == Site.model_validate(expected).revision


def test_the_area_holds_what_both_drew_beyond_it():
    values = joined(BARE, area(max_m=[14, 9, 3]), area(max_m=[15, 8, 3], min_m=[-1, 0, 0]))
    assert (values["area"]["min_m"], values["area"]["max_m"]) == ([-1, 0, 0], [15, 9, 3])


def test_doors_that_both_cut_into_one_wall_all_stay_open():
    mine, theirs = cut([[6, 0], [6, 1]], [[6, 2], [6, 8]]), cut([[6, 0], [6, 5]], [[6, 6], [6, 8]])
    assert lines(joined(BARE, mine, theirs)) == [[[6, 0], [6, 1]], [[6, 2], [6, 5]], [[6, 6], [6, 8]]]
    assert lines(joined(BARE, mine, mine)) == [[[6, 0], [6, 1]], [[6, 2], [6, 8]]]
    assert listed(joined(BARE, mine, put("walls", material="wood")), "walls", "material") == [("wood",), ("wood",)]


def test_doors_in_a_slanted_ring_stay_open():
    ring = BARE | {"walls": [{"line_m": [[0, 0], [9, 3], [0, 7], [0, 0]], "material": "glass"}]}
    mine = cut([[1.949, 0.65], [9, 3], [0, 7], [0, 0], [1.095, 0.365]])
    theirs = cut([[0, 2], [0, 0], [9, 3], [0, 7], [0, 3]])
    assert lines(joined(ring, mine, theirs)) == [
        [[0, 2], [0, 0], [1.095, 0.365]],
        [[1.949, 0.65], [9, 3], [0, 7], [0, 3]],
    ]


@pytest.mark.parametrize(
    "other", [cut([[6, 0], [7, 8]]), cut([[6, 4], [6, 8]]), lambda values: values["walls"].clear()]
)
def test_a_door_in_a_wall_that_the_other_moved_or_deleted_is_a_clash(other):
    door = cut([[6, 0], [6, 1]], [[6, 2], [6, 8]])
    assert lines(joined(BARE, door, other, "mine", ["walls"])) == [[[6, 0], [6, 1]], [[6, 2], [6, 8]]]
    assert joined(BARE, door, other, "theirs", ["walls"]).get("walls", []) == without_uids(edited(BARE, other))["walls"]


def test_a_wall_that_both_drew_is_not_doubled():
    mine, theirs = (add("walls", line_m=each, material="wood") for each in ([[0, 1], [4, 1], [4, 3]], [[4, 1], [2, 1]]))
    assert lines(joined(BARE, mine, theirs))[:3] == [[[0, 1], [2, 1]], [[4, 1], [2, 1]], [[4, 1], [4, 3]]]
    assert len(joined(BARE, mine, mine)["walls"]) == 2
